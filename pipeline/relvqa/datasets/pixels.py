"""Convert images of any mode, and arrays of any dtype, to 8-bit RGB."""

import struct
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import ExifTags, Image

STRIP_PIXEL_COUNT = 2**20
MAX_SPOOL_BYTES = 2**26
RANGE_TOLERANCE = 0.25  # resampling overshoots the nominal range of floats by up to this fraction
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

type ValueRange = tuple[float, float]  # the values that map to levels 0 and 256


def convert_to_rgb(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation and composite onto white. May return `image`, unmodified.

    If the caller keeps no reference to `image`, the conversion holds one image's pixels at a time.
    """
    image.load()  # first, since Pillow applies and removes a TIFF's orientation as it loads
    transposition = _get_transposition(image)
    if image.mode != "RGB" or image.has_transparency_data:
        with tempfile.SpooledTemporaryFile(MAX_SPOOL_BYTES) as spool:
            spool.writelines(strip.tobytes() for strip in _convert_strips(image))
            size = image.size
            del image
            image = Image.new("RGB", size)
            spool.seek(0)
            for left, top, right, bottom in _list_strip_boxes(size):
                data = spool.read(3 * right * (bottom - top))
                image.paste(Image.frombytes("RGB", (right, bottom - top), data), (left, top))
    if transposition is not None:
        image = image.transpose(transposition)
        image.info = {}  # its orientation must not be applied twice
    return image


def convert_array(array: np.ndarray) -> Image.Image:
    """`array` is height by width, with an optional last axis of L, LA, RGB or RGBA."""
    if array.dtype.kind not in "biuf":
        raise ValueError(f"its dtype is {array.dtype}, but pixels must be real numbers")
    if array.ndim != 2 and not (array.ndim == 3 and 1 <= array.shape[2] <= 4):
        raise ValueError(
            f"its shape is {array.shape}, but must be (height, width) or "
            "(height, width, channels) with 1 to 4 channels"
        )
    if array.shape[2:] == (1,):
        array = array[..., 0]
    if array.dtype == np.bool:
        array = array * np.uint8(255)
    elif array.dtype != np.uint8:
        array = _scale_to_uint8(array, _infer_value_range([array]))
    return Image.fromarray(array)


def _get_transposition(image: Image.Image) -> Image.Transpose | None:
    # ImageOps.exif_transpose also writes the EXIF data back, which fails on any mistyped field.
    try:
        return TRANSPOSITIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):  # viewers ignore unreadable EXIF data too
        return None


def _list_strip_boxes(size: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    width, height = size
    row_count = max(1, STRIP_PIXEL_COUNT // width)
    return [(0, top, width, min(top + row_count, height)) for top in range(0, height, row_count)]


def _convert_strips(image: Image.Image) -> Iterator[Image.Image]:
    boxes = _list_strip_boxes(image.size)
    value_range = None
    if image.mode.startswith(("I", "F")):  # convert() would clip these to the range 0 to 255
        value_range = _infer_value_range(np.asarray(image.crop(box)) for box in boxes)
    for box in boxes:
        strip = image.crop(box)
        if value_range:
            strip = Image.fromarray(_scale_to_uint8(np.asarray(strip), value_range))
        if strip.has_transparency_data:
            white = Image.new("RGBA", strip.size, "white")
            strip = Image.alpha_composite(white, strip.convert("RGBA"))
        yield strip.convert("RGB")


def _infer_value_range(chunks: Iterable[np.ndarray]) -> ValueRange:
    """Return the narrowest conventional range containing the finite values, else their extrema."""
    minimum, maximum, is_float = np.inf, -np.inf, False
    for chunk in chunks:
        is_float = chunk.dtype.kind == "f"
        if (finite := chunk[np.isfinite(chunk)]).size:
            minimum, maximum = min(minimum, float(finite.min())), max(maximum, float(finite.max()))
    if minimum > maximum:  # no value is finite
        return 0, 1
    # A range applies only if maximum >= threshold: floats up to 3 would be black in [0, 256).
    for limit, threshold in [(1, 0), (2**8, 2**4)] if is_float else [(2**8, 0), (2**16, 0)]:
        margin = RANGE_TOLERANCE * limit * is_float
        if -margin <= minimum and threshold <= maximum < limit + margin:
            return 0, limit
    return minimum, maximum if maximum > minimum else minimum + abs(minimum)


def _scale_to_uint8(values: np.ndarray, value_range: ValueRange) -> np.ndarray:
    low, high = value_range
    levels = (values.astype(float) - low) * (256 / (high - low))
    return np.nan_to_num(levels.clip(0, 255), copy=False).astype(np.uint8)
