"""Batched inference."""

from collections import deque
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from relvqa.runtime.devices import autocast
from relvqa.settings.section import Precision
from relvqa.structures.batch import move_to_device
from relvqa.training.loader import LoadedBatch, VqaDataset


@torch.no_grad()
def predict_batches(
    model: nn.Module, dataset: VqaDataset, precision: Precision
) -> Iterator[tuple[LoadedBatch, Tensor]]:
    """Yield each of this rank's batches with its answer probabilities, on the CPU."""
    device = next(model.eval().parameters()).device
    # A GPU's result is yielded after the next batch is queued, so that the GPU never idles.
    pending: deque[tuple[LoadedBatch, Tensor, torch.cuda.Event]] = deque()
    with parametrize.cached():  # computes weight normalization once
        for loaded_batch in dataset.iterate_batches(device):
            with autocast(device, precision):
                logits_QA = model(move_to_device(loaded_batch.batch, device))
            probabilities_QA = logits_QA.float().softmax(dim=1).to("cpu", non_blocking=True)
            if device.type == "cuda":
                copy_event = torch.cuda.current_stream(device).record_event()
                pending.append((loaded_batch, probabilities_QA, copy_event))
                yield from _drain_results(pending, remaining_count=1)
            else:
                yield loaded_batch, probabilities_QA
    yield from _drain_results(pending, remaining_count=0)


def _drain_results(
    pending: deque[tuple[LoadedBatch, Tensor, torch.cuda.Event]], remaining_count: int
) -> Iterator[tuple[LoadedBatch, Tensor]]:
    while len(pending) > remaining_count:
        loaded_batch, probabilities_QA, copy_event = pending.popleft()
        copy_event.synchronize()
        yield loaded_batch, probabilities_QA
