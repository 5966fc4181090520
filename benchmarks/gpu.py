"""Training and inference rates on a GPU. tests/gpu checks the results."""

import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import han
import numpy as np
import synthetic
import torch
from harness import BenchmarkConfig, Result, measure_seconds
from trainer import Trainer, make_regat_variant
from training import CASES, OFFICIAL_BASELINE, RATE_UNIT, measure_matmul_rate

from relvqa.io.files import write_table
from relvqa.settings.compute import ComputeSettings
from relvqa.training.inputs import InputStores
from relvqa.training.predict import predict
from relvqa.training.train import train_model

GPU = torch.device("cuda")
STEP_COUNT, WARMUP_STEP_COUNT = 300, 100
INFERENCE_QUESTION_COUNT = 214_354  # VQA v2's val


def measure_regat_rates(config: BenchmarkConfig) -> Iterator[Result]:
    regions = synthetic.ensure_region_shards(config)
    examples = synthetic.make_examples(
        synthetic.IMAGE_COUNTS[config.size], np.random.default_rng(config.seed)
    )
    yield Result("Large matrix multiplication", measure_matmul_rate(8192) / 1e12, "TFLOP/s")
    for fusion, relation, _ in CASES:
        inputs = InputStores(regions, synthetic.ensure_graph_shards(regions, relation))
        variant, name = make_regat_variant(relation, fusion, "auto"), f"{fusion}, {relation}"
        if fusion == "butd" and relation == "implicit":
            rate = Trainer(variant, inputs, examples).measure_training_rate(
                STEP_COUNT, WARMUP_STEP_COUNT
            )
            yield Result(f"Training {name}, features from disk", rate, RATE_UNIT)
        inputs.preload_features(GPU)
        trainer = Trainer(variant, inputs, examples)
        rate = trainer.measure_training_rate(STEP_COUNT, WARMUP_STEP_COUNT)
        official_rate = config.run_peer("training", relation, fusion, "float32")
        yield Result(f"Training {name}", rate, RATE_UNIT, OFFICIAL_BASELINE, official_rate)
        trainer.batches = cycle(list(islice(trainer.batches, 50)))
        stall_fraction = 1 - rate / trainer.measure_training_rate(STEP_COUNT, 50)
        yield Result("  waiting for data", 100 * stall_fraction, "% of the time")
        trainer = Trainer(variant, inputs, examples[:INFERENCE_QUESTION_COUNT])
        yield Result(
            f"Inference {name}", trainer.measure_inference_rate(), RATE_UNIT, "training", rate
        )
        del trainer, inputs
        torch.cuda.empty_cache()


def measure_han_rates(config: BenchmarkConfig) -> Iterator[Result]:
    inputs, examples = han.build_inputs(config, np.random.default_rng(config.seed))
    inputs.preload_features(GPU)
    for name, variant in han.VARIANTS.items():
        trainer = Trainer(variant, inputs, examples)
        yield Result(
            f"Training {name}",
            trainer.measure_training_rate(STEP_COUNT, WARMUP_STEP_COUNT),
            RATE_UNIT,
        )
        trainer.measure_inference_rate()  # warm-up, since there are only a few batches
        yield Result(f"Inference {name}", trainer.measure_inference_rate(), RATE_UNIT)


def measure_training_job(config: BenchmarkConfig) -> Iterator[Result]:
    """Time the complete job, including feature loading, holdout evaluation and checkpoints."""
    regions = synthetic.ensure_region_shards(config)
    examples = synthetic.make_examples(
        synthetic.IMAGE_COUNTS[config.size], np.random.default_rng(config.seed)
    )
    variant = make_regat_variant("implicit", "butd", "auto")
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        arguments = synthetic.write_training_files(directory, examples)
        arguments |= {"compute": ComputeSettings(), "scratch": directory, "regions": regions}
        seconds = measure_seconds(lambda: train_model(**arguments, variant=variant, seed=0))
        yield Result(f"{variant.train.epochs} epochs of butd, implicit", seconds, "s")
        questions, predictions = directory / "questions", directory / "predictions"
        write_table(questions, table := examples[:INFERENCE_QUESTION_COUNT], "examples")
        seconds = measure_seconds(
            lambda: predict(arguments["model"], questions, predictions, regions=regions)
        )
        yield Result("Prediction job, including file I/O", len(table) / seconds, RATE_UNIT)
