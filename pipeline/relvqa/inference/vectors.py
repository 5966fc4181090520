"""GloVe vectors in a memory-mapped file, for look-ups without parsing the text file.

V words, W requested words, E vector width.
"""

import io
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from relvqa.datasets.vocabulary import TOKENIZER_VERSION, segment_run, split_runs
from relvqa.datasets.word_vectors import load_word_vectors
from relvqa.io.archives import open_binary


def pack_vectors(glove: Path, vectors: Path) -> None:
    """Keep only the words that the tokenizer can produce."""
    with open_binary(glove) as file:
        lines = io.TextIOWrapper(file, "utf-8-sig", "replace")
        entries = {entry for line in lines for entry in line.split(maxsplit=1)[:1]}
    runs = {run for entry in entries for run in split_runs(entry, TOKENIZER_VERSION)}
    words = sorted(runs.union(*map(segment_run, runs)))
    vectors_VE, source = load_word_vectors(words, "", glove)
    encoded_words = np.frombuffer("\n".join(words).encode(), np.uint8)
    save_file({"words": encoded_words, "vectors": vectors_VE}, vectors, {"source": source})


class PackedVectors:
    def __init__(self, path: Path) -> None:
        self._file = safe_open(path, "numpy")
        words = self._file.get_tensor("words").tobytes().decode().split("\n")
        self._rows = {word: row for row, word in enumerate(words)}

    def __call__(self, words: list[str]) -> tuple[np.ndarray, str]:
        """Return the vectors and their source, like `load_word_vectors`."""
        vectors_VE = self._file.get_slice("vectors")
        vectors_WE = np.zeros((len(words), vectors_VE.get_shape()[1]), np.float32)
        for index, word in enumerate(words):
            if word in self._rows:
                vectors_WE[index] = vectors_VE[self._rows[word]]
        return vectors_WE, self._file.metadata()["source"]
