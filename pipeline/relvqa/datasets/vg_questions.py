"""Read Visual Genome's questions about COCO training images, to augment VQA v2."""

from collections.abc import Sequence
from itertools import batched, chain
from pathlib import Path

import msgspec
import pyarrow as pa

from relvqa.datasets.answers import normalize_answer
from relvqa.datasets.visual_genome import ImageRecord, Record
from relvqa.errors import InputError
from relvqa.io.files import CHUNK_ROWS, read_image_ids, read_json, stream_list, write_batches


class QaPair(msgspec.Struct, gc=False):
    qa_id: int
    question: str
    answer: str


class QaRecord(Record):
    qas: list[QaPair]


def read_vg_questions(pairs: Path, image_data: Path, training: list[Path], table: Path) -> None:
    """Rows use COCO image ids, so they reuse the regions extracted for VQA v2."""
    training_ids = read_image_ids(*training)
    coco_ids = {
        image.image_key: str(image.coco_id) for image in read_json(image_data, list[ImageRecord])
    }
    rows = (
        (f"vg{pair.qa_id}", coco_id, pair.question, answer)
        for record in stream_list(pairs, QaRecord)
        if (coco_id := coco_ids.get(record.image_key)) in training_ids
        for pair in record.qas
        if (answer := normalize_answer(pair.answer))
    )
    if not (first_row := next(rows, None)):
        raise InputError(
            f"{pairs} has no questions about the training images, matched by coco_id in "
            f"{image_data}. Set data.vg_questions to false."
        )
    write_batches(
        table, map(_build_table, batched(chain([first_row], rows), CHUNK_ROWS)), "questions"
    )


def _build_table(rows: Sequence[tuple[str, str | None, str, str]]) -> pa.Table:
    names = "question_id", "image_id", "question", "answer"
    columns: dict[str, object] = dict(
        zip(names, map(pa.array, zip(*rows, strict=True)), strict=True)
    )
    columns["accepted"] = [[answer] for *_, answer in rows]
    columns["credits"] = pa.array([[1]] * len(rows), pa.list_(pa.float32()))
    return pa.table(columns)
