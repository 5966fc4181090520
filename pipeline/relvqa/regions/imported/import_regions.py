"""Streams imported features into the shards of the region store, an image at a time."""

import logging
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path

import numpy as np

from relvqa.datasets.images import check_bad_image_count, find_missing_images, write_bad_images
from relvqa.datasets.partitioning import get_shard_index
from relvqa.errors import InputError
from relvqa.io.digests import digest_value
from relvqa.io.files import read_image_ids
from relvqa.regions.imported.labels import LabelNames
from relvqa.regions.imported.numbering import detect_background_ids
from relvqa.regions.imported.record import wrap_read_errors
from relvqa.regions.imported.sources import Source, find_sources
from relvqa.regions.imported.validation import ExtentCheck, validate_record
from relvqa.regions.signature import SEPARATOR, STATISTICS_MISMATCH, FeatureSignature
from relvqa.regions.store import Extractor, ImageRegions, ShardWriter, create_empty_regions

log = logging.getLogger(__name__)


def import_regions(
    sources: list[Path],
    image_id_table: Path,
    shards: list[Path],
    bad_images: Path,
    name: str,
    feature_width: int,
    max_bad_fraction: float,
    labels: Path | None = None,
    attributes: Path | None = None,
    compare_statistics: bool = True,
    npz_counts_background: bool | None = None,
) -> None:
    """Write all regions of the images in `image_id_table` to `shards`."""
    names = LabelNames.read(labels, attributes)
    # The fingerprint omits the layout, so a classifier trained on one layout accepts another.
    extractor = Extractor(digest_value([name, feature_width, names]), feature_width, *names)
    required_ids, detected_sources = read_image_ids(image_id_table), find_sources(sources)
    imported: dict[str, tuple[int, Path]] = {}  # image_id -> feature checksum, source path
    background_paths = detect_background_ids(detected_sources, names, npz_counts_background)
    signature = FeatureSignature(feature_width)
    with ExitStack() as stack:
        writers = [stack.enter_context(ShardWriter(path, extractor)) for path in shards]
        for source in detected_sources:
            path, earlier_signature = source.paths[0], deepcopy(signature)
            log.info(
                "Reading %s, with %d of %d images found.", path, len(imported), len(required_ids)
            )
            source_signature = FeatureSignature(feature_width)
            images = _read_images(
                source, required_ids, names, feature_width, path in background_paths
            )
            for location, image in images:
                features = image.arrays["features"]
                checksum = zlib.crc32(np.ascontiguousarray(features, "f4").data)
                if image.image_id not in imported:
                    imported[image.image_id] = checksum, path
                    writers[get_shard_index(image.image_id, len(shards))].add(image)
                    signature.add_image(features)
                    source_signature.add_image(features)
                elif imported[image.image_id][0] != checksum:
                    raise InputError(
                        f"{location}: image {image.image_id} is already in "
                        f"{imported[image.image_id][1]}, with other features. "
                        "List only one set of features in detector.imported."
                    )
            # A single image is too small a sample to reject an import.
            if (
                compare_statistics
                and source_signature.image_count > 1
                and not source_signature.matches(earlier_signature)
            ):
                raise InputError(
                    f"{path} and the files before it, from {detected_sources[0].paths[0]} on, "
                    f"come from different extractors ({STATISTICS_MISMATCH})."
                )
        missing_images = find_missing_images(
            required_ids, imported, [source.paths[0] for source in detected_sources]
        )
        check_bad_image_count(missing_images, len(required_ids), max_bad_fraction)
        if imported and not signature.image_count:
            raise InputError(f"No image in {detected_sources[0].paths[0]} has a region.")
        for image_id in missing_images:
            writers[get_shard_index(image_id, len(shards))].add(
                create_empty_regions(image_id, extractor)
            )
        if compare_statistics:
            fingerprint = extractor.fingerprint + SEPARATOR + signature.encode()
            for writer in writers:
                writer.extractor = extractor._replace(fingerprint=fingerprint)
    write_bad_images(bad_images, missing_images)


def _read_images(
    source: Source,
    image_ids: set[str],
    names: LabelNames,
    feature_width: int,
    counts_background: bool,
) -> Iterator[tuple[str, ImageRegions]]:
    """Yield the location and the validated regions of each of `image_ids` in `source`."""
    extent_check, image_count, region_count = ExtentCheck(), 0, 0
    for record in source.read(image_ids.__contains__):
        with wrap_read_errors(record.location, record.image_id):
            image = validate_record(record, names, feature_width, counts_background)
        extent_check.add_record(record)
        image_count += 1
        region_count += len(image.arrays["boxes"])
        yield record.location, image
    extent_check.raise_if_oversized()
    if image_count > 1 and not region_count:  # a single image may have no regions
        raise InputError(f"No image in {source.paths[0]} has a region.")
