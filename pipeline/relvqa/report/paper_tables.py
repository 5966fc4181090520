"""Builds one of the papers' tables, with our scores and their confidence intervals.

N seeds, S scored questions.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from relvqa.evaluation.caveats import Labels, list_caveats, list_footnotes, read_bad_images
from relvqa.evaluation.results import create_scorer, read_answers_by_model
from relvqa.evaluation.statistics import (
    compare_scores,
    compute_confidence_interval,
    compute_seed_deviation,
)
from relvqa.report.formats import write_csv, write_latex, write_markdown
from relvqa.settings.datasets import DATASETS
from relvqa.settings.papers import Row, Table

# Questions in the official training split, and in the one that the paper reports.
OFFICIAL_QUESTION_COUNTS = {
    ("vqa2", "val"): (443_757, 214_354),
    ("vqa2plus", "test"): (443_757, 447_793),
    ("vqacp2", "test"): (438_183, 219_928),
    ("gqa", "testdev"): (943_000, 12_578),
}
GQA_METRICS = ["plausibility", "validity", "distribution"]
METHOD_NOTE = (
    "Accuracy is the mean over {seeds}. Intervals are 95%, from resampling the images, and "
    "include the variation between seeds if there are several. A gain is "
    "over the model named, on the same questions; p is from Welch's t-test between their seeds."
)


def build_table(
    training: Path,
    questions: Path,
    markdown: Path,
    csv: Path,
    latex: Path,
    table: Table,
    models: list[str],
    labels: Labels,
    answers: list[Path] | None = None,
    submission: Path | None = None,
    choices: Path | None = None,
    bad_images: list[Path] | None = None,
) -> None:
    """A split that only a test server can score has a `submission`, and no `answers`."""
    counts = [pq.read_metadata(path).num_rows for path in (training, questions)]
    is_comparable = is_complete(table, counts) and labels.get("scene_graphs") != "oracle"
    provenance = {**labels, "bad_images": read_bad_images(bad_images or [])}
    notes = [
        f"Scored on {table.dataset} {table.split}, {counts[1]:,} questions; data: {labels['data']}"
        + (f"; scene graphs: {labels['scene_graphs']}." if "scene_graphs" in labels else "."),
        *list_footnotes([provenance]),
    ]
    if answers:
        rows = [
            Row(["question only", *[""] * (len(table.headings) - 1)], "question", ""),
            *table.rows,
        ]
        row_metrics = _score_rows(
            rows, models, answers, DATASETS[table.dataset].source, questions, choices
        )
        seeds = len(answers) // len(models)
        notes.append(
            METHOD_NOTE.format(seeds=f"{seeds} seeds ± their deviation" if seeds > 1 else "1 seed")
        )
    else:
        rows, row_metrics = table.rows, [{"accuracy": None}] * len(table.rows)
        notes.append(f"Only the test server can score this. Send it {submission}.")
    if not is_comparable:
        notes.append("This is not the paper's complete data, so its figures are not shown.")
    records = [
        {**dict(zip(table.headings, row.labels, strict=True)), "model": row.model, **values}
        | ({"published": row.published} if is_comparable else {})
        for row, values in zip(rows, row_metrics, strict=True)
    ]
    caveats = ", ".join(caveat.label for caveat in list_caveats(provenance))
    write_csv(csv, [record | {"table_caveats": caveats} for record in records])
    cells = [_format_cells(record, table.headings) for record in records]
    column_names = [
        name for name in cells[0] if name == "Accuracy" or any(row[name] for row in cells)
    ]
    tables = [[{name: row[name] for name in column_names} for row in cells]]
    if table.is_grid:
        tables.insert(0, _format_grid(records[1:], table.headings))
    write_markdown(markdown, table.title, tables, notes)
    write_latex(latex, table.title, tables, notes)


def is_complete(table: Table, counts: list[int]) -> bool:
    """GQA's unbalanced questions only add to the counts."""
    official = OFFICIAL_QUESTION_COUNTS.get((table.dataset, table.split))
    return official is not None and all(np.greater_equal(counts, official))


def _score_rows(
    rows: list[Row],
    models: list[str],
    answers: list[Path],
    source: str,
    questions: Path,
    choices: Path | None,
) -> list[dict[str, Any]]:
    scorer = create_scorer(source, questions, choices)
    images, scores, metrics = scorer.get_scored_column("image_id"), {}, {}
    for model, runs in read_answers_by_model(answers, models, scorer):
        scores[model], metrics[model] = (
            np.array(list(map(scorer.compute_scores, runs))),
            scorer.compute_metrics(runs),
        )

    def score_row(row: Row) -> dict[str, Any]:
        scores_NS = scores[row.model]
        summary = scorer.summarize(scores_NS.mean(axis=0))
        by_answer_type = summary.get("by_answer_type", {})
        by_question_type = summary.get("by_question_type", {})
        gain = (
            compare_scores(scores_NS, scores[row.reference_model], images)
            if row.reference_model
            else {}
        )
        low, high = compute_confidence_interval(scores_NS, images) or (None, None)
        gain_low, gain_high = gain.get("interval") or (None, None)
        return {
            "accuracy": summary["accuracy"],
            "deviation": compute_seed_deviation(scores_NS),
            "low": low,
            "high": high,
            "over": row.reference_model,
            "gain": gain.get("gain"),
            "gain_low": gain_low,
            "gain_high": gain_high,
            "p": gain.get("p"),
            **{name: value for name, value in metrics[row.model].items() if name in GQA_METRICS},
            **{f"answer: {type_name}": value for type_name, value in by_answer_type.items()},
            **{f"question: {type_name}": value for type_name, value in by_question_type.items()},
        }

    return list(map(score_row, rows))


def _format_cells(record: dict[str, Any], headings: list[str]) -> dict[str, str]:
    cells = {name: record[name] for name in headings} | {"Accuracy": _format_accuracy(record)}
    if "published" in record:
        cells["Published"] = _format_number(record["published"])
    if "over" in record:
        cells["Interval"] = _format_interval(record["low"], record["high"], "")
        gain = (
            _format_number(record["gain"], "+"),
            _format_interval(record["gain_low"], record["gain_high"], "+"),
        )
        cells |= {"Over": record["over"], "Gain": " ".join(gain), "p": str(record["p"] or "")}
    breakdown = (name for name in record if name in GQA_METRICS or name.startswith("answer: "))
    return cells | {
        name.removeprefix("answer: "): _format_number(record[name]) for name in breakdown
    }


def _format_grid(records: list[dict[str, Any]], headings: list[str]) -> list[dict[str, str]]:
    """Use the paper's layout, with any published score in parentheses."""
    *leading, last = headings
    blank, lines = {record[last]: "" for record in records}, dict[tuple, dict[str, str]]()
    for record in records:
        start = {name: record[name] for name in leading}
        published = f" ({record['published']:.2f})" if record.get("published") else ""
        lines.setdefault((*start.values(),), start | blank)[record[last]] = (
            _format_accuracy(record) + published
        )
    return list(lines.values())


def _format_accuracy(record: dict[str, Any]) -> str:
    spread = "" if record.get("deviation") is None else f" ± {record['deviation']:.2f}"
    return _format_number(record["accuracy"]) + spread


def _format_number(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.2f}"


def _format_interval(low: float | None, high: float | None, sign: str) -> str:
    return "" if low is None else f"({low:{sign}.1f}, {high:{sign}.1f})"
