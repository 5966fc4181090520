"""Loss functions, the learning-rate schedule and the optimization step."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from relvqa.runtime.devices import autocast, restrict_tf32, seed_step
from relvqa.runtime.schedules import compute_one_cycle_factor
from relvqa.settings.model import TrainSettings
from relvqa.structures.batch import Batch, move_to_device
from relvqa.training.cuda_graphs import CudaGraphRunner
from relvqa.training.loader import MicroBatch
from relvqa.training.padding import BatchPadder
from relvqa.training.parallel import DistributedContext

LOSSES: dict[str, Callable[..., Tensor]] = {
    "binary": functional.binary_cross_entropy_with_logits,
    "softmax": functional.cross_entropy,
}
ADAM_OPTIONS: dict[str, dict[str, Any]] = {
    "adam": {},
    "adamw": {"betas": (0.9, 0.98), "weight_decay": 0.05, "decoupled_weight_decay": True},
}


# PyTorch warns about the uncaptured warm-up step that precedes graph capture.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


def compute_learning_rate(epoch: int, settings: TrainSettings) -> float:
    """Return the learning rate for `epoch`, which counts from 1."""
    warmup_factor = min(1, epoch / settings.warmup_epochs)
    decay_count = max(0, -((settings.decay_after - epoch) // settings.decay_every))
    return settings.learning_rate * warmup_factor * settings.decay_factor**decay_count


class Optimizer:
    def __init__(
        self, model: nn.Module, settings: TrainSettings, seed: int, total_steps: int = 1
    ) -> None:
        """Only the linear schedule reads `total_steps`."""
        self._total_steps = total_steps
        self._settings, self._seed, self._context = settings, seed, DistributedContext.get_current()
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self._device = self._parameters[0].device
        self._network = self._parallel_network = model
        if self._context.world_size > 1:
            # Some parameters get no gradient, such as the question summary's in baseline BAN.
            self._parallel_network = DistributedDataParallel(model, find_unused_parameters=True)
        is_cuda = self._device.type == "cuda"
        self._uses_cuda_graphs = (
            is_cuda
            and self._context.world_size == 1
            and getattr(model, "supports_cuda_graphs", True)
        )
        self._optimizer = (
            torch.optim.Adam(
                self._parameters,
                fused=True,
                capturable=self._uses_cuda_graphs,
                **ADAM_OPTIONS[settings.optimiser],
            )
            if settings.optimiser in ADAM_OPTIONS
            else torch.optim.Adamax(
                self._parameters, foreach=is_cuda, capturable=self._uses_cuda_graphs
            )
        )
        if self._uses_cuda_graphs:
            self._replay_backward = CudaGraphRunner(self._backward, self._device)
            self._replay_update = CudaGraphRunner(self._update, self._device)
            self._padder = BatchPadder()
            for parameter in self._parameters:  # a CUDA graph accumulates into fixed buffers
                parameter.grad = torch.zeros_like(parameter)

    def state_dict(self) -> dict[str, Any]:
        return {"state": self._optimizer.state_dict()["state"]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the moments and step counts, but not the device-specific options."""
        self._optimizer.load_state_dict(self._optimizer.state_dict() | state)

    def step(self, micro_batches: list[MicroBatch], step: int, epoch: int) -> Tensor:
        """Run one optimization step on a batch, and return its mean loss."""
        if not self._network.training:
            self._network.train()
        self._optimizer.zero_grad(set_to_none=not self._uses_cuda_graphs)
        with getattr(self._parallel_network, "no_sync", nullcontext)():  # all-reduce once per batch
            losses = [
                self._accumulate_gradient(micro_batch, step) for micro_batch in micro_batches[:-1]
            ]
        losses.append(self._accumulate_gradient(micro_batches[-1], step))
        if self._settings.schedule == "linear":
            factor = compute_one_cycle_factor(step - 1, self._total_steps)
            learning_rate = self._settings.learning_rate * factor
        else:
            learning_rate = compute_learning_rate(epoch, self._settings)
        if self._uses_cuda_graphs:
            self._replay_update(self._create_scalar(learning_rate))
        else:
            self._update(learning_rate)
        return self._context.all_reduce_sum(torch.stack(losses).sum())

    def _accumulate_gradient(self, micro_batch: MicroBatch, step: int) -> Tensor:
        batch, targets_QA = micro_batch.loaded_batch.batch, micro_batch.loaded_batch.targets_QA
        assert targets_QA is not None
        # Dropout masks do not depend on which rank processes the micro-batch.
        seed_step(self._seed, step, micro_batch.index_in_batch)
        if not self._uses_cuda_graphs:
            return self._backward(
                *move_to_device((batch, targets_QA), self._device), micro_batch.weight
            )
        # The features are too large to pad on the host. The rest is cheaper to pad there.
        features_IRF = move_to_device(batch.regions.features_IRF, self._device)
        batch = batch._replace(regions=batch.regions._replace(features_IRF=features_IRF))
        padded_batch = self._padder.pad_batch(batch)
        return self._replay_backward(
            padded_batch, targets_QA, self._create_scalar(micro_batch.weight)
        )

    def _backward(self, batch: Batch, targets_QA: Tensor, weight: Tensor | float) -> Tensor:
        with autocast(self._device, self._settings.precision):
            logits_QA = self._parallel_network(batch)
        loss = weight * LOSSES[self._settings.loss](logits_QA.float(), targets_QA, reduction="sum")
        with restrict_tf32(self._settings.precision):
            (loss * self._context.world_size).backward()  # DDP averages the ranks' gradients
        return loss.detach()

    def _update(self, learning_rate: Tensor | float) -> Tensor:
        """Clip and apply the gradient, and return its norm before clipping."""
        gradient_norm = nn.utils.clip_grad_norm_(self._parameters, self._settings.gradient_clip)
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.step()
        return gradient_norm

    def _create_scalar(self, value: float) -> Tensor:
        return torch.full((), value, device=self._device)
