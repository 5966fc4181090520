"""The region store: HDF5 shards whose features are read on demand, one image at a time."""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, Self

import h5py
import numpy as np
import torch

from relvqa.errors import InputError
from relvqa.io.files import build_header, parse_header
from relvqa.regions.signature import describe_mismatch
from relvqa.structures.batch import Regions, move_to_device

# The dtype and per-region shape of each dataset other than the features.
COLUMNS = {
    "boxes": (np.float32, (4,)),
    "labels": (np.int16, ()),
    "label_confidences": (np.float16, ()),
    "attributes": (np.int16, ()),
    "attribute_confidences": (np.float16, ()),
}
NO_LABEL = NO_ATTRIBUTE = -1
COPY_CHUNK_ROW_COUNT = 4096


class Extractor(NamedTuple):
    """Identifies a store's feature source. Compare fingerprints with `describe_mismatch`."""

    fingerprint: str
    feature_width: int
    label_names: list[str]
    attribute_names: list[str]


class ImageRegions(NamedTuple):
    image_id: str
    size: tuple[int, int]  # width, height
    arrays: Mapping[str, np.ndarray]  # "features" and each of COLUMNS


def create_empty_regions(image_id: str, extractor: Extractor) -> ImageRegions:
    """Return zero regions, for a missing or unreadable image."""
    arrays = {name: np.empty((0, *shape)) for name, (_, shape) in COLUMNS.items()}
    return ImageRegions(
        image_id, (1, 1), arrays | {"features": np.empty((0, extractor.feature_width))}
    )


class ShardWriter:
    """Accepts images one at a time, and writes the shard when its context exits without error."""

    def __init__(self, path: Path, extractor: Extractor) -> None:
        self._path = path
        self.extractor = extractor  # its fingerprint may be replaced until the block ends
        self._image_ids: list[str] = []
        self._sizes: list[tuple[int, int]] = []
        self._offsets = [0]
        self._fields = {**COLUMNS, "features": ("<f2", (extractor.feature_width,))}
        self._row_dtype = np.dtype([(name, *field) for name, field in self._fields.items()])

    def __enter__(self) -> Self:
        # A contiguous dataset needs its size in advance, so rows are buffered in a temporary file.
        self._buffer_file = tempfile.TemporaryFile(dir=self._path.parent)
        return self

    def add(self, image: ImageRegions) -> None:
        image_id, size, arrays = image
        if not (np.abs(arrays["features"]) <= np.finfo(np.float16).max).all():
            raise InputError(f"Image {image_id} has features that are not finite in float16.")
        rows = np.empty(len(arrays["features"]), self._row_dtype)
        for name in self._fields:
            rows[name] = arrays[name]
        self._buffer_file.write(rows.tobytes())
        self._image_ids.append(image_id)
        self._sizes.append(size)
        self._offsets.append(self._offsets[-1] + len(rows))

    def __exit__(self, exception_type: type | None, *exception_details: object) -> None:
        with self._buffer_file:
            if not exception_type:
                self._write_file()

    def _write_file(self) -> None:
        row_count = self._offsets[-1]
        with h5py.File(self._path, "w") as file:
            file.attrs["relvqa"] = json.dumps(build_header("regions", **self.extractor._asdict()))
            file["image_ids"] = np.array(self._image_ids, h5py.string_dtype())
            file["sizes"] = np.array(self._sizes, np.int32).reshape(-1, 2)
            file["offsets"] = np.array(self._offsets, np.int64)
            for name, (dtype, shape) in self._fields.items():
                file.create_dataset(name, (row_count, *shape), dtype)
            self._buffer_file.seek(0)
            for start in range(0, row_count, COPY_CHUNK_ROW_COUNT):
                data = self._buffer_file.read(self._row_dtype.itemsize * COPY_CHUNK_ROW_COUNT)
                rows = np.frombuffer(data, self._row_dtype)
                for name in self._fields:
                    file[name][start : start + len(rows)] = rows[name]


def write_shard(path: Path, extractor: Extractor, images: Iterable[ImageRegions]) -> None:
    with ShardWriter(path, extractor) as writer:
        for image in images:
            writer.add(image)


class _Shard:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        try:
            with h5py.File(path) as file:
                header: dict[str, Any] = parse_header(
                    file.attrs.get("relvqa", "{}"), "regions", path
                )
                self.extractor = Extractor(*(header[name] for name in Extractor._fields))
                self.image_ids: list[str] = file["image_ids"].asstr()[:].tolist()
                self.sizes, self.offsets = file["sizes"][:], file["offsets"][:]
                self.columns = {name: file[name][:] for name in COLUMNS}
                self._features_offset = file["features"].id.get_offset()
        except (OSError, KeyError) as error:
            raise InputError(f"Cannot read the region shard {path}: {error}") from None
        self._descriptor = os.open(path, os.O_RDONLY)

    def __reduce__(self) -> tuple[type[Self], tuple[Path]]:
        """A file descriptor is valid only in its own process, so a copy opens the file again."""
        return type(self), (self._path,)

    def __del__(self) -> None:
        if hasattr(self, "_descriptor"):
            os.close(self._descriptor)

    def read_features(self, first_row: int, output: np.ndarray) -> None:
        # Unlike HDF5's own reads, this releases the GIL and is safe in forked loaders.
        if not output.size:
            return
        offset, remaining = (
            self._features_offset + first_row * output.strides[0],
            output.data.cast("B"),
        )
        while remaining:  # preadv may return fewer bytes than requested
            if not (byte_count := os.preadv(self._descriptor, [remaining], offset)):
                raise InputError(f"The region shard {self._path} is truncated at byte {offset}.")
            offset, remaining = offset + byte_count, remaining[byte_count:]


type _ImageLocation = tuple[_Shard, int, slice]  # shard, image index, and region rows


def _count_regions(locations: Iterable[_ImageLocation]) -> np.ndarray:
    return np.array([rows.stop - rows.start for *_, rows in locations], int)


class RegionStore:
    def __init__(self, paths: Sequence[Path], with_features: bool = True) -> None:
        """If `with_features` is False, `read` returns features of width 0."""
        self._with_features = with_features
        shards = [_Shard(path) for path in paths]
        self.extractor = shards[0].extractor
        for path, shard in zip(paths, shards, strict=True):
            if mismatch := describe_mismatch(
                shard.extractor.fingerprint, self.extractor.fingerprint
            ):
                raise InputError(
                    f"{path} and {paths[0]} come from different extractors ({mismatch})."
                )
        self._locations = {
            image_id: (shard, index)
            for shard in shards
            for index, image_id in enumerate(shard.image_ids)
        }
        self.image_ids = sorted(self._locations)
        self._row_counts = {shard: int(shard.offsets[-1]) for shard in shards}
        self._first_rows = dict(
            zip(shards, accumulate(self._row_counts.values(), initial=1), strict=False)
        )
        self._resident_XF: torch.Tensor | None = None  # row 0 is zero padding

    @property
    def is_resident(self) -> bool:
        return self._resident_XF is not None

    @property
    def feature_bytes(self) -> int:
        return 2 * self.extractor.feature_width * sum(self._row_counts.values())

    def preload_features(self, device: torch.device) -> None:
        """Copy all features to `device`, from which later `read` calls gather them."""
        width = self.extractor.feature_width
        resident_XF = torch.zeros(
            1 + sum(self._row_counts.values()), width, dtype=torch.half, device=device
        )
        buffer_XF = torch.empty(
            COPY_CHUNK_ROW_COUNT, width, dtype=torch.half, pin_memory=resident_XF.is_cuda
        )
        for shard, row_count in self._row_counts.items():
            for start in range(0, row_count, COPY_CHUNK_ROW_COUNT):
                chunk_XF = buffer_XF[: row_count - start]
                shard.read_features(start, chunk_XF.numpy())
                resident_XF.narrow(0, self._first_rows[shard] + start, len(chunk_XF)).copy_(
                    chunk_XF
                )
        self._resident_XF = resident_XF

    def read(self, image_ids: Sequence[str]) -> Regions:
        """Return a padded batch. An image without regions gets one all-zero region."""
        locations = [self._locate_image(image_id) for image_id in image_ids]
        counts_I = _count_regions(locations)
        shape = len(locations), max(1, counts_I.max())
        boxes_IR4 = np.zeros((*shape, 4), np.float32)
        for boxes_R4, count, (shard, _, rows) in zip(boxes_IR4, counts_I, locations, strict=True):
            boxes_R4[:count] = shard.columns["boxes"][rows]
        sizes_I2 = np.array([shard.sizes[index] for shard, index, _ in locations], np.float32)
        is_real_IR = np.arange(shape[1]) < counts_I.clip(min=1)[:, None]
        features_IRF = self._read_features(locations, np.arange(shape[1]) < counts_I[:, None])
        return Regions(features_IRF, *map(torch.from_numpy, (boxes_IR4, sizes_I2, is_real_IR)))

    def get_region_counts(self, image_ids: Sequence[str]) -> np.ndarray:
        return _count_regions(map(self._locate_image, image_ids))

    def read_metadata(self, image_id: str) -> dict[str, np.ndarray]:
        """Return an image's boxes, labels, attributes and confidences."""
        shard, _, rows = self._locate_image(image_id)
        return {name: column[rows] for name, column in shard.columns.items()}

    def get_image_size(self, image_id: str) -> tuple[int, int]:
        shard, index, _ = self._locate_image(image_id)
        width, height = shard.sizes[index].tolist()
        return width, height

    def check_extractor(self, fingerprint: str, model_path: Path) -> None:
        if mismatch := describe_mismatch(fingerprint, self.extractor.fingerprint):
            raise InputError(
                f"{model_path} was trained on regions from another extractor ({mismatch})."
            )

    def _read_features(
        self, locations: list[_ImageLocation], is_stored_IR: np.ndarray
    ) -> torch.Tensor:
        if not self._with_features:
            return torch.empty(*is_stored_IR.shape, 0)
        if self._resident_XF is not None:
            first_rows_I = np.array(
                [self._first_rows[shard] + rows.start for shard, _, rows in locations]
            )
            rows_IR = (first_rows_I[:, None] + np.arange(is_stored_IR.shape[1])) * is_stored_IR
            return self._resident_XF[
                move_to_device(torch.from_numpy(rows_IR), self._resident_XF.device)
            ]
        features_IRF = np.zeros((*is_stored_IR.shape, self.extractor.feature_width), np.float16)
        for features_RF, (shard, _, rows) in zip(features_IRF, locations, strict=True):
            shard.read_features(rows.start, features_RF[: rows.stop - rows.start])
        return torch.from_numpy(features_IRF)

    def _locate_image(self, image_id: str) -> _ImageLocation:
        if image_id not in self._locations:
            raise InputError(f"The region store has no image {image_id}.")
        shard, index = self._locations[image_id]
        return shard, index, slice(int(shard.offsets[index]), int(shard.offsets[index + 1]))
