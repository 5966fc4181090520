"""Throughput of spatial and semantic labeling, including file I/O."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import synthetic
import torch
from harness import BenchmarkConfig, Result, measure_seconds

from relvqa.regions.store import RegionStore
from relvqa.relations.classifier import RelationClassifier, label_semantic
from relvqa.relations.spatial import label_spatial
from relvqa.relations.store import NO_EDGE
from relvqa.settings.relations import DEFAULT_PREDICATES, SemanticSettings, SpatialSettings

SPATIAL_SHARD_COUNTS = {"small": synthetic.SHARD_COUNT, "large": 2}
SEMANTIC_IMAGE_COUNTS = {"small": 125, "large": 1000}


def run_benchmark(config: BenchmarkConfig) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as directory:
        yield measure_spatial_rate(config, Path(directory))
        yield from measure_semantic_rate(config, Path(directory))


def measure_spatial_rate(config: BenchmarkConfig, directory: Path) -> Result:
    shards = synthetic.ensure_region_shards(config)[: SPATIAL_SHARD_COUNTS[config.size]]
    image_count = len(RegionStore(shards).image_ids)

    def measure_shard(shard: Path) -> float:
        return measure_seconds(
            lambda: label_spatial(shard, directory / "graphs", SpatialSettings())
        )

    rate, peer_rate = (
        image_count / sum(map(measure_shard, shards)),
        config.run_peer("spatial", shards[0]),
    )
    return Result(
        f"Spatial labels, on {image_count} images", rate, "images/s", "build_graph", peer_rate
    )


def measure_semantic_rate(config: BenchmarkConfig, directory: Path) -> Iterator[Result]:
    from extraction import measure_seconds_per_image  # imports Detectron2

    image_count, settings = SEMANTIC_IMAGE_COUNTS[config.size], SemanticSettings()
    shard, classifier = directory / "regions", directory / "classifier"
    synthetic.write_regions(shard, range(image_count), np.random.default_rng(config.seed))
    fingerprint, feature_width, *_ = RegionStore([shard]).extractor
    torch.manual_seed(config.seed)
    names = [NO_EDGE, *DEFAULT_PREDICATES]
    RelationClassifier(feature_width, settings.width, names, fingerprint).save(classifier)
    seconds = measure_seconds(
        lambda: label_semantic(shard, classifier, directory / "edges", settings.precision)
    )
    yield Result(
        f"Semantic labels for all pairs, on {image_count} images", image_count / seconds, "images/s"
    )
    fraction = seconds / image_count / measure_seconds_per_image(config)
    yield Result("Semantic labels, relative to extraction time", 100 * fraction, "%")
