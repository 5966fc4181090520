"""Reads the image-text encoder's vectors of words and answers, and aligns parses with the words.

S strings, E embedding width, Q questions, T words.
"""

import hashlib
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from relvqa.datasets.vocabulary import Vocabulary
from relvqa.io.files import read_table, read_table_header
from relvqa.structures.batch import Words

NO_HEAD = -1


def hash_word(word: str) -> int:
    """Return an identifier that is equal in every split, unlike a row index."""
    return int.from_bytes(hashlib.blake2b(word.encode(), digest_size=7).digest())


def read_vectors(path: Path) -> tuple[list[str], Tensor]:
    table = read_table(path, "lexicon")
    vectors_SE = pc.list_flatten(table["vector"]).to_numpy().reshape(len(table), -1)
    return table["symbol"].to_pylist(), torch.tensor(vectors_SE)


def align_heads(
    words: list[str], symbols: list[str], sources: list[int], targets: list[int]
) -> list[int]:
    """Return each word's head in a parse of `symbols`. Words tokenized differently have none."""
    blocks = SequenceMatcher(None, symbols, words, autojunk=False).get_matching_blocks()
    word_indices = {node + k: word + k for node, word, size in blocks for k in range(size)}
    heads = [NO_HEAD] * len(words)
    for source, target in zip(sources, targets, strict=True):
        if target in word_indices:
            heads[word_indices[target]] = word_indices.get(source, NO_HEAD)
    return heads


class WordStore:
    def __init__(self, path: Path, parses: Sequence[Path] = ()) -> None:
        self.source: str = read_table_header(path, "lexicon")["source"]
        strings, self._vectors_SE = read_vectors(path)
        self._rows = {string: row for row, string in enumerate(strings)}
        self._hashes_S = torch.tensor(list(map(hash_word, strings)))
        self._strings = dict(zip(self._hashes_S.tolist(), strings, strict=True))
        self._parse_rows: dict[str, int] = {}
        if parses:
            columns = ["id", "symbols", "sources", "targets"]
            tables = [read_table(shard, "symbolic_graphs", columns) for shard in parses]
            self._parses = pa.concat_tables(tables).combine_chunks()
            self._parse_rows = {id_: row for row, id_ in enumerate(self._parses["id"].to_pylist())}

    def get_vectors(self, strings: Sequence[str]) -> Tensor:
        return self._vectors_SE[[self._rows[string] for string in strings]]

    def get_string(self, word_hash: int) -> str:
        return self._strings[word_hash]

    def read(self, questions: Sequence[str], vocabulary: Vocabulary, length: int) -> Words:
        """Return the first `length` words of each question. Padding is the empty string."""
        tokenized = [vocabulary.split_words(question)[:length] for question in questions]
        rows_QT = np.full((len(questions), length), self._rows[""])
        for rows_T, words in zip(rows_QT, tokenized, strict=True):
            rows_T[: len(words)] = [self._rows[word] for word in words]
        heads_QT = np.full_like(rows_QT, NO_HEAD)
        if self._parse_rows:
            parses = self._parses.take([self._parse_rows[question] for question in questions])
            trees = parses.drop_columns("id").to_pylist()
            for heads_T, words, tree in zip(heads_QT, tokenized, trees, strict=True):
                heads_T[: len(words)] = align_heads(words, **tree)
        rows_S, indices_QT = torch.from_numpy(rows_QT).unique(return_inverse=True)
        return Words(
            self._vectors_SE[rows_S], self._hashes_S[rows_S], indices_QT, torch.from_numpy(heads_QT)
        )
