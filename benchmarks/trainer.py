"""Runs a model for a few steps at a time, with the pipeline's data loader and optimizer."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
import pyarrow as pa
import synthetic
import torch
from harness import measure_seconds
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from relvqa.models.serialization import ModelCard
from relvqa.runtime.devices import disable_malloc_trim, get_default_device, seed_everything
from relvqa.settings.families import get_relations
from relvqa.settings.variant import Variant
from relvqa.training.inference import predict_batches
from relvqa.training.inputs import InputStores
from relvqa.training.loader import MicroBatch, VqaDataset
from relvqa.training.optimizer import Optimizer


def make_regat_variant(relation: str, fusion: str, precision: str, **model: object) -> Variant:
    [like] = (like for like, name in get_relations().items() if name == relation)
    overrides = {"model": {"fusion": fusion, **model}, "train": {"precision": precision}}
    return Variant.model_validate({"like": like, **overrides})


class Trainer:
    def __init__(
        self,
        variant: Variant,
        inputs: InputStores,
        examples: pa.Table,
        device: torch.device | None = None,
    ) -> None:
        seed_everything(0)
        self.settings, self.device = variant.train, device or get_default_device()
        if inputs.lexicon:
            vectors = inputs.lexicon.embeddings_SE[-synthetic.ANSWER_COUNT :]
        else:
            vectors = synthetic.make_word_vectors()
        card = ModelCard(
            variant=variant,
            seed=0,
            inputs=inputs.card,
            vectors_shape=(len(vectors), vectors.shape[1]),
            vocabulary=synthetic.VOCABULARY,
        )
        self.network = card.build_model(vectors).to(self.device)
        disable_malloc_trim(self.network)
        self.dataset = VqaDataset(examples, card, inputs)
        self.optimizer = Optimizer(self.network, variant.train, seed=0)
        rng = np.random.default_rng(0)
        self.batches: Iterator[list[MicroBatch]] = (
            micro_batches
            for _ in count()
            for micro_batches in self.dataset.iterate_steps(self.device, rng)
        )
        self._step_indices = count()

    def train_steps(self, step_count: int) -> Tensor:
        """Return the loss of each step."""
        batches = islice(self.batches, step_count)
        losses = torch.stack(
            [self.optimizer.step(b, next(self._step_indices), 1) for b in batches]
        ).cpu()
        assert losses.isfinite().all()
        return losses

    def measure_training_rate(self, step_count: int, warmup_step_count: int) -> float:
        """Return questions per second. Warm-up steps grow the heap and capture CUDA graphs."""
        self.train_steps(warmup_step_count)
        seconds = measure_seconds(lambda: self.train_steps(step_count))
        return step_count * self.settings.batch_size / seconds

    def measure_inference_rate(self) -> float:
        """Return questions per second over all examples."""
        predictions = predict_batches(self.network, self.dataset, self.settings.precision)
        return len(self.dataset) / measure_seconds(lambda: sum(1 for _ in predictions))

    def count_flops_per_question(self) -> float:
        """Count only the matrix multiplications of a training step."""
        with FlopCounterMode(display=False) as counter:
            self.train_steps(step_count := 3)
        return counter.get_total_flops() / step_count / self.settings.batch_size
