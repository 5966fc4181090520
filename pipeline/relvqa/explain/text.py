"""Sanitizes users' text for one line of a figure, a page or a table."""

import re

# Control characters, line separators, bidirectional overrides and surrogates.
UNPRINTABLE_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize_text(text: str) -> str:
    return UNPRINTABLE_PATTERN.sub("\N{REPLACEMENT CHARACTER}", re.sub(r"\s+", " ", text))


def to_single_line(text: str) -> str:
    return sanitize_text(text).strip()
