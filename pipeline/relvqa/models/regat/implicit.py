"""Graph attention over all pairs of regions: ReGAT's equations 2 to 7.

I images, G an image's questions, Q questions, R regions, S regions as neighbors, D width, H heads,
K head width, E geometry width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from relvqa.models.attention_probe import AttentionProbe
from relvqa.models.graph import Graph
from relvqa.models.layers import Dropout, build_linear
from relvqa.models.regat.grouped_attention import (
    JointProjection,
    apply_grouped,
    grouped_matmul,
    merge_heads,
)
from relvqa.settings.model import ModelSettings

MIN_OFFSET = 1e-3
MIN_BOX_WEIGHT = 1e-6
# The sinusoids of Hu et al. (2018).
GEOMETRY_SCALE = 100
MAX_WAVELENGTH = 1000


class ImplicitEncoder(nn.Module):
    """A key's question term adds a constant to all of a region's logits, which the softmax
    cancels. Keys therefore depend only on the image.
    """

    def __init__(self, settings: ModelSettings, label_count: int) -> None:
        super().__init__()
        self.heads, self.geometry_width = settings.heads, settings.geometry_width
        self.dropout = Dropout(settings.dropout)
        self.query = JointProjection(settings)
        self.key = build_linear(settings.width, settings.width, bias=False)
        self.value = JointProjection(settings)
        self.box_weight = build_linear(settings.geometry_width, settings.heads, bias=False)
        self.probe = AttentionProbe("neighbours")

    def forward(self, nodes_IRD: Tensor, question_QD: Tensor, graph: Graph) -> Tensor:
        dropped_IRD, dropped_QD = self.dropout(nodes_IRD), self.dropout(question_QD)
        query_IHRK, query_QH1K = self.query(dropped_IRD, dropped_QD)
        value_IHSK, value_QH1K = self.value(dropped_IRD, dropped_QD)
        key_IHSK = self.key(dropped_IRD).unflatten(2, (self.heads, -1)).transpose(1, 2)
        key_IHSK = key_IHSK.contiguous() * key_IHSK.shape[3] ** -0.5

        geometry_IRSE = embed_geometry(graph.boxes(), self.geometry_width)
        box_logits_IRSH = self.box_weight(geometry_IRSE).clamp(min=MIN_BOX_WEIGHT).log()
        logits_IHRS = query_IHRK @ key_IHSK.mT + box_logits_IRSH.movedim(3, 1)
        logits_IHRS.masked_fill_(~graph.is_real_IR[:, None, None], -torch.inf)
        per_image = nodes_IRD, logits_IHRS, key_IHSK, value_IHSK
        return apply_grouped(self._attend, per_image, (query_QH1K, value_QH1K), graph.image_Q)

    def _attend(self, per_image: Sequence[Tensor], per_question: Sequence[Tensor]) -> Tensor:
        nodes_IRD, logits_IHRS, key_IHSK, value_IHSK = per_image
        query_IHG1K, value_IHG1K = (x.transpose(1, 2) for x in per_question)
        logits_IHGRS = logits_IHRS[:, :, None] + grouped_matmul(query_IHG1K, key_IHSK.mT)
        weights_IHGRS = logits_IHGRS.softmax(dim=4)
        self.probe(weights_IHGRS)
        # The weights sum to 1, so the values' question term is added once.
        return merge_heads(nodes_IRD, grouped_matmul(weights_IHGRS, value_IHSK) + value_IHG1K)


def embed_geometry(boxes_IR4: Tensor, width: int) -> Tensor:
    """Compute equation 7's f_b, where (x, y) is a box's top left corner."""
    corner_IR2 = boxes_IR4[..., :2]
    size_IR2 = (boxes_IR4[..., 2:] - corner_IR2).clamp(min=1)
    offset_IRS2 = (corner_IR2[:, :, None] - corner_IR2[:, None]).abs() / size_IR2[:, :, None]
    ratio_IRS2 = size_IR2[:, None] / size_IR2[:, :, None]
    relative_IRS4 = torch.cat([offset_IRS2.clamp(min=MIN_OFFSET), ratio_IRS2], dim=3).log()
    exponents = torch.arange(width // 8, device=boxes_IR4.device, dtype=boxes_IR4.dtype) / (
        width // 8
    )
    phases = (relative_IRS4[..., None] * (GEOMETRY_SCALE / MAX_WAVELENGTH**exponents)).flatten(3)
    return torch.cat([phases.sin(), phases.cos()], dim=3)
