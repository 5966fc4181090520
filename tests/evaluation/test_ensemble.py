import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from relvqa.datasets.predictions import write_predictions
from relvqa.errors import InputError
from relvqa.evaluation import ensemble
from relvqa.evaluation.ensemble import combine_models
from relvqa.evaluation.mixture import find_best_answers
from relvqa.evaluation.results import score_model
from relvqa.evaluation.weighting import Weighting
from relvqa.io.files import read_table, read_table_header, write_table
from relvqa.settings.papers import TableSettings, build_paper_variants

ANSWERS = ["a", "b", "c"]
OUTPUT_PATH = Path("answers.parquet")


def write_member(name, probabilities, answers=ANSWERS):
    ids = pa.array(map(str, range(len(probabilities))))
    write_predictions(Path(name), answers, [(ids, np.array(probabilities))])
    return Path(name)


def test_every_subset_follows_equation_10(monkeypatch):
    monkeypatch.setattr(ensemble, "ROWS_PER_CHUNK", 2 * ensemble.ROWS_PER_READ)
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([1, 1, 1], (3, 600)).astype("f2").astype(float)
    paths = [write_member(name, rows) for name, rows in zip("xyz", probabilities, strict=True)]
    combine_models(paths, OUTPUT_PATH, list("xyz"), {"x": 4.1, "y": 3.3, "z": 2.6})
    columns = read_table(OUTPUT_PATH, "answers").flatten().to_pydict()
    mixtures = {
        "y": probabilities[1],
        "x+z": 4.1 * probabilities[0] + 2.6 * probabilities[2],
        "x+y+z": probabilities.T.dot([4.1, 3.3, 2.6]).T,
    }
    assert len(columns) == 1 + 7
    for name, mixture in mixtures.items():
        assert columns[f"answers.{name}"] == [ANSWERS[best] for best in mixture.argmax(axis=1)]
    assert read_table_header(OUTPUT_PATH, "answers")["weights"] == pytest.approx(
        {"x": 0.41, "y": 0.33, "z": 0.26}
    )


def test_grid_search_breaks_ties_by_lowest_variance():
    holdout = pa.table({"question_id": ["0"], "target_answers": [[0]], "target_scores": [[1.0]]})
    write_table(Path("holdout"), holdout, "examples")
    holdout_paths = [write_member("hx", [[0.6, 0.4, 0]]), write_member("hy", [[0, 1, 0]])]
    val_paths = [write_member("x", [[0, 0, 1]]), write_member("y", [[1, 0, 0]])]
    combine_models(val_paths, OUTPUT_PATH, ["x", "y"], "paper", Path("holdout"), holdout_paths)
    assert read_table_header(OUTPUT_PATH, "answers")["weights"] == {"x": 0.9, "y": 0.1}


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("rule", [{"x": 1, "y": 1}, "paper", "gated"])
def test_non_finite_probability_error_names_the_member(rule, value):
    holdout = {"question_id": ["0"], "question": ["why"]}
    holdout |= {"target_answers": [[0]], "target_scores": [[1.0]]}
    write_table(Path("holdout"), pa.table(holdout), "examples")
    paths = [write_member("x", [[1, 0, 0]]), write_member("y", [[0, value, 0]])]
    with pytest.raises(InputError, match="The model y gave a NaN"):
        combine_models(paths, OUTPUT_PATH, ["x", "y"], rule, Path("holdout"), paths)


def test_members_must_have_the_same_answer_vocabulary():
    paths = [write_member("x", [[1, 0, 0]]), write_member("y", [[1, 0, 0]], ANSWERS[::-1])]
    with pytest.raises(InputError, match="different answer vocabularies"):
        combine_models(paths, OUTPUT_PATH, ["x", "y"], {"x": 1, "y": 1})


def test_a_result_is_the_mean_over_seeds():
    questions = {
        "question_id": ["1", "0"],
        "image_id": ["1", "0"],
        "answers": [["b"] * 10, ["a"] * 10],
        "answer_type": ["other", "number"],
        "question_type": ["what", "what"],
    }
    write_table(Path("questions"), pa.table(questions), "questions")
    correct, half_correct = (
        write_member("right", [[1, 0, 0], [0, 1, 0]]),
        write_member("half", [[1, 0, 0]] * 2),
    )
    combine_models([correct, half_correct], Path("3"), ["x", "y"], {"x": 3, "y": 1})
    combine_models([half_correct, half_correct], Path("4"), ["x", "y"], {"x": 3, "y": 1})
    labels = {"model": "all", "data": "demo"}
    score_model(Path("questions"), [Path("3"), Path("4")], Path("result"), "vqa2", [3, 4], labels)
    assert json.loads(Path("result").read_text()) == {
        "format": "result",
        "bad_images": [],
        "version": 1,
        "model": "all",
        "data": "demo",
        "accuracy": 75,
        "questions": 2,
        "by_answer_type": {"number": 100, "other": 50},
        "by_question_type": {"what": 75},
        "normalised_accuracy": 75,
        "by_seed": {"3": 100, "4": 50},
        "deviation": 35.36,
        "interval": [0, 100],
        "members": {"x": 75, "y": 50},
        "combinations": {"x+y": 75},
        "weighting": "fixed",
        "weights": {"x": 0.75, "y": 0.25},
    }


@pytest.mark.parametrize("member_count", [1, 2, 4])
def test_candidate_pruning_matches_the_dense_argmax(member_count):
    random = np.random.default_rng(member_count)
    # Small integers, so that ties are frequent and exact.
    probabilities = random.integers(4, size=(member_count, 300, 20)).astype("f4")
    weights = random.integers(1, 4, (10, member_count)) * (random.random((10, member_count)) < 0.7)
    weights[:, 0] += ~weights.any(axis=1)
    expected = np.tensordot(weights, probabilities, 1).argmax(axis=2)
    assert find_best_answers(weights, probabilities).tolist() == expected.tolist()


def test_a_split_without_questions_has_no_answers():
    write_predictions(Path("x"), ANSWERS, [])
    combine_models([Path("x")], OUTPUT_PATH, ["x"], {"x": 1})
    assert read_table(OUTPUT_PATH, "answers").flatten().to_pydict() == {
        "question_id": [],
        "answers.x": [],
    }


def test_member_names_include_the_papers_variants_but_no_path():
    names = build_paper_variants(TableSettings())
    assert list(Weighting(weights=dict.fromkeys(names, 1.0)).weights) == list(names)
    for name in "..", "../imp", "imp/..":
        with pytest.raises(ValueError, match="pattern"):
            Weighting(weights={name: 1.0})
