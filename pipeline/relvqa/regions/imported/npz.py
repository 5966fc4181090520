"""One NPZ file for each image, as OpenVQA and bottom-up-attention.pytorch write them.

R regions, L labels.
"""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from relvqa.datasets.images import parse_image_id
from relvqa.errors import InputError
from relvqa.io.pickles import read_pickle
from relvqa.regions.imported.record import ImageFilter, Record, check_record_size, wrap_read_errors

INFO_KEYS = {
    "labels": "objects_id",
    "label_confidences": "objects_conf",
    "attributes": "attrs_id",
    "attribute_confidences": "attrs_conf",
}


def has_regions(path: Path) -> bool:
    """Check for both arrays: the same tools also write grid features, and boxes alone."""
    with wrap_read_errors(path), zipfile.ZipFile(path) as archive:
        return {"x.npy", "bbox.npy"} <= {*archive.namelist()}


def read_npz(paths: list[Path], image_filter: ImageFilter) -> Iterator[Record]:
    for path in paths:
        if image_filter(image_id := parse_image_id(path.name.partition(".")[0])):
            with wrap_read_errors(path), zipfile.ZipFile(path) as archive:
                check_record_size(sum(member.file_size for member in archive.infolist()))
                record = _read_record(path, image_id, archive)
            yield record


def _read_record(path: Path, image_id: str, archive: zipfile.ZipFile) -> Record:
    features, boxes = _read_array(archive, "x"), np.atleast_1d(_read_array(archive, "bbox"))
    axis_matches = [length == len(boxes) for length in features.shape]
    # If both axes match, only the filename identifies OpenVQA's transposed VQA files.
    if axis_matches == [False, True] or (all(axis_matches) and path.name.endswith(".jpg.npz")):
        features = features.T
    width, height = (
        _read_array(archive, "image_w", "width"),
        _read_array(archive, "image_h", "height"),
    )
    size = float(width.item()), float(height.item())
    record = Record(str(path), image_id, size, {"features": features, "boxes": boxes})
    try:
        return record._replace(arrays=record.arrays | _extract_labels(_read_info(archive)))
    except InputError as error:  # the features are usable without labels
        return record._replace(missing_labels_reason=str(error))


def _read_array(archive: zipfile.ZipFile, *names: str) -> np.ndarray:
    for name in names:
        if (member := f"{name}.npy") in archive.namelist():
            return npy.read_array(io.BytesIO(archive.read(member)), allow_pickle=False)
    raise ValueError(f"it has no array {' or '.join(names)}")


def _read_info(archive: zipfile.ZipFile) -> Any:
    if "info.npy" not in archive.namelist():
        raise InputError("it has no info")
    file = io.BytesIO(archive.read("info.npy"))
    npy.read_magic(file)
    npy.read_array_header_1_0(file)
    return np.asarray(read_pickle(file, "its info")).item()


def _extract_labels(info: Any) -> dict[str, np.ndarray]:
    if isinstance(info, dict) and "objects_id" in info:
        return {name: np.asarray(info[key]) for name, key in INFO_KEYS.items() if key in info}
    if isinstance(info, dict) and "cls_prob" in info:
        probabilities_RL = np.asarray(info["cls_prob"])
        return {
            "labels": probabilities_RL.argmax(axis=1),
            "label_confidences": probabilities_RL.max(axis=1),
        }
    raise InputError("its info has neither objects_id nor cls_prob")
