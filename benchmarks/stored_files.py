"""Random artifacts of the stages that are too slow to run at full size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from synthetic import VOCABULARY

from relvqa.datasets.predictions import write_predictions
from relvqa.io.files import read_table, write_table
from relvqa.regions.store import Extractor, ImageRegions, write_shard

REGION_COUNT, LABEL_COUNT, BATCH_SIZE = 100, 1600, 256


def write_detections(path: Path, image_count: int, rng: np.random.Generator) -> None:
    """Write the maximum region count for each image, with confidence 1 and narrow features."""
    names = [f"word{n}" for n in range(LABEL_COUNT)]

    def make_regions(index: int) -> ImageRegions:
        labels, attributes = (LABEL_COUNT ** rng.random((2, REGION_COUNT))).astype(int) - 1
        corners = np.sort(rng.uniform(0, (640, 480), (REGION_COUNT, 2, 2)), axis=1)
        arrays = {"labels": labels, "attributes": attributes, "boxes": corners.reshape(-1, 4)}
        confidences = dict.fromkeys(
            ["label_confidences", "attribute_confidences"], np.ones(REGION_COUNT)
        )
        features = np.zeros((REGION_COUNT, 8))
        return ImageRegions(str(index), (640, 480), arrays | confidences | {"features": features})

    write_shard(path, Extractor("random", 8, names, names), map(make_regions, range(image_count)))


def copy_graphs(shard: Path, copy_count: int) -> list[Path]:
    """Write `copy_count` copies of `shard`, each with distinct graph ids."""
    table = read_table(shard, "symbolic_graphs")
    paths = [shard.with_suffix(f".{index}.parquet") for index in range(copy_count)]
    for path in paths:
        ids = pc.binary_join_element_wise(table["id"], path.stem, " ")
        write_table(path, table.set_column(0, "id", ids), "symbolic_graphs")
    return paths


def write_member_predictions(path: Path, questions: Path, rng: np.random.Generator) -> None:
    """Write probabilities from logits that all members share, plus independent noise."""
    ids = pq.read_table(questions, columns=["question_id"])["question_id"].combine_chunks()
    shape = BATCH_SIZE, len(VOCABULARY.answers)
    weights = np.exp(np.random.default_rng(0).normal(0, 4, shape) + rng.normal(0, 1, shape))
    probabilities = (weights / weights.sum(axis=1, keepdims=True)).astype("f2")

    def iterate_batches() -> Iterator[tuple[pa.Array, np.ndarray]]:
        for start in range(0, len(ids), BATCH_SIZE):
            batch_ids = ids[start : start + BATCH_SIZE]
            yield batch_ids, probabilities[: len(batch_ids)]

    write_predictions(path, [f"word{n}" for n in range(shape[1])], iterate_batches())


def write_answers(path: Path, questions: Path, subset_count: int) -> None:
    """Write a table in the format of combine_models' output."""
    ids = read_table(questions, "questions", ["question_id"])["question_id"]
    column = pa.array(VOCABULARY.answers).take(np.arange(len(ids)) % 100)
    answers = pa.StructArray.from_arrays(
        [column] * subset_count, list(map(str, range(subset_count)))
    )
    write_table(path, pa.table({"question_id": ids, "answers": answers}), "answers")
