"""Trains the Faster R-CNN from scratch on Visual Genome's objects and attributes."""

import logging
from collections.abc import Iterable
from itertools import batched
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import torch
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage
from torch import Tensor
from torch.utils.data import RandomSampler

from relvqa.datasets.images import open_listed_image
from relvqa.datasets.vocabulary import sort_by_frequency
from relvqa.io.files import group_rows_by_image, read_table
from relvqa.regions.faster_rcnn import FasterRCNN, prepare_image
from relvqa.runtime.checkpoint import Checkpoint
from relvqa.runtime.devices import (
    autocast,
    get_default_device,
    get_worker_count,
    restrict_tf32,
    seed_everything,
    seed_step,
)
from relvqa.runtime.prefetch import prefetch_batches
from relvqa.runtime.schedules import create_one_cycle_schedule
from relvqa.settings.compute import ComputeSettings
from relvqa.settings.regions import DetectorTrainingSettings, FasterRCNNSettings

log = logging.getLogger(__name__)

MAX_GRADIENT_NORM = 5.0
LOG_LINE_COUNT = 20


class AnnotatedImages:
    """Passed to loader workers, so it stores `detector`'s names and settings, not its weights."""

    def __init__(
        self,
        objects: pa.Table,
        image_rows: dict[str, dict[str, Any]],
        directories: list[Path],
        detector: FasterRCNN,
    ) -> None:
        labeled_objects = objects.filter(pc.is_in(objects["name"], pa.array(detector.label_names)))
        self._images = [
            (image_rows[image_id], image_objects)
            for image_id, image_objects in group_rows_by_image(labeled_objects).items()
            if image_id in image_rows
        ]
        self._label_indices = {name: index for index, name in enumerate(detector.label_names)}
        self._attribute_indices = {
            name: index for index, name in enumerate(detector.attribute_names)
        }
        self._directories, self._settings = directories, detector.settings

    def __len__(self) -> int:
        return len(self._images)

    def load_batch(self, indices: Iterable[int]) -> list[tuple[Tensor, Instances]]:
        return [self._load_example(index) for index in indices]

    def _load_example(self, index: int) -> tuple[Tensor, Instances]:
        image_row, objects = self._images[index]
        image = open_listed_image(self._directories, image_row)
        pixels, scale_4 = prepare_image(image, self._settings)
        attributes_NA = torch.zeros(len(objects), len(self._attribute_indices) + 1)
        for row, names in zip(attributes_NA, objects["attributes"].to_pylist(), strict=True):
            indices = [
                self._attribute_indices[name] for name in names if name in self._attribute_indices
            ] or [-1]
            row[indices] = 1 / len(indices)
        target = Instances(
            tuple(pixels.shape[1:]),
            gt_boxes=Boxes(torch.tensor(objects["box"].to_pylist()) * scale_4),
            gt_classes=torch.tensor(
                [self._label_indices[name] for name in objects["name"].to_pylist()]
            ),
            gt_attributes=attributes_NA,
        )
        target.gt_boxes.clip(target.image_size)
        return pixels, target[target.gt_boxes.nonempty()]


def train_detector(
    objects: Path,
    images: list[Path],
    image_directories: list[Path],
    detector: Path,
    network: FasterRCNNSettings,
    settings: DetectorTrainingSettings,
    compute: ComputeSettings,
    scratch: Path,
) -> None:
    seed_everything(settings.seed)
    table = read_table(objects, "objects")
    labels = sort_by_frequency(table["name"].to_pylist())[: settings.labels]
    attributes = sort_by_frequency(pc.list_flatten(table["attributes"]).to_pylist())
    device = get_default_device()
    model = FasterRCNN(
        network, labels, attributes[: settings.attributes] or ["none"], settings.regions_per_image
    ).to(device)
    all_rows = [row for shard in images for row in read_table(shard, "images").to_pylist()]
    image_rows = {row["image_id"]: row for row in all_rows if row["file"]}
    dataset = AnnotatedImages(table, image_rows, image_directories, model)
    optimizer = torch.optim.AdamW(model.parameters(), settings.learning_rate, fused=True)
    schedule = create_one_cycle_schedule(optimizer, settings.steps)
    checkpoint = Checkpoint(scratch, compute.checkpoint_seconds, model, optimizer, schedule)
    sampler = RandomSampler(dataset, num_samples=settings.steps * settings.batch_size)
    batches = list(batched(sampler, settings.batch_size))[checkpoint.completed_steps :]
    loader = prefetch_batches(dataset.load_batch, batches, get_worker_count(device))
    with EventStorage():  # Detectron2's loss functions require an active EventStorage
        for step, examples in checkpoint.iterate_steps(loader, settings.steps):
            seed_step(settings.seed, step)
            # Skip images that have no box left after clipping.
            if not (
                valid_examples := [
                    (pixels, target.to(device)) for pixels, target in examples if len(target)
                ]
            ):
                continue
            with autocast(device, settings.precision):
                losses = model.compute_losses(*map(list, zip(*valid_examples, strict=True)))
            optimizer.zero_grad()
            with restrict_tf32(settings.precision):
                torch.stack(list(losses.values())).sum().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
            optimizer.step()
            schedule.step()
            if step % max(1, settings.steps // LOG_LINE_COUNT) == 0:
                values = ", ".join(f"{name} {loss.item():.3f}" for name, loss in losses.items())
                log.info("Step %d: %s", step, values)
    model.save(detector)
