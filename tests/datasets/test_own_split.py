import random
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

from relvqa.datasets.own import read_own
from relvqa.datasets.own_split import migrate_split_keys
from relvqa.datasets.partitioning import hash_to_unit_interval
from relvqa.datasets.targets import build_targets
from relvqa.datasets.vocabulary import SPECIAL_TOKENS, Vocabulary
from relvqa.errors import InputError
from relvqa.io.files import read_table, read_table_header, write_table

IMAGE_NAMES = [f"{index}.png" for index in range(60)]
TABLES = {split: Path(f"artifacts/data/own/{split}.parquet") for split in ("train", "val", "test")}
SPLIT_FRACTION = 0.3


@pytest.fixture(autouse=True)
def _write_images(_isolate_test):
    TABLES["train"].parent.mkdir(parents=True)
    Path("photos").mkdir()
    for name in IMAGE_NAMES:
        Path("photos", name).write_text(name)


def read_rows(rows, header="image,question,answer", directory="photos"):
    Path("q.csv").write_text("\n".join([header, *rows]))
    inputs = migrate_split_keys(Path(), directory)
    read_own(Path("q.csv"), Path(directory), *TABLES.values(), SPLIT_FRACTION, directory, **inputs)


def assign_splits(names, directory="photos"):
    """Return each row's split: fit, holdout or val."""
    read_rows([f"{name},Q,a" for name in names], directory=directory)
    Vocabulary(SPECIAL_TOKENS, ["a"]).save(Path("vocabulary"))
    build_targets(
        [TABLES["train"]], Path("vocabulary"), Path("fit"), Path("holdout"), SPLIT_FRACTION
    )
    tables = {name: read_table(Path(name), "examples") for name in ("fit", "holdout")}
    tables["val"] = read_table(TABLES["val"], "questions")
    splits = {
        int(question_id): split
        for split, table in tables.items()
        for question_id in table["question_id"].to_pylist()
    }
    return [splits[question_id] for question_id in range(1, len(names) + 1)]


def assign_legacy_splits(names):
    """Split by each row's literal path, as the first release did, and write its tables."""
    splits = [
        next(
            (
                split
                for split in ("val", "holdout")
                if hash_to_unit_interval(name, split) < SPLIT_FRACTION
            ),
            "fit",
        )
        for name in names
    ]
    for table, is_val in ("train", False), ("val", True):
        image_ids = [
            name for name, split in zip(names, splits, strict=True) if (split == "val") == is_val
        ]
        write_table(TABLES[table], pa.table({"image_id": image_ids}), "questions")
    return splits


@pytest.mark.parametrize("seed", range(3))
def test_split_ignores_path_prefix_and_directory_name(seed):
    expected = assign_splits(IMAGE_NAMES)
    assert set(expected) == {"fit", "holdout", "val"}
    rng = random.Random(seed)
    for directory in "photos", "phötos 2":
        Path("photos").rename(directory)
        prefixes = ["", "./", f"{directory}/", f".\\{directory}\\", f"{directory}//a/../"]
        names = [rng.choice(prefixes) + name for name in IMAGE_NAMES * 2]
        assert assign_splits(names, directory) == expected * 2


def test_identical_files_share_a_split():
    shutil.copytree("photos", "copies")
    Path("copies").rename("photos/copies")
    splits = assign_splits(IMAGE_NAMES + [f"copies/{name}" for name in IMAGE_NAMES])
    assert splits == assign_splits(IMAGE_NAMES) * 2


@pytest.mark.parametrize("prefixes", [[""], ["photos/"], ["", "photos/"]])
def test_an_existing_split_without_leaks_is_kept(prefixes):
    names = [prefixes[index % len(prefixes)] + name for index, name in enumerate(IMAGE_NAMES)]
    expected = assign_legacy_splits(names)
    assert assign_splits(names) == expected
    assert Path("own_split_keys.json").exists() == ("photos/" in prefixes)
    Path("photos").rename("renamed")
    assert assign_splits([f"renamed/{name}" for name in IMAGE_NAMES], "renamed") == expected


def test_migration_reassigns_only_leaking_images():
    names = IMAGE_NAMES + [f"photos/{name}" for name in IMAGE_NAMES]
    legacy = assign_legacy_splits(names)
    assert legacy[:60] != legacy[60:]
    assert assign_splits(names) == legacy[:60] * 2


def test_ambiguous_image_path_is_rejected():
    Path("photos/photos").mkdir()
    Path("photos/photos/0.png").write_text("other")
    with pytest.raises(InputError, match=r"photos/0\.png is ambiguous"):
        assign_splits([f"photos/{name}" for name in IMAGE_NAMES])


def test_training_rows_that_repeat_val_or_test_rows_are_excluded_and_counted():
    shutil.copy("photos/1.png", "photos/copy.png")
    header = "image,question,answer,split"
    duplicates = ["0.png,Is it red?,no,train", "copy.png,Why?,a,train", "2.png,How?,a,train"]
    evaluation = ["photos/0.png,is it RED,yes,val", "1.png,Why?,a,val", "2.png,How?,a,test"]
    read_rows(
        ["0.png,Is it blue?,no,train", "3.png,Why?,a,train", *duplicates, *evaluation], header
    )
    assert [
        read_table(table, "questions")["question_id"].to_pylist() for table in TABLES.values()
    ] == [
        ["1", "2"],
        ["6", "7"],
        ["8"],
    ]
    for split, image_count in ("val", 1), ("test", 0):
        overlap = read_table_header(TABLES[split], "questions")["overlap"]
        assert overlap == {"excluded_training_rows": 3, "images_also_in_training": image_count}
    with pytest.raises(InputError, match="no row to train on: all 3 training rows repeat"):
        read_rows(duplicates + evaluation, header)
