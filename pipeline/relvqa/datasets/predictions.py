"""Stream a model's answer probabilities for each question to and from Parquet."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from relvqa.errors import InputError
from relvqa.io.files import attach_header, read_table_header

ROWS_PER_READ = 256
# Lookup table indexed by bit pattern; several times faster than NumPy's conversion.
FLOAT16_TO_FLOAT32 = np.arange(2**16, dtype="u2").view("f2").astype("f4")


def write_predictions(
    path: Path, answers: list[str], batches: Iterable[tuple[pa.Array, np.ndarray]]
) -> None:
    """Write `batches`, each a pair of question ids and their probability rows."""
    row_type = pa.list_(pa.float16(), len(answers))
    schema = pa.schema({"question_id": pa.string(), "probabilities": row_type})
    schema = attach_header(schema, "predictions", answers=answers)
    with pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=False) as writer:
        for question_ids, probabilities_QA in batches:
            rows = pa.FixedSizeListArray.from_arrays(
                probabilities_QA.astype("f2").ravel(), type=row_type
            )
            writer.write_table(pa.table([question_ids, rows], schema=schema))


def read_answer_vocabulary(paths: list[Path]) -> list[str]:
    answers, *others = (read_table_header(path, "predictions")["answers"] for path in paths)
    if any(other != answers for other in others):
        raise InputError(f"{' and '.join(map(str, paths))} have different answer vocabularies.")
    return answers


def read_aligned_predictions(paths: list[Path]) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield batches of question ids and probabilities of shape (file, question, answer)."""
    readers = [pq.ParquetFile(path, pre_buffer=False).iter_batches(ROWS_PER_READ) for path in paths]
    for batches in zip(*readers, strict=True):
        question_ids = batches[0]["question_id"]
        if any(batch["question_id"] != question_ids for batch in batches):
            raise InputError(f"{' and '.join(map(str, paths))} answer different questions.")
        float16_values = np.array(
            [batch["probabilities"].flatten().to_numpy() for batch in batches]
        )
        float32_values = FLOAT16_TO_FLOAT32[float16_values.view("u2")]
        yield question_ids.to_pylist(), float32_values.reshape(len(paths), len(question_ids), -1)
