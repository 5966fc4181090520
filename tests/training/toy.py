"""A task that a tiny model learns in a second."""

from pathlib import Path

import pyarrow as pa
import torch
from safetensors.torch import save_file
from tests.builders import FEATURE_WIDTH, make_random_boxes, write_store
from tests.interruption import make_compute_arguments

from relvqa.datasets.vocabulary import SPECIAL_TOKENS, Vocabulary
from relvqa.io.files import write_table
from relvqa.regions.store import RegionStore
from relvqa.relations.spatial import label_spatial
from relvqa.relations.store import NO_EDGE, write_graphs
from relvqa.settings.model import ModelSettings, TrainSettings
from relvqa.settings.relations import SpatialSettings
from relvqa.settings.variant import Variant
from relvqa.training.train import train_model

IMAGE_COUNT = 90
PREDICATES = [NO_EDGE, "holding"]


def make_chain_edges(regions):
    """Return an edge from each region to the next."""
    return regions.get_pair_mask().triu().tril(1)


def write_data():
    """Write a task whose answer is the image's bit for "plain", and its negation for "flipped"."""
    images = {
        str(n): (0.1 * torch.randn(2 + n % 3, FEATURE_WIDTH) + n % 2, make_random_boxes(2 + n % 3))
        for n in range(IMAGE_COUNT)
    }
    label_spatial(write_store("regions", images), Path("graphs"), SpatialSettings())
    write_graphs(
        Path("semantic_graphs"),
        RegionStore([Path("regions")]),
        make_chain_edges,
        PREDICATES,
        IMAGE_COUNT,
    )
    rows = [
        {
            "question_id": str(2 * n + flip),
            "image_id": str(n),
            "question": word,
            "target_answers": [(n + flip) % 2],
            "target_scores": [1.0],
        }
        for flip, word in enumerate(["plain", "flipped"])
        for n in range(IMAGE_COUNT)
    ]
    write_table(Path("fit"), pa.Table.from_pylist(rows[10:-10]), "examples")
    write_table(Path("holdout"), pa.Table.from_pylist(rows[:10] + rows[-10:]), "examples")
    write_table(Path("empty"), pa.Table.from_pylist(rows).slice(0, 0), "examples")
    Vocabulary([*SPECIAL_TOKENS, "plain", "flipped"], ["0", "1"]).save(Path("vocabulary"))
    save_file({"vectors": torch.randn(4, 8)}, "vectors")


def get_store_paths(like):
    if like == "question":
        return {}
    graphs = {"spa": [Path("graphs")], "sem": [Path("semantic_graphs")]}.get(like, [])
    return {"regions": [Path("regions")], "graphs": graphs}


def train_toy_model(
    name="model",
    like="baseline",
    fusion="butd",
    seed=0,
    holdout="holdout",
    compute_arguments=None,
    ablated=None,
    **train_overrides,
):
    model = ModelSettings(
        fusion=fusion, width=16, heads=2, glimpses=2, dropout=0.05, classifier_dropout=0.05
    ).model_copy(update=ablated)
    settings = TrainSettings(
        **{"epochs": 10, "batch_size": 16, "learning_rate": 0.02} | train_overrides
    )
    paths = map(Path, ["fit", holdout, "vocabulary", name, "curve"])
    variant = Variant(like=like, model=model, train=settings)
    train_model(
        *paths,
        variant,
        seed,
        vectors=Path("vectors"),
        **get_store_paths(like),
        **compute_arguments or make_compute_arguments(),
    )
    return (Path(name) / "weights.safetensors").read_bytes()
