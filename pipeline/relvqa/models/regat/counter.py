"""The counting module of Zhang et al. (2018), which counts attended boxes without duplicates.

Q questions, G glimpses, R regions, N the most attended regions, M and K the same as neighbors,
C counts from 0 to MAX_OBJECT_COUNT, P a function's segments.
"""

from functools import reduce

import torch
from torch import Tensor, nn

from relvqa.structures.boxes import compute_iou

MAX_OBJECT_COUNT = 10
COUNT_BINS = MAX_OBJECT_COUNT + 1
SEGMENT_COUNT = 16
SQRT_EPSILON = 1e-20  # keeps the square root's gradient finite


class PiecewiseLinear(nn.Module):
    """A learned, monotonic, piecewise linear map from (0, 0) to (1, 1); initially the identity."""

    def __init__(self) -> None:
        super().__init__()
        self.rises_P = nn.Parameter(torch.ones(SEGMENT_COUNT))

    def forward(self, values: Tensor) -> Tensor:
        slopes_P = self.rises_P.abs() / self.rises_P.abs().sum()
        positions = SEGMENT_COUNT * values.flatten()
        segments = positions.long().clamp_(0, SEGMENT_COUNT - 1)
        starts = (slopes_P.cumsum(dim=0) - slopes_P).gather(0, segments)
        return starts.addcmul(positions - segments, slopes_P.gather(0, segments)).view_as(values)


class CountingModule(nn.Module):
    """Computes in the boxes' dtype, as bfloat16 is too coarse for the functions' segments.
    Padding is excluded from every sum, product and mean.
    """

    def __init__(self) -> None:
        super().__init__()
        self.edge_attention = PiecewiseLinear()  # the paper's f1
        self.edge_distance = PiecewiseLinear()  # f2
        self.likeness = PiecewiseLinear()  # f3
        self.profile_attention = PiecewiseLinear()  # f4
        self.profile_distance = PiecewiseLinear()  # f5
        self.sure_attention, self.sure_distance = PiecewiseLinear(), PiecewiseLinear()  # f6, f7
        self.confidence = PiecewiseLinear()  # f8

    def forward(self, logits_QGR: Tensor, boxes_QR4: Tensor, is_real_QR: Tensor) -> Tensor:
        """Return the count as a soft one-hot vector scaled by a confidence, (Q, G, C)."""
        logits_QGR = logits_QGR.to(boxes_QR4.dtype).masked_fill(~is_real_QR[:, None], -torch.inf)
        logits_QGN, top_indices_QGN = logits_QGR.topk(
            min(MAX_OBJECT_COUNT, logits_QGR.shape[2]), dim=2
        )
        is_real_QGN = is_real_QR[:, None].take_along_dim(top_indices_QGN, dim=2)
        boxes_QGN4 = boxes_QR4[:, None].take_along_dim(top_indices_QGN[..., None], dim=2)
        attention_QGN = logits_QGN.sigmoid()
        distance_QGNM = 1 - compute_iou(boxes_QGN4[:, :, :, None], boxes_QGN4[:, :, None])

        count_QG = self._compute_count(attention_QGN, distance_QGNM, is_real_QGN)
        bins_C = torch.arange(COUNT_BINS, device=count_QG.device)
        soft_one_hot_QGC = (1 - (count_QG[..., None] - bins_C).abs()).relu()
        certainty_QG = _compute_certainty(self.sure_attention(attention_QGN), is_real_QGN)
        certainty_QG = certainty_QG + _compute_certainty(
            self.sure_distance(distance_QGNM).flatten(2),
            _compute_outer_product(is_real_QGN).flatten(2),
        )
        return self.confidence(certainty_QG)[..., None] * soft_one_hot_QGC

    def _compute_count(
        self, attention_QGN: Tensor, distance_QGNM: Tensor, is_real_QGN: Tensor
    ) -> Tensor:
        """A complete graph of n objects has n² edges, loops included. Padding has no attention,
        and so no edges and a profile of zeros.
        """
        pairs_QGNM = _compute_outer_product(attention_QGN)
        profiles_QGKN = self.profile_attention(pairs_QGNM) * self.profile_distance(distance_QGNM)
        # The backward pass of Tensor.prod would synchronize with a GPU to check for zeros.
        similarity_QGNM = reduce(
            torch.mul, self.likeness(1 - _compute_pairwise_distances(profiles_QGKN)).unbind(dim=2)
        )
        similarity_QGNM = similarity_QGNM * self.likeness(
            1 - _compute_pairwise_distances(attention_QGN)
        )
        # A real region's self-similarity is 1. Padding gets 1 too, to avoid division by 0.
        duplicate_counts_QGN = (similarity_QGNM * is_real_QGN[:, :, None]).sum(dim=3) + ~is_real_QGN
        scales_QGN = duplicate_counts_QGN.reciprocal()

        strength_QGNM = self.edge_attention(pairs_QGNM)
        edges_QGNM = (
            strength_QGNM * self.edge_distance(distance_QGNM) * _compute_outer_product(scales_QGN)
        )
        loops_QGN = strength_QGNM.diagonal(dim1=2, dim2=3) * scales_QGN
        square_QG = edges_QGNM.sum(dim=(2, 3)) + loops_QGN.sum(dim=2)
        return (square_QG + SQRT_EPSILON).sqrt().clamp(max=MAX_OBJECT_COUNT)


def _compute_outer_product(values_N: Tensor) -> Tensor:
    return values_N[..., None] * values_N[..., None, :]


def _compute_pairwise_distances(values_N: Tensor) -> Tensor:
    return (values_N[..., None] - values_N[..., None, :]).abs()


def _compute_certainty(values_N: Tensor, is_real_N: Tensor) -> Tensor:
    """Return the mean distance of the non-padding values from 0.5."""
    return ((values_N - 0.5).abs() * is_real_N).sum(dim=-1) / is_real_N.sum(dim=-1)
