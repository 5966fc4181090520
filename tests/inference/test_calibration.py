from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from relvqa.datasets.predictions import write_predictions
from relvqa.evaluation.weighting import Weighting
from relvqa.inference.calibration import collect_top_answers, compute_confidences, fit_calibration

GRID = np.linspace(0, 1, 101)


@pytest.mark.parametrize(
    "expected_score",
    [lambda p: p, lambda p: p**3, lambda p: 1 - (1 - p) ** 2, lambda p: p / (3 - 2 * p)],
)
def test_confidence_becomes_the_expected_score(expected_score):
    random = np.random.default_rng(0)
    probabilities = random.random((4000, 5))
    scores = random.binomial(3, expected_score(probabilities)) / 3
    calibration = fit_calibration(probabilities, scores)
    assert calibration.questions == 4000
    assert compute_confidences(GRID, calibration) == pytest.approx(expected_score(GRID), abs=0.03)


@pytest.mark.parametrize("seed", range(20))
def test_calibration_is_monotonic_for_any_holdout(seed):
    random = np.random.default_rng(seed)
    probabilities = random.choice([0, 0.1, 0.5, 0.9, 1], (random.integers(1, 50), 2))
    scores = random.choice([1 - probabilities, 0 * probabilities, probabilities.round()])
    confidences = compute_confidences(GRID, fit_calibration(probabilities, scores))
    assert (np.diff(confidences, prepend=0, append=1) >= 0).all()


def test_prior_limits_confidence_on_one_question():
    calibration = fit_calibration(np.array([[0.6, 0.4]]), np.array([[1.0, 0.0]]))
    assert 0.6 < compute_confidences(np.array(0.6), calibration) < 0.7


def test_top_answers_are_matched_to_scores_by_question_id():
    members = {"one": [[1, 0, 0], [0, 0.5, 0.5]], "two": [[0, 1, 0], [0, 0, 1]]}
    for name, rows in members.items():
        write_predictions(Path(name), [*"abc"], [(pa.array(["7", "8"]), np.array(rows))])
    targets = {"target_answers": [[1], [0, 1]], "target_scores": [[0.5], [1, 0.25]]}
    examples = pa.table({"question_id": ["8", "7"], "question": ["a", "b"], **targets})
    weighting = Weighting(weights={"one": 0.25, "two": 0.75})
    probabilities, scores = collect_top_answers([*map(Path, members)], weighting, examples)
    assert probabilities.tolist() == [[0.75, 0.25, 0], [0.875, 0.125, 0]]
    assert scores.tolist() == [[0.25, 1, 0], [0, 0.5, 0]]
