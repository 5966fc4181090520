"""Draws an image's best regions, and beside them its spatial and its semantic graph."""

from pathlib import Path

import numpy as np
from PIL import Image

from relvqa.datasets.images import open_listed_image
from relvqa.explain.annotations import Arrow
from relvqa.explain.panel import draw_panel
from relvqa.explain.regions import build_region_annotations, select_annotations
from relvqa.io.files import read_table
from relvqa.regions.store import RegionStore
from relvqa.relations.store import GraphStore

PANEL_WIDTH = 560
IMAGE_COUNT = 6
LABELED_REGION_COUNT = 8
MAX_EDGE_COUNT = 6


def draw_graphs(
    images: Path,
    image_directories: list[Path],
    regions: Path,
    spatial: Path,
    semantic: Path,
    figure: Path,
) -> None:
    """Draw the first few images of one shard, a row for each."""
    store, graphs = RegionStore([regions]), [GraphStore([spatial]), GraphStore([semantic])]
    records = read_table(images, "images").drop_null().slice(0, IMAGE_COUNT).to_pylist()
    rows = [
        _draw_row(open_listed_image(image_directories, r), r["image_id"], store, graphs)
        for r in records
    ]
    sheet = Image.new("RGB", (3 * PANEL_WIDTH, max(1, sum(row[0].height for row in rows))))
    top = 0
    for row in rows:
        for column, panel in enumerate(row):
            sheet.paste(panel, (column * PANEL_WIDTH, top))
        top += row[0].height
    sheet.save(figure)


def _draw_row(
    image: Image.Image, image_id: str, store: RegionStore, graphs: list[GraphStore]
) -> list[Image.Image]:
    boxes = build_region_annotations(store, image_id)
    confidences = store.read_metadata(image_id)["label_confidences"][:LABELED_REGION_COUNT].tolist()
    best = [boxes[n]._replace(weight=confidence) for n, confidence in enumerate(confidences)]
    panels = [
        (best, []),
        *(select_annotations(boxes, [], _build_arrows(graph, image_id)) for graph in graphs),
    ]
    return [draw_panel(image, *annotations, width=PANEL_WIDTH) for annotations in panels]


def _build_arrows(graph: GraphStore, image_id: str) -> list[Arrow]:
    """Return the edges among the top regions. A bidirectional edge gives one arrow."""
    edges_RS = graph.read([image_id])[0].numpy()
    pairs = [(r, s) for r, s in np.argwhere(edges_RS).tolist() if r < s or not edges_RS[s, r]]
    best = sorted(pairs, key=max)[:MAX_EDGE_COUNT]
    return [Arrow(r, s, graph.label_names[edges_RS[r, s]]) for r, s in best]
