import shutil
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import ExifTags, Image, ImageOps

from relvqa.datasets.images import list_images, open_image
from relvqa.errors import InputError
from relvqa.io.files import read_document, read_table, write_table


def list_shards(ids, directory="val2014", max_bad_fraction=0.01, **options):
    write_table(Path("mentions"), pa.table({"image_id": list(map(str, ids))}), "questions")
    shards = [Path(f"shard{index}") for index in range(4)]
    list_images(
        Path("mentions"), [Path(directory)], shards, Path("bad"), max_bad_fraction, **options
    )
    return [read_table(shard, "images").to_pylist() for shard in shards]


def write_image(path, gray_level):
    Image.new("L", (8, 8), gray_level).save(path)


@pytest.fixture
def _image_directory():
    Path("val2014").mkdir()
    for image_id in range(30):
        write_image(f"val2014/COCO_val2014_{image_id:012}.jpg", 8 * image_id)
    Path("val2014/Thumbs.db").write_text("")


@pytest.mark.usefixtures("_image_directory")
def test_new_or_changed_image_affects_one_shard():
    before, extended = list_shards(range(29)), list_shards(range(30))
    write_image("val2014/COCO_val2014_000000000007.jpg", 255)
    edited = list_shards(range(30))
    assert sorted(int(row["image_id"]) for shard in extended for row in shard) == list(range(30))
    for old, new in (before, extended), (extended, edited):
        assert sum(a != b for a, b in zip(old, new, strict=True)) == 1


@pytest.mark.usefixtures("_image_directory")
def test_archive_is_equivalent_to_its_directory():
    shutil.make_archive("val2014", "zip", base_dir="val2014")
    assert list_shards(range(30), "val2014.zip/val2014") == list_shards(range(30))
    shutil.make_archive("flat", "zip", "val2014")
    assert list_shards(range(30), "flat.zip") == list_shards(range(30))
    image = open_image(Path("val2014.zip/val2014/COCO_val2014_000000000003.jpg"))
    assert image.getpixel((0, 0)) == (24, 24, 24)
    Path("val2014.zip").write_bytes(Path("val2014.zip").read_bytes()[:-30])
    with pytest.raises(InputError, match=r"Cannot read val2014\.zip"):
        list_shards(range(30), "val2014.zip/val2014")


@pytest.mark.usefixtures("_image_directory")
def test_bad_images_are_logged_and_raise_above_the_limit(caplog):
    empty, truncated = (Path(f"val2014/COCO_val2014_{image_id:012}.jpg") for image_id in (1, 2))
    empty.write_bytes(b"")
    Image.effect_noise((64, 64), 50).save(truncated)
    truncated.write_bytes(truncated.read_bytes()[:-300])
    rows = [row for shard in list_shards(range(31), max_bad_fraction=0.07) for row in shard]
    assert sorted(row["image_id"] for row in rows if not row["file"]) == ["1", "2", "30"]
    errors = read_document(Path("bad"), "bad_images")["images"]
    for name, cause in ("1", "it is empty"), ("2", "truncated"), ("30", "is not in val2014"):
        assert cause in errors[name]
        assert errors[name] in caplog.text
    with pytest.raises(InputError, match=r"3 of 31 images .* data\.max_bad_images"):
        list_shards(range(31), max_bad_fraction=0.06)
    with pytest.raises(InputError, match="1 of 1 images"):
        list_shards([1])


@pytest.mark.usefixtures("_image_directory")
def test_different_images_with_one_id_are_rejected():
    write_image("val2014/1.png", 99)
    with pytest.raises(InputError, match="have the same image id"):
        list_shards([1])


def test_custom_image_ids_are_normalized_paths():
    Path("my photos/sub").mkdir(parents=True)
    write_image("my photos/sub/cafe\N{COMBINING ACUTE ACCENT} 007.webp", 0)
    shards = list_shards(
        ["sub/café 007.webp"], "my photos", max_bad_fraction=0, use_path_as_id=True
    )
    assert len([row for shard in shards for row in shard if row["file"]]) == 1


def test_oversized_image_is_rejected_before_decoding():
    write_image("huge.gif", 0)
    data = Path("huge.gif").read_bytes()
    Path("huge.gif").write_bytes(data[:6] + b"\xff" * 4 + data[10:])
    with pytest.raises(InputError, match="more than 200,000,000 pixels"):
        open_image(Path("huge.gif"))


def test_transparent_pixels_become_white():
    Image.new("RGBA", (2, 2), (9, 9, 9, 0)).save("image.png")
    assert open_image(Path("image.png")).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("mode", "color", "encoding"),
    [
        ("L", 128, "JPEG"),
        ("CMYK", (127, 127, 127, 0), "JPEG"),
        ("RGBA", (128, 128, 128, 255), "PNG"),
        ("I;16", 128 * 256, "PNG"),
        ("I;16", 128 * 256, "PPM"),
        ("I", 128, "TIFF"),
        ("I;16", 128, "PNG"),
        ("F", 128 / 255, "TIFF"),
        ("F", 128.0, "TIFF"),
    ],
)
def test_every_mode_converts_to_the_same_gray(mode, color, encoding):
    Image.new(mode, (8, 8), color).save("image.jpg", encoding)
    assert open_image(Path("image.jpg")).getpixel((4, 4)) == (128, 128, 128)


def test_exif_orientation_is_applied():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (8, 4)).save("image.jpg", exif=exif)
    assert open_image(Path("image.jpg")).size == (4, 8)


@pytest.mark.parametrize("byte_count", [0, 700])
def test_truncated_file_is_reported(byte_count):
    Image.effect_noise((64, 64), 50).save("image.jpg")
    Path("image.jpg").write_bytes(Path("image.jpg").read_bytes()[:byte_count])
    with pytest.raises(InputError, match=r"image\.jpg"):
        open_image(Path("image.jpg"))


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([0, 0.5, 1], "f4", [0, 128, 255]),
        ([-0.01, 0.5, 1.01], "f4", [0, 128, 255]),
        ([np.nan, 0.5, np.inf], "f4", [0, 128, 255]),
        ([-1, 0, 1], "f4", [0, 128, 255]),
        ([0, 1.5, 3], "f4", [0, 128, 255]),
        ([0, 2000, 4000], "f4", [0, 128, 255]),
        ([-1024, 0, 1024], "i4", [0, 128, 255]),
        ([0, 2**19, 2**20], "i4", [0, 128, 255]),
        ([np.nan] * 3, "f4", [0, 0, 0]),
        ([-5, -5, -5], "f4", [0, 0, 0]),
    ],
)
def test_all_strips_share_one_value_range(values, dtype, expected, monkeypatch):
    monkeypatch.setattr("relvqa.datasets.pixels.STRIP_PIXEL_COUNT", 1)
    Image.fromarray(np.array(values, dtype)[:, None]).save("image.tif")
    assert np.asarray(open_image(Path("image.tif")))[:, 0, 0].tolist() == expected


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("mode", "name"), [("RGBA", "a.png"), ("LA", "a.png"), ("P", "a.png"), ("RGB", "a.tif")]
)
def test_strip_conversion_matches_full_image_conversion(mode, name, orientation, monkeypatch):
    monkeypatch.setattr("relvqa.datasets.pixels.STRIP_PIXEL_COUNT", 20)
    monkeypatch.setattr("relvqa.datasets.pixels.MAX_SPOOL_BYTES", 100)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    pixels = np.random.default_rng(orientation).integers(256, size=(11, 7, 4), dtype="u1")
    Image.fromarray(pixels).convert(mode).save(name, exif=exif)
    with Path(name).open("rb") as file:
        upright = ImageOps.exif_transpose(Image.open(file)).convert("RGBA")
    expected = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    assert np.array_equal(open_image(Path(name)), expected.convert("RGB"))


# An orientation of 6, and XResolution as the text "72" instead of a rational.
MISTYPED_EXIF = b"II*\0" + struct.pack("<IH2HII2HI4sI", 8, 2, 274, 3, 1, 6, 282, 2, 3, b"72", 0)


@pytest.mark.parametrize("name", ["1.jpg", "1.png"])
@pytest.mark.parametrize(("exif", "size"), [(MISTYPED_EXIF, (30, 40)), (b"not EXIF", (40, 30))])
def test_invalid_exif_does_not_make_an_image_unreadable(name, exif, size):
    Image.new("RGB", (40, 30)).save(name, exif=b"Exif\0\0" + exif)
    assert [
        row["file"] for shard in list_shards([1], ".", max_bad_fraction=0) for row in shard
    ] == [name]
    assert open_image(Path(name)).size == size
