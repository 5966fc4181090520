"""A weighted power mean of the members' answer distributions. Exponent 1 is ReGAT's equation 10.

M members, Q questions, A answers, C candidate answers.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from relvqa.datasets.predictions import read_aligned_predictions
from relvqa.datasets.targets import build_dense_targets
from relvqa.errors import InputError


def check_probabilities(members: Sequence[str], probabilities_MQA: np.ndarray) -> None:
    for member, total in zip(members, probabilities_MQA.sum(axis=(1, 2)), strict=True):
        if not np.isfinite(total):
            raise InputError(
                f"The model {member} gave a NaN or infinite probability. Its training diverged or "
                "its input is damaged: check its curve.csv, and train it again."
            )


def read_probabilities(
    predictions: list[Path], members: Sequence[str]
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield batches of question ids and finite probabilities."""
    for question_ids, probabilities_MQA in read_aligned_predictions(predictions):
        check_probabilities(members, probabilities_MQA)
        yield question_ids, probabilities_MQA


def read_with_targets(
    predictions: list[Path], members: Sequence[str], examples: pa.Table
) -> Iterator[tuple[pa.Table, np.ndarray, np.ndarray]]:
    """Yield batches of `examples`, with the members' probabilities and each answer's score."""
    row_by_id = {
        question_id: row for row, question_id in enumerate(examples["question_id"].to_pylist())
    }
    for question_ids, probabilities_MQA in read_probabilities(predictions, members):
        batch = examples.take([row_by_id[question_id] for question_id in question_ids])
        yield batch, probabilities_MQA, build_dense_targets(batch, probabilities_MQA.shape[2])


def mix_probabilities(
    weights_QM: np.ndarray, probabilities_MQA: np.ndarray, exponent: float
) -> np.ndarray:
    mixed_QA = np.einsum("qm,mqa->qa", weights_QM, probabilities_MQA**exponent) ** (1 / exponent)
    return mixed_QA if exponent == 1 else mixed_QA / mixed_QA.sum(axis=1, keepdims=True)


def find_best_answers(
    weights: Iterable[np.ndarray], probabilities_MQA: np.ndarray, exponent: float = 1
) -> np.ndarray:
    """Return the argmax of `mix_probabilities` for each of `weights`, whose shapes are QM or M.

    A mean lies between the members' minimum and maximum, so an answer is a candidate only if its
    maximum reaches every other answer's minimum.
    """
    threshold_Q1 = probabilities_MQA.min(axis=0).max(axis=1, keepdims=True)
    candidates = np.flatnonzero(probabilities_MQA.max(axis=0) >= threshold_Q1)
    questions_C, answers_C = np.divmod(candidates, probabilities_MQA.shape[2])
    starts_Q = questions_C.searchsorted(np.arange(len(threshold_Q1)))
    powers_MC = probabilities_MQA[:, questions_C, answers_C] ** exponent

    def find_best(member_weights: np.ndarray) -> np.ndarray:
        if member_weights.ndim == 1:
            mixed_C = member_weights @ powers_MC
        else:
            mixed_C = np.einsum("cm,mc->c", member_weights[questions_C], powers_MC)
        best = np.flatnonzero(mixed_C >= np.maximum.reduceat(mixed_C, starts_Q)[questions_C])
        return answers_C[best[best.searchsorted(starts_Q)]]

    return np.array([find_best(member_weights.astype("f4")) for member_weights in weights])
