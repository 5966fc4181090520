import json
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from safetensors.torch import save_file
from tests.builders import write_json
from tests.interruption import make_compute_arguments
from tests.regions.imported.builders import (
    LABELED_LAYOUTS,
    LAYOUTS,
    SHARDS,
    import_features,
    make_random_features,
)

from relvqa.datasets.gqa import read_gqa
from relvqa.datasets.scenes import Relation, Scene, write_scenes
from relvqa.datasets.targets import build_targets
from relvqa.datasets.vocabulary import SPECIAL_TOKENS, Vocabulary
from relvqa.errors import InputError
from relvqa.evaluation.ensemble import combine_models
from relvqa.evaluation.results import score_model
from relvqa.graphs.prior import count_prior
from relvqa.graphs.scene_graphs import predict_scene_graphs
from relvqa.io.files import read_table, write_table
from relvqa.regions import store as store_module
from relvqa.regions.imported.labels import LabelNames, check_labels_present
from relvqa.regions.imported.sources import find_sources
from relvqa.relations.classifier import label_semantic
from relvqa.relations.train_classifier import train_classifier
from relvqa.settings.han import SceneGraphSettings
from relvqa.settings.model import ModelSettings, TrainSettings
from relvqa.settings.relations import SemanticSettings
from relvqa.settings.variant import Variant
from relvqa.training.predict import predict
from relvqa.training.train import train_model

parametrize_layouts = pytest.mark.parametrize("layout", LAYOUTS)


def write_relations(images):
    relations = [Relation(0, "on", 1)]
    scenes = [
        Scene(image.id, image.size, ["ball", "box"], image.boxes[:2].tolist(), [[], []], relations)
        for image in images
    ]
    write_scenes(Path("scenes"), scenes)


@parametrize_layouts
@pytest.mark.parametrize("seed", range(2))
def test_every_layout_gives_the_same_store(layout, seed):
    # Region counts of 6 and 4 make the feature and box arrays square.
    images = make_random_features([6] * 5 if layout == "fixed" else [3, 6, 0, 1, 4], seed)
    store = import_features(LAYOUTS[layout](images), [image.id for image in images[1:]])
    assert store.image_ids == ["2", "3", "4", "5"]
    for image in images[1:]:
        count, metadata = len(image.boxes), store.read_metadata(image.id)
        assert not count or store.get_image_size(image.id) == image.size
        assert np.array_equal(
            store.read([image.id]).features_IRF[0, :count], image.features.astype("f2")
        )
        assert np.array_equal(metadata["boxes"], image.boxes.clip(0, np.tile(image.size, 2)))
        for field, column in ("labels", "objects_id"), ("attributes", "attrs_id"):
            expected = image.labels[column] if layout in LABELED_LAYOUTS else np.full(count, -1)
            assert np.array_equal(metadata[field], expected)


@parametrize_layouts
def test_every_layout_goes_through_semantic_graphs_to_a_score(layout):
    images = make_random_features([4] * 24)
    for index, image in enumerate(images):
        image.features[:] = 0.1 * image.features + index // 2 % 2
        image.boxes[:2] = [0, 0, 20, 20], [10, 25, 40, 45]
    import_features(LAYOUTS[layout](images), [image.id for image in images], label_kinds=())

    write_relations(images)
    Path("aliases").write_text("on,upon")
    semantic = SemanticSettings(predicates=1, width=4, epochs=1, holdout=0.25)
    train_classifier(
        Path("scenes"),
        Path("aliases"),
        SHARDS,
        Path("cls"),
        Path("log"),
        semantic,
        **make_compute_arguments(),
    )
    stores = {"regions": SHARDS, "graphs": [shard.with_suffix(".graphs") for shard in SHARDS]}
    for shard, graphs in zip(*stores.values(), strict=True):
        label_semantic(shard, Path("cls"), graphs, "float32")

    questions = {
        image.id: {"imageId": image.id, "question": "which", "answer": "ab"[index // 2 % 2]}
        for index, image in enumerate(images)
    }
    read_gqa([write_json("questions.json", questions)], Path("questions"))
    Vocabulary([*SPECIAL_TOKENS, "which"], ["a", "b"]).save(Path("words"))
    save_file({"vectors": torch.randn(3, 4)}, "vectors")
    build_targets([Path("questions")], *map(Path, ["words", "fit", "holdout"]), holdout_fraction=0)
    variant = Variant(
        like="sem",
        model=ModelSettings(width=16, heads=2, dropout=0, classifier_dropout=0),
        train=TrainSettings(epochs=6, batch_size=8, learning_rate=0.03),
    )
    files = map(Path, ["fit", "holdout", "words", "model", "curve"])
    train_model(
        *files, variant, seed=0, vectors=Path("vectors"), **stores, **make_compute_arguments()
    )
    predict(Path("model"), Path("questions"), Path("predictions"), **stores)
    combine_models([Path("predictions")], Path("answers"), ["sem"], {"sem": 1})
    score_model(Path("questions"), [Path("answers")], Path("result"), "gqa", [0], {})
    assert json.loads(Path("result").read_text())["accuracy"] == 100


def read_scene_symbols(images):
    write_relations(images)
    write_table(Path("evaluated"), pa.table({"image_id": ["0"]}), "images")
    count_prior(*map(Path, ["scenes", "evaluated", "prior"]))
    symbols = set()
    for shard in SHARDS:
        predict_scene_graphs(shard, Path("prior"), Path("out"), SceneGraphSettings())
        symbols.update(*read_table(Path("out"), "symbolic_graphs")["symbols"].to_pylist())
    return symbols


def check_source_labels(paths, names):
    check_labels_present([s.read(lambda _: True) for s in find_sources([*map(Path, paths)])], names)


@parametrize_layouts
def test_han_gets_labels_or_reports_what_is_missing(layout):
    images = make_random_features([3, 3])
    paths, names = LAYOUTS[layout](images), LabelNames(["ball"], ["red"])
    import_features(paths)
    if layout in LABELED_LAYOUTS:
        check_source_labels(paths, names)
        assert read_scene_symbols(images) >= {"ball", "box", "cone"}
        return
    with pytest.raises(InputError, match=rf"{paths[0]}.* no object labels.*ensemble\.members"):
        check_source_labels(paths, names)
    with pytest.raises(
        InputError, match=r"image \d was imported .* without any.*ensemble\.members"
    ):
        read_scene_symbols(images)


@pytest.mark.parametrize(
    ("label_kinds", "names", "filename"),
    [
        ((), LabelNames([], []), "objects_vocab"),
        (["labels"], LabelNames(["a"], []), "attributes_vocab"),
    ],
)
def test_labels_without_names_are_dropped(label_kinds, names, filename):
    paths = LAYOUTS["ten"](make_random_features([2, 2]))
    store = import_features(paths, label_kinds=label_kinds)
    assert store.read_metadata("1")["labels"].tolist() == [-1, -1]
    with pytest.raises(InputError, match=f"put {filename}.txt in the data set's directory"):
        check_source_labels(paths, names)


def test_layouts_with_and_without_labels_share_an_extractor():
    images = make_random_features([2, 2])
    first, second = (
        import_features(LAYOUTS[name](images)).extractor for name in ("ten", "adaptive")
    )
    assert first == second


def test_memory_does_not_grow_with_the_regions(monkeypatch):
    monkeypatch.setattr(store_module, "COPY_CHUNK_ROW_COUNT", 1000)
    monkeypatch.setattr("tests.regions.imported.builders.RegionStore", list)
    images = make_random_features([500] * 200)
    paths, peaks = LAYOUTS["six"](images), []
    for image_count in 20, 200:
        tracemalloc.start()
        import_features(paths, [image.id for image in images[:image_count]])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 2 * 180 * 500  # a region takes 36 bytes
