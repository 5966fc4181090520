"""Normalize object, attribute and predicate labels, and read label files."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from relvqa.datasets.vocabulary import normalize_text
from relvqa.errors import InputError
from relvqa.io.files import read_text

MAX_LABEL_COUNT = 2**15  # the region store stores label ids as int16
SEPARATOR = re.compile(r'[,;\t"]')  # including the quotes that a spreadsheet adds


@lru_cache(maxsize=2**18)
def normalize_label(text: str) -> str:
    return normalize_text(text).lower().rstrip(". ")


def normalize_labels(texts: Iterable[str]) -> list[str]:
    """Normalize `texts`, dropping duplicates and empty labels."""
    return list(dict.fromkeys(filter(None, map(normalize_label, texts))))


def read_synonyms(path: Path) -> list[list[str]]:
    """Return the normalized labels on each line of a text file."""
    return [
        normalize_labels(SEPARATOR.split(line)) for line in read_text(path).rstrip().splitlines()
    ]


def read_label_names(path: Path) -> list[str]:
    """Return one label per line; of comma-separated synonyms, the first."""
    lines = read_synonyms(path)
    if not 0 < len(lines) <= MAX_LABEL_COUNT:
        raise InputError(f"{path} must have 1 to {MAX_LABEL_COUNT} labels, but has {len(lines)}.")
    if [] in lines:
        line_number = lines.index([]) + 1
        raise InputError(f"{path}, line {line_number}: blank, but each line defines a label id.")
    return [synonyms[0] for synonyms in lines]
