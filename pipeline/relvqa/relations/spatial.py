"""The eleven spatial relations of Yao et al. (2018), for all pairs of regions at once.

I images, R regions as subjects, S regions as objects.
"""

import math
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from relvqa.regions.store import RegionStore
from relvqa.relations.store import NO_EDGE, write_graphs
from relvqa.settings.relations import SpatialSettings
from relvqa.structures.batch import Regions
from relvqa.structures.boxes import compute_iou

INSIDE, COVERS, OVERLAPS = 1, 2, 3
SPATIAL_LABELS = [
    NO_EDGE, "inside", "covers", "overlaps",
    "right of", "above right of", "above", "above left of",
    "left of", "below left of", "below", "below right of",
]  # fmt: skip
# Indexed by the subject's row and column relative to the object. Equal centers: OVERLAPS.
DIRECTION_LABELS = np.array([[7, 6, 5], [8, OVERLAPS, 4], [9, 10, 11]], np.uint8)
HALF_SECTOR_SLOPE = math.tan(math.pi / 8)


def spatial_relations(regions: Regions, settings: SpatialSettings) -> Tensor:
    """[i, r, s] reads "r is <label> s", and [i, s, r] is always its opposite.

    The first of inside, covers, overlaps, too far and a direction that holds is the label. Equal
    boxes overlap. The 45° sectors are centered on the axes and diagonals, and a boundary belongs to
    the axis. Self-loops are left to the encoder, and padding has no edges.
    """
    # With images on the last axis, NumPy vectorizes the comparisons; PyTorch does not.
    boxes_4RI = regions.boxes_IR4.permute(2, 1, 0).contiguous()
    top_left_2RI, bottom_right_2RI = boxes_4RI[:2].numpy(), boxes_4RI[2:].numpy()
    right_RSI, down_RSI = (
        centers[:, None] - centers for centers in (top_left_2RI + bottom_right_2RI) / 2
    )
    column_RSI, row_RSI = (
        _compute_sector_sign(right_RSI, down_RSI),
        _compute_sector_sign(down_RSI, right_RSI),
    )
    labels_RSI = DIRECTION_LABELS.take(3 * row_RSI + column_RSI + 4)

    max_squared_distance_I = settings.max_distance**2 * regions.sizes_I2.square().sum(dim=1).numpy()
    labels_RSI *= right_RSI**2 + down_RSI**2 <= max_squared_distance_I
    boxes_RI4 = boxes_4RI.permute(1, 2, 0)
    overlap_RSI = compute_iou(boxes_RI4[:, None], boxes_RI4).numpy()
    _assign_where(labels_RSI, overlap_RSI >= settings.overlap_iou, OVERLAPS)

    starts_within_2RSI = top_left_2RI[:, :, None] >= top_left_2RI[:, None]
    is_within_RSI = (
        starts_within_2RSI & (bottom_right_2RI[:, :, None] <= bottom_right_2RI[:, None])
    ).all(axis=0)
    is_inside_RSI = is_within_RSI & ~is_within_RSI.swapaxes(0, 1)
    _assign_where(labels_RSI, is_inside_RSI, INSIDE)
    _assign_where(labels_RSI, is_inside_RSI.swapaxes(0, 1), COVERS)

    is_real_RI = regions.is_real_IR.T.contiguous().numpy()
    labels_RSI *= is_real_RI[:, None] & is_real_RI
    labels_RSI[np.diag_indices(len(labels_RSI))] = 0
    return torch.from_numpy(labels_RSI.transpose(2, 0, 1).copy())


def _compute_sector_sign(along: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Return the sign of `along`, or 0 within the two sectors around the other axis."""
    threshold = HALF_SECTOR_SLOPE * np.abs(across)
    return (along > threshold).view(np.int8) - (along < -threshold).view(np.int8)


def _assign_where(labels: np.ndarray, mask: np.ndarray, label: int) -> None:
    """A branch-free `labels[mask] = label`."""
    labels ^= (labels ^ label) * mask


def label_spatial(regions: Path, graphs: Path, settings: SpatialSettings) -> None:
    compute_edges = partial(spatial_relations, settings=settings)
    store = RegionStore([regions], with_features=False)
    write_graphs(graphs, store, compute_edges, SPATIAL_LABELS, batch_size=128)
