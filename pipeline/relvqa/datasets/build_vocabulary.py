"""Build the vocabularies and word vectors."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
from safetensors.numpy import save_file

from relvqa.datasets.vocabulary import (
    SPECIAL_TOKENS,
    TOKENIZER_VERSION,
    Vocabulary,
    estimate_tokens_per_word,
    sort_by_frequency,
    split_texts,
)
from relvqa.datasets.word_vectors import load_word_vectors
from relvqa.errors import InputError
from relvqa.io.files import read_batches

log = logging.getLogger(__name__)


def build_vocabulary(
    questions: list[Path], answer_tables: list[Path], vocabulary: Path, min_answer_count: int
) -> None:
    """Collect the words from the `questions` tables and the answers from `answer_tables`."""
    answers = sort_by_frequency(
        _count_values(_read_column_chunks(answer_tables, "answer")), min_answer_count
    )
    if not answers:
        raise InputError(
            f"No answer occurs {min_answer_count} times in training. "
            "Lower vocabulary.min_answer_count."
        )
    token_chunks = (split_texts(texts)[1] for texts in _read_column_chunks(questions, "question"))
    token_counts = _count_values(token_chunks)
    words = SPECIAL_TOKENS + sort_by_frequency(token_counts)
    log.info("%d answers; %d words.", len(answers), len(words))
    tokens_per_word = estimate_tokens_per_word(token_counts)
    Vocabulary(words, answers, TOKENIZER_VERSION, tokens_per_word).save(vocabulary)


def embed_vocabulary(
    vocabulary: Path, vectors: Path, spacy_model: str, glove: Path | None = None
) -> None:
    vectors_VE, _ = load_word_vectors(Vocabulary.load(vocabulary).words, spacy_model, glove)
    log.info("%d of %d words have a vector.", vectors_VE.any(axis=1).sum(), len(vectors_VE))
    save_file({"vectors": vectors_VE}, vectors)


def _read_column_chunks(tables: list[Path], name: str) -> Iterator[pa.Array]:
    for path in tables:
        for chunk in read_batches(path, "questions", [name]):
            yield chunk[name]


def _count_values(chunks: Iterable[pa.Array]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for chunk in chunks:
        values, frequencies = chunk.value_counts().flatten()
        counts.update(dict(zip(values.to_pylist(), frequencies.to_pylist(), strict=True)))
    return counts
