"""Equations 2, 4 and 5: attention over all pairs of hyperedges, and the bilinear operators.

Fuses a question's hyperedges with the scene graph's (z_s), with the regions (z_v), or with both.

I images, Q questions, R regions, M a question's hyperedges, P the image's, G glimpses, D width,
F MFB's factors.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.models.attention_probe import AttentionProbe
from relvqa.models.han.hyperedges import Hyperedges, Nodes
from relvqa.models.han.mrn import ResidualMerge
from relvqa.settings.han import HanSettings
from relvqa.structures.batch import Regions

MFB_FACTORS = 5
ROOT_EPSILON = 1e-4  # keeps the square root's gradient finite at 0


class ConcatenatedGlimpses(nn.Module):
    """The diagonal of equation 4 for each glimpse, concatenated."""

    def __init__(self, width: int, glimpse_count: int) -> None:
        super().__init__()
        self.width = glimpse_count * width

    def forward(self, maps_QGMP: Tensor, question_QMD: Tensor, image_QPD: Tensor) -> Tensor:
        attended_QGMD = (maps_QGMP.flatten(1, 2) @ image_QPD).unflatten(1, maps_QGMP.shape[1:3])
        return (attended_QGMD * question_QMD[:, None]).sum(dim=2).flatten(1)


class ResidualGlimpses(nn.Module):
    """As in BAN, each glimpse is added to the question before the next. The result is their sum."""

    def __init__(self, width: int, glimpse_count: int) -> None:
        super().__init__()
        self.width = width
        self.outputs = nn.ModuleList(nn.Linear(width, width) for _ in range(glimpse_count))

    def forward(self, maps_QGMP: Tensor, question_QMD: Tensor, image_QPD: Tensor) -> Tensor:
        sum_QD = torch.zeros_like(question_QMD[:, 0])
        for output, map_QMP in zip(self.outputs, maps_QGMP.unbind(dim=1), strict=True):
            sum_QD = sum_QD + output(
                ((question_QMD + sum_QD[:, None]) * (map_QMP @ image_QPD)).sum(1)
            )
        return sum_QD


class FactorizedPooling(nn.Module):
    """MFB (Yu et al., 2017) of question and image, each pooled by the maps' marginals."""

    def __init__(self, width: int, glimpse_count: int) -> None:
        super().__init__()
        self.width = glimpse_count * width
        self.asked, self.seen = (nn.Linear(width, MFB_FACTORS * width) for _ in range(2))

    def forward(self, maps_QGMP: Tensor, question_QMD: Tensor, image_QPD: Tensor) -> Tensor:
        question_QGD, image_QGD = (
            maps_QGMP.sum(dim=3) @ question_QMD,
            maps_QGMP.sum(dim=2) @ image_QPD,
        )
        product_QGDF = (self.asked(question_QGD) * self.seen(image_QGD)).unflatten(
            2, (-1, MFB_FACTORS)
        )
        pooled = product_QGDF.sum(dim=3).flatten(1)
        signed_sqrt = pooled * (pooled.abs() + ROOT_EPSILON).rsqrt()
        return functional.normalize(signed_sqrt, dim=1) * self.width**0.5


OPERATORS: dict[str, type[ConcatenatedGlimpses | ResidualGlimpses | FactorizedPooling]] = {
    "ban": ConcatenatedGlimpses,
    "ban_residual": ResidualGlimpses,
    "mfb": FactorizedPooling,
}


class CoAttention(nn.Module):
    def __init__(self, settings: HanSettings) -> None:
        super().__init__()
        width = settings.width
        # Each outputs a key for equation 2, followed by a value for equation 4.
        self.question, self.image = (nn.Linear(width, 2 * width) for _ in range(2))
        # Equal key projections and positive weights initialize attention as a similarity.
        self.image.load_state_dict(self.question.state_dict())
        self.glimpses_GD = nn.Parameter((1 + torch.randn(settings.glimpses, width)) / width**0.5)
        self.operator = OPERATORS[settings.operator](width, settings.glimpses)
        self.probe = AttentionProbe("hyperedge_pairs")

    def forward(self, question: Nodes, image: Nodes, image_Q: Tensor) -> Tensor:
        """`image_Q` is each question's graph index in `image`."""
        question_edges = question.pool_hyperedges(self.question(question.states_XD))
        image_edges = image.pool_hyperedges(self.image(image.states_XD))
        image_edges = Hyperedges(*(field.index_select(0, image_Q) for field in image_edges))
        question_keys_QMD, question_QMD = question_edges.states_GMD.chunk(2, dim=2)
        image_keys_QPD, image_QPD = image_edges.states_GMD.chunk(2, dim=2)
        queries_QGMD = question_keys_QMD[:, None] * self.glimpses_GD[:, None].to(question_QMD.dtype)
        logits_QGMP = (queries_QGMD.flatten(1, 2) @ image_keys_QPD.mT).unflatten(
            1, queries_QGMD.shape[1:3]
        )
        # A walk sampled n times is stored once with weight n. Padding has weight 0.
        counts_Q1MP = (
            question_edges.counts_GM[:, None, :, None] * image_edges.counts_GM[:, None, None]
        )
        maps_QGMP = (logits_QGMP + counts_Q1MP.log()).flatten(2).softmax(2).view_as(logits_QGMP)
        return self.operator(self.probe(maps_QGMP).to(question_QMD.dtype), question_QMD, image_QPD)


class JointEncoder(nn.Module):
    def __init__(self, settings: HanSettings) -> None:
        super().__init__()
        branches = [CoAttention(settings) for _ in range(2 if settings.inputs == "both" else 1)]
        self.branches, width = nn.ModuleList(branches), branches[0].operator.width
        is_residual = settings.inputs == "both" and settings.merge == "mrn"
        self.merge = ResidualMerge(width) if is_residual else None
        self.width = width if is_residual else width * len(self.branches)

    def forward(self, question: Nodes, image_graphs: list[tuple[Nodes, Tensor]]) -> Tensor:
        """`image_graphs` has each branch's nodes and per-question graph indices, symbols first."""
        branch_outputs = [
            branch(question, *image)
            for branch, image in zip(self.branches, image_graphs, strict=True)
        ]
        return self.merge(*branch_outputs) if self.merge else torch.cat(branch_outputs, dim=1)


def build_region_nodes(states_IRD: Tensor, regions: Regions) -> Nodes:
    """Represent regions as a graph with one single-node hyperedge per region."""
    image_count, region_count = regions.is_real_IR.shape
    rows_IR = torch.arange(image_count * region_count, device=states_IRD.device).view(
        image_count, region_count
    )
    return Nodes(
        states_IRD.flatten(0, 1),
        rows_IR,
        rows_IR[:1, :, None].expand(image_count, -1, -1),
        regions.is_real_IR.float(),
    )
