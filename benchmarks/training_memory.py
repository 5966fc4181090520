"""Peak memory of training `spa` and of predicting, with each epoch truncated."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import synthetic
from footprint import measure_footprint
from harness import BenchmarkConfig, Result
from trainer import make_regat_variant

from relvqa.settings.compute import ComputeSettings
from relvqa.training.loader import VqaDataset
from relvqa.training.predict import predict
from relvqa.training.train import train_model

STEP_COUNT = 6  # in each of two epochs
# Fusion, the fraction of the images and questions, and whether images have from 10 to 100 regions.
CASES = [
    ("butd", 0.1, False),
    ("butd", 1, False),
    ("ban", 1, False),
    ("mutan", 1, False),
    ("ban", 0.01, True),
]


def run_benchmark(config: BenchmarkConfig) -> Iterator[Result]:
    for fusion, fraction, is_adaptive in CASES:
        rng = np.random.default_rng(config.seed)
        image_count = round(fraction * synthetic.IMAGE_COUNTS[config.size])
        examples = synthetic.make_examples(image_count, rng)
        variant = make_regat_variant("spatial", fusion, "auto")
        variant = variant.model_copy(
            update={"train": variant.train.model_copy(update={"epochs": 2})}
        )
        with tempfile.TemporaryDirectory() as temporary:
            directory, regions = Path(temporary), synthetic.ensure_region_shards(config)
            if is_adaptive:
                regions = [directory / "regions.h5"]
                synthetic.write_regions(regions[0], range(image_count), rng, range(10, 101))
            stores = {
                "regions": regions,
                "graphs": synthetic.ensure_graph_shards(regions, "spatial"),
            }
            arguments = synthetic.write_training_files(directory, examples)
            arguments |= {"compute": ComputeSettings(checkpoint_seconds=10), "scratch": directory}
            footprint = measure_footprint(
                run_truncated, train_model, **arguments, variant=variant, seed=0, **stores
            )
            size = f"{len(examples):,} questions{', 10 to 100 regions' * is_adaptive}"
            yield Result(f"Training {fusion}, {size}", footprint.gigabytes, "GB")
            footprint = measure_footprint(
                run_truncated,
                predict,
                arguments["model"],
                arguments["fit"],
                directory / "out",
                **stores,
            )
            yield Result("  and predicting", footprint.gigabytes, "GB")


def run_truncated(job: Callable[..., None], *arguments: object, **keywords: object) -> None:
    def truncate(method: Callable[..., Iterable]) -> Callable[..., Iterable]:
        return lambda *values: islice(method(*values), STEP_COUNT)

    steps, batches = truncate(VqaDataset.iterate_steps), truncate(VqaDataset.iterate_batches)
    with mock.patch.multiple(
        VqaDataset, iterate_steps=steps, iterate_batches=batches, steps_per_epoch=STEP_COUNT
    ):
        job(*arguments, **keywords)
