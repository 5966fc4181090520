"""Locate, validate and decode the image files that a table references."""

import hashlib
import io
import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from PIL import Image, UnidentifiedImageError

from relvqa.datasets.partitioning import get_shard_index
from relvqa.datasets.pixels import convert_to_rgb
from relvqa.errors import InputError
from relvqa.io.archives import list_files, open_binary
from relvqa.io.files import read_image_ids, write_document, write_table
from relvqa.runtime.progress import track_progress

log = logging.getLogger(__name__)

IMAGE_SCHEMA = pa.schema(
    {"image_id": pa.string(), "folder": pa.int8(), "file": pa.string(), "sha256": pa.string()}
)
FILENAME_PATTERN = re.compile(r"(\w+)\.(?:jpe?g|png)", re.IGNORECASE)
ID_PREFIX = re.compile(r"^(?:COCO_\w+_)?0*(?=.)", re.IGNORECASE)
MAX_PIXEL_COUNT = 200_000_000
Image.MAX_IMAGE_PIXELS = None  # MAX_PIXEL_COUNT replaces Pillow's lower limit and warning


def parse_image_id(stem: str) -> str:
    """Strip the COCO prefix and leading zeros: COCO_val2014_000000000042 becomes 42."""
    return ID_PREFIX.sub("", stem)


def list_images(
    image_id_table: Path,
    image_directories: list[Path],
    shards: list[Path],
    bad_images: Path,
    max_bad_fraction: float,
    use_path_as_id: bool = False,
    excluded: list[Path] | None = None,
) -> None:
    """Assign the referenced images to shards, so that a new or changed image affects only one.

    Every image is decoded, so that corrupt files fail the run before extraction. A bad image's row
    has a null `file`. Images in the `excluded` tables belong to other image sets.
    """
    required_ids = read_image_ids(image_id_table) - read_image_ids(*excluded or [])
    files = _index_files_by_id(image_directories, use_path_as_id)
    errors = find_missing_images(required_ids, files, image_directories)
    check_bad_image_count(errors, len(required_ids), max_bad_fraction)
    rows_by_shard: list[list[dict[str, Any]]] = [[] for _ in shards]
    for image_id in track_progress(sorted(required_ids), "images", len(required_ids)):
        rows = [{"folder": index, "file": file} for index, file in files.get(image_id, [])]
        paths = [get_image_path(image_directories, row) for row in rows]
        try:
            digests = {_validate_and_hash(path) for path in paths}
        except InputError as error:
            errors[image_id], digests = str(error), set()
            check_bad_image_count(errors, len(required_ids), max_bad_fraction)
        if len(digests) > 1:
            raise InputError(
                f"{paths[0]} and {paths[-1]} have the same image id but different content."
            )
        row = rows[0] | {"sha256": digests.pop()} if digests else {}
        rows_by_shard[get_shard_index(image_id, len(shards))].append({"image_id": image_id, **row})
    for path, shard_rows in zip(shards, rows_by_shard, strict=True):
        write_table(path, pa.Table.from_pylist(shard_rows, IMAGE_SCHEMA), "images")
    write_bad_images(bad_images, errors)


def find_missing_images(
    required_ids: set[str], available_ids: Iterable[str], locations: Iterable[Path | str]
) -> dict[str, str]:
    location_text = " or ".join(map(str, locations))
    return {
        image_id: f"Image {image_id} is not in {location_text}."
        for image_id in sorted(required_ids.difference(available_ids))
    }


def check_bad_image_count(errors: Mapping[str, str], image_count: int, max_fraction: float) -> None:
    if len(errors) > min(math.ceil(max_fraction * image_count), image_count - 1) and errors:
        limit_note = ", more than data.max_bad_images allows" if max_fraction else ""
        raise InputError(
            f"At least {len(errors)} of {image_count} images are missing or unreadable"
            f"{limit_note}. {next(iter(errors.values()))}"
        )


def write_bad_images(path: Path, errors: dict[str, str]) -> None:
    for message in errors.values():
        log.warning("Skipping an image. %s", message)
    write_document(path, "bad_images", images=dict(sorted(errors.items())))


def get_image_path(directories: list[Path], row: Mapping[str, Any]) -> Path:
    return directories[row["folder"]] / row["file"]


def open_listed_image(directories: list[Path], row: Mapping[str, Any]) -> Image.Image:
    """Open a row of `list_images`. Cache keys hold its digest, so the bytes read must match it."""
    return open_image(get_image_path(directories, row), row["sha256"])


def open_image(path: Path, expected_sha256: str | None = None) -> Image.Image:
    """Decode to 8-bit RGB, applying the EXIF orientation and compositing onto white."""
    with open_binary(path) as file:
        data = file.read()
    if expected_sha256 and hashlib.sha256(data).hexdigest() != expected_sha256:
        raise InputError(f"The image {path} changed after it was listed. Run the command again.")
    with _report_decoding_errors(data, path):
        return convert_to_rgb(_open_bytes(data))


def _index_files_by_id(
    directories: list[Path], use_path_as_id: bool
) -> dict[str, list[tuple[int, str]]]:
    files: dict[str, list[tuple[int, str]]] = {}
    for directory_index, directory in enumerate(directories):
        for name in list_files(directory):
            if use_path_as_id:  # macOS stores é as two code points
                ids = [unicodedata.normalize("NFC", name)]
            else:
                ids = (
                    [parse_image_id(match[1])]
                    if (match := FILENAME_PATTERN.fullmatch(name))
                    else []
                )
            for image_id in ids:
                files.setdefault(image_id, []).append((directory_index, name))
    return files


def _validate_and_hash(path: Path) -> str:
    with open_binary(path) as file:
        data = file.read()
    with _report_decoding_errors(data, path):
        image = _open_bytes(data)
        image.draft(None, (1, 1))  # a JPEG then decodes at an eighth of its size
        image.load()
    return hashlib.sha256(data).hexdigest()


def _open_bytes(data: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(data))
    if image.width * image.height > MAX_PIXEL_COUNT:
        raise ValueError(f"it has more than {MAX_PIXEL_COUNT:,} pixels")
    return image


@contextmanager
def _report_decoding_errors(data: bytes, path: Path) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        cause = "it is not an image" if data else "it is empty"
    except (OSError, SyntaxError, ValueError) as error:
        cause = str(error)
    else:
        return
    raise InputError(f"Cannot read the image {path}: {cause}.")
