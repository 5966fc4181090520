"""GQA's object features: numbered HDF5 files or MAC's merged one, and a JSON index."""

import re
from collections.abc import Iterator
from pathlib import Path

import h5py
import msgspec

from relvqa.datasets.images import parse_image_id
from relvqa.errors import InputError
from relvqa.io.files import read_records
from relvqa.regions.imported.record import ImageFilter, Record, read_rows, wrap_read_errors

DATASETS = {"features": "features", "boxes": "bboxes"}


class IndexEntry(msgspec.Struct, rename="camel", gc=False):
    width: float
    height: float
    objects_num: int
    file: int | None = None
    idx: int | None = None
    index: int | None = None  # in the merged file

    def __post_init__(self) -> None:
        if self.index is None and None in (self.file, self.idx):
            raise ValueError("Object missing required fields `file` and `idx`")


def get_index_filename(path: Path) -> str:
    return (
        "gqa_objects_merged_info.json"
        if _parse_file_number(path) is None
        else "gqa_objects_info.json"
    )


def read_gqa(path: Path, index_path: Path, image_filter: ImageFilter) -> Iterator[Record]:
    file_number, entries = _parse_file_number(path), read_records(index_path, IndexEntry)
    rows = sorted(
        (row, name)
        for name, entry in entries.items()
        if file_number in (None, entry.file)
        and (row := entry.index if file_number is None else entry.idx) is not None
    )
    if not rows:
        raise InputError(f"{index_path} assigns no image to {path}.")
    with wrap_read_errors(path), h5py.File(path) as file:
        for row, name in rows:
            if image_filter(image_id := parse_image_id(name)):
                entry = entries[name]
                with wrap_read_errors(location := f"{path}, image {image_id}"):
                    arrays = {
                        array_name: read_rows(file, dataset_name, 0, entry.objects_num, row)
                        for array_name, dataset_name in DATASETS.items()
                    }
                yield Record(location, image_id, (entry.width, entry.height), arrays)


def _parse_file_number(path: Path) -> int | None:
    match = re.search(r"_(\d+)$", path.stem)
    return int(match[1]) if match else None
