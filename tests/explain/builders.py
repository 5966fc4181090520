"""Untrained members on real stores, whose attention a test may set."""

from pathlib import Path

import numpy as np
import torch
from tests.builders import FEATURE_WIDTH
from tests.graphs.builders import VOCABULARY, WALK_SETTINGS, write_symbols

from relvqa.datasets.scenes import Relation, Scene
from relvqa.datasets.vocabulary import SPECIAL_TOKENS, Vocabulary
from relvqa.explain.members import Member
from relvqa.graphs.scene_graphs import flatten_scene
from relvqa.models.attention_probe import AttentionProbe
from relvqa.models.serialization import ModelCard
from relvqa.regions.store import (
    Extractor,
    ImageRegions,
    RegionStore,
    create_empty_regions,
    write_shard,
)
from relvqa.relations.spatial import label_spatial
from relvqa.relations.store import NO_EDGE, write_graphs
from relvqa.settings.model import TrainSettings
from relvqa.settings.relations import SpatialSettings
from relvqa.settings.variant import Variant
from relvqa.training.inputs import InputStores

IMAGE_SIZE = 200, 100
NAMES, COLORS = ["cat", "hat", "dog", "cup"], ["red", "blue", "green", "pink"]
BOXES = [(10, 55, 50, 95), (10, 5, 50, 45), (90, 55, 130, 95), (160, 5, 190, 35)]
RELATIONS = [Relation(1, "on", 0), Relation(2, "near", 3)]
PREDICATES = [NO_EDGE, "on", "near"]
QUESTION = "what color cat"


def write_stores(like, model, questions):
    """Image "0" has a hat on a cat, and right of that a dog near a cup. Image "bad" has nothing."""
    extractor = Extractor("one", FEATURE_WIDTH, NAMES, COLORS)
    arrays = {"features": np.random.default_rng(0).normal(size=(4, FEATURE_WIDTH)), "boxes": BOXES}
    arrays |= dict.fromkeys(["labels", "attributes"], np.arange(4))
    arrays |= dict.fromkeys(["label_confidences", "attribute_confidences"], np.ones(4))
    regions, graphs = Path("regions"), Path("graphs")
    write_shard(
        regions,
        extractor,
        [ImageRegions("0", IMAGE_SIZE, arrays), create_empty_regions("bad", extractor)],
    )

    def predict_edges(batch):
        edges = torch.zeros(batch.get_pair_mask().shape, dtype=torch.long)
        for relation in RELATIONS:
            edges[:, relation.subject, relation.object] = PREDICATES.index(relation.predicate)
        return edges

    stores = (
        {} if like == "question" or model.get("inputs") == "symbols" else {"regions": [regions]}
    )
    if like == "spa":
        label_spatial(regions, graphs, SpatialSettings())
    elif like == "sem":
        write_graphs(graphs, RegionStore([regions]), predict_edges, PREDICATES, 2)
    elif like == "han":
        scene = Scene("0", IMAGE_SIZE, NAMES, BOXES, [[color] for color in COLORS], RELATIONS)
        scenes = [
            flatten_scene(scene, range(4)),
            flatten_scene(Scene("bad", IMAGE_SIZE, [], [], [], [])),
        ]
        walks = (
            WALK_SETTINGS.model_copy(update={"count": 200})
            if model.get("hyperedges", True)
            else None
        )
        stores |= write_symbols(scenes, questions, walks)
        stores |= {"scenes": []} if model["inputs"] == "image" else {}
    return stores | ({"graphs": [graphs]} if like in ("spa", "sem") else {})


def make_member(like, questions=(QUESTION,), **model):
    inputs = InputStores(**write_stores(like, model, questions))
    sizes = {"width": 16, "glimpses": 2} | ({} if like == "han" else {"heads": 2})
    vocabulary = Vocabulary([*SPECIAL_TOKENS, *QUESTION.split()], VOCABULARY.answers)
    vectors = torch.randn(len(vocabulary.words), 8)
    if like == "han":
        vectors = inputs.lexicon.embeddings_SE[: len(vocabulary.answers)]
    card = ModelCard(
        variant=Variant(like=like, model=sizes | model, train=TrainSettings(precision="float32")),
        seed=0,
        inputs=inputs.card,
        vectors_shape=vectors.shape,
        vocabulary=vocabulary,
    )
    return Member(card, card.build_model(vectors), inputs)


def override_attention(member, kind, weights):
    """`weights` maps the last axes of the first such layer to a weight, for every head alike."""

    def replace(layer, inputs, output):
        result = torch.zeros_like(output)
        for index, weight in weights.items():
            result[..., *np.atleast_1d(index).tolist()] = weight
        return result

    layers = (layer for layer in member.network.modules() if isinstance(layer, AttentionProbe))
    next(layer for layer in layers if layer.kind == kind).register_forward_hook(replace)
