"""Training curves, as SVG."""

import io
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator
from pyarrow import csv

METRIC_TITLES = {"holdout_accuracy": "Holdout accuracy", "loss": "Training loss"}
LINE_STYLES = cycler(linestyle=["-", "--", ":"]) * cycler(color=[*TABLEAU_COLORS])
STYLE: Any = {
    "svg.hashsalt": "relvqa",  # or else ids are random, and DVC sees a new file each time
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8eaee",
}


def draw_curves(curves: list[Path]) -> dict[str, bytes]:
    """Return a chart for each logged metric, by title. A file's stem is its model's name."""
    tables = {path.stem: csv.read_csv(path).to_pydict() for path in curves}
    with matplotlib.rc_context(STYLE):
        return {
            title: _draw_chart(tables, metric)
            for metric, title in METRIC_TITLES.items()
            if all(metric in table for table in tables.values())
        }


def _draw_chart(tables: dict[str, dict[str, list[float]]], metric: str) -> bytes:
    figure, file = Figure(figsize=(5, 3.2)), io.BytesIO()
    axes = figure.subplots()
    axes.set_prop_cycle(LINE_STYLES)
    for name, table in tables.items():
        axes.plot(table["epoch"], table[metric], marker=".", label=name)
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(file, format="svg", bbox_inches="tight", metadata={"Date": None})
    return file.getvalue()
