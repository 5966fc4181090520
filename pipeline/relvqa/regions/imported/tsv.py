"""The six-column TSV of Anderson et al. (2018), and the ten-column one of Tan and Bansal (2019)."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import IO

import fsspec
import msgspec
import numpy as np

from relvqa.datasets.images import parse_image_id
from relvqa.errors import InputError
from relvqa.regions.imported.record import (
    MAX_RECORD_BYTES,
    ImageFilter,
    Record,
    check_record_size,
    check_region_count,
    wrap_read_errors,
)

FILENAME_PATTERN = re.compile(r"[^.].*\.tsv(\.\d+)?(\.(gz|bz2|xz))?", re.IGNORECASE)
# Excludes the placeholders that tools write for a missing value.
IMAGE_ID_PATTERN = re.compile(
    r"(?!(nan?|none|null|-?inf(inity)?)$)[\w-]+", re.ASCII | re.IGNORECASE
)
SIX_COLUMNS = ["img_id", "img_w", "img_h", "num_boxes", "boxes", "features"]
TEN_COLUMNS = [
    "img_id",
    "img_h",
    "img_w",
    "objects_id",
    "objects_conf",
    "attrs_id",
    "attrs_conf",
    "num_boxes",
    "boxes",
    "features",
]
# Array name -> column, dtype, and per-region shape.
ARRAYS = {
    "labels": ("objects_id", "<i8", ()),
    "label_confidences": ("objects_conf", "<f4", ()),
    "attributes": ("attrs_id", "<i8", ()),
    "attribute_confidences": ("attrs_conf", "<f4", ()),
    "boxes": ("boxes", "<f4", (4,)),
    "features": ("features", "<f4", (-1,)),
}


def read_tsv(path: Path, image_filter: ImageFilter) -> Iterator[Record]:
    compression = fsspec.utils.infer_compression(path.name)
    with (
        wrap_read_errors(path),
        fsspec.filesystem("file").open(path, compression=compression) as file,
    ):
        yield from _read_records(file, str(path), image_filter)


def read_zip(path: Path, image_filter: ImageFilter) -> Iterator[Record]:
    with wrap_read_errors(path), zipfile.ZipFile(path) as archive:
        for name in list_tsv_members(archive):
            with archive.open(name) as file:
                yield from _read_records(file, f"{path}, {name}", image_filter)


def list_tsv_members(archive: zipfile.ZipFile) -> list[str]:
    return sorted(
        name for name in archive.namelist() if FILENAME_PATTERN.fullmatch(Path(name).name)
    )


def _read_records(file: IO[bytes], source_name: str, image_filter: ImageFilter) -> Iterator[Record]:
    # With errors="replace", an invalid byte is reported with its line number.
    lines = io.TextIOWrapper(file, "utf-8-sig", errors="replace")
    columns = None
    for line_number in count(1):
        with wrap_read_errors(location := f"{source_name}, line {line_number}"):
            if not (line := lines.readline(MAX_RECORD_BYTES + 1)):
                break
            check_record_size(len(line))
        values = [value.strip('" \t\n') for value in line.split("\t", len(TEN_COLUMNS))]
        if not any(values):
            continue
        is_id = bool(IMAGE_ID_PATTERN.fullmatch(values[0]))
        with wrap_read_errors(location, values[0][:40] if is_id else None):
            columns = _detect_columns(values, [columns] if columns else [SIX_COLUMNS, TEN_COLUMNS])
            fields = dict(zip(columns, values, strict=False))
            if not is_id:  # otherwise image_filter would silently skip the row
                raise ValueError(f"{values[0][:40]!r} is not an image id")
            if not _is_header(fields) and image_filter(
                image_id := parse_image_id(fields["img_id"])
            ):
                yield _decode_record(location, image_id, fields)
    if not columns:
        raise InputError(f"{source_name} is empty.")


def _detect_columns(values: list[str], layouts: list[list[str]]) -> list[str]:
    for columns in layouts:
        if len(values) >= len(columns) and not any(values[len(columns) :]):
            return columns
    expected = " or ".join(f"{len(columns)} ({', '.join(columns)})" for columns in layouts)
    actual = "more" if len(values) > len(TEN_COLUMNS) else len(values)
    raise ValueError(f"expected {expected} columns with tabs between them, but found {actual}")


def _is_header(fields: dict[str, str]) -> bool:
    def normalize_name(value: str) -> str:
        return value.lower().replace("image_", "img_")

    if normalize_name(fields["img_id"]) != "img_id":
        return False
    if any(normalize_name(value) != column for column, value in fields.items()):
        raise ValueError(f"the columns must be, in this order, {', '.join(fields)}")
    return True


def _decode_record(location: str, image_id: str, fields: dict[str, str]) -> Record:
    def parse_field[T](column: str, value_type: type[T]) -> T:
        try:
            return msgspec.convert(fields[column], value_type, strict=False)
        except msgspec.ValidationError:
            expected = "base64" if value_type is bytes else "an integer"
            raise ValueError(f"{column} is not {expected}") from None

    check_region_count(region_count := parse_field("num_boxes", int))
    arrays = {}
    for name, (column, dtype, shape) in ARRAYS.items():
        if column in fields:
            data = parse_field(column, bytes)
            try:
                values = np.frombuffer(data, dtype)
                arrays[name] = (
                    values.reshape(region_count, *shape) if region_count or data else values
                )
            except ValueError:
                raise ValueError(
                    f"{column} does not match num_boxes, which is {region_count}"
                ) from None
    return Record(
        location, image_id, (parse_field("img_w", int), parse_field("img_h", int)), arrays
    )
