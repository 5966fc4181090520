"""Inference, complete trainings and the other networks on a GPU."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load
from tests.builders import FEATURE_WIDTH, make_random_images, write_store
from tests.interruption import interrupt_after, make_compute_arguments
from tests.training.comparison import CASES, TrainingRun, write_dataset
from tests.training.test_training import compute_accuracy
from tests.training.toy import PREDICATES, train_toy_model, write_data
from torch.nn import functional
from torch.testing import assert_close

from relvqa.regions.store import RegionStore
from relvqa.relations.classifier import RelationClassifier
from relvqa.runtime.devices import autocast
from relvqa.structures.batch import move_to_device
from relvqa.training.inference import predict_batches
from relvqa.training.optimizer import Optimizer

GPU = torch.device("cuda")


def collect_distributions(run):
    results = list(predict_batches(run.network, run.dataset, "float32"))
    return torch.cat([loaded_batch.rows_Q for loaded_batch, _ in results]), torch.cat(
        [p for _, p in results]
    )


@pytest.mark.parametrize(
    ("case", "resident"), [*((case, True) for case in CASES), ("spa", False), ("han_row8", False)]
)
def test_inference_matches_the_cpu(case, resident):
    dataset = write_dataset(case, batch_size=4)
    actual = collect_distributions(TrainingRun(dataset, GPU, resident=resident))
    assert_close(actual, collect_distributions(TrainingRun(dataset, "cpu")), rtol=1e-3, atol=1e-6)


def test_model_trains_and_predicts():
    write_data()
    train_toy_model(like="spa")
    assert compute_accuracy("spa") == 100


@pytest.mark.parametrize("optimizer_name", ["adamax", "adam"])
def test_a_resumed_training_matches_an_uninterrupted_one(optimizer_name):
    write_data()
    settings = {"like": "spa", "epochs": 1, "optimiser": optimizer_name, "precision": "float32"}
    expected = train_toy_model("expected", **settings)
    compute_arguments = make_compute_arguments(checkpoint_seconds=0)
    with interrupt_after(6, Optimizer, "step"):
        train_toy_model("actual", compute_arguments=compute_arguments, **settings)
    assert_close(
        load(train_toy_model("actual", compute_arguments=compute_arguments, **settings)),
        load(expected),
        rtol=0,
        atol=1e-3,
    )


def test_the_relation_classifier_matches_the_cpu():
    write_store("regions", make_random_images([5, 0, 9]))
    regions = RegionStore([Path("regions")]).read(["0", "1", "2"])
    classifier = RelationClassifier(FEATURE_WIDTH, 16, PREDICATES, "").eval()
    expected, _ = classifier.predict_predicates(regions)
    actual, _ = classifier.to(GPU).predict_predicates(move_to_device(regions, GPU))
    assert_close(actual.cpu(), expected)


def test_a_float32_convolution_does_not_use_tf32():
    images, kernels = torch.randn(8, 256, 32, 32), torch.randn(256, 256, 3, 3)
    expected = functional.conv2d(images.double(), kernels.double())
    with autocast(GPU, "float32"):
        actual = functional.conv2d(images.to(GPU), kernels.to(GPU)).cpu()
    assert (actual - expected).norm() < 2e-5 * expected.norm()  # TF32 gives 3e-4
