"""Writes the metrics that `dvc metrics`, `dvc plots` and `dvc exp show` compare."""

import json
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from relvqa.io.files import read_document


def summarize_for_dvc(
    results: list[Path],
    metrics: Path,
    mean_curves: list[Path],
    hyperedges: Path,
    han: dict[str, int],
    **curves: list[Path],
) -> None:
    """`curves` has each variant's seeds, under the name "curves_{variant}"."""
    documents = [read_document(path, "result") for path in results]
    accuracies = {result["model"]: result["accuracy"] for result in documents}
    metrics.write_text(json.dumps({"data": documents[0]["data"]} | accuracies, indent=2) + "\n")
    point = [han | {"accuracy": accuracies["han"]}] if "han" in accuracies else []
    hyperedges.write_text(json.dumps(point) + "\n")
    for path in mean_curves:
        table = pa.concat_tables(map(csv.read_csv, curves[f"curves_{path.stem}"]))
        means = table.group_by("epoch").aggregate([(c, "mean") for c in table.column_names[1:]])
        means = means.rename_columns(table.column_names).sort_by("epoch")
        csv.write_csv(means, path)
