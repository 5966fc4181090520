"""The official VQA accuracy.

N questions, H all their human answers.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from relvqa.datasets.answers import compute_vqa_accuracy, normalize_answer, trim_answer
from relvqa.evaluation.scorer import Scorer, to_percent


class VqaScorer(Scorer):
    """Like the official evaluator, it does not normalize where all annotators agree."""

    def __init__(self, questions: pa.Table) -> None:
        super().__init__(questions, np.ones(len(questions), bool))
        self._answer_ids: dict[str, int] = {}  # by answer text
        human_answers = questions["answers"].combine_chunks()
        self._counts_N = human_answers.value_lengths().to_numpy()
        self._starts_N = self._counts_N.cumsum() - self._counts_N
        trimmed_H, self._normalized_H = self._encode_answers(human_answers.flatten())
        self._is_unanimous_N = (
            self._count_matches(trimmed_H[self._starts_N], trimmed_H) == self._counts_N
        )
        self._expected_H = np.where(
            self._is_unanimous_N.repeat(self._counts_N), trimmed_H, self._normalized_H
        )

    def compute_scores(self, answers: Sequence[str]) -> np.ndarray:
        predicted_N = np.where(
            self._is_unanimous_N, *self._encode_answers(pa.array(answers, pa.string()))
        )
        return self._compute_agreement(predicted_N, self._expected_H)

    def compute_metrics(self, runs: Sequence[Sequence[str]]) -> dict[str, Any]:
        """Generative models are reported with every answer normalized, unanimous or not."""
        normalized = (self._encode_answers(pa.array(answers, pa.string()))[1] for answers in runs)
        scores = [
            self._compute_agreement(predicted_N, self._normalized_H) for predicted_N in normalized
        ]
        return {"normalised_accuracy": to_percent(scores)}

    def _compute_agreement(self, predicted_N: np.ndarray, expected_H: np.ndarray) -> np.ndarray:
        return np.vectorize(cache(compute_vqa_accuracy))(
            self._count_matches(predicted_N, expected_H), self._counts_N
        )

    def _count_matches(self, predicted_N: np.ndarray, expected_H: np.ndarray) -> np.ndarray:
        return np.add.reduceat(predicted_N.repeat(self._counts_N) == expected_H, self._starts_N)

    def _encode_answers(self, answers: pa.Array) -> list[np.ndarray]:
        """Return the integer id of each answer after trimming, and after normalization."""
        encoded, ids = answers.dictionary_encode(), self._answer_ids
        distinct, indices = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        return [
            np.array([ids.setdefault(transform(text), len(ids)) for text in distinct])[indices]
            for transform in (trim_answer, normalize_answer)
        ]
