"""ReGAT's training and inference at the paper's sizes, including data loading.

The peer command receives `training` or `inference`, then the relation, fusion and precision, and
prints the official code's questions per second.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import synthetic
import torch
from harness import BenchmarkConfig, Result, measure_seconds
from trainer import Trainer, make_regat_variant

from relvqa.runtime.devices import get_default_device, supports_bfloat16
from relvqa.training.inputs import InputStores

RATE_UNIT, OFFICIAL_BASELINE = "questions/s", "the official code in float32"
# Fusion, relation, and whether the implementations are also compared at each precision.
CASES = [
    ("butd", "implicit", True),
    ("butd", "spatial", True),
    ("butd", "semantic", False),
    ("ban", "implicit", True),
    ("mutan", "implicit", False),
]
STEP_COUNTS = {"butd": 12, "ban": 6, "mutan": 6}
WARMUP_STEP_COUNTS = {"butd": 8, "ban": 5, "mutan": 5}
INFERENCE_IMAGE_COUNT = 1000


def run_benchmark(config: BenchmarkConfig) -> Iterator[Result]:
    rng, regions = np.random.default_rng(config.seed), synthetic.ensure_region_shards(config)
    examples = synthetic.make_examples(synthetic.IMAGE_COUNTS[config.size], rng)
    precisions = ["bfloat16", "float32"] if supports_bfloat16(get_default_device()) else ["float32"]
    if "bfloat16" not in precisions:
        print("Skipping the bfloat16 cases: this device has no bfloat16 instructions.")
    for fusion, relation, compares_precisions in CASES:
        inputs = InputStores(regions, synthetic.ensure_graph_shards(regions, relation))
        name = f"{fusion}, {relation}"
        official_rate = config.run_peer("training", relation, fusion, "float32")
        for precision in precisions[: 1 + compares_precisions]:
            evict_from_page_cache(regions)
            trainer = Trainer(make_regat_variant(relation, fusion, precision), inputs, examples)
            rate = trainer.measure_training_rate(STEP_COUNTS[fusion], WARMUP_STEP_COUNTS[fusion])
            yield Result(
                f"Training {name}, {precision}", rate, RATE_UNIT, OFFICIAL_BASELINE, official_rate
            )
            if precision == "bfloat16":
                yield from measure_utilization(trainer, rate)
                if compares_precisions and (
                    peer_rate := config.run_peer("training", relation, fusion, precision)
                ):
                    yield Result(
                        "  at equal precision", rate, RATE_UNIT, "the official code", peer_rate
                    )
            del trainer

    image_ids = rng.choice(
        synthetic.IMAGE_COUNTS[config.size], INFERENCE_IMAGE_COUNT, replace=False
    )
    inference_examples = examples.filter(pc.field("image_id").isin(image_ids.astype(str)))
    for fusion in "butd", "ban":
        evict_from_page_cache(regions)
        variant = make_regat_variant("implicit", fusion, precisions[0])
        rate = Trainer(variant, InputStores(regions), inference_examples).measure_inference_rate()
        official_rate = config.run_peer("inference", "implicit", fusion, "float32")
        name = f"Inference {fusion}, implicit, {precisions[0]}"
        yield Result(name, rate, RATE_UNIT, OFFICIAL_BASELINE, official_rate)


def measure_utilization(trainer: Trainer, rate: float) -> Iterator[Result]:
    question_count = 8 * trainer.settings.batch_size
    loading_seconds = (
        measure_seconds(lambda: [next(trainer.batches) for _ in range(8)]) / question_count
    )
    yield Result("  waiting for data", 100 * loading_seconds * rate, "% of the time")
    peak_flops = measure_matmul_rate()
    unit = f"% of the {peak_flops / 1e9:.0f} GFLOP/s of a large matrix multiplication"
    yield Result(
        "  matrix multiplications",
        100 * rate * trainer.count_flops_per_question() / peak_flops,
        unit,
    )


def measure_matmul_rate(size: int = 2048) -> float:
    """Return the median FLOP/s of a square matrix multiplication in bfloat16."""
    matrix = torch.randn(size, size, dtype=torch.bfloat16, device=get_default_device())
    durations = [measure_seconds(lambda: (matrix @ matrix)[0, 0].item()) for _ in range(9)]
    return 2 * size**3 / float(np.median(durations))


def evict_from_page_cache(paths: list[Path]) -> None:
    """Simulate a machine whose memory is smaller than the features."""
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
