"""A GPU's training steps against the CPU's, and CUDA graph replay against eager execution."""

import pytest
import torch
from tests.interruption import count_calls
from tests.training.comparison import CASES, TrainingRun, assert_steps_match, write_dataset

from relvqa.runtime.devices import supports_bfloat16
from relvqa.structures.batch import move_to_device
from relvqa.training import cuda_graphs, padding

FLOAT32_TOLERANCES = {"loss": 1e-5, "gradient": 2e-3}
BFLOAT16_TOLERANCES = {"loss": 3e-2, "gradient": 0.3}
REPLAY_TOLERANCES = FLOAT32_TOLERANCES | {"update": 0.05}
MAIN_CASES = ["imp", "spa", "han_row8", "grounded_both"]


def compare_with_cpu(case, precision="float32", micro_batch=None, resident=True):
    dataset = write_dataset(case, gradient_clip=1e9)  # clipping would hide a wrong scale
    gpu_run = TrainingRun(dataset, "cuda", resident=resident, precision=precision)
    cpu_run = TrainingRun(dataset, "cpu")
    if precision == "bfloat16":
        # Equation 7 takes log(max(w, 1e-6)). Its gradient 1 / w is ill-conditioned near w = 0.
        cpu_run.excluded_module = "box_weight"
    tolerances = FLOAT32_TOLERANCES if precision == "float32" else BFLOAT16_TOLERANCES
    assert_steps_match(gpu_run, cpu_run, micro_batch, **tolerances)


def compare_with_eager(case, micro_batch=None, inject_fault=None):
    """Compare with dropout, clipping, and a learning rate that doubles and then decays."""
    dataset = write_dataset(case, warmup_epochs=2, decay_after=2, decay_factor=0.25)
    replayed_run, eager_run = (TrainingRun(dataset, "cuda", dropout=True) for _ in range(2))
    eager_optimizer = eager_run.optimizer
    eager_optimizer._replay_backward = lambda *arguments: eager_optimizer._backward(
        *move_to_device(arguments, eager_run.device)
    )
    eager_optimizer._replay_update = eager_optimizer._update
    if inject_fault:
        inject_fault(replayed_run.optimizer)
    with count_calls(torch.cuda.CUDAGraph, "replay") as replay_spy:
        assert_steps_match(replayed_run, eager_run, micro_batch, **REPLAY_TOLERANCES)
    assert replay_spy.call_count >= 14 + 5  # of 15 updates, and of 15 or more backward passes


@pytest.mark.parametrize("case", CASES)
def test_float32_matches_the_cpu(case):
    compare_with_cpu(case)


@pytest.mark.parametrize("case", CASES)
def test_bfloat16_is_close_to_the_cpu(case):
    if not supports_bfloat16(torch.device("cuda")):
        pytest.skip("the GPU has no bfloat16 instructions")
    compare_with_cpu(case, "bfloat16")


@pytest.mark.parametrize("case", ["spa", "grounded_both"])
def test_loader_workers_and_micro_batches_match_the_cpu(case):
    compare_with_cpu(case, micro_batch=12, resident=False)


@pytest.mark.parametrize("case", CASES)
def test_replay_matches_eager(case):
    compare_with_eager(case)


@pytest.mark.parametrize("case", MAIN_CASES)
def test_replay_matches_eager_with_micro_batches_and_eviction(case, monkeypatch):
    monkeypatch.setattr(cuda_graphs, "MAX_GRAPH_COUNT", 2)
    compare_with_eager(case, micro_batch=12)


@pytest.mark.parametrize("case", MAIN_CASES)
def test_a_replayed_step_does_not_synchronize(case):
    run = TrainingRun(write_dataset(case), "cuda", dropout=True)
    for mode in "default", "default", "default", "error":  # the first passes capture the graphs
        torch.cuda.set_sync_debug_mode(mode)
        try:
            losses = [
                run.optimizer.step(micro_batches, 1, 1)
                for micro_batches, _ in run.iterate_steps(None)
            ]
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(losses).isfinite().all()


def test_unmasked_padding_is_detected(monkeypatch):
    pad_tensor = padding._pad_tensor

    def pad_masks_with_true(values, sizes, fill=0):
        return pad_tensor(values, sizes, fill or values.dtype == torch.bool)

    monkeypatch.setattr(padding, "_pad_tensor", pad_masks_with_true)
    with pytest.raises(AssertionError, match="loss error"):
        compare_with_cpu("imp")


def test_stale_graph_inputs_are_detected(monkeypatch):
    monkeypatch.setattr(cuda_graphs, "_copy_inputs", lambda static_inputs, tensors: None)
    with pytest.raises(AssertionError, match=r"(loss|update) error"):
        compare_with_eager("imp")


def test_a_learning_rate_frozen_at_capture_is_detected():
    def freeze_learning_rate(optimizer):
        learning_rate = torch.tensor(0.001, device="cuda")  # that of the first epoch
        optimizer._replay_update._function = lambda _: optimizer._update(learning_rate)

    with pytest.raises(AssertionError, match=r"update error .* step 5,"):
        compare_with_eager("imp", inject_fault=freeze_learning_rate)


def test_a_repeated_dropout_mask_is_detected(monkeypatch):
    monkeypatch.setattr(cuda_graphs, "_copy_inputs", copy_inputs_and_reset_seed)
    with pytest.raises(AssertionError, match="loss error"):
        compare_with_eager("imp")


def copy_inputs_and_reset_seed(static_inputs, tensors, copy_inputs=cuda_graphs._copy_inputs):
    copy_inputs(static_inputs, tensors)
    torch.cuda.manual_seed(0)
