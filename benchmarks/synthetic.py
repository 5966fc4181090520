"""Random data on disk with the shape of VQA v2, for timing only."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from harness import BenchmarkConfig
from safetensors.torch import save_file

from relvqa.datasets.vocabulary import SPECIAL_TOKENS, Vocabulary
from relvqa.io.files import write_table
from relvqa.io.storage import write_atomically
from relvqa.regions.store import COLUMNS, Extractor, ImageRegions, RegionStore, write_shard
from relvqa.relations.spatial import label_spatial
from relvqa.relations.store import NO_EDGE, write_graphs
from relvqa.settings.data import DataSettings
from relvqa.settings.relations import SpatialSettings
from relvqa.structures.batch import Regions

REGION_COUNT, FEATURE_WIDTH, VECTOR_WIDTH, WORD_COUNT, ANSWER_COUNT = 36, 2048, 300, 19_901, 3129
IMAGE_COUNTS, QUESTION_COUNT, SHARD_COUNT = {"small": 2000, "large": 123_287}, 658_111, 16
ZIPF_EXPONENT = 1.2  # 256 questions then have about 470 distinct words; 256 of VQA v2's have 450
FEATURE_POOL_SIZE = 8192  # distinct feature rows; sampling every row would outlast the benchmarks
PREDICATES = [NO_EDGE, *(f"p{n}" for n in range(15))]
VOCABULARY = Vocabulary(
    SPECIAL_TOKENS + [f"w{n}" for n in range(WORD_COUNT)], [f"a{n}" for n in range(ANSWER_COUNT)]
)


def ensure_region_shards(config: BenchmarkConfig) -> list[Path]:
    """Write missing shards. Image ids are consecutive integers, assigned round-robin."""
    paths = [config.directory / "regions" / f"{shard:03}.h5" for shard in range(SHARD_COUNT)]
    id_ranges = [
        range(shard, IMAGE_COUNTS[config.size], SHARD_COUNT) for shard in range(SHARD_COUNT)
    ]
    with ProcessPoolExecutor() as pool:
        futures = [
            pool.submit(
                write_regions,
                path,
                image_ids,
                np.random.default_rng([config.seed, image_ids.start]),
            )
            for path, image_ids in zip(paths, id_ranges, strict=True)
            if not path.exists()
        ]
    for future in futures:
        future.result()
    return paths


def write_regions(
    path: Path,
    image_ids: range,
    rng: np.random.Generator,
    region_counts: Sequence[int] = (REGION_COUNT,),
) -> None:
    pool = rng.standard_normal((FEATURE_POOL_SIZE, FEATURE_WIDTH), "f4").clip(min=0).astype("f2")

    def make_regions(image_id: int) -> ImageRegions:
        count = rng.choice(region_counts)
        arrays = {name: np.zeros(count) for name in COLUMNS}
        arrays["features"] = pool[rng.integers(FEATURE_POOL_SIZE, size=count)]
        corners = np.sort(rng.uniform(0, (640, 480), (count, 2, 2)), axis=1)
        return ImageRegions(str(image_id), (640, 480), arrays | {"boxes": corners.reshape(-1, 4)})

    with write_atomically(path) as temporary_path:
        write_shard(
            temporary_path, Extractor("random", FEATURE_WIDTH, [], []), map(make_regions, image_ids)
        )


def ensure_graph_shards(regions: list[Path], relation: str) -> list[Path]:
    """Write missing shards next to `regions`. A semantic graph has an edge density of 0.05."""

    def sample_edges(batch: Regions) -> torch.Tensor:
        is_edge_IRS = batch.get_pair_mask() & (torch.rand(batch.get_pair_mask().shape) < 0.05)
        return is_edge_IRS * torch.randint(1, len(PREDICATES), is_edge_IRS.shape)

    if relation not in ("spatial", "semantic"):
        return []
    paths = [shard.with_suffix(f".{relation}.parquet") for shard in regions]
    for shard, path in zip(regions, paths, strict=True):
        if not path.exists():
            with write_atomically(path) as temporary_path:
                if relation == "spatial":
                    label_spatial(shard, temporary_path, SpatialSettings())
                else:
                    store = RegionStore([shard], with_features=False)
                    write_graphs(temporary_path, store, sample_edges, PREDICATES, 256)
    return paths


def make_word_vectors() -> torch.Tensor:
    return 0.4 * torch.randn(len(VOCABULARY.words), VECTOR_WIDTH)


def write_training_files(directory: Path, examples: pa.Table) -> dict[str, Any]:
    """Return the file arguments of `train_model`, except for the input stores."""
    files = {
        n: directory / n for n in ("fit", "holdout", "vocabulary", "vectors", "model", "curve")
    }
    holdout_count = round(DataSettings().holdout * len(examples))
    write_table(files["holdout"], examples[:holdout_count], "examples")
    write_table(files["fit"], examples[holdout_count:], "examples")
    VOCABULARY.save(files["vocabulary"])
    save_file({"vectors": make_word_vectors()}, files["vectors"])
    return files


def make_examples(image_count: int, rng: np.random.Generator) -> pa.Table:
    """Match VQA v2: 3 or more questions per image, with a long tail, and 6.2 words per question."""
    count = QUESTION_COUNT * image_count // IMAGE_COUNTS["large"]
    image_weights = rng.gamma(0.4, size=image_count)
    question_counts = 3 + rng.multinomial(
        count - 3 * image_count, image_weights / image_weights.sum()
    )
    lengths = 3 + rng.poisson(3.2, count)
    word_weights = np.arange(1, WORD_COUNT + 1) ** -ZIPF_EXPONENT
    word_indices = rng.choice(WORD_COUNT, lengths.sum(), p=word_weights / word_weights.sum())
    words = pa.array(VOCABULARY.words).take(len(SPECIAL_TOKENS) + word_indices)
    sentences = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype("i4"), words)
    return pa.table(
        {
            "question_id": np.arange(count).astype(str),
            "image_id": np.repeat(np.arange(image_count), question_counts).astype(str),
            "question": pc.binary_join(sentences, " "),
            "target_answers": rng.integers(ANSWER_COUNT, size=(count, 2)).tolist(),
            "target_scores": [[1.0, 0.3]] * count,
        }
    )
