import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from relvqa.graphs.lexicon import write_lexicon
from relvqa.graphs.store import Lexicon, embed_spellings
from relvqa.structures.batch import SPELLING_WIDTH


def test_an_unspaced_word_has_its_own_vector_or_the_mean_of_its_characters():
    word_vectors = {"红色": [1, 0, 0], "红": [0, 1, 0], "蓝": [0, 3, 0], "色": [0, 0, 1]}

    def look_up_vectors(words):
        return np.array([word_vectors.get(word, [0, 0, 0]) for word in words], np.float32), "test"

    for version, expected in (1, [0, 0, 0]), (2, [0, 0.5**0.5, 0.5**0.5]):
        write_lexicon(Path("lexicon"), [], ["红色", "蓝色"], look_up_vectors, version)
        _, red, blue = Lexicon(Path("lexicon")).embeddings_SE
        assert red[:3].tolist() == [1, 0, 0]
        assert blue[:3].tolist() == pytest.approx(expected)
        assert torch.equal(blue[3:], embed_spellings(["蓝色"], version)[0])


def test_distinct_symbols_have_distinct_spellings():
    symbols = [*map(chr, range(0x4E00, 0x4E00 + 1000)), "বিল", "বালি", "বেল", "ม่", "ม้", "🐱", "🐶"]
    assert len(embed_spellings(symbols).unique(dim=0)) == len(symbols)


def test_english_and_version_1_spellings_are_unchanged():
    symbols = ["", "n't", "'s", "don't", "T-shirt", "a", "3.5", "left of", "café", "o'clock"]
    assert torch.equal(embed_spellings(symbols), embed_spellings(symbols, 1))
    assert (
        embed_spellings(["猫"], 1)[0].nonzero().item()
        == zlib.crc32("<猫>".encode()) % SPELLING_WIDTH
    )
