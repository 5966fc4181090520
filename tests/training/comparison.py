"""Compares two implementations of a training step, starting every step from equal weights.

Free-running trainings cannot be compared: they amplify a rounding error of 1e-6 to 0.1 in 12 steps.
"""

from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from tests.builders import make_random_images, write_store
from tests.graphs.builders import VOCABULARY, WALK_SETTINGS, WORDS, make_random_scene, write_symbols
from tests.training.toy import PREDICATES, make_chain_edges

from relvqa.datasets.vocabulary import SPECIAL_TOKENS, Vocabulary
from relvqa.models.layers import Dropout
from relvqa.models.serialization import ModelCard
from relvqa.regions.store import RegionStore
from relvqa.relations.spatial import label_spatial
from relvqa.relations.store import write_graphs
from relvqa.settings.families import get_relations
from relvqa.settings.han import HAN_TRAINING_DEFAULTS
from relvqa.settings.papers import HAN_ROWS, TableSettings, build_paper_variants
from relvqa.settings.relations import SpatialSettings
from relvqa.settings.variant import Variant
from relvqa.training.inputs import InputStores
from relvqa.training.loader import VqaDataset
from relvqa.training.optimizer import Optimizer

IMAGE_COUNT, QUESTION_COUNT, BATCH_SIZE, EPOCH_COUNT = 40, 150, 32, 3
PAPER_VARIANTS = build_paper_variants(TableSettings())
# Each case is a variant's `like` and `model`.
CASES = {
    **{like: (like, {}) for like in [*get_relations(), "question"]},
    "ban": ("spa", {"fusion": "ban"}),
    "mutan": ("imp", {"fusion": "mutan"}),
    "convolution": ("sem", {"attention": False}),
    **{f"han_row{row}": ("han", PAPER_VARIANTS[f"han.row{row}"].model) for row in HAN_ROWS},
    "grounded_symbols": ("han", {"inputs": "symbols"}),
    "grounded_both": ("han", {"inputs": "both"}),
}


class Dataset(NamedTuple):
    variant: Variant
    stores: dict
    examples: pa.Table


def write_dataset(case, **train_settings):
    """Write the stores. Images have 0 to 18 regions, questions 1 to 9 words; one batch is short."""
    like, model = CASES[case]
    rng, is_han = Random(0), like == "han"
    defaults = HAN_TRAINING_DEFAULTS if is_han else {}
    variant = Variant(
        like=like,
        model=dict(model) | {"width": 32, "glimpses": 2} | ({} if is_han else {"heads": 4}),
        train=defaults | {"batch_size": BATCH_SIZE, "precision": "float32"} | train_settings,
    )
    rows = [
        {
            "image_id": str(rng.randrange(IMAGE_COUNT)),
            "question": " ".join(rng.choices(WORDS, k=rng.randint(1, 9))),
            "target_answers": rng.sample(range(len(VOCABULARY.answers)), 2),
            "target_scores": [1.0, 0.3],
        }
        for _ in range(QUESTION_COUNT)
    ]
    object_counts = [index % 7 for index in range(IMAGE_COUNT)]
    regions = write_store("regions", make_random_images([3 * count for count in object_counts]))
    stores = {} if like == "question" else {"regions": [regions]}
    if like == "spa":
        label_spatial(regions, Path("graphs"), SpatialSettings())
    if like == "sem":
        write_graphs(
            Path("graphs"), RegionStore([regions]), make_chain_edges, PREDICATES, IMAGE_COUNT
        )
    if like in ("spa", "sem"):
        stores["graphs"] = [Path("graphs")]
    if is_han:
        scenes = [make_random_scene(str(i), rng, count)[1] for i, count in enumerate(object_counts)]
        walks = WALK_SETTINGS if variant.model.hyperedges else None
        stores |= write_symbols(scenes, [row["question"] for row in rows], walks)
        stores.pop({"symbols": "regions", "image": "scenes"}.get(variant.model.inputs), None)
    return Dataset(variant, stores, pa.Table.from_pylist(rows))


class TrainingRun:
    """The pipeline's model, loader and optimizer on one device."""

    excluded_module = None  # the name of a module whose parameters `run_step` does not report

    def __init__(self, dataset, device, *, dropout=False, resident=True, **train_settings):
        self.device, inputs = torch.device(device), InputStores(**dataset.stores)
        if resident:
            inputs.preload_features(self.device)
        torch.manual_seed(0)
        vocabulary = Vocabulary([*SPECIAL_TOKENS, *WORDS], VOCABULARY.answers)
        if lexicon := inputs.lexicon:
            vectors = lexicon.embeddings_SE[lexicon.get_indices(pa.array(vocabulary.answers))]
        else:
            vectors = torch.randn(len(vocabulary.words), 8)
        card = ModelCard(
            variant=dataset.variant,
            seed=0,
            inputs=inputs.card,
            vectors_shape=tuple(vectors.shape),
            vocabulary=vocabulary,
        )
        self.network = card.build_model(vectors)
        for parameter in self.network.parameters():  # a zero weight would block gradients
            parameter.data += 0.02 * torch.randn_like(parameter)
        for module in self.network.to(self.device).modules():
            if isinstance(module, Dropout) and not dropout:
                module.drop_threshold = 0
        self.dataset = VqaDataset(dataset.examples, card, inputs)
        settings = dataset.variant.train.model_copy(update=train_settings)
        self.optimizer = Optimizer(self.network, settings, seed=0)

    def iterate_steps(self, micro_batch):
        for epoch in range(1, EPOCH_COUNT + 1):
            rng = np.random.default_rng(epoch)
            for micro_batches in self.dataset.iterate_steps(self.device, rng, micro_batch):
                yield micro_batches, epoch

    def run_step(self, micro_batches, step, epoch):
        """Run a step, and return the loss and each parameter's gradient and update, on the CPU."""
        parameters = {
            name: parameter
            for name, parameter in self.network.named_parameters()
            if parameter.requires_grad and self.excluded_module not in name.split(".")
        }
        previous = {name: p.detach().clone() for name, p in parameters.items()}
        loss = self.optimizer.step(micro_batches, step, epoch)
        return {
            "loss": {"loss": loss.cpu()},
            "gradient": {
                name: (torch.zeros_like(p) if p.grad is None else p.grad).cpu()
                for name, p in parameters.items()
            },
            "update": {name: (p.detach() - previous[name]).cpu() for name, p in parameters.items()},
        }


def assert_steps_match(actual_run, expected_run, micro_batch=None, **tolerances):
    """`tolerances` bound the relative error of `loss`, `gradient` and `update` in every step."""
    steps = (run.iterate_steps(micro_batch) for run in (actual_run, expected_run))
    largest_errors = dict.fromkeys(tolerances, 0.0)
    for step, ((actual_micro_batches, epoch), (expected_micro_batches, _)) in enumerate(
        zip(*steps, strict=True)
    ):
        actual_run.network.load_state_dict(expected_run.network.state_dict())
        actual = actual_run.run_step(actual_micro_batches, step, epoch)
        expected = expected_run.run_step(expected_micro_batches, step, epoch)
        for quantity, tolerance in tolerances.items():
            error, name = _compute_relative_error(actual[quantity], expected[quantity])
            assert error < tolerance, f"{quantity} error is {error:.2g} in step {step}, at {name}"
            largest_errors[quantity] = max(largest_errors[quantity], error)
    print("Largest errors:", largest_errors)


def _compute_relative_error(actual, expected):
    """Return the relative error over all tensors, and the name of the largest contributor."""
    differences = torch.stack([(actual[name] - expected[name]).norm() for name in expected])
    total_norm = torch.stack([values.norm() for values in expected.values()]).norm()
    return float(differences.norm() / total_norm), list(expected)[differences.argmax()]
