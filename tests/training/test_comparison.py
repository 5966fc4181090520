"""The comparison that tests/gpu relies on accepts rounding errors and rejects faults."""

import pytest
from tests.training.comparison import TrainingRun, assert_steps_match, write_dataset

from relvqa.training.padding import BatchPadder


@pytest.mark.parametrize("case", ["imp", "grounded_both"])
def test_padded_steps_match_unpadded_ones(case, monkeypatch):
    dataset = write_dataset(case, gradient_clip=1e9)
    padded_run, padder = TrainingRun(dataset, "cpu"), BatchPadder()

    def pad_input(module, arguments):
        monkeypatch.setattr("torch.Tensor.is_cpu", False, raising=False)
        return (padder.pad_batch(*arguments),)

    padded_run.network.register_forward_pre_hook(pad_input)
    padded_run.network.register_forward_hook(lambda *_: monkeypatch.delattr("torch.Tensor.is_cpu"))
    assert_steps_match(padded_run, TrainingRun(dataset, "cpu"), loss=1e-5, gradient=1e-3)


def test_a_wrong_gradient_is_detected():
    dataset = write_dataset("baseline")
    faulty_run = TrainingRun(dataset, "cpu")
    faulty_run.network.question.learnt.weight.register_hook(lambda gradient: 1.1 * gradient)
    with pytest.raises(AssertionError, match=r"gradient error .* step 0, at question\.learnt"):
        assert_steps_match(faulty_run, TrainingRun(dataset, "cpu"), loss=1e-5, gradient=1e-3)
