"""Validates a record of any layout, and converts it to the store's `ImageRegions`.

R regions.
"""

import numpy as np

from relvqa.regions.imported.labels import LabelNames
from relvqa.regions.imported.record import Record, check_region_count, wrap_read_errors
from relvqa.regions.store import COLUMNS, NO_ATTRIBUTE, NO_LABEL, ImageRegions

MAX_SIDE = 1_000_000
MAX_FLOAT16 = float(np.finfo(np.float16).max)
MAX_RELATIVE_COORDINATE = 2  # relative boxes exceed 1 by rounding, or if they were never clipped
# Box extents, as multiples of the image's sides.
MAX_EXTENT = 1.5  # on both axes, in any one image
MAX_TYPICAL_EXTENT = 1.1  # on either axis, in most images of a file
EARLY_CHECK_IMAGE_COUNT = 100  # a large file is also checked after this many images
BACKGROUND_HINT = (
    "; for NPZ files whose id 0 is the background, set detector.imported.npz_counts_background"
)
CONFIDENCE_FIELDS = {"labels": "label_confidences", "attributes": "attribute_confidences"}


def validate_record(
    record: Record, names: LabelNames, feature_width: int, counts_background: bool = False
) -> ImageRegions:
    """Raise ValueError for an invalid record. Labels are dropped if `names` has no vocabulary.

    With `counts_background`, id 0 becomes NO_LABEL or NO_ATTRIBUTE, and id 1 is the first name.
    """
    check_region_count(region_count := len(record.arrays["boxes"]))
    shapes = {name: (region_count, *shape) for name, (_, shape) in COLUMNS.items()}
    shapes["features"] = region_count, feature_width
    array_names = ["boxes", "features"] if names.explain_missing_labels(record) else record.arrays
    arrays = {
        name: _validate_array(name, record.arrays[name], shapes[name]) for name in array_names
    }
    if not all(0.5 < side <= MAX_SIDE for side in record.size):
        raise ValueError("the image cannot be {:g} wide and {:g} high".format(*record.size))
    size = round(record.size[0]), round(record.size[1])
    arrays["boxes"] = _normalize_boxes(arrays["boxes"], size)
    for field, vocabulary in names._asdict().items():
        _check_ids(field, arrays, len(vocabulary) + counts_background)
        if counts_background and field in arrays:
            arrays[field] = arrays[field].astype(int) - 1
    unlabeled = {
        "labels": np.full(region_count, NO_LABEL),
        "attributes": np.full(region_count, NO_ATTRIBUTE),
    }
    arrays = unlabeled | dict.fromkeys(CONFIDENCE_FIELDS.values(), np.zeros(region_count)) | arrays
    # Extractors that have no attribute head write zeros.
    has_attribute_R = arrays["attribute_confidences"] > 0
    arrays["attributes"] = np.where(has_attribute_R, arrays["attributes"].astype(int), NO_ATTRIBUTE)
    return ImageRegions(record.image_id, size, arrays)


def _validate_array(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.dtype.kind not in "fiu":
        raise ValueError(f"its {name} are not numbers")
    if array.size == shape[0] == 0:  # an empty array may have no width
        return array.reshape(shape)
    if array.shape != shape:
        actual, expected = (
            " by ".join(map(str, dimensions)) or "1" for dimensions in (array.shape, shape)
        )
        setting = " (boxes by detector.imported.feature_width)" if name == "features" else ""
        raise ValueError(f"its {name} are {actual} numbers, not {expected}{setting}")
    if not np.isfinite(max_magnitude := float(np.abs(array).max())):
        raise ValueError(f"its {name} contain non-finite values")
    if name != "boxes" and max_magnitude > MAX_FLOAT16:
        raise ValueError(
            f"its {name} reach {max_magnitude:g}, but the float16 maximum is {MAX_FLOAT16:g}"
        )
    return array


def _normalize_boxes(boxes_R4: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Validate the boxes, and return them clipped to the image, with x1 <= x2 and y1 <= y2."""
    corners_R22 = boxes_R4.astype(float).reshape(-1, 2, 2)
    is_inverted_R = (corners_R22[:, 0] > corners_R22[:, 1]).any(axis=1)
    if 2 * is_inverted_R.sum() > len(boxes_R4):
        raise ValueError("most of its boxes have inverted corners: they must be x1, y1, x2, y2")
    if 0 < np.abs(corners_R22).max(initial=0) <= MAX_RELATIVE_COORDINATE < min(size):
        raise ValueError("its boxes are relative, from about 0 to 1: they must be in pixels")
    if (_measure_extent(boxes_R4, size) > MAX_EXTENT).all():
        raise ValueError(_describe_extent(boxes_R4, size))
    return np.sort(corners_R22, axis=1).clip(0, size).reshape(-1, 4)


def _measure_extent(boxes_R4: np.ndarray, size: tuple[float, float]) -> np.ndarray:
    """Return the largest x and y, as multiples of the width and the height."""
    return boxes_R4.reshape(-1, 2).max(axis=0, initial=0) / size


def _describe_extent(boxes_R4: np.ndarray, size: tuple[float, float]) -> str:
    x, y = _measure_extent(boxes_R4, (1, 1))
    return (
        f"its boxes reach x = {x:g} and y = {y:g}, but the image is {size[0]:g} wide and "
        f"{size[1]:g} high: they must be in pixels of that size"
    )


class ExtentCheck:
    """Rejects a file whose boxes refer to resized images, or whose width and height are swapped.

    Unclipped boxes cross every edge, so a negative coordinate exempts the file.
    """

    def __init__(self) -> None:
        self._image_count = self._oversized_count = 0
        self._is_unclipped = False
        self._first_oversized: Record | None = None

    def add_record(self, record: Record) -> None:
        """`record` must have passed `validate_record`."""
        if not len(boxes_R4 := record.arrays["boxes"]):
            return
        self._image_count += 1
        self._is_unclipped |= bool(boxes_R4.min() < 0)
        if (_measure_extent(boxes_R4, record.size) > MAX_TYPICAL_EXTENT).any():
            self._oversized_count += 1
            self._first_oversized = self._first_oversized or record
        if self._image_count == EARLY_CHECK_IMAGE_COUNT:
            self.raise_if_oversized()

    def raise_if_oversized(self) -> None:
        is_majority = self._oversized_count > max(1, self._image_count / 2)
        if (record := self._first_oversized) and is_majority and not self._is_unclipped:
            with wrap_read_errors(record.location, record.image_id):
                raise ValueError(_describe_extent(record.arrays["boxes"], record.size))


def _check_ids(field: str, arrays: dict[str, np.ndarray], id_count: int) -> None:
    if field not in arrays:
        return
    if CONFIDENCE_FIELDS[field] not in arrays:
        raise ValueError(f"its {field} have no confidences")
    ids_R = arrays[field]
    if len(invalid_ids := ids_R[(ids_R < 0) | (ids_R >= id_count)]):
        raise ValueError(
            f"its {field} include {invalid_ids[0]}, but the names run from 0 to {id_count - 1}"
            + (BACKGROUND_HINT if invalid_ids[0] == id_count else "")
        )
