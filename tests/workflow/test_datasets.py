import csv
import re
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
import torch
from PIL import Image
from tests.http_server import serve_files
from tests.regions.reference_rcnn import make_random_checkpoint
from tests.workflow.conftest import Project

from relvqa.datasets.partitioning import hash_to_unit_interval
from relvqa.io.download_catalog import DOWNLOAD_CATALOG, find_download_key
from relvqa.io.files import read_image_ids, read_table, write_table

# One member is enough to show that a data layout is read and scored.
SINGLE_MEMBER = {"ensemble": {"members": ["spa"]}}


def pack_archives(root):
    """Put every file that the publishers ship in an archive into it."""
    for path in sorted(root.glob("*/[!.]*")):
        key = find_download_key(path.parent.name, path.name)
        if key and DOWNLOAD_CATALOG[key].member_pattern:
            with zipfile.ZipFile(root / key, "a") as archive:
                for file in [path, *path.glob("*.jpg")]:
                    archive.write(file, file.relative_to(path.parent))
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def test_archives_give_the_same_tables_and_repeat_no_other_work(versioned_project):
    before = versioned_project.read()
    pack_archives(versioned_project.directory / "raw data")
    assert [
        p.name for p in versioned_project.directory.glob("raw data/v*/[!.]*") if p.suffix != ".zip"
    ] == ["relationship_alias.txt"]
    computed = versioned_project.run_and_list_computed("snakemake", versioned_project.result)
    assert {"read_vqa2/val", "read_gqa/val", "list_images/vg"} <= computed
    assert all(log.startswith(("read_", "list_")) for log in computed)
    assert versioned_project.read() == before

    shard = "artifacts/regions/coco_val/000.h5"
    extracted = (versioned_project.directory / shard).read_bytes()
    assert versioned_project.run_and_list_computed("snakemake", shard, "--force") == {
        "extract_regions/coco_val/000"
    }
    assert (versioned_project.directory / shard).read_bytes() == extracted


@pytest.mark.parametrize(
    "command",
    ["snakemake results/vqa2_val_question.json", pytest.param("dvc repro", marks=pytest.mark.slow)],
)
def test_only_what_the_user_chose_is_downloaded(versioned_project, command):
    data = versioned_project.directory / "raw data"
    pack_archives(data)
    key = "vqa2/v2_Annotations_Val_mscoco.zip"
    files = {key: (data / key).read_bytes()}
    (data / key).unlink()
    with serve_files(files, truncate_after=[100]) as server:
        versioned_project.edit_params(download={"addresses": {key: f"{server.url}/{key}"}})
        error_output = versioned_project.run(*command.split(), expect_failure=True)
        assert "v2_mscoco_val2014_annotations.json is missing" in error_output
        assert "add vqa2 to download.groups" in error_output
        assert not server.request_offsets

        versioned_project.edit_params(download={"groups": ["vqa2"]})
        versioned_project.run(*command.split())
    assert server.request_offsets == [0, 100]
    assert versioned_project.read("results/vqa2_val_question.json")["questions"] == 36
    if "dvc" in command:
        assert versioned_project.run("dvc", "repro").count("Running stage") == 1


def test_the_paper_preset_plans_the_whole_job_without_the_data():
    Project(Path()).run("relvqa", "init", "p", "--preset", "paper", "--data", "nothing here")
    project = Project(Path("p").absolute())
    targets = ["results", "results/vqacp2_test_regat.json", "results/gqa_testdev_han.json"]
    targets += [
        f"results/submissions/{name}_all.json" for name in ("vqa2plus_test", "gqa_submission")
    ]
    project.edit_params(data={"gqa_training": "all"}, compute={"shards": 2})
    planned = project.list_planned_rules(*targets)
    assert planned >= {"convert_detector", "train_model", "read_vg_questions", "write_submission"}
    unplanned = [
        key for key in DOWNLOAD_CATALOG if "download_" + re.sub(r"\W", "_", key) not in planned
    ]
    # A project can do without these, so they count only if they are there or chosen.
    assert unplanned == ["gqa/sceneGraphs.zip", "gqa/eval.zip", "vg/images2.zip"]
    assert not Path("nothing here").exists()


@pytest.mark.slow
def test_vqa_cp_has_shifted_answers_and_uses_both_coco_image_sets(project):
    project.run("snakemake", "results/vqacp2_test_all.json")
    train, test = (
        read_table(
            project.directory / f"artifacts/data/vqacp2/{split}.parquet", "questions"
        ).to_pydict()
        for split in ("train", "test")
    )
    assert project.read("results/vqacp2_test_all.json")["questions"] == len(test["answer"])
    assert {image[0] for image in test["image_id"]} == {"1", "2"}
    shared = Counter(train["answer"]) & Counter(test["answer"])
    assert shared.total() < 0.7 * len(test["answer"])


@pytest.mark.slow
def test_submissions_are_complete_and_a_training_split_is_labelled(project):
    project.edit_params(**SINGLE_MEMBER)
    vqa, gqa = (
        f"results/submissions/{name}.json" for name in ("vqa2plus_test_han", "gqa_submission_all")
    )
    project.run("snakemake", vqa, gqa, "results/vqa2plus_val_question.json")
    raw = "artifacts/data/generated"
    questions = project.read(f"{raw}/vqa2/v2_OpenEnded_mscoco_test2015_questions.json")["questions"]
    assert [row["question_id"] for row in project.read(vqa)] == [
        row["question_id"] for row in questions
    ]
    assert {type(row["answer"]) for row in project.read(vqa)} == {str}
    questions = project.read(f"{raw}/gqa/submission_all_questions.json")
    assert [(row["questionId"], *row) for row in project.read(gqa)] == [
        (name, "questionId", "prediction") for name in questions
    ]

    assert project.read("results/vqa2plus_val_question.json")["seen_in_training"]
    assert "seen_in_training" not in project.read()
    fit = read_table(project.directory / "artifacts/data/vqa2plus/fit.parquet", "examples")
    assert {name[0] for name in fit["question_id"].to_pylist()} == {"1", "2", "v"}
    assert "results/submissions/" in project.run(
        "snakemake", "results/vqa2_test_all.json", expect_failure=True
    )


def test_own_data_with_a_bad_image_is_checked_trained_and_scored(versioned_project):
    images = shutil.copytree(
        versioned_project.directory / "raw data/vqa2/train2014", Path("my phötos").absolute()
    )
    names = sorted(path.name for path in images.glob("*.jpg"))
    (images / names[0]).write_text("<html>")
    with Path("my questions.csv").open("w", newline="") as file:
        rows = [(name, "Is it red?", ["None", "007"][n % 2]) for n, name in enumerate(names)]
        csv.writer(file).writerows([("Image", "Question", "Answer"), *rows])
    own = {
        "own_questions": str(Path(file.name).absolute()),
        "own_images": str(images),
        "own_val": 0.4,
    }
    versioned_project.edit_params(data={"dataset": "own", "holdout": 0.4, **own}, **SINGLE_MEMBER)
    assert f"{names[0]}: it is not an image" in versioned_project.run("relvqa", "check")
    assert not (versioned_project.directory / "artifacts/regions/own_val").exists()

    versioned_project.run("snakemake", "results/own_val_all.json")
    result = versioned_project.read("results/own_val_all.json")
    assert 0 < result["questions"] < 30
    assert [names[0] in problem for problem in result["bad_images"]] == [True]
    assert sorted(versioned_project.read("artifacts/data/own/vocabulary.json")["answers"]) == [
        "007",
        "None",
    ]


def test_an_image_in_several_splits_is_listed_for_extraction_once(unbuilt_project):
    Path("images").mkdir()
    for index in range(4):
        Image.new("L", (4, 4), index).save(f"images/{index}.png")
    indices = {"train": [0, 1], "val": [1, 2], "test": [0, 2, 3]}
    rows = [f"{i}.png,Is it {split}?,yes,{split}" for split in indices for i in indices[split]]
    Path("questions.csv").write_text("\n".join(["image,question,answer,split", *rows]))
    paths = {"own_questions": "../questions.csv", "own_images": "../images"}
    unbuilt_project.edit_params(
        data={"name": "own", "dataset": "own", **paths},
        detector={"kind": "huggingface"},
        compute={"shards": 1},
    )
    tables = [f"artifacts/data/images/own_{split}/000.parquet" for split in indices]
    unbuilt_project.run("snakemake", *tables)
    listed = [read_image_ids(unbuilt_project.directory / table) for table in tables]
    assert listed == [{"0.png", "1.png"}, {"2.png"}, {"3.png"}]
    plan = unbuilt_project.run("snakemake", "results/own_test_imp.json", "--dry-run", "--verbose")
    [inputs] = re.findall(r"input: (.*)\n +output: \S+/test.parquet\n +log: logs/predict", plan)
    assert all(f"regions/own_{split}/000.h5" in inputs for split in indices)


def test_an_upgraded_project_keeps_the_split_of_its_prefixed_paths(unbuilt_project):
    project = unbuilt_project
    images = Path("photos").absolute()
    images.mkdir()
    names = [f"photos/{number}.png" for number in range(40)]
    for name in names:
        Path(name).write_text(name)
    questions = Path("questions.csv").absolute()
    questions.write_text("image,question,answer\n" + "".join(f"{name},Q,a\n" for name in names))
    own = {"own_questions": str(questions), "own_images": str(images)}
    project.edit_params(data={"name": "own", "dataset": "own", **own})
    tables = project.directory / "artifacts/data/own"
    tables.mkdir(parents=True)
    val = [name for name in names if hash_to_unit_interval(name, "val") < 0.2]
    for split, image_ids in ("val", val), ("train", [name for name in names if name not in val]):
        write_table(tables / f"{split}.parquet", pa.table({"image_id": image_ids}), "questions")

    project.run("snakemake", "artifacts/data/own/val.parquet")
    image_ids = read_table(tables / "val.parquet", "questions")["image_id"].to_pylist()
    assert image_ids == [name.removeprefix("photos/") for name in val]
    assert not project.run_and_list_computed("snakemake", "artifacts/data/own/val.parquet")


def test_check_reports_every_error_and_deletes_nothing(versioned_project):
    data = versioned_project.directory / "raw data"
    truncated_paths = data / "vg/relationships.json", data / "gqa/train_sceneGraphs.json"
    for path in truncated_paths:
        path.write_text(path.read_text()[:-9])
    error_lines = versioned_project.run("relvqa", "check", expect_failure=True).splitlines()[1:]
    assert sorted(Path(line.split(": ")[1]).name for line in error_lines) == sorted(
        p.name for p in truncated_paths
    )

    for path in data / "vg/attributes.json", versioned_project.directory / "glove.txt":
        path.unlink()
    missing = re.findall(
        r"Error: (.*) is missing", versioned_project.run("relvqa", "check", expect_failure=True)
    )
    assert missing == ["glove.txt", "raw data/vg/attributes.json"]
    assert versioned_project.read()["questions"] == 36


@pytest.mark.slow
def test_published_weights_are_converted_and_scored(project):
    torch.save(make_random_checkpoint("airsplay"), project.directory / "weights.bin")
    (project.directory / "objects_vocab.txt").write_text("cat\ndog\nsky\n")
    (project.directory / "attributes_vocab.txt").write_text("red\ngreen\nblue\ntall\n")
    settings = {"weights": "weights.bin", "short_side": 96, "proposals": 8}
    project.edit_params(detector={"kind": "published", "published": settings}, **SINGLE_MEMBER)
    assert "convert_detector" in project.run_and_list_computed("snakemake", project.result)
    assert project.read("artifacts/regions/detector/detector.json")["family"] == "airsplay"
    assert project.read()["questions"] == 36
