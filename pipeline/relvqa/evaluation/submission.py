"""Writes a model's answers in the format of VQA's or GQA's test server."""

from pathlib import Path
from pkgutil import resolve_name

import msgspec

from relvqa.datasets.question_ids import find_matching_rows
from relvqa.evaluation.ensemble import read_subset, read_subset_names
from relvqa.io.files import CHUNK_ROWS, read_table
from relvqa.settings.datasets import SOURCES


def write_submission(questions: Path, answers: Path, submission: Path, source: str) -> None:
    """The servers reject a file with a missing, duplicate or extra question."""
    question_ids = read_table(questions, "questions", ["question_id"])["question_id"]
    answered_ids = read_table(answers, "answers", ["question_id"])["question_id"]
    rows = find_matching_rows(question_ids, questions, answered_ids, answers)
    predicted = read_subset(answers, read_subset_names(answers)[-1]).take(rows)
    make_record = resolve_name(str(SOURCES[source].submission))
    with submission.open("wb") as file:
        file.write(b"[")
        for start in range(0, len(question_ids), CHUNK_ROWS):
            columns = (
                column.slice(start, CHUNK_ROWS).to_pylist() for column in (question_ids, predicted)
            )
            records = list(map(make_record, *columns, strict=True))
            file.write(b"," * bool(start) + msgspec.json.encode(records)[1:-1])
        file.write(b"]\n")
