"""Files that 961baa9 stored still open, and its export gives the same answers."""

import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file
from tests.fixtures.release import extract_release

import relvqa
from relvqa.datasets.scenes import read_scenes
from relvqa.datasets.vocabulary import Vocabulary
from relvqa.evaluation.ensemble import read_subset, read_subset_names
from relvqa.graphs.prior import FrequencyPrior
from relvqa.graphs.store import Lexicon
from relvqa.inference.manifest import read_manifest
from relvqa.io.files import read_document, read_table
from relvqa.models.serialization import load_model_directory
from relvqa.regions.extract import load_detector
from relvqa.regions.store import RegionStore
from relvqa.relations.classifier import RelationClassifier
from relvqa.relations.store import GraphStore
from relvqa.settings.han import SceneGraphSettings

RELEASED_FORMATS = [
    *["answers", "bad_images", "detector", "examples", "export", "graphs", "images", "lexicon"],
    *["model", "objects", "predictions", "prior", "questions", "regions", "relation_classifier"],
    *["result", "scenes", "symbolic_graphs", "vocabulary"],
]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return extract_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def paths_by_format(release):
    paths = {}
    for path in sorted((release / "project").glob("[ar]*/**/*")):
        if path.suffix == ".parquet":
            header = pq.read_schema(path).metadata[b"relvqa"]
        elif path.suffix == ".h5":
            with h5py.File(path) as file:
                header = file.attrs["relvqa"]
        elif path.suffix == ".json":
            header = path.read_text()
        else:
            continue
        paths.setdefault(json.loads(header)["format"], []).append(path)
    return paths


def check_weights(module, directory):
    """Every stored tensor is loaded, whatever its name is now."""
    loaded = [tensor.numpy().ravel() for tensor in module.state_dict().values()]
    for name, stored in load_file(directory / "weights.safetensors").items():
        assert any(np.array_equal(stored.ravel(), values) for values in loaded), name


def check_regions(path):
    store = RegionStore([path])
    with h5py.File(path) as file:
        image_ids = file["image_ids"].asstr()[:].tolist()
        expected = file["features"][:]
    assert store.image_ids == sorted(image_ids)
    features = store.read(image_ids).features_IRF
    np.testing.assert_array_equal(features.reshape(expected.shape), expected)


def check_graphs(path):
    rows = pq.read_table(path).to_pydict()
    edges = GraphStore([path]).read(rows["image_id"])
    assert edges.flatten().tolist() == list(b"".join(rows["edges"]))


def check_answers(path):
    names = read_subset_names(path)
    assert len(names) == 2**5 - 1
    assert {len(read_subset(path, name)) for name in names} == {pq.read_metadata(path).num_rows}


def check_scenes(path):
    assert [scene.names for scene in read_scenes(path)] == pq.read_table(path)["names"].to_pylist()


def check_vocabulary(path):
    vocabulary, expected = Vocabulary.load(path), json.loads(path.read_text())
    assert (vocabulary.words, vocabulary.answers) == (expected["words"], expected["answers"])


FORMAT_CHECKS = {
    "answers": check_answers,
    "detector": lambda path: check_weights(load_detector(path.parent), path.parent),
    "export": lambda path: read_manifest(path.parent),
    "graphs": check_graphs,
    "lexicon": Lexicon,
    "model": lambda path: check_weights(load_model_directory(path.parent)[1], path.parent),
    "prior": lambda path: FrequencyPrior(path, SceneGraphSettings()),
    "regions": check_regions,
    "relation_classifier": lambda path: check_weights(
        RelationClassifier.load(path.parent), path.parent
    ),
    "scenes": check_scenes,
    "vocabulary": check_vocabulary,
}


@pytest.mark.parametrize("format_name", RELEASED_FORMATS)
def test_every_stored_file_opens(paths_by_format, format_name):
    assert sorted(paths_by_format) == RELEASED_FORMATS
    for path in paths_by_format[format_name]:
        if path.suffix == ".parquet":
            table, expected = read_table(path, format_name), pq.read_table(path)
            assert table.select(expected.column_names).equals(expected)
        elif path.suffix == ".json":
            assert read_document(path, format_name).keys() >= json.loads(path.read_text()).keys()
        if format_name in FORMAT_CHECKS:
            FORMAT_CHECKS[format_name](path)


def test_export_gives_the_same_replies(release):
    export_directory = (release / "project/artifacts/exports/vqa2_all").copy(Path("export"))
    model = relvqa.load(export_directory)
    expected_replies = json.loads((release / "replies.json").read_text())
    assert len(expected_replies) == 2
    for image_name, expected in expected_replies.items():
        replies = model(release / "images" / image_name, [row["question"] for row in expected])
        for reply, expected_reply in zip(replies, expected, strict=True):
            assert [tuple(answer) for answer in reply.answers] == [
                pytest.approx(tuple(answer), abs=1e-5) for answer in expected_reply["answers"]
            ]
