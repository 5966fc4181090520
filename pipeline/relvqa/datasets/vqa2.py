"""Read the questions and annotations of VQA v2 and VQA-CP v2 into the questions table."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Annotated

import msgspec
import pyarrow as pa

from relvqa.datasets.answers import compute_vqa_accuracy, normalize_answer
from relvqa.datasets.gqa import UNKNOWN_TYPE
from relvqa.datasets.images import parse_image_id
from relvqa.datasets.question_ids import (
    Id,
    check_unique_ids,
    find_matching_rows,
    index_by_question_id,
)
from relvqa.io.files import CHUNK_ROWS, read_json, stream_list, write_table


class Question(msgspec.Struct, gc=False):
    question_id: Id
    image_id: Id
    question: str


class HumanAnswer(msgspec.Struct, gc=False):
    answer: str


class Annotation(msgspec.Struct, gc=False):
    question_id: Id
    answers: Annotated[list[HumanAnswer], msgspec.Meta(min_length=1)]
    # Other datasets use this format without these fields, which accuracy does not depend on.
    question_type: str | None = None
    answer_type: str | None = None
    multiple_choice_answer: str | None = None


class Prediction(msgspec.Struct, gc=False):
    question_id: Id
    answer: str


def make_prediction(question_id: str, answer: str) -> Prediction:
    """VQA's server expects integers. An id such as "007" or "q1" can only have been a string."""
    is_integer = re.fullmatch(r"0|-?[1-9][0-9]*", question_id)
    return Prediction(int(question_id) if is_integer else question_id, answer)


def read_vqa2(questions: Path, table: Path, annotations: Path | None = None) -> None:
    """The test splits have no annotations, and VQA-CP's files are top-level JSON arrays."""
    records = stream_list(questions, Question, "questions")
    question_table = pa.concat_tables(map(_build_question_table, batched(records, CHUNK_ROWS)))
    check_unique_ids(question_table["question_id"], questions)
    if not annotations:
        write_table(table, question_table, "questions")
        return
    answer_table = pa.concat_tables(
        map(_build_answer_table, batched(_stream_annotations(annotations), CHUNK_ROWS))
    )
    rows = find_matching_rows(
        question_table["question_id"], questions, answer_table["question_id"], annotations
    )
    answer_table = answer_table.drop_columns("question_id").take(rows)
    write_table(
        table, pa.table(_get_columns(question_table) | _get_columns(answer_table)), "questions"
    )


def _build_question_table(rows: Sequence[Question]) -> pa.Table:
    return pa.table(
        {
            "question_id": [str(row.question_id) for row in rows],
            "image_id": [parse_image_id(str(row.image_id)) for row in rows],
            "question": [row.question for row in rows],
        }
    )


def _build_answer_table(rows: Sequence[Annotation]) -> pa.Table:
    answers, accepted, credits = [], [], []
    for row in rows:
        counts = Counter([normalize_answer(human.answer) for human in row.answers])
        choice = row.multiple_choice_answer
        answers.append(counts.most_common(1)[0][0] if choice is None else normalize_answer(choice))
        accepted.append(list(counts))
        credits.append([compute_vqa_accuracy(count, len(row.answers)) for count in counts.values()])
    training_columns = {
        "answer": answers,
        "accepted": accepted,
        "credits": pa.array(credits, pa.list_(pa.float32())),
    }
    return pa.table(training_columns | _get_columns(build_annotation_table(rows)))


def _get_columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def _stream_annotations(path: Path) -> Iterator[Annotation]:
    return stream_list(path, Annotation, "annotations")


def read_annotations(path: Path) -> dict[str, Annotation]:
    return index_by_question_id(
        ((str(row.question_id), row) for row in _stream_annotations(path)), path
    )


def read_predictions(path: Path) -> list[tuple[str, str]]:
    """Return (question id, answer) pairs from a file in the test server's format."""
    return [(str(row.question_id), row.answer) for row in read_json(path, list[Prediction])]


def build_annotation_table(annotations: Iterable[Annotation]) -> pa.Table:
    """Return the columns that scoring reads."""
    rows = list(annotations)
    return pa.table(
        {
            "question_id": [str(row.question_id) for row in rows],
            "answers": [[human.answer for human in row.answers] for row in rows],
            "answer_type": [row.answer_type or UNKNOWN_TYPE for row in rows],
            "question_type": [row.question_type or UNKNOWN_TYPE for row in rows],
        }
    )
