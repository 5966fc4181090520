"""Pretrained vectors for the symbols of one split.

They are stored with the graphs, not with a model, so words unseen in training also have vectors.

S symbols, E vector width.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relvqa.datasets.vocabulary import (
    TOKENIZER_VERSION,
    TokenizerVersion,
    Vocabulary,
    segment_run,
    split_runs,
)
from relvqa.datasets.word_vectors import load_word_vectors
from relvqa.io.files import read_table, write_table

PADDING_SYMBOL = ""  # sorts to index 0
VectorLookup = Callable[[list[str]], tuple[np.ndarray, str]]  # returns vectors and their source


def embed_symbols(
    graphs: list[Path], vocabulary: Path, lexicon: Path, spacy_model: str, glove: Path | None = None
) -> None:
    look_up_vectors = partial(load_word_vectors, spacy_model=spacy_model, glove=glove)
    write_lexicon(lexicon, graphs, Vocabulary.load(vocabulary).answers, look_up_vectors)


def write_lexicon(
    lexicon: Path,
    graphs: list[Path],
    answers: list[str],
    look_up_vectors: VectorLookup,
    version: TokenizerVersion = TOKENIZER_VERSION,
) -> None:
    """Write unit (or zero) vectors. A multiword symbol gets the mean of its words' vectors."""
    symbols = {PADDING_SYMBOL, *answers}
    for path in graphs:
        symbol_lists = read_table(path, "symbolic_graphs", ["symbols"])["symbols"]
        symbols.update(pc.list_flatten(symbol_lists).unique().to_pylist())
    phrases = {symbol: split_runs(symbol, version) for symbol in sorted(symbols)}
    runs = {run for phrase in phrases.values() for run in phrase}
    segments = {run: segment_run(run) for run in runs} if version > 1 else {}
    words = sorted(runs.union(*segments.values()))
    vectors_WE, source = look_up_vectors(words)
    word_vectors = dict(zip(words, _normalize_rows(vectors_WE), strict=True))
    zeros = np.zeros(vectors_WE.shape[1], np.float32)
    for run, tokens in segments.items():
        # A Chinese word's own vector is better than the mean of its characters' vectors.
        if len(tokens) > 1 and not word_vectors[run].any():
            [word_vectors[run]] = _normalize_rows(
                sum(map(word_vectors.__getitem__, tokens), zeros)[None]
            )
    vectors_SE = _normalize_rows(
        np.array([sum(map(word_vectors.__getitem__, phrase), zeros) for phrase in phrases.values()])
    )
    column = pa.FixedSizeListArray.from_arrays(vectors_SE.ravel(), len(zeros))
    table = pa.table({"symbol": list(phrases), "vector": column})
    write_table(lexicon, table, "lexicon", source=source, tokenizer_version=version)


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
