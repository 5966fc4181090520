"""Read a custom dataset's CSV or JSON Lines file into one questions table per split."""

import ast
import csv
import io
import json
import logging
import posixpath
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from relvqa.datasets.answers import compute_vqa_accuracy, get_answer_type
from relvqa.datasets.own_images import resolve_images
from relvqa.datasets.own_split import assign_split_keys
from relvqa.datasets.partitioning import hash_to_unit_interval
from relvqa.datasets.vocabulary import (
    find_question_error,
    normalize_text,
    sort_by_frequency,
    split_words,
)
from relvqa.errors import InputError
from relvqa.io.files import read_json, read_text, write_table

log = logging.getLogger(__name__)

FIELD_NAMES = {"image", "question", "answer", "answers", "split", "question_type"}
SPLIT_ALIASES = {"train": "train", "training": "train", "test": "test"} | dict.fromkeys(
    ["val", "valid", "validation", "dev"], "val"
)
MAX_RECORD_LENGTH = 1_000_000  # in characters
MAX_HEADER_LINE = 20
FULL_CREDIT_VOTE_COUNT = 3  # matching answers needed for a score of 1, as in VQA
VQA_VOTE_COUNT = 10  # a list of at least this many answers is scored by VQA's formula
QUESTION_SCHEMA = pa.schema(
    {
        **dict.fromkeys(["question_id", "image_id", "question", "answer"], pa.string()),
        "accepted": pa.list_(pa.string()),
        "credits": pa.list_(pa.float32()),
        **dict.fromkeys(["answer_type", "question_type", "split_key"], pa.string()),
    }
)
FieldPairs = list[tuple[str, Any]]
Row = dict[str, Any]


class Example(NamedTuple):
    image: str
    question: str
    answers: list[str]
    vote_count: int  # including blank answers
    split: str | None
    question_type: str


def read_own(
    questions: Path,
    images: Path,
    train: Path,
    val: Path,
    test: Path,
    val_fraction: float,
    directory_name: str,
    split_keys: Path | None = None,
) -> None:
    """Without val rows, `val_fraction` of the training images become val.

    `directory_name`, that of `images`, is a parameter because cache keys omit an input's name.
    """
    examples = _read_examples(questions)
    # Merge answers that differ only in case into their most frequent form.
    ranked_answers = sort_by_frequency(answer for example in examples for answer in example.answers)
    canonical_answers = {answer.casefold(): answer for answer in reversed(ranked_answers)}
    resolved = resolve_images({example.image for example in examples}, images, directory_name)
    keys = assign_split_keys(
        (resolved[example.image] for example in examples if example.split in (None, "train")),
        read_json(split_keys, dict[str, str]) if split_keys else {},
    )
    has_val = any(example.split == "val" for example in examples)
    rows: dict[str, list[Row]] = {"train": [], "val": [], "test": []}
    for question_number, example in enumerate(examples, 1):
        image_id, content_id = resolved[example.image]
        split, key = example.split or "train", keys.get(content_id, image_id)
        if split == "train" and not has_val and hash_to_unit_interval(key, "val") < val_fraction:
            split = "val"
        image = {"image_id": image_id, "content_id": content_id, "split_key": key}
        rows[split].append(_build_row(question_number, example, canonical_answers) | image)
    if not rows["train"] or not rows["val"]:
        raise InputError(f"{questions} has too few images for both a train and a val split.")
    _write_splits(questions, rows, {"train": train, "val": val, "test": test})


def _write_splits(questions: Path, rows: dict[str, list[Row]], tables: dict[str, Path]) -> None:
    """Exclude the training rows that repeat a val or test row, and record the overlap."""
    training = _exclude_duplicates(rows["train"], rows["val"] + rows["test"])
    excluded_count = len(rows["train"]) - len(training)
    if not training:
        raise InputError(
            f"{questions} has no row to train on: all {excluded_count} training rows repeat the "
            "image and question of a val or test row."
        )
    if excluded_count:
        log.warning("Excluded %d training rows that repeat a val or test row.", excluded_count)
    training_images = {row["content_id"] for row in training}
    for split, split_rows in (rows | {"train": training}).items():
        overlap = {
            "excluded_training_rows": excluded_count,
            "images_also_in_training": len(
                training_images & {row["content_id"] for row in split_rows}
            ),
        }
        table = pa.Table.from_pylist(split_rows, QUESTION_SCHEMA)
        write_table(tables[split], table, "questions", overlap=overlap)


def _exclude_duplicates(training: list[Row], evaluation: list[Row]) -> list[Row]:
    """A duplicate has the same image content and the same tokens, regardless of its answer."""
    evaluation_images = {row["content_id"] for row in evaluation}
    evaluation_keys = {(row["content_id"], *split_words(row["question"])) for row in evaluation}
    return [
        row
        for row in training
        if row["content_id"] not in evaluation_images
        or (row["content_id"], *split_words(row["question"])) not in evaluation_keys
    ]


def _build_row(question_number: int, example: Example, canonical_answers: dict[str, str]) -> Row:
    counts = Counter(canonical_answers[answer.casefold()] for answer in example.answers)
    [(answer, max_count)] = counts.most_common(1)
    if example.vote_count >= VQA_VOTE_COUNT:
        credits = [compute_vqa_accuracy(count, example.vote_count) for count in counts.values()]
    else:
        credits = [
            min(1, count / min(FULL_CREDIT_VOTE_COUNT, max_count)) for count in counts.values()
        ]
    return {
        "question_id": str(question_number),
        "question": example.question,
        "answer": answer,
        "accepted": list(counts),
        "credits": credits,
        "answer_type": get_answer_type(answer),
        "question_type": example.question_type,
    }


def _read_examples(path: Path) -> list[Example]:
    lines = io.StringIO(read_text(path), newline=None).readlines()
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    examples: list[Example] = []
    line_number = [0]  # updated by _iterate_lines, for error messages
    try:
        for pairs in (_parse_json_records if is_json else _parse_csv_records)(
            _iterate_lines(lines, line_number)
        ):
            examples.append(_parse_example(pairs))
            if (examples[-1].split is None) != (examples[0].split is None):
                raise ValueError("some rows have a split and others have none")
    except (ValueError, csv.Error, RecursionError) as error:
        raise InputError(f"{path}, line {line_number[0]}: {error}.") from None
    if not examples:
        raise InputError(f"{path} has no rows under a header with image, question and answer.")
    return examples


def _iterate_lines(lines: list[str], line_number: list[int]) -> Iterator[str]:
    for line_number[0], line in enumerate(lines, 1):
        if len(line) > MAX_RECORD_LENGTH:
            raise ValueError(f"the line has more than {MAX_RECORD_LENGTH:,} characters")
        yield line


def _parse_json_records(lines: Iterator[str]) -> Iterator[FieldPairs]:
    for line in filter(str.strip, lines):
        if not line.lstrip().startswith("{"):
            raise ValueError("expected one JSON object on each line")
        try:  # numbers keep their source text
            yield json.loads(line, object_pairs_hook=list, parse_int=str, parse_float=str)
        except json.JSONDecodeError as error:
            raise ValueError(f"{error.msg.lower()} at column {error.colno}") from None


def _parse_csv_records(lines: Iterator[str]) -> Iterator[FieldPairs]:
    csv.field_size_limit(MAX_RECORD_LENGTH)
    header_candidates = (
        (next(csv.reader([line], delimiter=separator)), separator)
        for line in islice(lines, MAX_HEADER_LINE)
        for separator in ",;\t"
    )
    header, separator = next((pair for pair in header_candidates if _is_header(pair[0])), ([], ","))
    for cells in csv.reader(lines if header else [], delimiter=separator, strict=True):
        if any(map(str.strip, cells[len(header) :])):
            raise ValueError(
                f"the row has more cells than the header; quote text that contains {separator}"
            )
        if any(map(str.strip, cells)) and not _is_header(cells):  # concatenated files repeat it
            yield list(zip(header, cells, strict=False))


def _is_header(cells: list[str]) -> bool:
    return {"image", "question"} <= {*map(_normalize_field_name, cells)}


@lru_cache
def _normalize_field_name(name: str) -> str:
    return normalize_text(name.lstrip("\ufeff")).lower().replace(" ", "_")


def _parse_example(pairs: FieldPairs) -> Example:
    fields: dict[str, Any] = {}
    for name, value in ((_normalize_field_name(name), value) for name, value in pairs):
        if name in fields:
            raise ValueError(f"{name} appears twice")
        if name in FIELD_NAMES:
            fields[name] = value
    image, question, split, question_type = (
        _parse_text(name, fields.get(name))
        for name in ("image", "question", "split", "question_type")
    )
    votes = _parse_answers(fields)
    answers = [vote for vote in votes if vote]
    for name, is_present in ("image", image), ("question", question), ("answer", answers):
        if not is_present:
            raise ValueError(f"the row has no {name}")
    if error := find_question_error(question):
        raise ValueError(f"the question {error}")
    if split and split.lower() not in SPLIT_ALIASES:
        raise ValueError(f"the split is {split[:40]!r}, not train, val or test")
    image = posixpath.normpath(unicodedata.normalize("NFC", image).replace("\\", "/"))
    question_type = question_type or split_words(question)[0]
    return Example(
        image, question, answers, len(votes), SPLIT_ALIASES.get(split.lower()), question_type
    )


def _parse_answers(fields: dict[str, Any]) -> list[str]:
    """`answers` is a list, a Python list literal as pandas writes it, or a |-separated string."""
    values = fields.get("answers") or []
    if isinstance(values, str):
        values = _parse_list(values) if values.strip()[:1] == "[" else values.split("|")
    if not isinstance(values, list):
        raise ValueError("answers is not a list")
    answers = [_parse_text("an answer", answer) for answer in values]
    votes = answers if any(answers) else [_parse_text("answer", fields.get("answer"))]
    return [" ".join(unicodedata.normalize("NFC", answer).split()) for answer in votes]


def _parse_list(cell: str) -> list[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes such as \d
            items = ast.literal_eval(cell.strip())
        return [str(item) if type(item) in (int, float) else item for item in items]
    # The parser reports excessive nesting as MemoryError or RecursionError.
    except (SyntaxError, TypeError, ValueError, OverflowError, MemoryError, RecursionError):
        raise ValueError("answers is not a list of quoted strings") from None


def _parse_text(name: str, value: Any) -> str:
    if not isinstance(value, str | None):
        excerpt = json.dumps(value, default=str, skipkeys=True)[:40]
        raise ValueError(f"{name} must be a string, but is {excerpt}")
    return (value or "").encode().decode().strip()  # encode() rejects lone surrogates
