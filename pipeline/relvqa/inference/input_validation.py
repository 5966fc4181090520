"""Validates the image and the questions passed to a model."""

import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from relvqa.datasets.images import MAX_PIXEL_COUNT, open_image
from relvqa.datasets.pixels import convert_array, convert_to_rgb
from relvqa.datasets.vocabulary import find_question_error
from relvqa.errors import InputError

ImageInput = str | PathLike[str] | Image.Image | np.ndarray


def read_image(image: ImageInput) -> Image.Image:
    """Images and arrays in memory go through the same conversion as the pipeline's files."""
    if isinstance(image, str | PathLike):
        return open_image(Path(image))
    if not isinstance(image, Image.Image | np.ndarray):
        raise InputError(
            "image must be a path, a Pillow image or a NumPy array, "
            f"but its type is {type(image).__name__}."
        )
    size = image.shape[:2] if isinstance(image, np.ndarray) else image.size
    if not 0 < math.prod(size) <= MAX_PIXEL_COUNT:
        raise InputError(f"The image must have from 1 to {MAX_PIXEL_COUNT:,} pixels.")
    try:
        return convert_to_rgb(convert_array(image) if isinstance(image, np.ndarray) else image)
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"Cannot read the image: {error}.") from None


def check_questions(questions: Sequence[str]) -> None:
    for number, question in enumerate(questions, 1):
        name = f"Question {number}" if len(questions) > 1 else "The question"
        if error := find_question_error(question):
            raise InputError(f"{name} {error}.")
