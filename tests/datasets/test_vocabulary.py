import json
import random
import string
from pathlib import Path

import pyarrow as pa
import pytest
from pydantic import TypeAdapter

from relvqa.datasets.build_vocabulary import build_vocabulary
from relvqa.datasets.vocabulary import SPECIAL_TOKENS, Vocabulary, split_words
from relvqa.io.files import write_table


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("红色的门在哪里\uff1f", "红 色 的 门 在 哪 里"),
        ("বিল, বালি, বেল?", "বিল বালি বেল"),
        ("किताब कहाँ है?", "किताब कहाँ है"),
        ("สีแดงที่ไหน", "สี แ ด ง ที่ ไ ห น"),
        ("このコーヒーはiPhone15の色", "こ の コーヒー は iphone15 の 色"),
        ("مَا لَوْنُ البابِ؟", "مَا لَوْنُ البابِ"),
        ("문은 무슨 색?", "문은 무슨 색"),
        ("What\N{ACUTE ACCENT}s the café's 🐱👍🏽©?", "what s the café 's 🐱 👍🏽"),
    ],
)
def test_words_follow_unicode_segmentation(text, expected):
    assert split_words(text) == expected.split()


def test_english_tokens_are_equal_in_both_versions():
    rng = random.Random(0)
    fragments = [*string.printable, *["n't", "'s", "'re", "'ll", "\u2019", " "] * 5, *"é½°™ñ"]
    for _ in range(3000):
        text = "".join(rng.choices(fragments, k=12))
        assert split_words(text, 2) == split_words(text, 1), text


def test_a_version_1_vocabulary_keeps_its_tokens():
    stored = {"words": [*SPECIAL_TOKENS, "红色的门", "ব", "ল"], "answers": ["a"]}
    Path("vocabulary").write_text(json.dumps({"format": "vocabulary", "version": 1, **stored}))
    embedded = TypeAdapter(Vocabulary).validate_python(stored)  # as a model card reads it
    for vocabulary in Vocabulary.load(Path("vocabulary")), embedded:
        assert vocabulary.split_words("红色的门 বিল") == ["红色的门", "ব", "ল"]
        assert vocabulary.encode(["红色的门 বিল"], 4).tolist() == [[2, 3, 4, 0]]


@pytest.mark.parametrize(
    ("questions", "token_limit"),
    [
        ([f"在这张照片的左边靠近窗户的那扇门是{color}色的吗" for color in "红蓝"], 56),
        ([f"ประตูที่อยู่ทางซ้ายของภาพนี้เป็นสี{color}" for color in ("แดง", "ขาว")], 56),
        ([f"{word} কোথায়?" for word in ("বিল", "বালি", "বেল")], 14),
        ([f"What does the sign {character} on the door mean?" for character in "红蓝"], 14),
    ],
)
def test_questions_that_differ_in_one_word_get_different_encodings(questions, token_limit):
    table, path = Path("questions"), Path("vocabulary")
    write_table(table, pa.table({"question": questions, "answer": questions}), "questions")
    build_vocabulary([table], [table], path, 1)
    tokens_QT = Vocabulary.load(path).encode(questions, max_words=14)
    assert tokens_QT.shape[1] == token_limit
    assert len({*map(tuple, tokens_QT)}) == len(questions)
