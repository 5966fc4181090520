from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from relvqa.errors import InputError
from relvqa.inference.input_validation import check_questions, read_image

ROTATED_EXIF = Image.Exif()
ROTATED_EXIF[ExifTags.Base.Orientation] = 6


@pytest.mark.parametrize(
    ("mode", "color", "name", "options", "expected"),
    [
        ("L", 100, "a.jpg", {}, [100] * 3),
        ("1", 1, "a.png", {}, [255] * 3),
        ("CMYK", (0, 255, 255, 0), "a.jpg", {}, [255, 0, 0]),
        ("RGBA", (0, 0, 255, 0), "a.png", {}, [255] * 3),
        ("RGB", (1, 2, 3), "a.png", {"transparency": (1, 2, 3)}, [255] * 3),
        ("P", (9, 9, 9), "a.gif", {"transparency": 0}, [255] * 3),
        ("P", (9, 8, 7), "a.png", {}, [9, 8, 7]),
        ("I;16", 100 * 256, "a.png", {}, [100] * 3),
        ("RGB", (9, 8, 7), "a.tiff", {}, [9, 8, 7]),
    ],
)
def test_path_and_pillow_image_give_the_same_pixels(mode, color, name, options, expected):
    is_rotated = not name.endswith("gif")
    Image.new(mode, (4, 2) if is_rotated else (2, 4), color).save(
        name, exif=ROTATED_EXIF, **options
    )
    for image in name, Path(name), Image.open(name):
        assert np.asarray(read_image(image)).tolist() == [[expected] * 2] * 4


@pytest.mark.parametrize("channel_shape", [(), (1,), (2,), (3,), (4,)])
@pytest.mark.parametrize(
    ("dtype", "scale"), [("u1", 1), ("i8", 1), ("u2", 257), ("f4", 1 / 255), ("f8", 1)]
)
def test_an_array_equals_its_file(channel_shape, dtype, scale):
    pixels = np.random.default_rng(0).integers(256, size=(5, 7, *channel_shape))
    Image.fromarray(pixels.astype("u1").squeeze()).save("a.png")
    array = np.asfortranarray(pixels * scale, dtype)
    assert np.array_equal(read_image(array), read_image("a.png"))


def test_a_boolean_array_is_black_and_white():
    assert np.asarray(read_image(np.array([[False, True]]))).tolist() == [[[0] * 3, [255] * 3]]


def test_invalid_images_are_rejected():
    Image.effect_noise((99, 99), 50).save("complete.png")
    Path("partial.png").write_bytes(Path("complete.png").read_bytes()[:999])
    Path("text.png").write_text("plain text")
    Path("huge.pbm").write_text("P4 20000 20000\n")
    cases = [
        ("absent.png", "No such file"),
        (".", "Is a directory"),
        ("text.png", "not an image"),
        ("partial.png", "truncated"),
        (Image.open("partial.png"), "truncated"),
        ("huge.pbm", "200,000,000 pixels"),
        (Image.open("huge.pbm"), "200,000,000 pixels"),
        (Image.new("RGB", (0, 0)), "from 1 to"),
        (np.zeros((0, 5, 3)), "from 1 to"),
        (np.zeros((3, 8, 8)), r"shape is \(3, 8, 8\), but must be \(height, width\)"),
        (np.zeros(8), "shape is"),
        (np.full((2, 2), "a"), "dtype is <U1"),
        (b"bytes", "its type is bytes"),
    ]
    for image, message in cases:
        with pytest.raises(InputError, match=message):
            read_image(image)


@pytest.mark.parametrize(
    ("question", "message"),
    [("", "no words"), (" ?! ", "no words"), ("a" * 1001, "longer"), ("caf\udce9?", "not UTF-8")],
)
def test_invalid_question_error_gives_its_number(question, message):
    with pytest.raises(InputError, match=f"Question 2 .*{message}"):
        check_questions(["猫は?", question])
