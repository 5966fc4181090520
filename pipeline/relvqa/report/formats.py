"""Writes tables as Markdown, LaTeX and CSV, escaping all text."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from relvqa.explain.text import to_single_line

Rows = Sequence[dict[str, Any]]
MARKDOWN_SPECIALS = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        character: f"{{{character}}}" for character in "[*"
    }  # at a row's start, these are options of the last \\
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "\N{REPLACEMENT CHARACTER}": "?",
    }
)
LATEX_LIGATURES = re.compile(r"([-',])(?=\1)")
FORMULA_PATTERN = re.compile(
    r"[\s\x00-\x1f\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]"
)  # also in full width


def write_markdown(path: Path, title: str, tables: Sequence[Rows], notes: Sequence[str]) -> None:
    def escape(text: str) -> str:
        return MARKDOWN_SPECIALS.sub(r"\\\g<0>", to_single_line(text))

    escaped = ([{escape(k): escape(v) for k, v in row.items()} for row in rows] for rows in tables)
    parts = (tabulate(rows, "keys", "github", disable_numparse=True) for rows in escaped)
    text = "\n\n".join([f"# {escape(title)}", *parts, *map(escape, notes)])
    path.write_text(text + "\n", encoding="utf-8")


def write_latex(path: Path, title: str, tables: Sequence[Rows], notes: Sequence[str]) -> None:
    """One table environment, which needs the package booktabs."""

    def escape(text: str) -> str:
        return LATEX_LIGATURES.sub(r"\g<0>{}", to_single_line(text).translate(LATEX_ESCAPES))

    def format_tabular(rows: Rows) -> str:
        heading, *body = (" & ".join(map(escape, line)) + r" \\" for line in _list_lines(rows))
        start = rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}"
        ends = [start, r"\toprule", heading, r"\midrule"], [r"\bottomrule", r"\end{tabular}"]
        return "\n".join([*ends[0], *body, *ends[1]])

    caption = escape(" ".join([f"{title}.", *notes]))
    body = "\n\n\\medskip\n".join(map(format_tabular, tables))
    text = (
        f"\\begin{{table*}}\n\\centering\\small\n{body}\n\\caption{{{caption}}}\n\\end{{table*}}\n"
    )
    path.write_text(text, encoding="utf-8")


def write_csv(path: Path, rows: Rows) -> None:
    """All text is quoted, for spreadsheets that also split at a semicolon or a tab."""

    def escape_formula(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and FORMULA_PATTERN.match(cell) else cell

    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_STRINGS)
        writer.writerows(map(escape_formula, line) for line in _list_lines(rows))


def _list_lines(rows: Rows) -> list[list[Any]]:
    return [list(rows[0]), *([*row.values()] for row in rows)]
