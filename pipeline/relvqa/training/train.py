"""Trains one model, and keeps the weights of the epoch with the best holdout accuracy."""

import csv
import logging
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pyarrow as pa
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from relvqa.datasets.vocabulary import Vocabulary
from relvqa.errors import InputError
from relvqa.io.files import read_table
from relvqa.models.serialization import ModelCard, save_model_directory
from relvqa.runtime.checkpoint import Checkpoint
from relvqa.runtime.devices import disable_malloc_trim, get_default_device, seed_everything
from relvqa.settings.compute import ComputeSettings
from relvqa.settings.section import Precision
from relvqa.settings.variant import Variant
from relvqa.training.inference import predict_batches
from relvqa.training.inputs import InputStores
from relvqa.training.loader import MicroBatch, VqaDataset
from relvqa.training.optimizer import Optimizer
from relvqa.training.parallel import DistributedContext, data_parallel
from relvqa.training.repeat_weights import weight_repeated_answers

logger = logging.getLogger(__name__)


@data_parallel
def train_model(
    fit: Path,
    holdout: Path,
    vocabulary: Path,
    model: Path,
    curve: Path,
    variant: Variant,
    seed: int,
    *,
    compute: ComputeSettings,
    scratch: Path,
    vectors: Path | None = None,
    **stores: Path | list[Path],
) -> None:
    """Write `model` and `curve`. `stores` are the arguments of `InputStores`."""
    seed_everything(seed)
    inputs = InputStores(**stores)  # type: ignore[arg-type]
    loaded_vocabulary = Vocabulary.load(vocabulary)
    if lexicon := inputs.lexicon:
        embeddings = lexicon.embeddings_SE[lexicon.get_indices(pa.array(loaded_vocabulary.answers))]
    elif inputs.word_store:
        embeddings = inputs.word_store.get_vectors(loaded_vocabulary.answers)
    else:
        assert vectors
        embeddings = load_file(vectors)["vectors"]
    card = ModelCard(
        variant=variant,
        seed=seed,
        inputs=inputs.card,
        vectors_shape=(len(embeddings), embeddings.shape[1]),
        vocabulary=loaded_vocabulary,
    )
    network, examples = card.build_model(embeddings), read_table(fit, "examples")
    if initializer := variant.family.initializer:
        resolve_name(initializer)(network, examples, card, inputs)
    if variant.train.repeat_exponent:
        examples = weight_repeated_answers(examples, variant.train.repeat_exponent)
    network.to(get_default_device())
    disable_malloc_trim(network)
    inputs.preload_features(get_default_device())
    fit_dataset = VqaDataset(examples, card, inputs)
    holdout_dataset = VqaDataset(read_table(holdout, "examples"), card, inputs)
    del examples
    pa.default_memory_pool().release_unused()
    try:
        history = fit_model(network, fit_dataset, holdout_dataset, card, compute, scratch)
    except torch.OutOfMemoryError:
        raise InputError("The GPU is out of memory. Set a smaller compute.micro_batch.") from None
    if DistributedContext.get_current().rank:
        return
    save_model_directory(model, card, network)
    with curve.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(history[0]))
        writer.writeheader()
        writer.writerows(history)


def fit_model(
    network: nn.Module,
    fit: VqaDataset,
    holdout: VqaDataset,
    card: ModelCard,
    compute: ComputeSettings,
    scratch: Path,
) -> list[dict[str, float]]:
    """Train `network` in place, and return each epoch's metrics.

    The final weights are those of the best epoch, or of the last if `holdout` is empty or the
    schedule is linear, whose earlier epochs win only through the holdout's noise.
    """
    settings, steps_per_epoch = card.variant.train, fit.steps_per_epoch
    context = DistributedContext.get_current()
    device = next(network.parameters()).device
    epoch_count = settings.get_epoch_count(steps_per_epoch)
    optimizer = Optimizer(network, settings, card.seed, epoch_count * steps_per_epoch)
    interval_seconds = math.inf if context.rank else compute.checkpoint_seconds
    checkpoint = Checkpoint(
        scratch, interval_seconds, network, optimizer, loss=0, history=[], best=0
    )
    loop_state = checkpoint.loop_state

    def iterate_remaining_steps(completed_steps: int) -> Iterator[list[MicroBatch]]:
        for epoch in range(completed_steps // steps_per_epoch, epoch_count):
            rng = np.random.default_rng([card.seed, epoch + 1])
            skipped_steps = max(0, completed_steps - epoch * steps_per_epoch)
            yield from fit.iterate_steps(device, rng, compute.micro_batch, skipped_steps)

    for step, micro_batches in checkpoint.iterate_steps(
        iterate_remaining_steps(checkpoint.completed_steps), epoch_count * steps_per_epoch
    ):
        epoch = math.ceil(step / steps_per_epoch)
        loop_state["loss"] = loop_state["loss"] + optimizer.step(micro_batches, step, epoch)
        if step % steps_per_epoch:
            continue
        row = {"epoch": epoch, "loss": round(loop_state["loss"].item() / steps_per_epoch, 4)}
        if not math.isfinite(row["loss"]):
            raise InputError(f"Training diverged in epoch {epoch}. Lower its learning_rate.")
        if len(holdout):
            accuracy = compute_soft_accuracy(network, holdout, settings.precision)
            row["holdout_accuracy"] = round(accuracy, 2)
            if settings.schedule == "step" and accuracy >= loop_state["best"]:
                loop_state.update(best=accuracy, weights=_snapshot_weights(network))
        logger.info(", ".join(f"{name} {value}" for name, value in row.items()))
        loop_state.update(loss=0, history=[*loop_state["history"], row])
    if "weights" in loop_state:
        network.load_state_dict(loop_state["weights"])
    return loop_state["history"]


def _snapshot_weights(network: nn.Module) -> dict[str, Tensor]:
    """Copy the weights to an unlinked, memory-mapped file, which occupies only the page cache."""
    with tempfile.NamedTemporaryFile() as file:
        torch.save(network.state_dict(), file.name)
        return torch.load(file.name, "cpu", weights_only=True, mmap=True)


def compute_soft_accuracy(network: nn.Module, dataset: VqaDataset, precision: Precision) -> float:
    score_sum = torch.zeros((), dtype=torch.float64)
    for loaded_batch, probabilities_QA in predict_batches(network, dataset, precision):
        assert loaded_batch.targets_QA is not None
        score_sum += loaded_batch.targets_QA.gather(
            1, probabilities_QA.argmax(1, keepdim=True)
        ).sum()
    score_sum = DistributedContext.get_current().all_reduce_sum(
        score_sum.to(next(network.parameters()).device)
    )
    return 100 * score_sum.item() / len(dataset)
