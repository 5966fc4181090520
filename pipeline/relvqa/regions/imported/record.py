"""The record that every layout yields, and the bounded reads that the layouts share."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import msgspec
import numpy as np

from relvqa.errors import InputError

# Published features have at most 100 regions per image, which take 1.1 MB as text.
MAX_REGION_COUNT = 500
MAX_RECORD_BYTES = 32 * 2**20
# The exceptions that the decompressors, HDF5 and NumPy raise for a corrupt file.
READ_ERRORS = (
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    lzma.LZMAError,
    msgspec.ValidationError,
    zipfile.BadZipFile,
    zlib.error,
)

# Called with each image id before decoding; False skips the image.
ImageFilter = Callable[[str], bool]


class Record(NamedTuple):
    """One image's data as read from its file, before validation."""

    location: str  # the file, and the line or the id
    image_id: str
    size: tuple[float, float]  # width, height
    arrays: dict[str, np.ndarray]  # keyed as in the store; only features and boxes are required
    missing_labels_reason: str = "its layout has none"


@contextmanager
def wrap_read_errors(location: Path | str, image_id: str | None = None) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        cause = str(error).rstrip(".") or "it is truncated"
        omits_image_id = image_id is None or str(location).endswith(f"image {image_id}")
        raise InputError(
            f"{location}: {cause}{'' if omits_image_id else f' (image {image_id})'}."
        ) from None


def check_region_count(region_count: int) -> None:
    if region_count > MAX_REGION_COUNT:
        raise ValueError(f"{region_count} regions exceed the limit of {MAX_REGION_COUNT} per image")


def check_record_size(byte_count: int) -> None:
    if byte_count > MAX_RECORD_BYTES:
        raise ValueError(f"it exceeds the limit of {MAX_RECORD_BYTES // 2**20} MiB per image")


def get_dataset_shape(file: h5py.File, name: str, axes: int) -> tuple[int, ...]:
    if not isinstance(dataset := file.get(name), h5py.Dataset):
        raise ValueError(f"the file has no array {name}")
    if dataset.ndim != axes:
        raise ValueError(f"{name} should have {axes} axes, but has {dataset.ndim}")
    return dataset.shape


def read_rows(
    file: h5py.File, name: str, start: int, stop: int, image_index: int | None
) -> np.ndarray:
    """Read rows `start:stop` of dataset `name`. `image_index` is None if it has no image axis."""
    leading_indices = () if image_index is None else (image_index,)
    shape = get_dataset_shape(file, name, axes=len(leading_indices) + 2)
    if image_index is not None and not 0 <= image_index < shape[0]:
        raise ValueError(f"its index is {image_index}, but {name} has {shape[0]} images")
    if not 0 <= start <= stop <= shape[-2]:
        raise ValueError(f"its rows are {start} to {stop}, but {name} has {shape[-2]}")
    dataset = file[name]
    check_region_count(stop - start)
    check_record_size((stop - start) * shape[-1] * dataset.dtype.itemsize)
    return dataset[*leading_indices, start:stop]
