"""Runs the detector over one shard of images."""

import logging
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from PIL import Image

from relvqa.datasets.images import open_listed_image
from relvqa.errors import InputError
from relvqa.io.digests import digest_path, digest_value
from relvqa.io.files import read_document, read_table
from relvqa.io.storage import write_atomically
from relvqa.regions.detections import Detections, Detector, select_regions
from relvqa.regions.store import (
    Extractor,
    ImageRegions,
    RegionStore,
    create_empty_regions,
    write_shard,
)
from relvqa.runtime.devices import autocast, get_default_device
from relvqa.runtime.optional_packages import require_package
from relvqa.runtime.progress import track_progress
from relvqa.settings.compute import ComputeSettings
from relvqa.settings.region_sources import REGION_SOURCES
from relvqa.settings.regions import RegionSettings

log = logging.getLogger(__name__)


def load_detector(directory: Path) -> Detector:
    source = REGION_SOURCES[read_document(directory / "detector.json", "detector")["kind"]]
    if source.needs_detectron2:
        require_package("detectron2")
    assert source.loader
    return resolve_name(source.loader)(directory).eval().to(get_default_device())


@torch.inference_mode()
def detect_regions(detector: Detector, image: Image.Image, settings: RegionSettings) -> Detections:
    """Run with a batch size of 1, so that an image's regions do not depend on its shard."""
    with autocast(get_default_device(), settings.precision):
        detections = detector.detect(image)
    if getattr(detector, "has_fixed_regions", False):  # a grid, whose order the models rely on
        return detections
    return select_regions(detections, image.size, settings)


def extract_regions(
    images: Path,
    image_directories: list[Path],
    detector: Path,
    regions: Path,
    settings: RegionSettings,
    compute: ComputeSettings,
    scratch: Path,
) -> None:
    """Write partial shards to `scratch`, from which a killed job resumes, then merge them."""
    model = load_detector(detector)
    if model.max_region_count < settings.min_count:  # a DETR's limit is unknown until it is fetched
        raise InputError(
            f"regions.min_count is {settings.min_count}, but the detector finds at most "
            f"{model.max_region_count} regions."
        )
    fingerprint = digest_value([digest_path(detector), settings.model_dump(exclude={"precision"})])
    extractor = Extractor(
        fingerprint, model.feature_width, model.label_names, model.attribute_names
    )

    def extract_image(row: dict[str, Any]) -> ImageRegions:
        if not row["file"]:
            return create_empty_regions(row["image_id"], extractor)
        image = open_listed_image(image_directories, row)
        detections = detect_regions(model, image, settings)._asdict()
        return ImageRegions(
            row["image_id"], image.size, {k: v.numpy() for k, v in detections.items()}
        )

    image_rows = read_table(images, "images").to_pylist()
    completed_count = _recover_partial_shards(scratch)
    pending_rows = track_progress(
        image_rows[completed_count:], "images", len(image_rows), completed_count
    )
    for first_row in pending_rows:
        rows = _take_for_seconds(first_row, pending_rows, compute.checkpoint_seconds)
        with write_atomically(scratch / f"{len([*scratch.glob('*.h5')]):09}.h5") as partial_path:
            write_shard(partial_path, extractor, map(extract_image, rows))
    partial_paths = sorted(scratch.glob("*.h5"))
    if len(partial_paths) == 1:
        shutil.move(partial_paths[0], regions)
    else:
        write_shard(
            regions,
            extractor,
            (image for partial_path in partial_paths for image in _read_images(partial_path)),
        )


def _recover_partial_shards(scratch: Path) -> int:
    """Count the images before the first unreadable shard, and delete the shards from there on."""
    paths, image_count = sorted(scratch.glob("*.h5")), 0
    for index, path in enumerate(paths):
        try:
            image_count += len(RegionStore([path]).image_ids)
        except InputError as error:
            log.warning("Discarding the partial shards from image %d on. %s", image_count, error)
            for discarded_path in reversed(paths[index:]):  # so that a kill leaves no gap
                discarded_path.unlink()
            break
    return image_count


def _take_for_seconds[T](first: T, remaining: Iterator[T], seconds: float) -> Iterator[T]:
    deadline = time.monotonic() + seconds
    yield first
    while time.monotonic() < deadline and (item := next(remaining, None)):
        yield item


def _read_images(shard: Path) -> Iterator[ImageRegions]:
    store = RegionStore([shard])
    for image_id in store.image_ids:
        arrays = store.read_metadata(image_id)
        arrays["features"] = store.read([image_id]).features_IRF[0, : len(arrays["boxes"])].numpy()
        yield ImageRegions(image_id, store.get_image_size(image_id), arrays)
