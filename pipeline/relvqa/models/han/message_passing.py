"""Equation 3: message passing along incoming and outgoing edges.

G graphs, N nodes, X the real ones, L edges, S symbols, D width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.models.han.hyperedges import Nodes
from relvqa.models.packing import build_packing, compute_row_indices
from relvqa.structures.batch import Hypergraphs


class MessagePassing(nn.Module):
    """Each direction takes the mean over its own neighbors; the activation is a ReLU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.inward, self.outward, self.merge = (
            nn.Linear(width, width, bias=False) for _ in range(3)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, states_SD: Tensor, graphs: Hypergraphs) -> Nodes:
        nodes = build_packing(graphs.kinds_GN > 0)
        rows_GN = compute_row_indices(nodes)
        projected = torch.cat([states_SD, self.inward(states_SD), self.outward(states_SD)], dim=1)
        embedded = functional.embedding(nodes.pack(graphs.symbols_GN), projected)
        self_XD, inward_XD, outward_XD = embedded.chunk(3, dim=1)
        graph_L, *endpoints = graphs.edges_3L
        sources_L, targets_L = (rows_GN[graph_L, endpoint_L] for endpoint_L in endpoints)
        inward_XD = _aggregate_messages(inward_XD, sources_L, targets_L)
        outward_XD = _aggregate_messages(outward_XD, targets_L, sources_L)
        states_XD = self.norm(self_XD + self.merge(inward_XD * outward_XD).relu())
        return Nodes(states_XD, rows_GN, graphs.walks_GMK, graphs.counts_GM)


def _aggregate_messages(states_XD: Tensor, sources_L: Tensor, targets_L: Tensor) -> Tensor:
    degrees_X = targets_L.new_zeros(len(states_XD))
    degrees_X.index_add_(0, targets_L, torch.ones_like(targets_L))  # bincount would synchronize
    messages_LD = states_XD.index_select(0, sources_L) / degrees_X[targets_L, None]
    return states_XD.index_add(0, targets_L, messages_LD).relu()
