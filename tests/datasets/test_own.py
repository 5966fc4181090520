import csv
import json
import random
from pathlib import Path

import pytest

from relvqa.datasets.own import read_own
from relvqa.errors import InputError
from relvqa.evaluation.results import create_scorer
from relvqa.io.files import read_table

PLAIN_CSV = (
    'image,question,answer,split\na.jpg,"Who, pray?",None,train\n'
    "b.jpg,Où?,007,val\nc.jpg,Why,NA,val\n"
)
CSV_VARIANTS = {
    "BOM and CRLF": "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
    "CR line endings": PLAIN_CSV.replace("\n", "\r"),
    "semicolons": PLAIN_CSV.replace(",", ";").replace('"Who; pray?"', "Who, pray?"),
    "blank rows": PLAIN_CSV.replace("\n", "\n\n,,,\n"),
    "title": 'My "questions,,,\n\n' + PLAIN_CSV,
    "other case": PLAIN_CSV.replace("image,question,answer,", " Image,QUESTION ,Answer,").replace(
        "val", "Validation"
    ),
    "more columns": "".join(
        f"{index or ''},{line},\n" for index, line in enumerate(PLAIN_CSV.splitlines())
    ),
    "relative paths": PLAIN_CSV.replace("a.jpg", ".\\a.jpg"),
}


def read_splits(text, name="q.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    splits = [Path(split) for split in ("train", "val", "test")]
    Path("photos").mkdir(exist_ok=True)
    read_own(Path(name), Path("photos"), *splits, val_fraction=0.3, directory_name="photos")
    return [read_table(split, "questions").to_pylist() for split in splits]


def test_answers_remain_strings():
    train, val, _ = read_splits(PLAIN_CSV)
    assert [row["answer"] for row in train + val] == ["None", "007", "NA"]
    assert [row["question"] for row in train + val] == ["Who, pray?", "Où?", "Why"]


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_dialects_and_encodings_are_equivalent(variant):
    assert (
        read_splits(CSV_VARIANTS[variant])
        == read_splits(PLAIN_CSV)
        == read_splits(PLAIN_CSV, encoding="utf-16")
    )


@pytest.mark.parametrize("seed", range(10))
def test_random_text_round_trips_and_splits_have_disjoint_images(seed):
    rng = random.Random(seed)
    rows = [
        {
            "image": f"{rng.randrange(30)}.png",
            "question": "".join(rng.choices('a,;\t"\n猫\u2028=', k=9)).join("<z"),
            "answer": rng.choice(["=1+1", "1.50", "nan", "a|b", "[x]"]),
        }
        for _ in range(90)
    ]
    with Path("q.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=rng.choice(",;\t"))
        writer.writeheader()
        writer.writerows(rows)
    train, val, _ = tables = read_splits(Path("q.csv").read_text())
    assert tables == read_splits(
        "\n".join(json.dumps(row, ensure_ascii=False) for row in rows), "q.jsonl"
    )
    actual = sorted(train + val, key=lambda row: int(row["question_id"]))
    assert [(row["image_id"], row["question"], row["answer"]) for row in actual] == [
        (*row.values(),) for row in rows
    ]
    assert not {row["image_id"] for row in train} & {row["image_id"] for row in val}


def test_several_answers_are_alternatives_or_votes():
    cells = "Red|dark red", "\"['red', 'red', 'red', 'red', 2]\""
    lines = [
        "image,question,answers,split",
        "a,Q,red,train",
        *(f"b,Q,{cell},val" for cell in cells),
    ]
    read_splits("\n".join(lines))
    scorer = create_scorer("own", Path("val"))
    assert scorer.compute_scores(["red", "red"]).tolist() == [1, 1]
    assert scorer.compute_scores(["dark red", "2"]).tolist() == pytest.approx([1, 1 / 3])
    assert scorer.compute_scores(["blue", "dark red"]).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([*"abcdefghij"], [0.3] * 10),
        ([*"abcdefghi", ""], [0.3] * 9),
        ([*"aaaabbbccd"], [1, 0.9, 0.6, 0.3]),
        ([*"aabbccddee"], [0.6] * 5),
    ],
)
def test_ten_answers_score_as_in_vqa(answers, expected):
    rows = [
        {"image": split, "question": "Q", "answers": answers, "split": split}
        for split in ("train", "val")
    ]
    [train], [val], _ = read_splits("\n".join(map(json.dumps, rows)), "q.jsonl")
    assert train["credits"] == val["credits"] == pytest.approx(expected)


def test_answers_that_differ_in_a_combining_mark_stay_distinct():
    answers = ["বিল", "বেল", "ไม่", "ไม้", "か", "が", "عَلَم", "عِلْم"]
    train, _, _ = read_splits(
        PLAIN_CSV + "".join(f"a.jpg,বিল কোথায়?,{text},train\n" for text in answers)
    )
    assert [(row["answer"], row["question_type"]) for row in train[1:]] == [
        (answer, "বিল") for answer in answers
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "[" + "-" * 50_000 + "]",
        "[" + "-" * 50_000 + "1]",
        "[" + "1+" * 50_000 + "1]",
        "[" + "a." * 50_000 + "a]",
        "[" * 50_000,
        "[0x" + "f" * 50_000 + "]",
        "[" + "9" * 400 + "+1j]",
        "[{[]: 1}]",
        "['\0']",
    ],
    ids=lambda cell: ascii(cell[:4] + cell[-4:]),
)
def test_unparsable_answers_cell_reports_its_line(cell):
    with pytest.raises(InputError, match="line 2: answers is not a list of quoted strings"):
        read_splits(f"image,question,answers\na,Q,{cell}")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.csv", "picture,question,answer\na,b,c", "no rows under a header with image"),
        (
            "q.csv",
            PLAIN_CSV + "d.jpg,Who, pray?,me,val",
            "line 5: the row has more cells than the header",
        ),
        ("q.csv", PLAIN_CSV + "d.jpg,Who?,,val", "line 5: the row has no answer"),
        ("q.csv", PLAIN_CSV + "d.jpg,Who?,me,", "line 5: some rows have a split"),
        ("q.csv", PLAIN_CSV + "d.jpg,Who?,me,later", "line 5: the split is 'later'"),
        ("q.csv", PLAIN_CSV + 'd.jpg,"Who?,me,val', "line 5: unexpected end of data"),
        ("q.csv", "image,question,answer,Answer\na,b,c,d", "line 2: answer appears twice"),
        ("q.csv", "image,question,answer\na,b,c", "too few images"),
        (
            "q.csv",
            PLAIN_CSV + "x" * 1_000_001,
            "line 5: the line has more than 1,000,000 characters",
        ),
        ("q.csv", PLAIN_CSV + "d.jpg, ,me,val", "line 5: the row has no question"),
        ("q.csv", PLAIN_CSV + "d.jpg,?\u200b,me,val", "line 5: the question has no words"),
        (
            "q.csv",
            PLAIN_CSV + f"d.jpg,{'x' * 1001},me,val",
            "line 5: the question is longer than 1000",
        ),
        ("q.csv", PLAIN_CSV + "d.jpg,Who?,me," + "x" * 9999, "line 5: the split is 'x{40}', not"),
        ("q.jsonl", '{"image": "a", "question": null, "answer": "c"}', "the row has no question"),
        ("q.jsonl", '{"answers": ' + "[" * 500_000, "line 1: "),
        ("q.jsonl", '\n{"image": "a", "question": "b"', "line 2: expecting"),
        ("q.jsonl", '[{"image": "a"}]', "line 1: expected one JSON object on each line"),
        ("q.jsonl", '{"image": "a", "question": "b", "answer": true}', "answer must be a string"),
        ("q.jsonl", '{"image": "a", "question": "\\ud83d", "answer": "c"}', "line 1: .*surrogates"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_input_reports_its_line_and_cause(name, text, message):
    with pytest.raises(InputError, match=message):
        read_splits(text, name)
