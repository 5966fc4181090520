from contextlib import nullcontext
from pathlib import Path
from random import Random

import numpy as np
import pyarrow as pa
import pytest
import torch
from msgspec.structs import replace
from tests.builders import (
    FEATURE_WIDTH,
    assert_same_function,
    make_random_images,
    randomize_parameters,
    write_store,
)
from tests.graphs.builders import VOCABULARY, WALK_SETTINGS, WORDS, make_random_scene, write_symbols
from tests.interruption import make_compute_arguments
from tests.models.han import reference
from torch.testing import assert_close

from relvqa.datasets.predictions import read_aligned_predictions
from relvqa.datasets.scenes import Relation
from relvqa.errors import InputError
from relvqa.graphs.lexicon import embed_symbols
from relvqa.graphs.scene_graphs import flatten_scene
from relvqa.io.files import write_table
from relvqa.models.han.grounded import GroundedHAN
from relvqa.models.han.paper import HAN
from relvqa.settings.han import HanSettings
from relvqa.settings.model import TrainSettings
from relvqa.settings.papers import HAN_ROWS, TableSettings, build_paper_variants
from relvqa.settings.variant import Variant
from relvqa.structures.batch import Batch, Symbols, move_to_device
from relvqa.training.inputs import InputStores
from relvqa.training.padding import BatchPadder
from relvqa.training.predict import predict
from relvqa.training.train import train_model

# The rows of the paper's tables 1 and 2.
PAPER_VARIANTS = build_paper_variants(TableSettings())
MODELS = {f"row {number}": PAPER_VARIANTS[f"han.row{number}"].model for number in HAN_ROWS} | {
    "grounded": {"inputs": "symbols"},
    "grounded with the image": {"inputs": "both"},
}
OBJECT_COUNTS = 4, 1, 0, 6
QUESTIONS = [(0, "what color cat"), (0, ""), (1, "dog"), (2, "red cup"), (3, "what on unheard hat")]


def make_settings(name, **overrides):
    return HanSettings(**{"width": 16, "glimpses": 2, "dropout": 0.0} | MODELS[name] | overrides)


def write_stores(settings, graphs, questions):
    counts = [len(graph.boxes) for graph in graphs]
    paths = write_symbols(graphs, questions, WALK_SETTINGS if settings.hyperedges else None)
    if settings.inputs != "symbols":
        paths["regions"] = [write_store("regions", make_random_images(counts))]
    return paths | ({"scenes": []} if settings.inputs == "image" else {})


def read_batch(inputs, questions):
    """Return a float64 batch."""
    images, image_indices = np.unique([image for image, _ in questions], return_inverse=True)
    image_ids = list(map(str, images))
    regions = inputs.read_regions(image_ids)
    regions = regions._replace(features_IRF=regions.features_IRF.double())
    embeddings, *graphs = inputs.read_symbols([text for _, text in questions], image_ids)
    parses, scenes = (
        g and g._replace(boxes_GO4=g.boxes_GO4.double(), counts_GM=g.counts_GM.double())
        for g in graphs
    )
    symbols = Symbols(embeddings.double(), parses, scenes)
    tokens = torch.ones(len(questions), 1, dtype=torch.long)
    return Batch(regions, None, tokens, tokens[:, 0], torch.tensor(image_indices), symbols)


def write_default_stores(settings):
    graphs = [
        make_random_scene(str(n), Random(n), count)[1] for n, count in enumerate(OBJECT_COUNTS)
    ]
    return write_stores(settings, graphs, [text for _, text in QUESTIONS])


def build_model_and_inputs(name):
    settings = make_settings(name)
    inputs = InputStores(**write_default_stores(settings))
    if settings.grounded:
        answers = inputs.lexicon.embeddings_SE[
            inputs.lexicon.get_indices(pa.array(VOCABULARY.answers))
        ]
        return randomize_parameters(GroundedHAN(settings, answers, FEATURE_WIDTH)), inputs
    return randomize_parameters(HAN(settings, len(WORDS), FEATURE_WIDTH, 7)), inputs


@pytest.mark.parametrize("name", [f"row {number}" for number in HAN_ROWS])
def test_paper_model_matches_the_reference(name):
    model, inputs = build_model_and_inputs(name)
    expected = [
        reference.compute_han_logits(model, read_batch(inputs, [q]), make_settings(name))
        for q in QUESTIONS
    ]
    assert_same_function(model(read_batch(inputs, QUESTIONS)), torch.stack(expected), model)


@pytest.mark.parametrize("name", ["grounded", "grounded with the image"])
def test_grounded_logits_are_independent_of_batching_and_padding(name):
    model, inputs = build_model_and_inputs(name)
    unbatched_logits = torch.cat([model(read_batch(inputs, [question])) for question in QUESTIONS])
    assert_same_function(model(read_batch(inputs, QUESTIONS)), unbatched_logits, model)


@pytest.mark.parametrize("name", MODELS)
def test_static_shapes_preserve_logits_and_gradients(name, monkeypatch):
    model, inputs = build_model_and_inputs(name)
    batch = read_batch(inputs, QUESTIONS)
    expected = model(batch)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    assert_same_function(model(BatchPadder().pad_batch(batch)), expected, model)


@pytest.mark.parametrize("name", MODELS)
def test_step_on_the_meta_device_reads_no_tensor_value(name, monkeypatch):
    """On the meta device, an operation that would synchronize with a GPU raises an error."""
    model, inputs = build_model_and_inputs(name)
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device_type: False)  # none for meta
    monkeypatch.setattr(torch, "autocast", lambda device_type, enabled: nullcontext())
    batch = move_to_device(
        BatchPadder().pad_batch(read_batch(inputs, QUESTIONS)), torch.device("meta")
    )
    model.to("meta")(batch).sum().backward()
    assert all(parameter.grad.is_meta for parameter in model.parameters())


def test_grounded_logits_depend_on_predicates_and_boxes_but_not_object_order():
    model, _ = build_model_and_inputs("grounded")
    scene, _ = make_random_scene("0", Random(0), 4)

    def compute_logits(**overrides):
        graph = flatten_scene(replace(scene, **overrides))
        return model(
            read_batch(InputStores(**write_symbols([graph], ["cat on"], None)), [(0, "cat on")])
        )

    reversed_fields = {
        name: getattr(scene, name)[::-1] for name in ("names", "boxes", "attributes")
    }
    reindexed_relations = [
        Relation(3 - r.subject, r.predicate, 3 - r.object) for r in scene.relations
    ]
    assert_close(compute_logits(**reversed_fields, relations=reindexed_relations), compute_logits())
    assert not torch.allclose(compute_logits(relations=reindexed_relations), compute_logits())
    assert not torch.allclose(compute_logits(boxes=reversed_fields["boxes"]), compute_logits())


def train_han(name, image_count, **overrides):
    """Train on one question per image, which asks for the color of its first object."""
    scenes = [
        make_random_scene(str(n), Random(n), 1 if "row" in name else 3) for n in range(image_count)
    ]
    rows = [
        {
            "question_id": scene.image_id,
            "image_id": scene.image_id,
            "question": f"color {scene.names[0]}",
            "target_answers": [VOCABULARY.answers.index(scene.attributes[0][0])],
            "target_scores": [1.0],
        }
        for scene, _ in scenes
    ]
    settings = make_settings(name)
    stores = write_stores(
        settings, [graph for _, graph in scenes], [row["question"] for row in rows]
    )
    if settings.inputs == "image":
        colors = torch.eye(FEATURE_WIDTH)[[row["target_answers"] for row in rows],]
        write_store("regions", {str(n): (c, torch.ones(1, 4)) for n, c in enumerate(colors)})
    # 161 questions leave a last batch of one.
    for path, split_rows in ("fit", rows[:-39]), ("holdout", rows[-39:]):
        write_table(Path(path), pa.Table.from_pylist(split_rows), "examples")
    training = {"batch_size": 16, "loss": "softmax", "optimiser": "adam", "warmup_epochs": 1}
    training = TrainSettings(**training | {"epochs": 6, "learning_rate": 0.01} | overrides)
    paths = map(Path, ["fit", "holdout", "vocabulary", "model", "curve"])
    train_model(
        *paths,
        Variant(like="han", model=settings, train=training),
        0,
        **stores,
        **make_compute_arguments(),
    )
    return stores, [row["target_answers"][0] for row in rows[-39:]]


@pytest.mark.parametrize(
    ("name", "loss"),
    [*((name, "softmax") for name in MODELS), ("row 13", "binary"), ("grounded", "binary")],
)
def test_every_variant_learns(name, loss):
    stores, expected_answers = train_han(name, 200, loss=loss)
    predict(Path("model"), Path("holdout"), Path("out"), **stores)
    [(_, probabilities)] = read_aligned_predictions([Path("out")])
    assert np.mean(probabilities[0].argmax(axis=1) == expected_answers) > 0.9


def test_model_rejects_different_word_vectors():
    stores, _ = train_han("row 4", 50, epochs=1)
    Path("glove").write_text("cat 1 0\n")
    embed_symbols(
        [Path("parses"), Path("scenes")], Path("vocabulary"), Path("lexicon"), "", Path("glove")
    )
    with pytest.raises(InputError, match="needs word_vectors GloVe file"):
        predict(Path("model"), Path("holdout"), Path("out"), **stores)
