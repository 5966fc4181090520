import csv
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from tests.builders import FEATURE_WIDTH, make_random_boxes, write_store
from tests.interruption import count_calls, interrupt_after, make_compute_arguments
from tests.training.toy import get_store_paths, train_toy_model

from relvqa.datasets.predictions import read_aligned_predictions
from relvqa.errors import InputError
from relvqa.models.catalogue import FUSIONS
from relvqa.settings.families import get_relations
from relvqa.settings.model import TrainSettings
from relvqa.training.optimizer import Optimizer, compute_learning_rate
from relvqa.training.predict import predict

pytestmark = pytest.mark.usefixtures("toy_data")


def compute_accuracy(like="baseline", questions="holdout"):
    predict(Path("model"), Path(questions), Path("out"), **get_store_paths(like))
    [(ids, probabilities)] = read_aligned_predictions([Path("out")])
    expected_answers = [sum(divmod(int(question_id), 2)) % 2 for question_id in ids]
    return 100 * np.mean(probabilities[0].argmax(axis=1) == expected_answers)


@pytest.mark.parametrize(
    ("like", "fusion"),
    sorted({*product(get_relations(), ["butd"]), *product(["baseline", "imp", "spa"], FUSIONS)}),
)
def test_model_learns_and_predicts_without_the_vocabulary_file(like, fusion):
    train_toy_model(like=like, fusion=fusion)
    Path("vocabulary").unlink()
    Path("vectors").unlink()
    assert compute_accuracy(like) == 100


@pytest.mark.parametrize(
    ("like", "fusion", "disabled_settings"),
    [
        ("imp", "butd", ["question_adaptive"]),
        ("spa", "butd", ["question_adaptive"]),
        ("sem", "butd", ["attention"]),
        ("spa", "butd", ["attention", "question_adaptive"]),
        ("baseline", "ban", ["counter"]),
    ],
)
def test_an_ablated_model_learns(like, fusion, disabled_settings):
    train_toy_model(like=like, fusion=fusion, ablated=dict.fromkeys(disabled_settings, False))
    assert compute_accuracy(like) == 100


def test_shuffled_regions_prevent_learning_and_the_best_epoch_is_kept():
    train_toy_model(seed=2, shuffle_regions=True)  # with this seed, the last epoch is not the best
    lines = Path("curve").read_text().splitlines()
    curve = [float(row["holdout_accuracy"]) for row in csv.DictReader(lines)]
    assert compute_accuracy() == pytest.approx(max(curve))
    assert curve[-1] < max(curve) < 90


def test_question_only_model_ignores_the_image():
    train_toy_model(like="question", epochs=1)
    compute_accuracy("question")
    [(_, probabilities)] = read_aligned_predictions([Path("out")])
    assert len(np.unique(probabilities[0].round(3), axis=0)) == 2


def test_seed_determines_the_weights():
    assert (
        train_toy_model("a", epochs=2)
        == train_toy_model("b", epochs=2)
        != train_toy_model("c", seed=1, epochs=2)
    )


@pytest.mark.parametrize("optimizer_name", ["adamax", "adam"])
@pytest.mark.parametrize("completed_steps", [1, 10, 17, 29])
def test_resumed_training_reproduces_weights_and_curve(completed_steps, optimizer_name):
    settings = {"like": "spa", "epochs": 3, "optimiser": optimizer_name, "shuffle_regions": True}
    uninterrupted = train_toy_model("a", **settings), Path("curve").read_text()
    compute_arguments = make_compute_arguments(checkpoint_seconds=0)
    with interrupt_after(completed_steps, Optimizer, "step"):
        train_toy_model("b", compute_arguments=compute_arguments, **settings)
    with count_calls(Optimizer, "step") as step:
        assert (
            train_toy_model("b", compute_arguments=compute_arguments, **settings),
            Path("curve").read_text(),
        ) == uninterrupted
    assert step.call_count == 30 - completed_steps


def test_without_a_holdout_the_last_epoch_is_kept():
    train_toy_model(holdout="empty")
    assert compute_accuracy() == 100


def test_model_rejects_incompatible_features_and_graphs():
    train_toy_model(like="spa", epochs=1)
    with pytest.raises(InputError, match="needs edge_labels"):
        compute_accuracy("baseline")
    write_store("regions", {"0": (torch.randn(2, FEATURE_WIDTH), make_random_boxes(2))}, "another")
    with pytest.raises(InputError, match="another extractor"):
        compute_accuracy("spa")


def test_default_schedule_matches_the_paper():
    learning_rates = [
        1000 * compute_learning_rate(epoch, TrainSettings()) for epoch in range(1, 21)
    ]
    assert learning_rates == pytest.approx([0.5, 1, 1.5, *[2] * 12, 1, 1, 0.5, 0.5, 0.25])
