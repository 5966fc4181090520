"""Scores, curves, the relation classifier and the gallery, in one page that needs no other file."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from relvqa.evaluation.caveats import list_caveats, list_footnotes
from relvqa.explain.annotations import get_color
from relvqa.explain.text import sanitize_text
from relvqa.io.files import read_document
from relvqa.report.curves import draw_curves
from relvqa.report.table import format_gain


def write_page(
    template: Path,
    results: list[Path],
    gains: Path,
    curves: list[Path],
    gallery: Path,
    page: Path,
    dataset: str,
    split: str,
    classifier: Path | None = None,
) -> None:
    """`template` is a directory with page.html. The ensemble's result is the last."""
    environment = Environment(
        loader=FileSystemLoader(template),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_sanitize_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"caveats": list_caveats, "gain": format_gain, "color": get_color}
    charts = {title: base64.b64encode(svg).decode() for title, svg in draw_curves(curves).items()}
    documents = [read_document(path, "result") for path in results]
    text = environment.get_template("page.html").render(
        dataset=dataset,
        split=split,
        results=documents,
        footnotes=list_footnotes(documents),
        gains=read_document(gains, "result")["gains"],
        charts=charts,
        classifier=classifier and read_document(classifier, "result"),
        gallery=read_document(gallery, "result"),
    )
    page.write_text(text + "\n", encoding="utf-8")


def _sanitize_value(value: Any) -> Any:
    """Autoescape leaves control characters alone. A macro's markup is a subclass of str."""
    return sanitize_text(value) if type(value) is str else value
