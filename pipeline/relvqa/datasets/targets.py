"""Soft targets for the training questions, split by image into a fit and a holdout table."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from relvqa.datasets.partitioning import hash_to_unit_interval
from relvqa.datasets.vocabulary import Vocabulary
from relvqa.errors import InputError
from relvqa.io.files import read_batches, write_batches, write_table

QUESTION_COLUMNS = ["question_id", "image_id", "question"]


def build_targets(
    questions: list[Path],
    vocabulary: Path,
    fit: Path,
    holdout: Path,
    holdout_fraction: float,
    extra: Path | None = None,
) -> None:
    """`extra` questions are added to `fit` only, and only if their answer is in the vocabulary."""
    candidates = pa.array(Vocabulary.load(vocabulary).answers)
    is_holdout = cache(
        lambda split_key: hash_to_unit_interval(split_key, "holdout") < holdout_fraction
    )
    holdout_chunks: list[pa.Table] = []

    def iterate_fit_chunks() -> Iterator[pa.Table]:
        is_all_holdout = True
        for examples, split_keys in _read_examples(questions, candidates):
            is_holdout_Q = _compute_image_mask(is_holdout, split_keys)
            is_all_holdout &= bool(is_holdout_Q.all())
            holdout_chunks.append(examples.filter(is_holdout_Q))
            yield examples.filter(~is_holdout_Q)
        if is_all_holdout or (holdout_fraction and not any(holdout_chunks)):
            raise InputError(
                f"Too few training images to hold out {holdout_fraction} (data.holdout)."
            )
        for extra_examples, split_keys in _read_examples([extra] if extra else [], candidates):
            has_target_Q = pc.list_value_length(extra_examples["target_answers"]).to_numpy() > 0
            yield extra_examples.filter(has_target_Q & ~_compute_image_mask(is_holdout, split_keys))

    write_batches(fit, iterate_fit_chunks(), "examples")
    write_table(holdout, pa.concat_tables(holdout_chunks), "examples")


def _read_examples(
    questions: list[Path], candidates: pa.Array
) -> Iterator[tuple[pa.Table, pa.Array]]:
    """Yield examples and split keys, which are the image ids except in a custom dataset."""
    for path in questions:
        key_column = "split_key" if "split_key" in pq.read_schema(path).names else "image_id"
        columns = [*dict.fromkeys([*QUESTION_COLUMNS, "accepted", "credits", key_column])]
        for chunk in read_batches(path, "questions", columns):
            yield _add_targets(pa.table(chunk), candidates), chunk[key_column]


def _add_targets(table: pa.Table, candidates: pa.Array) -> pa.Table:
    accepted = table["accepted"].combine_chunks()
    answer_indices = pc.index_in(accepted.flatten(), candidates)
    is_in_vocabulary = answer_indices.is_valid()
    rows = pc.list_parent_indices(accepted).filter(is_in_vocabulary).to_numpy()
    offsets = pa.array(rows.searchsorted(np.arange(len(table) + 1)), pa.int32())
    examples, credits = table.select(QUESTION_COLUMNS), table["credits"].combine_chunks().flatten()
    for name, values in ("target_answers", answer_indices), ("target_scores", credits):
        column = pa.ListArray.from_arrays(offsets, values.filter(is_in_vocabulary))
        examples = examples.append_column(name, column)
    return examples


def _compute_image_mask(predicate: Callable[[str], bool], split_keys: pa.Array) -> np.ndarray:
    images = split_keys.dictionary_encode()
    return np.array(list(map(predicate, images.dictionary.tolist())))[images.indices.to_numpy()]


def build_dense_targets(examples: pa.Table, answer_count: int) -> np.ndarray:
    """Return the (question, answer) matrix of target scores for the rows of `examples`."""
    targets_QA = np.zeros((len(examples), answer_count), np.float32)
    target_answers = examples["target_answers"].combine_chunks()
    rows, columns = (
        pc.list_parent_indices(target_answers).to_numpy(),
        target_answers.flatten().to_numpy(),
    )
    targets_QA[rows, columns] = pc.list_flatten(examples["target_scores"]).to_numpy()
    return targets_QA
