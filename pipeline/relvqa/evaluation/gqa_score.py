"""GQA's metrics, as its released script defines them. All are over the balanced questions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa

from relvqa.datasets.answers import normalize_answer
from relvqa.datasets.gqa import UNKNOWN_TYPE, read_choices
from relvqa.evaluation.scorer import Scorer

COLUMNS = ["question_id", "answer", "answer_type", "detailed_type", "entailed", "groups"]
COMMON_ANSWERS = ["color", "material", "shape"]  # to "What do ... have in common?"


class NotAvailableError(Exception):
    """The data lacks what a metric requires; the message says what."""


class GqaScorer(Scorer):
    def __init__(self, questions: pa.Table, choices: Path | None = None) -> None:
        super().__init__(questions, questions["is_balanced"].to_numpy())
        self._columns = questions.select(COLUMNS).to_pydict()
        self._balanced_rows: list[int] = np.flatnonzero(self.is_scored_N).tolist()
        self._choices = read_choices(choices) if choices else None

    def compute_scores(self, answers: Sequence[str]) -> np.ndarray:
        return np.array(self._compare_answers(answers), float)[self.is_scored_N]

    def compute_metrics(self, runs: Sequence[Sequence[str]]) -> dict[str, Any]:
        metrics: dict[str, Callable[[Sequence[str]], float]] = {
            "normalised_accuracy": self._compute_normalized_accuracy,
            "binary": partial(self._compute_type_accuracy, "binary"),
            "open": partial(self._compute_type_accuracy, "open"),
            "validity": partial(self._compute_choice_rate, "valid"),
            "plausibility": partial(self._compute_choice_rate, "plausible"),
            "consistency": self._compute_consistency,
            "distribution": self._compute_distribution,
        }
        values: dict[str, Any] = dict.fromkeys(metrics)
        reasons = {}
        for name, compute_metric in metrics.items():
            try:
                values[name] = round(fmean(map(compute_metric, runs)), 2)
            except NotAvailableError as reason:
                reasons[name] = str(reason)
        return values | {"not_available": reasons}

    def _compare_answers(self, answers: Sequence[str]) -> list[bool]:
        return [
            predicted == expected
            for predicted, expected in zip(answers, self._columns["answer"], strict=True)
        ]

    def _compute_normalized_accuracy(self, answers: Sequence[str]) -> float:
        """Apply VQA's normalization to both sides, as is usual for generative models."""
        expected = self._columns["answer"]
        return 100 * fmean(
            normalize_answer(answers[row]) == normalize_answer(expected[row])
            for row in self._balanced_rows
        )

    def _require_column(self, name: str, field: str, missing_value: str | None = None) -> list[Any]:
        column = self._columns[name]
        if missing_count := sum(column[row] == missing_value for row in self._balanced_rows):
            raise NotAvailableError(
                f"{missing_count} of {len(self._balanced_rows)} questions lack {field}"
            )
        return column

    def _compute_type_accuracy(self, answer_type: str, answers: Sequence[str]) -> float:
        answer_types = self._require_column("answer_type", "types.structural", UNKNOWN_TYPE)
        is_correct = self._compare_answers(answers)
        scores = [
            is_correct[row] for row in self._balanced_rows if answer_types[row] == answer_type
        ]
        return _compute_percentage(scores, f"no question is {answer_type}")

    def _compute_choice_rate(self, choice_field: str, answers: Sequence[str]) -> float:
        if self._choices is None:
            raise NotAvailableError("there is no choices file")
        ids, detailed_types = (
            self._columns["question_id"],
            self._require_column("detailed_type", "types.detailed"),
        )
        if missing_count := sum(ids[row] not in self._choices for row in self._balanced_rows):
            raise NotAvailableError(f"the choices file lacks {missing_count} of the questions")
        return 100 * fmean(
            answers[row] in COMMON_ANSWERS
            if "Common" in detailed_types[row]
            else answers[row] in getattr(self._choices[ids[row]], choice_field)
            for row in self._balanced_rows
        )

    def _compute_consistency(self, answers: Sequence[str]) -> float:
        ids, entailed = self._columns["question_id"], self._require_column("entailed", "entailed")
        is_correct = dict(zip(ids, self._compare_answers(answers), strict=True))
        if missing_ids := {other for row in self._balanced_rows for other in entailed[row]} - {
            *ids
        }:
            raise NotAvailableError(
                f"{len(missing_ids)} entailed questions were not asked (see data.gqa_evaluation)"
            )
        scores = [
            fmean(is_correct[other] for other in others)
            for row in self._balanced_rows
            if is_correct[ids[row]]
            and (others := [other for other in entailed[row] if other != ids[row]])
        ]
        return _compute_percentage(scores, "no rightly answered question entails another")

    def _compute_distribution(self, answers: Sequence[str]) -> float:
        """Chi-squared between each group's expected and predicted answers. Lower is better."""
        groups = self._require_column("groups", "groups.global")
        expected, predicted = defaultdict[str, Counter](Counter), defaultdict[str, Counter](Counter)
        for row in self._balanced_rows:
            for group in groups[row]:
                expected[group][self._columns["answer"][row]] += 1
                predicted[group][answers[row]] += 1
        if not expected:
            raise NotAvailableError("no question is in a group")
        distances = [
            sum((predicted[group][answer] - count) ** 2 / count for answer, count in counts.items())
            for group, counts in expected.items()
        ]
        return fmean(distances, [counts.total() for counts in expected.values()]) / 100


def _compute_percentage(scores: Sequence[float], empty_message: str) -> float:
    if not scores:
        raise NotAvailableError(empty_message)
    return 100 * fmean(scores)
