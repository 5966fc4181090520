import json
from pathlib import Path

import pyarrow as pa
import pytest

from relvqa.errors import InputError
from relvqa.evaluation import submission
from relvqa.io.files import write_table


def build_submission(ids, source="vqa2"):
    write_table(Path("q"), pa.table({"question_id": ["3", "1", "2"]}), "questions")
    answers = [{"x": "alone", "x+y": f"to {name}"} for name in ids]
    write_table(Path("a"), pa.table({"question_id": list(ids), "answers": answers}), "answers")
    submission.write_submission(Path("q"), Path("a"), Path("out"), source)
    return json.loads(Path("out").read_text())


def test_submission_has_the_full_ensembles_answers_in_question_order(monkeypatch):
    monkeypatch.setattr(submission, "CHUNK_ROWS", 2)
    assert build_submission("123") == [{"question_id": n, "answer": f"to {n}"} for n in (3, 1, 2)]
    assert build_submission("123", "gqa") == [
        {"questionId": n, "prediction": f"to {n}"} for n in "312"
    ]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ("12", "a lacks 1 .* such as 3"),
        ("1234", "q lacks 1 .* such as 4"),
        ("1232", "question 2 appears more than once"),
    ],
)
def test_answers_must_cover_each_question_once(ids, message):
    with pytest.raises(InputError, match=message):
        build_submission(ids)


def test_non_integer_ids_remain_strings():
    ids = ["7", "007", "q7"]
    write_table(Path("q"), pa.table({"question_id": ids}), "questions")
    write_table(Path("a"), pa.table({"question_id": ids, "answers": [{"x": "y"}] * 3}), "answers")
    submission.write_submission(Path("q"), Path("a"), Path("out"), "vqa2")
    assert [row["question_id"] for row in json.loads(Path("out").read_text())] == [7, "007", "q7"]
