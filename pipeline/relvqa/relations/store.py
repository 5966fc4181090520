"""Stored relation graphs: for each image, a matrix of edge labels between its regions."""

import math
from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from relvqa.errors import InputError
from relvqa.io.files import read_table, read_table_header, write_table
from relvqa.regions.store import RegionStore
from relvqa.runtime.progress import track_progress
from relvqa.structures.batch import Regions

NO_EDGE = "none"  # label 0


def write_graphs(
    path: Path,
    store: RegionStore,
    compute_edges: Callable[[Regions], Tensor],
    label_names: list[str],
    batch_size: int,
) -> None:
    """Write the edges that `compute_edges` returns for each image in `store`."""
    batches = []
    for image_ids in batched(
        track_progress(store.image_ids, "images", len(store.image_ids)), batch_size
    ):
        regions = store.read(image_ids)
        batches.append(
            (compute_edges(regions).to(torch.uint8), regions.is_real_IR.sum(dim=1).tolist())
        )
    # Copied to the CPU last, to avoid a GPU synchronization per batch.
    graphs = [
        edges[:region_count, :region_count].tobytes()
        for edges_IRS, region_counts in batches
        for edges, region_count in zip(edges_IRS.cpu().numpy(), region_counts, strict=True)
    ]
    table = pa.table(
        {
            "image_id": pa.array(store.image_ids, pa.string()),
            "edges": pa.array(graphs, pa.binary()),
        }
    )
    write_table(path, table, "graphs", label_names=label_names)


class GraphStore:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.label_names: list[str] = read_table_header(paths[0], "graphs")["label_names"]
        self._edges: dict[str, np.ndarray] = {}
        for path in paths:
            table = read_table(path, "graphs")
            for image_id, edges in zip(*table.to_pydict().values(), strict=True):
                region_count = math.isqrt(len(edges))
                self._edges[image_id] = np.frombuffer(edges, np.uint8).reshape(
                    region_count, region_count
                )

    def read(self, image_ids: Sequence[str]) -> Tensor:
        if missing := [image_id for image_id in image_ids if image_id not in self._edges]:
            raise InputError(f"There is no graph for image {missing[0]}.")
        graphs = [self._edges[image_id] for image_id in image_ids]
        max_region_count = max(map(len, graphs))
        edges_IRS = np.zeros((len(graphs), max_region_count, max_region_count), np.uint8)
        for padded, edges in zip(edges_IRS, graphs, strict=True):
            padded[: len(edges), : len(edges)] = edges
        return torch.from_numpy(edges_IRS)
