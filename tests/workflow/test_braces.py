"""Snakemake reads braces in a path as wildcards. In a user's path they are plain characters."""

import csv
import shutil
import zipfile
from pathlib import Path

from PIL import Image
from tests.http_server import serve_files

from relvqa.io.files import read_table


def test_project_questions_and_images_may_have_braces_in_their_paths(session_unbuilt_project):
    project = session_unbuilt_project.copy("project {x} {")
    images = Path("photos {images} {a b} }{").absolute()  # `images` is a wildcard of the rule
    images.mkdir()
    names = [f"{index}.png" for index in range(10)]
    for index, name in enumerate(names):
        Image.new("RGB", (40, 40), (index, 0, 0)).save(images / name)
    with (project.directory / "{0}.csv").open("w", newline="") as file:
        rows = [(name, "Is it red?", "no") for name in names]
        csv.writer(file).writerows([("image", "question", "answer"), *rows])
    paths = {"own_questions": "{0}.csv", "own_images": str(images)}
    project.edit_params(data={"name": "own", "dataset": "own", **paths})
    target = "artifacts/data/images/own_train/bad.json"
    project.run("snakemake", target)
    assert project.read(target)["images"] == {}
    shutil.rmtree(images)
    assert f"{images} is missing" in project.run("snakemake", target, expect_failure=True)


def test_a_download_directory_may_have_braces_in_its_path(unbuilt_project):
    with zipfile.ZipFile("questions.zip", "w") as archive:
        question = '{"question_id": 1, "image_id": 1, "question": "Is it red?"}'
        name = "v2_OpenEnded_mscoco_test2015_questions.json"
        archive.writestr(name, f'{{"questions": [{question}]}}')
    key, target = "vqa2/v2_Questions_Test_mscoco.zip", "artifacts/data/vqa2/test.parquet"
    with serve_files({key: Path("questions.zip").read_bytes()}) as server:
        download = {"groups": ["vqa2"], "addresses": {key: f"{server.url}/{key}"}}
        unbuilt_project.edit_params(data={"name": "mine", "root": "raw {split}"}, download=download)
        unbuilt_project.run("snakemake", target)
    assert (unbuilt_project.directory / "raw {split}" / key).is_file()
    assert len(read_table(unbuilt_project.directory / target, "questions")) == 1
