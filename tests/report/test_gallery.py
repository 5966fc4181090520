import base64
import io
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
from PIL import Image
from tests.report.builders import write_gallery, write_questions

from relvqa.datasets.partitioning import get_shard_index
from relvqa.io.files import read_table, write_table
from relvqa.report.sample import sample_gallery


def test_rare_outcomes_are_shown_and_common_ones_are_capped():
    common = [("what", "cat", "many", "cat")] * 300
    write_questions([*common, ("what", "cat", "many", "dog"), ("who", "dog", "few", "dog")])
    cards = write_gallery()["cards"]
    assert Counter((card["model"], card["type"], card["outcome"]) for card in cards) == {
        ("baseline", "many", "right"): 12,
        ("baseline", "few", "wrong"): 1,
        ("imp", "many", "right"): 12,
        ("imp", "many", "wrong"): 1,
        ("imp", "few", "right"): 1,
    }
    assert all((card["given"] == card["answer"]) == (card["outcome"] == "right") for card in cards)


def test_many_question_types_fall_back_to_answer_types():
    write_questions([("what", "cat", f"type {n}", "cat") for n in range(65)])
    assert {card["type"] for card in write_gallery()["cards"]} == {"other"}


@pytest.mark.parametrize("has_images", [True, False])
def test_card_uses_its_image_if_available(has_images):
    write_questions([("what", "cat", "any", "cat")])
    gallery = write_gallery(["baseline"], has_images)
    panel = Image.open(io.BytesIO(base64.b64decode(gallery["cards"][0]["webp"])))
    red, green, _ = panel.getpixel((panel.width - 5, panel.height - 5))
    assert gallery["has_pictures"] == (green - red > 50) == has_images


def test_the_sample_of_a_large_split_lies_in_its_first_shard():
    table = pa.table({"image_id": [str(n // 2) for n in range(20_000)]})
    write_table(Path("questions"), table, "questions")
    sample_gallery(Path("questions"), Path("sample"), Path("pictures"), [], [])
    images = read_table(Path("sample"), "questions")["image_id"].to_pylist()
    assert (len(images), {get_shard_index(image, 16) for image in images}) == (400, {0})


def test_each_image_set_is_read_from_its_directory():
    lists = []
    for name, size in ("train", (840, 100)), ("val", (10, 20)):
        Path(name).mkdir()
        Image.new("RGB", size).save(f"{name}/picture.png")
        rows = [{"image_id": name, "folder": 0, "file": "picture.png", "sha256": ""}]
        lists.append(Path(name, "000.parquet"))
        write_table(lists[-1], pa.Table.from_pylist([*rows, {"image_id": "bad"}]), "images")
    write_table(Path("questions"), pa.table({"image_id": ["train", "val", "bad"]}), "questions")
    files = map(Path, ["questions", "sample", "pictures"])
    sample_gallery(*files, [Path("train"), Path("val")], lists)
    thumbnails = read_table(Path("pictures"), "images").to_pylist()
    sizes = {row["image_id"]: Image.open(io.BytesIO(row["jpeg"])).size for row in thumbnails}
    assert sizes == {"train": (420, 50), "val": (10, 20)}
