import json
import shutil
import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file
from tests.builders import make_tsv_row

from relvqa.io.files import read_table
from relvqa.regions.store import RegionStore


def test_gqa_is_scored_from_pixels_on_val_and_testdev(project):
    targets = [f"results/gqa_{split}_han.json" for split in ("val", "testdev")]
    project.run("snakemake", *targets)
    for result in map(project.read, targets):
        assert (result["data"], result["scene_graphs"]) == ("demo", "predicted")
        assert list(result["not_available"]) == ["consistency"]
        assert result["accuracy"] <= result["validity"]


def move_gqa_to_user_directory(project, **changes):
    """Return a directory with only GQA's files, and point the settings at it."""
    directory = shutil.move(
        project.directory / "artifacts/data/generated/gqa", project.directory / "my gqa"
    )
    shutil.rmtree(project.directory / "artifacts")
    project.edit_params(
        data={"name": "mine", "gqa": "my gqa", "dataset": "gqa"},
        ensemble={"members": ["han"]},
        compute={"shards": 1},
        **changes,
    )
    return directory


def test_oracle_graphs_need_no_images_and_are_labelled(project):
    variants = {"paper": {"like": "han", "model": {"grounded": False}}}
    move_gqa_to_user_directory(project, scene_graphs={"source": "oracle"}, variants=variants)
    computed = project.run_and_list_computed("snakemake")
    assert not [log for log in computed if log.startswith("sample_hyperedges/paper")]
    assert project.read("results/gqa_val_paper.json")["scene_graphs"] == "oracle"
    assert "scene_graphs" not in project.read("results/gqa_val_question.json")
    assert "mine, oracle" in (project.directory / "results/table.txt").read_text()
    gains = project.read("results/gqa_val_gains.json")
    assert (list(gains["gains"]), gains["scene_graphs"]) == (["han", "paper", "all"], "oracle")


@pytest.mark.slow
def test_all_of_gqa_and_glove_are_read_from_their_archives(project):
    directory = move_gqa_to_user_directory(project, vocabulary={"glove": "glove.6B.300d.txt"})
    project.edit_params(
        data={"gqa_training": "all", "gqa_evaluation": "all"}, scene_graphs={"source": "oracle"}
    )
    train, val = (
        project.read(directory / f"{s}_balanced_questions.json") for s in ("train", "val")
    )
    first = next(iter(val.values()))
    val["1"], first["entailed"] = first | {"isBalanced": False}, ["1"]
    with zipfile.ZipFile(directory / "questions1.2.zip", "w") as archive:
        archive.writestr("val_all_questions.json", json.dumps(val))
        for part in range(10):
            records = json.dumps(dict([*train.items()][part::10]))
            archive.writestr(f"train_all_questions/train_all_questions_{part}.json", records)
    with zipfile.ZipFile(project.directory / "glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.50d.txt", "red 1\n")
        archive.writestr("glove.6B.300d.txt", "red 1 2 3\n")
    project.run("snakemake", "results/gqa_val_han.json")
    result = project.read("results/gqa_val_han.json")
    assert result["questions"] == len(val) - 1
    assert "not asked" not in str(result["not_available"])
    assert len(
        read_table(project.directory / "artifacts/data/gqa/train.parquet", "questions")
    ) == len(train)
    assert (
        load_file(project.directory / "artifacts/data/gqa/vectors.safetensors")["vectors"].shape[1]
        == 3
    )


def test_imported_features_are_found_in_the_data_sets_directory(project):
    detector = {"kind": "imported", "imported": {"feature_width": 3}}
    directory = move_gqa_to_user_directory(project, detector=detector)
    assert "*.tsv is missing" in project.run(
        "snakemake", "results/gqa_val_han.json", expect_failure=True
    )
    images = project.read(directory / "train_sceneGraphs.json") | project.read(
        directory / "val_sceneGraphs.json"
    )
    (directory / "regions.tsv").write_text("".join(map(make_tsv_row, images)))
    for name in "objects", "attributes":
        (directory / f"{name}_vocab.txt").write_text("ball\nbox\nred\n")
    project.run("snakemake", "results/gqa_val_han.json")
    store = RegionStore([project.directory / "artifacts/regions/gqa_val/000.h5"])
    assert len(store.image_ids) == 6
    assert np.array_equal(store.read_metadata("500000")["labels"], [2, 0])

    # As in a clone that has only pulled.
    project.run("snakemake", "fingerprints", "--forceall")
    shutil.rmtree(directory)
    assert "Nothing to be done" in project.run("snakemake", "results/gqa_val_han.json")
