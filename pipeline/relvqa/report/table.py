"""Writes the results as a plain-text table."""

from pathlib import Path
from typing import Any

from tabulate import tabulate

from relvqa.evaluation.caveats import list_caveats, list_footnotes
from relvqa.explain.text import to_single_line
from relvqa.io.files import read_document

MAX_QUESTION_TYPES = 6  # VQA v2 has 65, which fit no terminal


def tabulate_results(results: list[Path], gains: Path, table: Path) -> None:
    documents = {path.stem: read_document(path, "result") for path in results}
    comparisons = read_document(gains, "result")
    text = _format_table(documents, comparisons["gains"])
    if ablations := comparisons.get("ablations"):
        rows = [[f"{row['model']} over {row['over']}", format_gain(row)] for row in ablations]
        rows.insert(0, ["ablation", "gain (95% interval)"])
        text += "\n\n" + tabulate(
            rows, tablefmt="plain", colalign=["left", "right"], disable_numparse=True
        )
    if footnotes := list_footnotes(documents.values()):
        text = "\n".join([text, "", *footnotes])
    table.write_text(text + "\n", encoding="utf-8")


def _format_table(results: dict[str, dict[str, Any]], gains: dict[str, Any]) -> str:
    first = next(iter(results.values()))  # all are on the same questions
    type_count = len(first.get("by_question_type", {}))
    breakdown = "by_question_type" if 0 < type_count <= MAX_QUESTION_TYPES else "by_answer_type"
    types = sorted(first.get(breakdown, {}))
    rows = [["result", "data", "accuracy", "gain (95% interval)", *types]]
    for name, result in sorted(results.items(), key=lambda item: item[1]["accuracy"]):
        data = ", ".join([result["data"], *(caveat.label for caveat in list_caveats(result))])
        cells = [f"{result[breakdown][type_name]:.2f}" for type_name in types]
        gain = format_gain(gains[result["model"]]) if result["model"] in gains else "-"
        rows.append([name, data, f"{result['accuracy']:.2f}", gain, *cells])
    alignments = ["left", *["right"] * (len(rows[0]) - 1)]
    lines = [list(map(to_single_line, row)) for row in rows]
    return tabulate(lines, tablefmt="plain", colalign=alignments, disable_numparse=True)


def format_gain(comparison: dict[str, Any]) -> str:
    interval = (
        " ({:+.1f}, {:+.1f})".format(*comparison["interval"]) if comparison["interval"] else ""
    )
    return f"{comparison['gain']:+.1f}{interval}"
