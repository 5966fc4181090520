"""Equation 1: a hyperedge is the mean of its nodes.

G graphs, N nodes, M hyperedges, K a hyperedge's nodes, X rows of states, D width.
"""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional


class Hyperedges(NamedTuple):
    states_GMD: Tensor
    counts_GM: Tensor  # number of times each was sampled; 0 on padding


class Nodes(NamedTuple):
    """Nodes may share a state, which is then projected once for all of them."""

    states_XD: Tensor
    rows_GN: Tensor
    walks_GMK: Tensor  # node indices; -1 after the end of a walk
    counts_GM: Tensor

    def pool_hyperedges(self, projected_XD: Tensor) -> Hyperedges:
        """Average each walk's nodes. Projection commutes with the mean, so it is done first."""
        walks_GMK = self.walks_GMK
        is_real_GMK = walks_GMK >= 0
        rows_GW = self.rows_GN.gather(1, walks_GMK.clamp(min=0).flatten(1))
        lengths_GM1 = is_real_GMK.sum(dim=2, keepdim=True).to(projected_XD).clamp(min=1)
        weights_GMK = is_real_GMK / lengths_GM1
        means = functional.embedding_bag(
            rows_GW.view_as(walks_GMK).flatten(0, 1),
            projected_XD,
            mode="sum",
            per_sample_weights=weights_GMK.flatten(0, 1),
        )
        return Hyperedges(means.unflatten(0, walks_GMK.shape[:2]), self.counts_GM)
