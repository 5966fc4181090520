import csv
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tests.regions.random_siglip import save_random_siglip
from tests.workflow.conftest import Project

import relvqa
from relvqa.cli.project import build_preset_params
from relvqa.datasets.predictions import read_aligned_predictions
from relvqa.io.files import read_table
from relvqa.orchestration.required_packages import list_missing_packages

COLORS = ["red", "green", "blue"]
IMAGE_COUNT, TRAINING_IMAGE_COUNT = 27, 24
NEW_QUESTION = "Which hue fills this?"  # only in val


def write_own_data():
    Path("images").mkdir()
    rows = [["image", "question", "answer", "split"]]
    for index in range(IMAGE_COUNT):
        color, is_training = COLORS[index % 3], index < TRAINING_IMAGE_COUNT
        Image.new("RGB", (40 + index, 30), color).save(f"images/{index}.png")
        for question in ["What color is this?", *([] if is_training else [NEW_QUESTION])]:
            rows.append([f"{index}.png", question, color, "train" if is_training else "val"])
    with Path("questions.csv").open("w") as file:
        csv.writer(file).writerows(rows)


def test_without_spacy_the_sample_preset_omits_han_and_needs_no_word_vectors(monkeypatch):
    Path("data/gqa").mkdir(parents=True)
    assert build_preset_params("sample", Path("data")).ensemble.members == ["imp", "spa", "han"]
    monkeypatch.setitem(sys.modules, "spacy", None)
    params = build_preset_params("sample", Path("data"))
    assert params.ensemble.members == ["imp", "spa"]
    assert not list_missing_packages(params, ["build_vocabulary", "encode_words", "fetch_encoder"])


@pytest.mark.slow
def test_the_sample_preset_reports_exports_and_answers_as_in_the_pipeline():
    write_own_data()
    save_random_siglip("siglip")
    project, weights = Project(Path("project").absolute()), {"imp": 1.0, "han": 1.0}
    arguments = "--preset", "sample", "--questions", "questions.csv", "--images", "images"
    Project(Path()).run("relvqa", "init", "project", *arguments)
    project.edit_params(
        data={"holdout": 0.3},
        detector={"image_text": {"model": str(Path("siglip").absolute())}},
        similarity={"width": 8},
        similarity_train={"epochs": 2, "min_steps": 0},
        ensemble={"members": list(weights)},
        compute={"shards": 1},
    )
    computed = project.run_and_list_computed("snakemake", "--cores", "2", "results/report.html")
    assert not any(name.startswith(("embed_", "count_prior", "read_objects")) for name in computed)
    assert "Encoding 3 of" in (project.directory / "logs/encode_words/own_val.log").read_text()
    result = project.read("results/own_val_all.json")
    assert result["pretrained_models"] == ["siglip", "en_core_web_lg"]
    ablations = project.read("results/own_val_gains.json")["ablations"]
    pairs = [("imp", "baseline"), ("imp", "shuffled"), ("han", "baseline")]
    assert [(row["model"], row["over"]) for row in ablations] == pairs
    cards = project.read("artifacts/answers/gallery.json")["cards"]
    assert {card["model"] for card in cards} == {*weights}
    assert all(card["lines"][0][0][1] in COLORS for card in cards)

    project.run("relvqa", "export", "../export")
    models = project.directory / "artifacts/models/own"
    [(ids, by_member)] = read_aligned_predictions(
        [models / n / "seed0/val.parquet" for n in weights]
    )
    table = read_table(project.directory / "artifacts/data/own/val.parquet", "questions")
    shutil.rmtree("project")
    shutil.rmtree("siglip")
    model, rows = relvqa.load("export"), {row["question_id"]: row for row in table.to_pylist()}
    assert model.manifest.calibration
    for question_id, probabilities_MA in zip(ids, by_member.swapaxes(0, 1), strict=True):
        row = rows[question_id]
        reply = model(f"images/{row['image_id']}", row["question"], explain=True)
        assert reply.explanation
        powers_MA = probabilities_MA.astype(float) ** model.manifest.exponent
        expected = ([*reply.weights.values()] @ powers_MA) ** (1 / model.manifest.exponent)
        actual = {answer.text: answer.probability for answer in reply.answers}
        np.testing.assert_allclose(
            [*map(actual.get, model.answers)], expected / expected.sum(), 2e-3
        )
