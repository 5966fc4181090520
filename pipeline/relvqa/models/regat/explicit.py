"""Graph attention over labeled, directed edges: ReGAT's equation 8.

I images, G an image's questions, Q questions, R regions, S regions as neighbors, D width, H heads,
K head width, E a region's possible edges (S out, then S in), X an image's (R * E), L edge types.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from relvqa.models.attention_probe import AttentionProbe
from relvqa.models.graph import Graph
from relvqa.models.layers import Dropout
from relvqa.models.regat.grouped_attention import (
    JointProjection,
    apply_grouped,
    grouped_matmul,
    merge_heads,
)
from relvqa.settings.model import ModelSettings


class ExplicitEncoder(nn.Module):
    """One softmax spans all of a region's edges, which always include its self-loop.

    A label has separate biases per direction, as "holding" differs from "held by". The edge types
    are therefore: none, each outgoing label, each incoming label, and the self-loop.

    The self-loop occupies the unused diagonal of the outgoing edges, which saves a third of the
    attention. Its matrices are therefore stored as differences from the outgoing ones.
    """

    def __init__(self, settings: ModelSettings, label_count: int) -> None:
        """`label_count` includes label 0, which means no edge."""
        super().__init__()
        self.label_count, head_count, head_width = (
            label_count,
            settings.heads,
            settings.width // settings.heads,
        )
        self.dropout = Dropout(settings.dropout)
        self.query = JointProjection(settings)
        self.keys, self.values = (JointProjection(settings, copies=2) for _ in range(2))
        self.loop_key, self.loop_value = (JointProjection(settings) for _ in range(2))
        self.logit_bias_LH = nn.Parameter(torch.zeros(2 * label_count, head_count))
        self.value_bias_HLK = nn.Parameter(torch.randn(head_count, 2 * label_count, head_width))
        self.probe = AttentionProbe("edges")

    def forward(self, nodes_IRD: Tensor, question_QD: Tensor, graph: Graph) -> Tensor:
        edge_types_IRE = compute_edge_types(graph.edges(), self.label_count)
        inputs = self.dropout(nodes_IRD), self.dropout(question_QD)
        layers = self.query, self.keys, self.loop_key, self.values, self.loop_value
        region_terms, question_terms = zip(*(layer(*inputs) for layer in layers), strict=True)
        bias_HL = self.logit_bias_LH.T.index_fill(1, edge_types_IRE.new_zeros(1), -torch.inf)
        indices_IHX = edge_types_IRE.flatten(1)[:, None].expand(-1, len(bias_HL), -1)
        bias_IHX = bias_HL.expand(len(nodes_IRD), -1, -1).gather(2, indices_IHX)
        bias_IHRE = bias_IHX.unflatten(2, edge_types_IRE.shape[1:]).to(region_terms[0].dtype)
        per_image = nodes_IRD, edge_types_IRE, bias_IHRE, *region_terms
        return apply_grouped(self._attend, per_image, question_terms, graph.image_Q)

    def _attend(self, per_image: Sequence[Tensor], per_question: Sequence[Tensor]) -> Tensor:
        nodes_IRD, edge_types_IRE, bias_IHRE, *region_terms, values_IHEK, loop_IHRK = per_image
        *question_terms, values_IHG2K, loop_IHG1K = (x.transpose(1, 2) for x in per_question)
        weights_IHGRE = compute_edge_logits(bias_IHRE, region_terms, question_terms).softmax(dim=4)
        self.probe(weights_IHGRE)

        # Edges of one type share a bias and the question term of their value.
        edge_types_IHGRE = edge_types_IRE[:, None, None].expand_as(weights_IHGRE)
        mass_IHGRL = weights_IHGRE.new_zeros(*weights_IHGRE.shape[:4], 2 * self.label_count)
        mass_IHGRL.scatter_add_(4, edge_types_IHGRE, weights_IHGRE)
        outgoing, incoming = values_IHG2K.chunk(2, dim=3)
        values_by_type = (
            [outgoing] * self.label_count
            + [incoming] * (self.label_count - 1)
            + [outgoing + loop_IHG1K]
        )
        shared_IHGLK = torch.cat(values_by_type, dim=3) + self.value_bias_HLK[:, None].to(
            outgoing.dtype
        )
        aggregated_IHGRK = grouped_matmul(weights_IHGRE, values_IHEK) + mass_IHGRL @ shared_IHGLK
        aggregated_IHGRK.addcmul_(mass_IHGRL[..., -1:], loop_IHRK[:, :, None])
        return merge_heads(nodes_IRD, aggregated_IHGRK)


def compute_edge_logits(
    bias_IHRE: Tensor, region_terms: Sequence[Tensor], question_terms: Sequence[Tensor]
) -> Tensor:
    """Return (I, H, G, R, E) logits. The terms are those of the query, keys and loop key.

    The query-key product has four terms; the only large one is independent of the question.
    """
    query_IHRK, keys_IHEK, loop_IHRK = region_terms
    query_IHG1K, keys_IHG2K, loop_IHG1K = question_terms
    region_count, scale = query_IHRK.shape[2], query_IHRK.shape[3] ** -0.5
    logits_IHRE = torch.add(bias_IHRE, query_IHRK @ keys_IHEK.mT, alpha=scale)
    by_edge_IHG1E = grouped_matmul(query_IHG1K, keys_IHEK.mT)

    # The softmax cancels the outgoing keys' question term, leaving two differences from it.
    key_deltas_IHG2K = torch.cat([keys_IHG2K.diff(dim=3), loop_IHG1K], dim=3)
    logit_deltas_IHG2R = grouped_matmul(key_deltas_IHG2K, query_IHRK.mT) + (
        key_deltas_IHG2K * query_IHG1K
    ).sum(4, keepdim=True)
    inward_IHG1R, loop_IHG1R = logit_deltas_IHG2R.chunk(2, dim=3)
    loop_IHG1R = loop_IHG1R + grouped_matmul(query_IHG1K, loop_IHRK.mT)
    loop_IHG1R = loop_IHG1R + (query_IHRK * loop_IHRK).sum(dim=3)[:, :, None, None]

    index_E = torch.arange(2 * region_count, device=bias_IHRE.device)
    rows_IHG2R = torch.cat([torch.ones_like(inward_IHG1R), inward_IHG1R], dim=3)
    columns_IHG2E = torch.cat(
        [by_edge_IHG1E, (index_E >= region_count).expand_as(by_edge_IHG1E)], dim=3
    )
    logits_IHGRE = torch.add(logits_IHRE[:, :, None], rows_IHG2R.mT @ columns_IHG2E, alpha=scale)
    diagonal_IHGR1 = index_E[:region_count].expand_as(loop_IHG1R).mT
    return logits_IHGRE.scatter_add_(4, diagonal_IHGR1, (scale * loop_IHG1R.mT).to(logits_IHGRE))


def compute_edge_types(out_IRS: Tensor, label_count: int) -> Tensor:
    """Return (I, R, E) types: 0 for none, then outgoing labels, incoming labels, the self-loop."""
    in_IRS = torch.where(out_IRS.mT > 0, out_IRS.mT + label_count - 1, 0)
    loops_IRS = torch.full_like(out_IRS[..., 0], 2 * label_count - 1).diag_embed()
    return torch.cat([out_IRS + loops_IRS, in_IRS], dim=2)
