"""Builds batches from a table of questions and the stores."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import batched
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.utils.data import Dataset

from relvqa.datasets.partitioning import hash_to_unit_interval
from relvqa.datasets.targets import build_dense_targets
from relvqa.datasets.vocabulary import PADDING_INDEX, UNKNOWN_INDEX
from relvqa.models.serialization import ModelCard
from relvqa.runtime.devices import get_inference_batch_multiplier, get_worker_count
from relvqa.runtime.prefetch import prefetch_batches
from relvqa.structures.batch import Batch
from relvqa.training.inputs import InputStores
from relvqa.training.parallel import DistributedContext
from relvqa.training.sampling import create_ordered_batches, create_shuffled_batches, split_batch

# A CPU micro-batch of this size and region count fits in 4 GB. Memory grows superlinearly with the
# region count, since some tensors have an element per pair of regions.
CPU_MICRO_BATCH_SIZE, CPU_REFERENCE_REGIONS, MEMORY_EXPONENT = 256, 36, 1.5


class LoadedBatch(NamedTuple):
    rows_Q: Tensor  # row indices into the table
    batch: Batch
    targets_QA: Tensor | None


class MicroBatch(NamedTuple):
    """The subset of a batch that is processed in one forward and backward pass."""

    loaded_batch: LoadedBatch
    index_in_batch: int  # among the micro-batches of all ranks
    weight: float  # of each question in the batch's mean loss


class VqaDataset(Dataset[LoadedBatch]):
    def __init__(self, table: pa.Table, card: ModelCard, inputs: InputStores) -> None:
        self._inputs, self._settings = inputs, card.variant.train
        required_inputs, self._answer_count = (
            card.variant.list_inputs(),
            len(card.vocabulary.answers),
        )
        self._needs_micro_batches = required_inputs.regions and not required_inputs.graphs
        self._vocabulary = card.vocabulary
        self._question_texts = table["question"].combine_chunks()
        if required_inputs.max_words:
            self._tokens_NT = card.vocabulary.encode(
                self._question_texts.to_pylist(), required_inputs.max_words
            )
        else:
            self._tokens_NT = np.full((len(table), 1), UNKNOWN_INDEX)
        images = table["image_id"].combine_chunks().dictionary_encode()
        self._image_N, self._image_ids = images.indices.to_numpy(), images.dictionary.to_pylist()
        if self._settings.shuffle_regions:
            self._image_ids = permute_images(self._image_ids)
        target_columns = [name for name in table.column_names if name.startswith("target_")]
        self._targets = table.select(target_columns).combine_chunks() if target_columns else None

    def __len__(self) -> int:
        return len(self._image_N)

    def __getitem__(self, rows_Q2: np.ndarray) -> LoadedBatch:
        rows_Q = rows_Q2[:, 0].copy()
        _, first_I, image_Q = np.unique(rows_Q2[:, 1], return_index=True, return_inverse=True)
        image_ids = [self._image_ids[image] for image in self._image_N[rows_Q[first_I]]]
        tokens_QT = torch.from_numpy(self._tokens_NT[rows_Q]).long()
        lengths_Q = (tokens_QT != PADDING_INDEX).sum(dim=1)
        max_length, questions = int(lengths_Q.max()), self._question_texts.take(rows_Q).to_pylist()
        word_store = self._inputs.word_store
        batch = Batch(
            self._inputs.read_regions(image_ids),
            self._inputs.read_edges(image_ids),
            tokens_QT[:, :max_length].contiguous(),
            lengths_Q,
            torch.from_numpy(image_Q),
            self._inputs.read_symbols(questions, image_ids),
            word_store.read(questions, self._vocabulary, max_length) if word_store else None,
        )
        targets_QA = None
        if self._targets is not None:
            targets_QA = torch.from_numpy(
                build_dense_targets(self._targets.take(rows_Q), self._answer_count)
            )
        return LoadedBatch(torch.from_numpy(rows_Q), batch, targets_QA)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self) / self._settings.batch_size)

    def iterate_batches(self, device: torch.device) -> Iterable[LoadedBatch]:
        """Load this rank's batches for one pass over the questions."""
        return self._load_batches(self.list_inference_batches(device), device)

    def list_inference_batches(self, device: torch.device) -> list[np.ndarray]:
        """Return the rows of each batch that `iterate_batches` loads."""
        batch_size = self._settings.batch_size * get_inference_batch_multiplier(device)
        context = DistributedContext.get_current()
        return create_ordered_batches(self._image_N, batch_size)[context.rank :: context.world_size]

    def iterate_steps(
        self,
        device: torch.device,
        rng: np.random.Generator,
        micro_batch: int | None = None,
        completed_steps: int = 0,
    ) -> Iterator[list[MicroBatch]]:
        """Yield this rank's micro-batches for each step of one epoch, after `completed_steps`."""
        batch_size, group_size = self._settings.batch_size, self._settings.questions_per_image
        context, region_counts_N = DistributedContext.get_current(), self._region_counts_N
        if not micro_batch and device.type == "cpu" and self._needs_micro_batches:
            size_fraction = (
                CPU_REFERENCE_REGIONS / region_counts_N.max(initial=1)
            ) ** MEMORY_EXPONENT
            micro_batch = math.ceil(CPU_MICRO_BATCH_SIZE * size_fraction)
        micro_batches_per_rank = math.ceil(
            batch_size / context.world_size / (micro_batch or batch_size)
        )
        split_count = micro_batches_per_rank * context.world_size
        batch_rows, indices_and_weights = [], []
        batches = create_shuffled_batches(self._image_N, batch_size, group_size, rng)
        for rows_Q2 in batches[completed_steps:]:
            micro_batches = list(enumerate(split_batch(rows_Q2, split_count, region_counts_N)))
            for index, micro_batch_Q2 in micro_batches[context.rank :: context.world_size]:
                # Every rank must join the all-reduce: an empty micro-batch gets a row of weight 0.
                batch_rows.append(micro_batch_Q2 if len(micro_batch_Q2) else rows_Q2[:1])
                indices_and_weights.append((index, 1 / len(rows_Q2) if len(micro_batch_Q2) else 0))
        loaded_batches = zip(
            self._load_batches(batch_rows, device), indices_and_weights, strict=True
        )
        stream = (MicroBatch(batch, index, weight) for batch, (index, weight) in loaded_batches)
        return map(list, batched(stream, micro_batches_per_rank))

    @cached_property
    def _region_counts_N(self) -> np.ndarray:
        return self._inputs.get_region_counts(self._image_ids)[self._image_N]

    def _load_batches(
        self, batch_rows: list[np.ndarray], device: torch.device
    ) -> Iterable[LoadedBatch]:
        # Workers help only when several batches read features from disk. Other batches are
        # faster to build here, while the GPU computes, than to receive from another process.
        store = self._inputs.region_store
        reads_features = store is not None and not store.is_resident
        worker_count = get_worker_count(device) if reads_features and len(batch_rows) > 1 else 0
        return prefetch_batches(
            self.__getitem__, batch_rows, worker_count, pin_memory=worker_count > 0
        )


def permute_images(image_ids: list[str]) -> list[str]:
    """Map each image to its successor in a pseudorandom cycle, so that none maps to itself."""
    cycle = sorted(image_ids, key=lambda image_id: hash_to_unit_interval(image_id, "swap"))
    successors = dict(zip(cycle, cycle[1:] + cycle[:1], strict=True))
    return [successors[image_id] for image_id in image_ids]
