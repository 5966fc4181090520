"""The HDF5 of BAN and ReGAT, fixed or adaptive, with a pickle that maps image ids to rows.

R regions.
"""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from relvqa.datasets.images import parse_image_id
from relvqa.errors import InputError
from relvqa.io.pickles import read_pickle
from relvqa.regions.imported.record import (
    ImageFilter,
    Record,
    get_dataset_shape,
    read_rows,
    wrap_read_errors,
)

DATASETS = ["image_features", "image_bb", "spatial_features"]


def get_index_filename(path: Path) -> str:
    return f"{path.stem}_imgid2idx.pkl"


def read_ban(path: Path, index_path: Path, image_filter: ImageFilter) -> Iterator[Record]:
    with wrap_read_errors(path), h5py.File(path) as file:
        for row, image_id in _read_index(index_path):
            if image_filter(image_id):
                with wrap_read_errors(location := f"{path}, image {image_id}"):
                    rows = _get_row_range(file, row)
                    features, boxes, normalized_boxes = (
                        read_rows(file, name, *rows) for name in DATASETS
                    )
                    size = _compute_image_size(boxes, normalized_boxes)
                yield Record(location, image_id, size, {"features": features, "boxes": boxes})


def _read_index(path: Path) -> list[tuple[int, str]]:
    """Return (row, image_id) pairs sorted by row, so that features are read sequentially."""
    with wrap_read_errors(path), path.open("rb") as file:
        rows = read_pickle(file, path)
    if not isinstance(rows, dict) or not all(
        isinstance(row, int | np.integer) for row in rows.values()
    ):
        raise InputError(f"{path} should map each image id to a row number.")
    return sorted((int(row), parse_image_id(str(name))) for name, row in rows.items())


def _get_row_range(file: h5py.File, row: int) -> tuple[int, int, int | None]:
    if "pos_boxes" not in file:
        return 0, get_dataset_shape(file, "image_features", axes=3)[1], row
    [[start, stop]] = read_rows(file, "pos_boxes", row, row + 1, None).astype(int).tolist()
    return start, stop, None


def _compute_image_size(boxes_R4: np.ndarray, normalized_R6: np.ndarray) -> tuple[float, float]:
    """Derive width and height, which are not stored, from pixel and normalized coordinates."""
    if not len(boxes_R4):
        return 1, 1
    if boxes_R4.shape[1] != 4 or normalized_R6.shape[1] < 4:
        raise ValueError("image_bb and spatial_features should each have four coordinates per box")
    with np.errstate(all="ignore"):  # validate_record reports a non-finite size
        pixels_2, normalized_2 = (
            np.abs(coordinates[:, :4].astype(float)).reshape(-1, 2).sum(axis=0)
            for coordinates in (boxes_R4, normalized_R6)
        )
        width, height = pixels_2 / normalized_2
    return width, height
