"""Files with more than CHUNK_ROWS rows."""

import random
from pathlib import Path

import pytest
from tests.builders import make_annotation, write_json

from relvqa.datasets.build_vocabulary import build_vocabulary
from relvqa.datasets.gqa import read_choices, read_gqa
from relvqa.datasets.targets import build_targets
from relvqa.datasets.vocabulary import SPECIAL_TOKENS, UNKNOWN_INDEX, Vocabulary, split_words
from relvqa.datasets.vqa2 import read_vqa2
from relvqa.errors import InputError
from relvqa.io.files import CHUNK_ROWS, read_table

ROW_COUNT = CHUNK_ROWS + 2
TABLE = Path("table")


def test_targets_stay_aligned_with_questions_across_chunks():
    questions = [
        {"question_id": index, "image_id": index // 50, "question": "A b"}
        for index in range(ROW_COUNT)
    ]
    questions[-1]["question"] = "b c"
    annotations = [
        make_annotation(index, [str(index % 7)] * 4) for index in reversed(range(ROW_COUNT))
    ]
    read_vqa2(write_json("q.json", questions), TABLE, write_json("a.json", annotations))
    build_vocabulary([TABLE], [TABLE], Path("v"), 1)
    vocabulary = Vocabulary.load(Path("v"))
    assert vocabulary.words == [*SPECIAL_TOKENS, "b", "a", "c"]
    build_targets([TABLE], Path("v"), Path("fit"), Path("holdout"), 0.5)
    rows = [
        row for name in ("fit", "holdout") for row in read_table(Path(name), "examples").to_pylist()
    ]
    actual = {int(row["question_id"]): vocabulary.answers[row["target_answers"][0]] for row in rows}
    assert len(rows) == ROW_COUNT
    assert actual == {index: str(index % 7) for index in range(ROW_COUNT)}


def test_duplicate_annotation_is_reported():
    questions = write_json("q.json", [{"question_id": 1, "image_id": 1, "question": ""}])
    with pytest.raises(InputError, match=r"a\.json: question 1 appears more than once"):
        read_vqa2(questions, TABLE, write_json("a.json", [make_annotation(1, ["a"])] * 2))


def test_gqa_accepts_a_balanced_question_in_the_first_chunk_only():
    question = {"imageId": "1", "question": "", "answer": "a"}
    records = {index: question | {"isBalanced": index == 0} for index in range(ROW_COUNT)}
    read_gqa([write_json("q.json", records)], TABLE)
    assert read_table(TABLE, "questions")["question_id"].to_pylist() == list(map(str, records))


def test_equal_gqa_choices_are_interned():
    choices = {"valid": ["red", "tan"], "plausible": ["red"]}
    first, second = read_choices(write_json("c.json", {"1": choices, "2": choices})).values()
    assert first.valid == ("red", "tan")
    assert first.valid is second.valid


def test_chunked_encoding_matches_split_words():
    rng = random.Random(0)
    fragments = [*"aAΣ'?-\t\n \xa0\u0301\u2019\ufb01\udc80猫", "n't", "'s", "is", " ", " "]
    texts = ["".join(rng.choices(fragments, k=rng.randrange(12))) for _ in range(997)]
    words = SPECIAL_TOKENS + sorted({word for text in texts[:500] for word in split_words(text)})
    word_indices = {word: index for index, word in enumerate(words)}
    rows = [[word_indices.get(word, UNKNOWN_INDEX) for word in split_words(text)] for text in texts]
    expected = [[*(row or [UNKNOWN_INDEX]), 0, 0][:3] for row in rows]
    repeat_count = ROW_COUNT // len(texts) + 1
    assert (
        Vocabulary(words, [], 2).encode(texts * repeat_count, 3).tolist() == expected * repeat_count
    )
