"""The base class of the data sets' scorers.

N questions, S scored questions.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from relvqa.datasets.gqa import UNKNOWN_TYPE


def to_percent(scores: Any) -> float:
    return round(100 * float(np.mean(scores)), 2)


class Scorer(ABC):
    """Methods take an answer for every row of `questions`, in the table's order."""

    def __init__(self, questions: pa.Table, is_scored_N: np.ndarray) -> None:
        self.questions, self.is_scored_N = questions, is_scored_N

    @abstractmethod
    def compute_scores(self, answers: Sequence[str]) -> np.ndarray:
        """Return a score from 0 to 1 for each scored question."""

    def compute_metrics(self, runs: Sequence[Sequence[str]]) -> dict[str, Any]:
        """Return any metrics other than accuracy, averaged over `runs`."""
        return {}

    def get_scored_column(self, column: str) -> list[Any]:
        return self._filter_scored(column).to_pylist()

    def summarize(self, scores_S: np.ndarray) -> dict[str, Any]:
        summary: dict[str, Any] = {"accuracy": to_percent(scores_S), "questions": len(scores_S)}
        for column in "answer_type", "question_type":
            types = self._filter_scored(column).combine_chunks().dictionary_encode()
            if types.dictionary.to_pylist() == [UNKNOWN_TYPE]:
                continue
            type_indices_S = types.indices.to_numpy()
            summary[f"by_{column}"] = {
                name: to_percent(scores_S[type_indices_S == index])
                for name, index in sorted(zip(types.dictionary.to_pylist(), count()))
            }
        return summary

    def _filter_scored(self, column: str) -> pa.ChunkedArray:
        return self.questions[column].filter(self.is_scored_N)
