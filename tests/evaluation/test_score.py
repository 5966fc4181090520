import json
from random import Random
from statistics import fmean

import pyarrow as pa
import pytest
from tests.builders import make_annotation, write_json

from relvqa.datasets.answers import normalize_answer, trim_answer
from relvqa.errors import InputError
from relvqa.evaluation.score_files import score_files
from relvqa.evaluation.vqa_score import VqaScorer


def score_answer(answer, human_answers):
    return VqaScorer(pa.table({"answers": [human_answers]})).compute_scores([answer]).item()


def compute_reference_score(answer, human_answers):
    transform = trim_answer if len(set(map(trim_answer, human_answers))) == 1 else normalize_answer
    matches = [transform(human) == transform(answer) for human in human_answers]
    return fmean(min(1, (sum(matches) - left_out) / 3) for left_out in matches)


@pytest.mark.parametrize("seed", range(3))
def test_vectorized_scores_match_the_reference(seed):
    random, variants = Random(seed), ["two", "Two", " 2", "2", "2\n", "a cat", "cat.", "", "the"]
    human_answers = [
        random.choices(random.sample(variants, random.randint(1, 3)), k=random.randint(1, 12))
        for _ in range(300)
    ]
    chunks = pa.chunked_array([human_answers[:100], human_answers[100:]])
    scorer = VqaScorer(pa.table({"answers": chunks}).slice(7))
    for unseen_answer in "dog", "Cat!":  # one scorer serves every seed and member
        answers = random.choices([*variants, unseen_answer], k=len(human_answers) - 7)
        assert scorer.compute_scores(answers) == pytest.approx(
            [*map(compute_reference_score, answers, human_answers[7:])]
        )


@pytest.mark.parametrize(("matches", "score"), [*enumerate([0, 0.3, 0.6, 0.9, 1, 1])])
def test_score_is_the_leave_one_out_mean(matches, score):
    assert score_answer("cat", ["cat"] * matches + ["dog"] * (10 - matches)) == score


def test_unanimous_answers_are_not_normalized():
    assert score_answer("Two", ["2"] * 9 + ["3"]) == 1
    assert score_answer("Two", ["2"] * 10) == 0
    assert score_answer(" 2\n", ["2"] * 9 + ["2\t"]) == 1


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The T-shirt.", "t shirt"),
        ("a-b - c", "ab c"),
        ("1,000-ish", "1000ish"),
        ("2.5 ft.", "2.5 ft"),
        ("None", "0"),
        ("dont", "don't"),
        ("couldntve", "couldntve"),
        ("." * 33, "."),
    ],
)
def test_normalization_matches_the_official_evaluator(answer, expected):
    assert normalize_answer(answer) == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1, "a")], r"p\.json lacks 1 .* such as 2"),
        ([(1, "a"), (2, "a"), (2, "b")], "question 2 appears more than once"),
        ([(1, "a"), (2, None)], r"Expected `str`, got `null` - at `\$\[1\].answer`"),
    ],
)
def test_invalid_predictions_are_rejected(rows, message):
    truth = write_json("a.json", {"annotations": [make_annotation(n, ["a"] * 10) for n in (1, 2)]})
    predictions = write_json("p.json", [{"question_id": n, "answer": a} for n, a in rows])
    with pytest.raises(InputError, match=message):
        score_files(truth, predictions, per_question=False)


def score_rows(annotations, answers_by_id):
    predictions = [
        {"question_id": name, "answer": answer} for name, answer in answers_by_id.items()
    ]
    files = write_json("a.json", {"annotations": annotations}), write_json("p.json", predictions)
    return score_files(*files, per_question=False)


def test_normalized_and_official_accuracy_are_both_reported():
    answers = [["teal"] * 10, ["Two"] * 10, ["plum"] * 9 + ["red"], ["red"] * 10]
    annotations = [make_annotation(*row) for row in enumerate(answers)]
    scores = score_rows(annotations, {0: "Teal.", 1: "2", 2: "Plum", 3: "Blue", 4: "extra"})
    assert (scores["accuracy"], scores["normalised_accuracy"]) == (25, 75)
    assert scores["ignored_predictions"] == 1


def test_annotations_without_types_have_no_breakdown():
    untyped = {"question_id": "q1", "answers": [{"answer": "teal"}] * 10}
    scores = score_rows([untyped], {"q1": "teal"})
    assert scores["accuracy"] == 100
    assert not {"by_answer_type", "by_question_type"} & scores.keys()
    scores = score_rows([untyped, make_annotation(2, ["plum"] * 10)], {"q1": "teal", 2: "red"})
    assert scores["by_answer_type"] == {"other": 0, "unknown": 100}


def test_every_value_equals_the_official_evaluators(real_data):
    directory = real_data / "vqa2-text"
    official = json.loads((directory / "official_scores.json").read_text())
    actual = score_files(
        directory / "v2_Annotations_Train_mscoco.zip", directory / "predictions.json", True
    )
    assert actual.pop("normalised_accuracy") >= actual["accuracy"]
    assert actual == {
        "ignored_predictions": 0,
        "accuracy": official["overall"],
        "questions": 60_586,
        "by_answer_type": official["perAnswerType"],
        "by_question_type": official["perQuestionType"],
        "by_question": official["perQuestion"],
    }
