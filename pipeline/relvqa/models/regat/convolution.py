"""Graph convolution, for Table 4: equation 8 with one weight for all of a region's edges.

I images, Q questions, R regions, S regions as neighbors, D width, L edge types,
E a region's possible edges (S out, then S in), C directions (out, in, self).
"""

import torch
from torch import Tensor, nn

from relvqa.models.graph import Graph
from relvqa.models.layers import Dropout, build_linear
from relvqa.models.regat.explicit import ExplicitEncoder, compute_edge_types
from relvqa.models.regat.grouped_attention import build_question_projection
from relvqa.settings.model import ModelSettings

DIRECTION_COUNT = 3


class ConvolutionEncoder(nn.Module):
    """Edge weights are independent of the question, so messages are passed once per image. Each
    question adds its term of each direction's messages, weighted by that direction's edge fraction.
    """

    def __init__(self, settings: ModelSettings, label_count: int) -> None:
        """`label_count` includes label 0, which means no edge."""
        super().__init__()
        self.label_count, width = label_count, settings.width
        self.dropout = Dropout(settings.dropout)
        self.from_region = build_linear(width, DIRECTION_COUNT * width, bias=False)
        self.from_question = build_question_projection(settings, DIRECTION_COUNT)
        self.value_bias_LD = nn.Parameter(torch.randn(2 * label_count, width))

    def forward(self, nodes_IRD: Tensor, question_QD: Tensor, graph: Graph) -> Tensor:
        edges_IRS, image_Q = graph.edges(), graph.image_Q
        is_out_IRS = edges_IRS > 0
        is_loop_IRS = torch.ones_like(graph.is_real_IR).diag_embed()
        is_edge_IRSC = torch.stack([is_out_IRS, is_out_IRS.mT, is_loop_IRS], dim=3)
        weight_IR1 = is_edge_IRSC.sum(dim=(2, 3))[..., None].to(nodes_IRD.dtype).reciprocal()
        weights_IRSC = is_edge_IRSC * weight_IR1[..., None]

        edge_types_IRE = compute_edge_types(edges_IRS, self.label_count)
        counts_IRL = edge_types_IRE.new_zeros(*edge_types_IRE.shape[:2], 2 * self.label_count)
        counts_IRL.scatter_add_(2, edge_types_IRE, (edge_types_IRE > 0).long())
        values_ISCD = self.from_region(self.dropout(nodes_IRD)).unflatten(2, (DIRECTION_COUNT, -1))
        aggregated_IRD = weights_IRSC.flatten(2) @ values_ISCD.flatten(1, 2)
        aggregated_IRD = aggregated_IRD + (counts_IRL * weight_IR1) @ self.value_bias_LD

        aggregated_QRD = aggregated_IRD.index_select(0, image_Q)
        if self.from_question is not None:
            question_QCD = self.from_question(self.dropout(question_QD)).unflatten(
                1, (DIRECTION_COUNT, -1)
            )
            aggregated_QRD += weights_IRSC.sum(dim=2).index_select(0, image_Q) @ question_QCD
        return nodes_IRD.index_select(0, image_Q).add_(aggregated_QRD.relu_())


def build_explicit_encoder(settings: ModelSettings, label_count: int) -> nn.Module:
    return (ExplicitEncoder if settings.attention else ConvolutionEncoder)(settings, label_count)
