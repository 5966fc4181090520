import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from tests.workflow.conftest import Project

import relvqa
from relvqa.datasets.predictions import read_aligned_predictions
from relvqa.errors import InputError
from relvqa.inference.model import DEMO_NOTE, NO_OBJECTS_NOTE, UNCALIBRATED_NOTE
from relvqa.io.files import group_rows_by_image, read_table
from relvqa.training.parallel import DistributedContext

WEIGHTS = {"imp": 1.0, "sem": 2.0, "spa": 3.0, "han": 4.0}  # so that every member counts
QUESTION = "What color is the cube?"


def get_val_image(project, image_id=""):
    return min(project.directory.glob(f"artifacts/data/generated/vqa2/val2014/*{image_id}.jpg"))


@pytest.fixture(scope="module")
def export_directory(built_project, tmp_path_factory):
    """From a project that is then deleted."""
    directory = tmp_path_factory.mktemp("exported")
    project = built_project.copy(directory / "project")
    project.edit_params(ensemble={"weights": WEIGHTS})
    project.run("relvqa", "export", "../my model")
    shutil.rmtree(project.directory)
    return directory / "my model"


@pytest.fixture(scope="module")
def model(export_directory):
    return relvqa.load(str(export_directory))


def test_val_images_get_the_pipelines_own_distributions(built_project, model):
    predictions = [
        built_project.directory / f"artifacts/models/vqa2/{n}/seed0/val.parquet" for n in WEIGHTS
    ]
    [(ids, by_member)] = read_aligned_predictions(predictions)
    expected = dict(zip(ids, np.average(by_member, 0, [*WEIGHTS.values()]), strict=True))
    questions = read_table(built_project.directory / "artifacts/data/vqa2/val.parquet", "questions")
    for image_id, rows in group_rows_by_image(questions).items():
        shutil.copy(get_val_image(built_project, image_id), "renamed.jpg")
        replies = model("renamed.jpg", rows["question"].to_pylist(), top=len(model.answers))
        for question_id, reply in zip(rows["question_id"].to_pylist(), replies, strict=True):
            probabilities = {answer.text: answer.probability for answer in reply.answers}
            stored = expected.pop(question_id)
            np.testing.assert_allclose([*map(probabilities.get, model.answers)], stored, 5e-4, 1e-7)
    assert not expected


def test_every_image_input_type_gives_the_same_reply(built_project, model, monkeypatch):
    reply, image = (
        model(get_val_image(built_project), QUESTION, top=3),
        Image.open(get_val_image(built_project)),
    )
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.rotate(90, expand=True).save("turned.png", exif=exif)
    assert model("turned.png", QUESTION, top=3) == model(image, QUESTION, top=3) == reply
    assert model(image, [QUESTION] * 2, top=1)[1].answer == reply.answer
    assert [a.confidence for a in reply.answers] != [a.probability for a in reply.answers]
    assert model(image, []) == []
    monkeypatch.setattr(
        DistributedContext, "get_current", lambda: DistributedContext(rank=1, world_size=2)
    )
    with pytest.raises(InputError, match="process group"):
        model(image, QUESTION)


def test_a_gated_export_gives_the_answers_that_were_scored(project):
    project.run("snakemake", "artifacts/exports/vqa2_all")
    model = relvqa.load(project.directory / "artifacts/exports/vqa2_all")
    assert model.manifest.gate.offsets
    assert model.manifest.pretrained_models == project.read()["pretrained_models"]
    artifacts = project.directory / "artifacts"
    scored = read_table(artifacts / "answers/vqa2_val_all/seed0.parquet", "answers").to_pylist()
    expected = {row["question_id"]: row["answers"]["imp+sem+spa+han"] for row in scored}
    questions = read_table(artifacts / "data/vqa2/val.parquet", "questions")
    for image_id, rows in group_rows_by_image(questions).items():
        replies = model(get_val_image(project, image_id), rows["question"].to_pylist())
        for question_id, reply in zip(rows["question_id"].to_pylist(), replies, strict=True):
            # Stored probabilities are float16, which may break a near tie differently.
            threshold = reply.answers[0].probability * 0.999
            best = [answer.text for answer in reply.answers if answer.probability >= threshold]
            assert expected.pop(question_id) in best
    assert not expected


def test_a_nan_probability_is_an_error_that_names_the_member(export_directory):
    model = relvqa.load(export_directory)
    _, network = model._loaded["spa"]
    for parameter in network.parameters():
        parameter.data.fill_(np.nan)
    with pytest.raises(InputError, match="The model spa gave a NaN"):
        model(Image.new("L", (1, 1)), QUESTION)


def test_reply_notes_list_the_caveats(model):
    notes = model(Image.new("L", (1, 1)), "Zebras? " + "is it " * 9).notes
    assert notes[:2] == [DEMO_NOTE, NO_OBJECTS_NOTE]
    assert "these words: zebras" in notes[2]
    assert "after the first 14" in notes[3]
    assert model(Image.new("RGB", (3000, 2)), "_").answer in model.answers
    with pytest.raises(InputError, match="top must be at least 1"):
        model(Image.new("L", (1, 1)), QUESTION, top=0)


def test_an_export_contains_no_pickle_and_no_absolute_path(built_project, export_directory):
    files = [path for path in export_directory.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".parquet", ".safetensors"}
    for path in files:
        assert os.fsencode(built_project.directory.parent) not in path.read_bytes()
        assert path.stat().st_mode == (export_directory / "export.json").stat().st_mode
    assert [*export_directory.parent.iterdir()] == [export_directory]


def test_the_command_answers_in_a_project_until_its_settings_change(project):
    ask = "relvqa", "ask", get_val_image(project), QUESTION, "How many?"
    output = project.run(*ask, "--json", "--top", "2", "--explain", "why.png")
    document = json.loads(output[output.index("{") :])
    assert document["model"]["weights"] == pytest.approx(project.read()["weights"], abs=1e-4)
    assert all(sum(reply["weights"].values()) == pytest.approx(1) for reply in document["replies"])
    assert [len(reply["answers"]) for reply in document["replies"]] == [2, 2]
    for reply, name in zip(document["replies"], ["why-1.png", "why-2.png"], strict=True):
        assert reply["explanation"] == name
        assert Image.open(project.directory / name).format == "PNG"

    project.edit_params(train={"epochs": 2})
    error_output = project.run(*ask, expect_failure=True)
    assert "out of date (train_model)" in error_output
    assert "snakemake --cores 8 artifacts/exports/vqa2_all" in error_output


@pytest.mark.slow
def test_ask_updates_an_outdated_export(project):
    def ask():
        output = project.run("relvqa", "ask", get_val_image(project), QUESTION, "--json")
        return "Gathering" in output, json.loads(output[output.index("{") :])

    (was_built, first), second = ask(), ask()
    assert was_built
    assert second == (False, first)
    project.edit_params(ensemble={"members": ["imp", "baseline"]})
    assert [*ask()[1]["model"]["weights"]] == ["imp", "baseline"]
    project.edit_params(train={"epochs": 2})
    project.run("snakemake", project.result)
    assert ask()[1]["replies"] != first["replies"]


@pytest.mark.slow
def test_an_export_contains_only_the_required_stages(project):
    for name, expected_entries in {
        "question": [],
        "baseline+sem": ["classifier", "detector"],
    }.items():
        project.run("relvqa", "export", "--name", name)
        directory = project.directory / f"vqa2_{name}"
        assert {path.name for path in directory.iterdir()} == {
            "export.json",
            "members",
            *expected_entries,
        }
        script = (
            f"import relvqa, sys; relvqa.load('{directory.name}')(sys.argv[1], 'Why?');"
            "assert 'spacy' not in sys.modules"
        )
        project.run(sys.executable, "-c", script, get_val_image(project))


@pytest.mark.slow
def test_confidences_are_uncalibrated_without_a_holdout(project):
    project.edit_params(data={"holdout": 0.0}, ensemble={"weights": WEIGHTS})
    project.run("snakemake", "artifacts/exports/vqa2_imp")
    reply = relvqa.load(project.directory / "artifacts/exports/vqa2_imp")(
        get_val_image(project), QUESTION
    )
    assert UNCALIBRATED_NOTE in reply.notes
    assert reply.confidence == reply.answers[0].probability


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"detector": {"kind": "imported"}}, "imp was trained on imported features"),
        (
            {"data": {"dataset": "gqa"}, "scene_graphs": {"source": "oracle"}},
            "han was trained on GQA",
        ),
    ],
)
def test_export_is_refused_if_inputs_cannot_be_computed_for_a_new_image(
    built_project, changes, cause
):
    ignored = shutil.ignore_patterns("artifacts", "work")
    project = Project(
        shutil.copytree(built_project.directory, Path("project").absolute(), ignore=ignored)
    )
    project.edit_params(**changes)
    assert project.run("relvqa", "export", "out", expect_failure=True).startswith(f"Error: {cause}")
    assert not (project.directory / "out").exists()
