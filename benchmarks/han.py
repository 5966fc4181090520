"""Training throughput of both HANs, including data loading, on graphs of the default sizes.

The paper's HAN is row 8 of its Table 1. The reference implementation in the tests is unbatched and
loops over all pairs of hyperedges, so it is timed on a few questions only.
"""

import runpy
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import synthetic
from harness import BenchmarkConfig, Result, measure_seconds
from trainer import Trainer

from relvqa.datasets.scenes import Relation, Scene
from relvqa.graphs.lexicon import PADDING_SYMBOL
from relvqa.graphs.scene_graphs import flatten_scene
from relvqa.graphs.symbolic import WORD, SymbolicGraph, write_symbolic_graphs
from relvqa.graphs.walks import sample_hyperedges
from relvqa.io.files import write_table
from relvqa.models.han.paper import HAN
from relvqa.settings.han import HAN_TRAINING_DEFAULTS, HanSettings, SceneGraphSettings
from relvqa.settings.papers import TableSettings, build_paper_variants
from relvqa.settings.variant import Variant
from relvqa.structures.batch import move_to_device
from relvqa.training.inputs import InputStores
from relvqa.training.optimizer import LOSSES

REFERENCE_PATH = Path(__file__).parents[1] / "tests/models/han/reference.py"
IMAGE_COUNT = 2000  # images with questions; the region store may hold more
STEP_COUNTS = {"small": 8, "large": 16}
WARMUP_STEP_COUNT, REFERENCE_QUESTION_COUNT = 2, 3
SYMBOLS = [PADDING_SYMBOL, *synthetic.VOCABULARY.words, *synthetic.VOCABULARY.answers]
VARIANTS = {
    name: Variant.model_validate({"like": "han", "model": model, "train": HAN_TRAINING_DEFAULTS})
    for name, model in [
        ("the paper's HAN", build_paper_variants(TableSettings())["han.row8"].model),
        ("the grounded HAN", {"inputs": "both"}),
    ]
}


def run_benchmark(config: BenchmarkConfig) -> Iterator[Result]:
    rng = np.random.default_rng(config.seed)
    inputs, examples = build_inputs(config, rng)
    for name, variant in VARIANTS.items():
        trainer = Trainer(variant, inputs, examples)
        rate = trainer.measure_training_rate(STEP_COUNTS[config.size], WARMUP_STEP_COUNT)
        has_reference = isinstance(trainer.network, HAN)
        reference_rate = measure_reference_rate(trainer, variant, rng) if has_reference else None
        yield Result(
            f"Training {name}", rate, "questions/s", "the reference implementation", reference_rate
        )


def build_inputs(config: BenchmarkConfig, rng: np.random.Generator) -> tuple[InputStores, pa.Table]:
    examples = synthetic.make_examples(IMAGE_COUNT, rng)
    with tempfile.TemporaryDirectory() as directory:
        lexicon, parses, scenes = write_symbols(Path(directory), examples, rng)
        regions = synthetic.ensure_region_shards(config)
        return InputStores(regions, [], lexicon, [parses], [scenes]), examples


def measure_reference_rate(trainer: Trainer, variant: Variant, rng: np.random.Generator) -> float:
    """Time the forward and backward passes in float32, without the loader or the optimizer."""
    compute_logits = runpy.run_path(str(REFERENCE_PATH))["compute_han_logits"]
    indices = rng.integers(len(trainer.dataset), size=REFERENCE_QUESTION_COUNT)
    batches = [
        move_to_device(trainer.dataset[np.array([[index, 0]])], trainer.device) for index in indices
    ]

    def compute_gradients() -> None:
        for _, batch, targets_QA in batches:
            assert targets_QA is not None
            regions = batch.regions._replace(features_IRF=batch.regions.features_IRF.float())
            logits_A = compute_logits(
                trainer.network, batch._replace(regions=regions), variant.model
            )
            LOSSES[variant.train.loss](logits_A, targets_QA[0]).backward()

    return len(batches) / measure_seconds(compute_gradients)


def write_symbols(directory: Path, examples: pa.Table, rng: np.random.Generator) -> list[Path]:
    """Write a lexicon, and the hypergraphs of the questions and of the images."""
    lexicon, parses, scenes = (directory / name for name in ("lexicon", "parses", "scenes"))
    vectors_SE = rng.standard_normal((len(SYMBOLS), synthetic.VECTOR_WIDTH), "f4")
    vectors_SE /= np.linalg.norm(vectors_SE, axis=1, keepdims=True)
    table = pa.table({"symbol": SYMBOLS, "vector": list(vectors_SE)})
    write_table(lexicon, table, "lexicon", source="random")
    texts = examples["question"].unique().to_pylist()
    write_symbolic_graphs(parses, (make_random_parse(text, rng) for text in texts))
    write_symbolic_graphs(
        scenes, (make_random_scene(str(index), rng) for index in range(IMAGE_COUNT))
    )
    sample_hyperedges(parses, parses, HanSettings().get_walk_settings("questions"))
    sample_hyperedges(scenes, scenes, HanSettings().get_walk_settings("images"))
    return [lexicon, parses, scenes]


def make_random_parse(text: str, rng: np.random.Generator) -> SymbolicGraph:
    words = text.split()
    dependents = list(range(1, len(words)))
    heads = rng.integers(dependents).tolist()
    return SymbolicGraph(text, words, [WORD] * len(words), heads, dependents)


def make_random_scene(image_id: str, rng: np.random.Generator) -> SymbolicGraph:
    """Return a graph of the default maximum size: each region is an object with an attribute."""
    object_count, relation_count = synthetic.REGION_COUNT, SceneGraphSettings().max_relations

    def sample_names(count: int) -> list[str]:
        return [f"a{index}" for index in rng.integers(synthetic.ANSWER_COUNT, size=count)]

    endpoints = rng.integers(object_count, size=(relation_count, 2)).tolist()
    scene = Scene(
        image_id,
        (1, 1),
        sample_names(object_count),
        [(x, y, x + 0.3, y + 0.3) for x, y in rng.uniform(0, 0.7, (object_count, 2)).tolist()],
        [[name] for name in sample_names(object_count)],
        [
            Relation(s, name, o)
            for (s, o), name in zip(endpoints, sample_names(relation_count), strict=True)
        ],
    )
    return flatten_scene(scene, range(object_count))
