from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from relvqa.datasets.scenes import Relation, Scene, write_scenes
from relvqa.errors import InputError
from relvqa.graphs.prior import count_prior
from relvqa.graphs.scene_graphs import copy_scene_graphs, predict_scene_graphs
from relvqa.io.files import read_table, write_table
from relvqa.regions.store import Extractor, ImageRegions, write_shard
from relvqa.settings.han import SceneGraphSettings

HAT, MAN, FAR = (10, 0, 20, 10), (0, 5, 30, 50), (80, 40, 100, 50)


def make_scene(image_id, predicate, hat=HAT):
    relations = [Relation(0, predicate, 1)] if predicate else []
    return Scene(image_id, (100, 50), ["man", "hat"], [MAN, hat], [[], ["red"]], relations)


def write_image_ids(*image_ids):
    write_table(Path("ids"), pa.table({"image_id": image_ids}), "images")
    return Path("ids")


@pytest.fixture(autouse=True)
def _write_prior():
    predicates = ["wearing", "wearing", "holding", None, "eating", "eating", "eating"]
    scenes = [make_scene(str(n), predicate) for n, predicate in enumerate(predicates)]
    write_scenes(Path("scenes"), [*scenes, make_scene("7", "chasing", FAR)])
    count_prior(Path("scenes"), write_image_ids("4", "5", "6"), Path("prior"))


def test_the_prior_counts_annotated_training_images_only():
    rows = [list(row.values()) for row in read_table(Path("prior"), "prior").to_pylist()]
    assert rows == [
        ["man", "hat", True, "wearing", pytest.approx(2 / 5)],
        ["man", "hat", False, "chasing", pytest.approx(1 / 3)],
        ["man", "hat", True, "holding", pytest.approx(1 / 5)],
    ]


def predict_graph(**settings):
    arrays = {
        "features": np.zeros((4, 1)),
        "boxes": np.array([FAR, HAT, MAN, MAN]),
        "labels": np.array([0, 0, 1, 1]),
        "label_confidences": np.array([0.5, 0.8, 0.9, 0.2]),
        "attributes": np.array([0, 0, -1, 0]),
        "attribute_confidences": np.array([0.1, 0.9, 0, 0.9]),
    }
    extractor = Extractor("", 1, ["hat", "man"], ["red"])
    write_shard(Path("regions"), extractor, [ImageRegions("9", (100, 50), arrays)])
    predict_scene_graphs(*map(Path, ["regions", "prior", "out"]), SceneGraphSettings(**settings))
    return read_table(Path("out"), "symbolic_graphs").to_pylist()[0]


def test_a_predicted_graph_has_confident_labels_and_likely_relations():
    graph = predict_graph(confidence=0.3, attribute_confidence=0.3)
    assert graph["symbols"] == ["man", "hat", "hat", "red", "wearing", "chasing"]
    assert (graph["kinds"], graph["regions"]) == ([1, 1, 1, 2, 3, 3], [2, 1, 0])
    assert (graph["sources"], graph["targets"]) == ([1, 0, 4, 0, 5], [3, 4, 1, 5, 2])
    assert graph["boxes"][0] == pytest.approx([0, 0.1, 0.3, 1])


@pytest.mark.parametrize(
    ("settings", "symbols"),
    [
        ({"max_relations": 1}, ["man", "hat", "hat", "red", "wearing"]),
        ({"min_probability": 0.9}, ["man", "hat", "hat", "red"]),
        ({"max_objects": 1}, ["man"]),
        ({"confidence": 1}, []),
    ],
)
def test_settings_limit_the_graph(settings, symbols):
    graph = predict_graph(**{"confidence": 0.3, "attribute_confidence": 0.3} | settings)
    assert graph["symbols"] == symbols


def test_oracle_graphs_cover_the_required_images():
    copy_scene_graphs(Path("scenes"), write_image_ids("2"), [Path("out")])
    [graph] = read_table(Path("out"), "symbolic_graphs").to_pylist()
    assert (graph["symbols"], graph["regions"]) == (["man", "hat", "red", "holding"], [])
    with pytest.raises(InputError, match=r"1 of 2 images .* Image 8 is not in the scene graphs"):
        copy_scene_graphs(Path("scenes"), write_image_ids("2", "8"), [Path("out")])
