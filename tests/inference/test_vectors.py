from pathlib import Path

import pytest

from relvqa.datasets.word_vectors import load_word_vectors
from relvqa.inference.vectors import PackedVectors, pack_vectors


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_packed_vectors_match_the_text_file(newline):
    lines = ["the 1 2", "Cat 3 4", "n't 5 6", "at a@b.c 7 8", "café 9 1", ". 2 3", "the 0 0", ""]
    Path("glove").write_text(newline.join(lines), encoding="utf-8-sig")
    pack_vectors(Path("glove"), Path("packed"))
    words = ["café", "cat", "absent", "n't", "at", "the"]
    vectors, source = PackedVectors(Path("packed"))(words)
    assert vectors.tolist() == [[9, 1], [0, 0], [0, 0], [5, 6], [0, 0], [1, 2]]
    assert source == load_word_vectors(words, "", Path("glove"))[1]
