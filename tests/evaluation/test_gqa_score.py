import numpy as np
import pytest
from tests.builders import write_json

from relvqa.evaluation.score_files import score_files
from relvqa.evaluation.statistics import compare_scores, compute_confidence_interval


def make_record(answer, structural, group, entailed, detailed="relO", balanced=True):
    return {
        "imageId": "1",
        "question": "?",
        "answer": answer,
        "isBalanced": balanced,
        "types": {"structural": structural, "detailed": detailed},
        "groups": {"global": group},
        "entailed": entailed,
    }


QUESTIONS = {
    "a": make_record("red", "query", "color", ["a", "b", "e"]),
    "b": make_record("blue", "query", "color", ["a"]),
    "c": make_record("yes", "verify", None, ["a"]),
    "d": make_record("color", "compare", "", [], "twoCommon"),
    "e": make_record("no", "verify", None, ["a"], balanced=False),
}
PREDICTIONS = {"a": "red", "b": "red", "c": "yes", "d": "shape", "e": "no"}
CHOICES = {name: {"valid": ["red", "yes"], "plausible": ["yes"]} for name in "abcd"}


def compute_scores(questions=QUESTIONS, choices=CHOICES):
    predictions = [{"questionId": name, "prediction": PREDICTIONS[name]} for name in questions]
    files = write_json("q.json", questions), write_json("p.json", predictions)
    return score_files(*files, False, "gqa", choices and write_json("c.json", choices))


def test_every_metric():
    assert compute_scores() == {
        "accuracy": 50,
        "questions": 4,
        "by_answer_type": {"binary": 50, "open": 50},
        "by_question_type": {"compare": 0, "query": 50, "verify": 100},
        "normalised_accuracy": 50,
        "binary": 50,
        "open": 50,
        "validity": 100,
        "plausibility": 50,
        "consistency": 75,
        "distribution": round((2 * 2 + 1 * 1) / 3 / 100, 2),
        "not_available": {},
        "ignored_predictions": 0,
    }


def test_extra_predictions_are_counted_and_capitalized_ones_score_when_normalized():
    predictions = {"a": "Red.", "b": "blue", "other": "red"}
    rows = [{"questionId": name, "prediction": answer} for name, answer in predictions.items()]
    questions = write_json("q.json", {name: QUESTIONS[name] for name in "ab"})
    scores = score_files(questions, write_json("p.json", rows), False, "gqa")
    assert (scores["accuracy"], scores["normalised_accuracy"]) == (50, 100)
    assert (scores["questions"], scores["ignored_predictions"]) == (2, 1)


@pytest.mark.parametrize(
    ("field", "metrics"),
    [
        ("types", ["binary", "open", "validity", "plausibility"]),
        ("groups", ["distribution"]),
        ("entailed", ["consistency"]),
        ("isBalanced", []),
    ],
)
def test_missing_field_makes_its_metrics_unavailable(field, metrics):
    scores = compute_scores(
        QUESTIONS | {"b": {k: v for k, v in QUESTIONS["b"].items() if k != field}}
    )
    assert list(scores["not_available"]) == metrics
    for metric in metrics:
        assert scores[metric] is None
        assert scores["not_available"][metric].startswith(f"1 of 4 questions lack {field}")
    assert scores["accuracy"] == 50


def test_missing_choices_and_entailed_questions_are_reported():
    reasons = compute_scores({name: QUESTIONS[name] for name in "abcd"}, None)["not_available"]
    assert reasons["validity"] == reasons["plausibility"] == "there is no choices file"
    assert reasons["consistency"].startswith("1 entailed questions were not asked")


def test_interval_resamples_images_not_questions():
    differences = np.random.default_rng(0).choice([-1, 0, 1], (1, 400))
    low, high = compute_confidence_interval(differences, np.arange(400))
    assert high - low == pytest.approx(2 * 196 * differences.std() / 20, rel=0.1)
    repeated = differences.repeat(9, axis=1), np.arange(400).repeat(9)
    assert compute_confidence_interval(*repeated) == [low, high]
    assert compute_confidence_interval(differences, np.zeros(400, int)) is None


def test_an_interval_includes_the_variation_between_seeds():
    scores = np.array([0.4, 0.5, 0.6])[:, None].repeat(50, axis=1)  # equal on every image
    margin = 4.303 * 10 / 3**0.5  # Student's t with 2 degrees of freedom
    assert compute_confidence_interval(scores, np.arange(50)) == pytest.approx(
        [50 - margin, 50 + margin], abs=0.01
    )
    loss = compare_scores(0 * scores, scores, np.arange(50))["interval"]
    assert loss == pytest.approx([-50 - margin, -50 + margin], abs=0.01)
    assert compute_confidence_interval(scores[::2], np.arange(50)) == [0, 100]


def test_identical_seeds_give_the_interval_of_one():
    scores = np.random.default_rng(0).integers(2, size=(1, 50))
    assert compute_confidence_interval(
        scores.repeat(3, axis=0), np.arange(50)
    ) == compute_confidence_interval(scores, np.arange(50))
