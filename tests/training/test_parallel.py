from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load
from tests.interruption import count_calls, make_compute_arguments
from tests.training.toy import get_store_paths, train_toy_model
from torch.testing import assert_close

from relvqa.errors import InputError
from relvqa.io.files import read_table
from relvqa.models.layers import Dropout
from relvqa.models.serialization import load_model_directory
from relvqa.training.inference import predict_batches
from relvqa.training.inputs import InputStores
from relvqa.training.loader import VqaDataset
from relvqa.training.optimizer import Optimizer
from relvqa.training.parallel import launch_processes
from relvqa.training.train import compute_soft_accuracy

pytestmark = pytest.mark.usefixtures("toy_data")
CPU = torch.device("cpu")


def run_epoch(micro_batch=None):
    """Run without dropout on 33 questions: two batches of 16, and one of 1."""
    card, network = load_model_directory(Path("model"))
    for module in network.modules():
        if isinstance(module, Dropout):
            module.drop_threshold = 0
    table = read_table(Path("fit"), "examples").slice(0, 33)
    dataset = VqaDataset(table, card, InputStores(**get_store_paths("baseline")))
    results = predict_batches(network, dataset, "float32")
    rows = [row for loaded_batch, _ in results for row in loaded_batch.rows_Q.tolist()]
    accuracy = compute_soft_accuracy(network, dataset, "float32")
    frozen_settings = card.variant.train.model_copy(
        update={"learning_rate": 0, "gradient_clip": 1e9}
    )
    optimizer, losses, gradients = Optimizer(network, frozen_settings, seed=0), [], []
    for micro_batches in dataset.iterate_steps(CPU, np.random.default_rng(0), micro_batch):
        assert max(len(item.loaded_batch.rows_Q) for item in micro_batches) <= (micro_batch or 16)
        losses.append(optimizer.step(micro_batches, step=1, epoch=1).item())
        gradients.append([p.grad.numpy() for p in network.parameters() if p.grad is not None])
    return rows, accuracy, (losses, gradients)


@pytest.fixture
def single_process_result():
    train_toy_model(fusion="ban", epochs=1, precision="float32")  # BAN has unused parameters
    return run_epoch()


@pytest.mark.parametrize("micro_batch", [1, 5, 8])
def test_accumulated_gradient_equals_full_batch_gradient(single_process_result, micro_batch):
    assert_close(run_epoch(micro_batch)[2], single_process_result[2], rtol=1e-4, atol=1e-5)


def test_batch_with_many_regions_is_split_automatically(single_process_result, monkeypatch):
    monkeypatch.setattr("relvqa.training.loader.CPU_REFERENCE_REGIONS", 4)
    monkeypatch.setattr("relvqa.training.loader.CPU_MICRO_BATCH_SIZE", 6)
    with count_calls(Optimizer, "step") as step:
        assert_close(run_epoch()[2], single_process_result[2], rtol=1e-4, atol=1e-5)
    assert [len(item.loaded_batch.rows_Q) for item in step.call_args_list[0].args[1]] == [6, 5, 5]


def test_two_processes_match_one_and_count_each_question_once(single_process_result):
    rank_0_result, rank_1_result = launch_processes(
        partial(run_epoch, micro_batch=3), process_count=2
    )
    assert sorted(rank_0_result[0] + rank_1_result[0]) == list(range(33))
    assert (len(rank_0_result[0]), len(rank_1_result[0])) == (17, 16)
    for _, accuracy, losses_and_gradients in rank_0_result, rank_1_result:
        assert accuracy == single_process_result[1]
        assert_close(losses_and_gradients, single_process_result[2], rtol=1e-4, atol=1e-5)


@pytest.fixture
def two_threads():
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(previous_thread_count)


@pytest.mark.usefixtures("two_threads")
def test_two_processes_train_the_same_weights_as_two_micro_batches(capfd):
    settings = {"like": "spa", "epochs": 2, "precision": "float32"}
    two_process_weights = train_toy_model(
        "a", compute_arguments=make_compute_arguments(training_processes=2), **settings
    )
    assert capfd.readouterr().err.count("epoch 2, loss") == 1
    micro_batch_weights = train_toy_model(
        "b", compute_arguments=make_compute_arguments(micro_batch=8), **settings
    )
    assert_close(load(two_process_weights), load(micro_batch_weights), rtol=1e-3, atol=1e-4)


@pytest.mark.usefixtures("two_threads")
def test_failed_process_reports_its_error(capfd):
    Path("vocabulary").write_text("{}")
    with pytest.raises(InputError, match="process failed"):
        train_toy_model(compute_arguments=make_compute_arguments(training_processes=2))
    assert "Error: vocabulary is not a relvqa vocabulary file" in capfd.readouterr().err
