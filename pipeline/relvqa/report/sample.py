"""Samples the gallery's candidate images, with their questions and thumbnails.

DVC versions the thumbnails, so a clone without the raw data can still draw its gallery.
"""

import io
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from relvqa.datasets.images import open_listed_image
from relvqa.datasets.partitioning import hash_to_unit_interval
from relvqa.io.files import read_image_ids, read_table, write_table

IMAGE_COUNT = 200
THUMBNAIL_SIZE = 420  # a panel's width
THUMBNAIL_SCHEMA = pa.schema({"image_id": pa.string(), "jpeg": pa.binary()})


def sample_gallery(
    questions: Path,
    sample: Path,
    thumbnails: Path,
    image_directories: list[Path],
    images: list[Path],
) -> None:
    """Sample in shard order, so that the gallery opens only the first shards.

    Each set of `images` has its own directory of lists, and one of `image_directories`.
    """
    image_ids = sorted(
        read_image_ids(questions), key=lambda name: hash_to_unit_interval(name, "shard")
    )[:IMAGE_COUNT]
    is_sampled = pc.field("image_id").isin(image_ids)
    write_table(sample, read_table(questions, "questions").filter(is_sampled), "questions")
    directories = dict(
        zip(dict.fromkeys(path.parent for path in images), image_directories, strict=True)
    )
    rows = [
        _make_thumbnail(directories[path.parent], row)
        for path in images
        for row in read_table(path, "images").drop_null().filter(is_sampled).to_pylist()
    ]
    write_table(thumbnails, pa.Table.from_pylist(rows, THUMBNAIL_SCHEMA), "images")


def _make_thumbnail(directory: Path, row: dict[str, Any]) -> dict[str, Any]:
    image, file = open_listed_image([directory], row), io.BytesIO()
    image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    image.save(file, "JPEG", quality=85, subsampling=0)
    return {"image_id": row["image_id"], "jpeg": file.getvalue()}
