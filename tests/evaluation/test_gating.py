from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import scipy.optimize

from relvqa.cli.project import build_preset_params
from relvqa.datasets.predictions import read_aligned_predictions, write_predictions
from relvqa.evaluation import ensemble
from relvqa.evaluation.gating import Gate
from relvqa.evaluation.mixture import mix_probabilities
from relvqa.evaluation.weighting import fit_weightings
from relvqa.inference.export import export_model
from relvqa.inference.manifest import StageSettings, read_manifest
from relvqa.io.files import read_table, write_table
from relvqa.settings.papers import build_paper_tables
from relvqa.settings.params import Params

ANSWERS, MEMBERS = list("abcde"), ["x", "y", "z"]
ENGLISH_QUESTIONS = ["What color is it?", "How many are there?"]
# By question type and member. Only z can count, and it is the worst member overall.
SPECIALIST_ACCURACIES = [[0.95, 0.9, 0.3], [0.2, 0.2, 0.95]]


def write_split(name, count, accuracies=SPECIALIST_ACCURACIES, texts=ENGLISH_QUESTIONS, seed=0):
    """Return the prediction files and true answers. Confidence is independent of correctness."""
    random = np.random.default_rng(seed)
    types, truth = (random.random(count) < 0.2).astype(int), random.integers(5, size=count)
    ids = pa.array(map(str, range(count)))
    table = {"question_id": ids, "question": [texts[index] for index in types]}
    table |= {"target_answers": truth[:, None].tolist(), "target_scores": [[1.0]] * count}
    format_name = "examples" if name == "holdout" else "questions"
    write_table(Path(name), pa.table(table).take(random.permutation(count)), format_name)
    paths = [Path(f"{name}_{member}") for member in MEMBERS]
    for path, accuracy in zip(paths, np.array(accuracies)[types].T, strict=True):
        predicted = np.where(random.random(count) < accuracy, truth, (truth + 1) % 5)
        probabilities = 0.8 * np.eye(5)[predicted] + 0.2 * random.dirichlet([1] * 5, count)
        write_predictions(path, ANSWERS, [(ids, probabilities)])
    return paths, np.array(ANSWERS)[truth]


def run_ensemble(rule, predictions, holdout_predictions, members=MEMBERS):
    inputs = Path("holdout"), holdout_predictions, Path("val")
    ensemble.combine_models(predictions, Path("answers"), members, rule, *inputs)
    return read_table(Path("answers"), "answers").flatten().to_pydict()


def fit_weighting(holdout_predictions):
    return fit_weightings("gated", MEMBERS, [[0, 1, 2]], Path("holdout"), holdout_predictions)[0]


@pytest.mark.parametrize(
    "texts", [ENGLISH_QUESTIONS, ["它是什么颜色", "它有几个"], ["এটা কী রং", "এটা কয়টি"]]
)
def test_each_member_answers_the_questions_that_it_is_best_at(texts):
    holdout, _ = write_split("holdout", 1000, texts=texts)
    val, truth = write_split("val", 1000, texts=texts, seed=1)
    gated, constant = (
        run_ensemble(rule, val, holdout)["answers.x+y+z"] for rule in ("gated", "paper")
    )
    assert np.mean(constant == truth) < 0.83
    assert np.mean(gated == truth) > 0.92


@pytest.mark.parametrize("seed", range(10))
def test_a_small_holdout_leaves_equally_good_members_near_equal_weights(seed):
    holdout, _ = write_split("holdout", 63, [[0.4] * 3] * 2, seed=seed)
    weights = fit_weighting(holdout).compute_weights(pa.array([*ENGLISH_QUESTIONS, "unseen", ""]))
    assert 0.15 < weights.min() <= weights.max() < 0.55


def test_one_holdout_question_gives_a_gate_without_words():
    weighting = fit_weighting(write_split("holdout", 1)[0])
    assert weighting.gate.offsets == {}
    assert [*weighting.weights.values()] == pytest.approx([1 / 3] * 3, abs=0.05)


def test_gate_ignores_repeated_and_unknown_words():
    gate = Gate(biases=[0, np.log(2)], offsets={"many": [np.log(6), 0]}, tokenizer_version=2)
    weights = gate.compute_weights(pa.array(["How many?", "MANY, many", "why not", ""]))
    assert weights[:, 0] == pytest.approx([3 / 4, 3 / 4, 1 / 3, 1 / 3])


def test_gradient_matches_finite_differences(monkeypatch):
    minimize, errors = scipy.optimize.minimize, []

    def check_gradient(compute_loss, start, **options):
        point = np.random.default_rng(0).normal(size=len(start))
        numeric = scipy.optimize.approx_fprime(point, lambda values: compute_loss(values)[0])
        errors.append(np.abs(numeric - compute_loss(point)[1]).max())
        return minimize(compute_loss, start, **options)

    monkeypatch.setattr(scipy.optimize, "minimize", check_gradient)
    fit_weighting(write_split("holdout", 100)[0])
    assert errors == [pytest.approx(0, abs=1e-3)]


@pytest.mark.parametrize("rule", ["gated", "paper", {"x": 1, "y": 2, "z": 4}])
def test_exports_and_subsets_match_the_scored_ensemble(rule, monkeypatch):
    monkeypatch.setattr(ensemble, "ROWS_PER_CHUNK", ensemble.ROWS_PER_READ)
    holdout, _ = write_split("holdout", 300)
    val, _ = write_split("val", 600, seed=1)
    scored = run_ensemble(rule, val, holdout)
    members, val, holdout = MEMBERS[1:], val[1:], holdout[1:]
    assert run_ensemble(rule, val, holdout, members)["answers.y+z"] == scored["answers.y+z"]

    labels = {"name": "y+z", "dataset": "own", "data": "mine"}
    inputs = StageSettings(), Path("holdout"), holdout
    export_model(val, Path("export"), labels, members, rule, *inputs)
    manifest = read_manifest(Path("export"))
    texts = {
        row["question_id"]: row["question"]
        for row in read_table(Path("val"), "questions").to_pylist()
    }
    weights = manifest.compute_weights(pa.array(map(texts.get, scored["question_id"])))
    probabilities = np.concatenate([batch for _, batch in read_aligned_predictions(val)], axis=1)
    mixed = mix_probabilities(weights, probabilities, manifest.exponent)
    assert mixed.sum(axis=1) == pytest.approx(1, abs=1e-3)
    assert [ANSWERS[best] for best in mixed.argmax(axis=1)] == scored["answers.y+z"]


def test_a_gate_answers_an_empty_split():
    holdout, _ = write_split("holdout", 30)
    empty = pa.array([], pa.string())
    write_table(Path("val"), pa.table({"question_id": empty, "question": empty}), "questions")
    write_predictions(Path("none"), ANSWERS, [])
    assert run_ensemble("gated", [Path("none")] * 3, holdout)["answers.x+y+z"] == []


def test_weight_rule_of_defaults_paper_preset_tables_and_explicit_weights():
    settings = Params()
    assert settings.get_weight_rule("all") == settings.get_weight_rule("imp+han") == "gated"
    assert build_preset_params("paper", Path()).get_weight_rule("all") == "paper"
    rows = [
        row for table in build_paper_tables(settings.tables, "val").values() for row in table.rows
    ]
    assert {settings.get_weight_rule(row.model) for row in rows if "+" in row.model} == {"paper"}
    weights = {"imp": 1, "sem": 2, "spa": 3, "han": 4}
    assert Params(ensemble={"weights": weights}).get_weight_rule("all") == weights
