"""Message passing over the grid. Each encoder returns a term of the glimpses' region logits.

Q questions, T words, R regions, S regions as neighbors, L edge labels, G glimpses, M phrases,
D width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.models.attention_probe import AttentionProbe
from relvqa.models.similarity.layers import (
    GLIMPSE_COUNT,
    MASKED_LOGIT,
    NOMINAL_GRID_SIDE,
    Gate,
    encode_grid_positions,
)
from relvqa.models.similarity.question import EncodedQuestion
from relvqa.models.similarity.space import Similarities
from relvqa.relations.spatial import SPATIAL_LABELS, spatial_relations
from relvqa.settings.relations import SpatialSettings
from relvqa.structures.batch import Regions
from relvqa.structures.grid import create_windows

MIN_MASS = 0.02  # bounds the logarithm of a message
ANCESTOR_COUNT = 3


class ImplicitEdges(nn.Module):
    """Soft labels of all pairs, learned from box geometry and initialized as directions."""

    label_count = 8

    def __init__(self) -> None:
        super().__init__()
        self.residual = nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Linear(32, self.label_count))
        directions_3L = [
            [1, -1, 0, 0, 0, 0, 0, 0],  # x offset
            [0, 0, 1, -1, 0, 0, 2, -2],  # y offset
            [-0.3, -0.3, -0.3, -0.3, -1, -3, -2, -2],  # distance
        ]
        self.directions_3L = nn.Parameter(torch.tensor(directions_3L))
        positions_R5 = encode_grid_positions()
        differences_RS5 = positions_R5 - positions_R5[:, None]
        offsets_RS2 = differences_RS5[..., :2]
        geometry = [
            2 * (1.25 * offsets_RS2).tanh(),
            offsets_RS2.norm(dim=2, keepdim=True),
            offsets_RS2.abs(),
            differences_RS5[..., 4:],
        ]
        self.geometry_RS6 = nn.Buffer(torch.cat(geometry, dim=2), persistent=False)

    def forward(self) -> Tensor:
        directional_RSL = self.geometry_RS6[..., :3] @ self.directions_3L
        return (directional_RSL + self.residual(self.geometry_RS6)).sigmoid()


class SpatialEdges(nn.Module):
    """ReGAT's spatial labels on a square image. The channel of label 0 holds the self-loops."""

    label_count = len(SPATIAL_LABELS)

    def __init__(self) -> None:
        super().__init__()
        boxes_1R4 = create_windows(NOMINAL_GRID_SIDE)[None].float()
        is_real_1R = torch.ones(boxes_1R4.shape[:2], dtype=torch.bool)
        size_12 = torch.full((1, 2), float(NOMINAL_GRID_SIDE))
        regions = Regions(boxes_1R4[..., :0], boxes_1R4, size_12, is_real_1R)
        labels_RS = spatial_relations(regions, SpatialSettings())[0].long()
        edges_RSL = functional.one_hot(labels_RS, self.label_count).float()
        edges_RSL[..., 0] = torch.eye(len(labels_RS))
        self.edges_RSL = nn.Buffer(edges_RSL)

    def forward(self) -> Tensor:
        return self.edges_RSL


def propagate_mass(sources_QGR: Tensor, labels_QGL: Tensor, edges_RSL: Tensor) -> Tensor:
    """Return the log mass that reaches each region in one step along the weighted labels."""
    mass_QGLS = (sources_QGR @ edges_RSL.mT.flatten(1)).unflatten(2, (labels_QGL.shape[2], -1))
    return ((mass_QGLS * labels_QGL[..., None]).sum(dim=2) + MIN_MASS).log() + 1


def build_phrases(heads_QT: Tensor, is_real_QT: Tensor) -> Tensor:
    """[q, m, t] is 1 if word t is word m or one of its ANCESTOR_COUNT nearest ancestors."""
    length = heads_QT.shape[1]
    step_QTT = functional.one_hot(heads_QT + 1, length + 1)[..., 1:].float()
    step_QTT = step_QTT + torch.eye(length, device=heads_QT.device)
    return ((step_QTT.matrix_power(ANCESTOR_COUNT) > 0) & is_real_QT[..., None]).float()


class GraphAttention(nn.Module):
    """ReGAT's question-adaptive graph attention, with one scalar message for each head.

    A neighbor's weight is its similarity to the head's words times the weight of the edge's label.
    """

    def __init__(self, edges: ImplicitEdges | SpatialEdges, width: int) -> None:
        super().__init__()
        self.edges = edges
        self.select_words = Gate(width, GLIMPSE_COUNT)
        self.select_labels = Gate(width, GLIMPSE_COUNT * edges.label_count)
        initial_GG = 0.5 * torch.eye(GLIMPSE_COUNT).roll(1, 0)
        self.mix_heads = Gate(width, GLIMPSE_COUNT**2, initial_GG.flatten())

    def forward(self, question: EncodedQuestion, inputs: Similarities, heads_QT: Tensor) -> Tensor:
        logits_QTG = self.select_words(question.states_QTD) + question.salience_QTG
        sources_QGR = (3 * logits_QTG.softmax(dim=1).mT @ inputs.words_QTR).softmax(dim=2)
        labels_QGL = 2 * self.select_labels(question.summary_QD).unflatten(1, (GLIMPSE_COUNT, -1))
        messages_QGR = propagate_mass(sources_QGR, labels_QGL.softmax(dim=2), self.edges())
        mixing_QGG = self.mix_heads(question.summary_QD).unflatten(1, (GLIMPSE_COUNT, -1))
        return 2 * mixing_QGG @ messages_QGR


class HyperedgeAttention(nn.Module):
    """HAN's co-attention between phrases of the parse and walks of 0 or 1 steps over regions.

    A phrase and a walk match by the phrase's similarity to the walk's first region and by its
    preference for the step's label. The sum over all walks is exact, so none are sampled.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.edges = ImplicitEdges()
        self.select_members = Gate(width, 1)
        self.encode = nn.Sequential(nn.Linear(2 * width, width), nn.GELU())
        self.select_labels = Gate(width, self.edges.label_count)
        self.select_phrases = Gate(width, 2 * GLIMPSE_COUNT)
        self.scale = Gate(width, 2 * GLIMPSE_COUNT, 0.5)
        self.probe = AttentionProbe("hyperedge_pairs")

    def forward(self, question: EncodedQuestion, inputs: Similarities, heads_QT: Tensor) -> Tensor:
        phrases_QMT, states_QTD = build_phrases(heads_QT, inputs.is_real_QT), question.states_QTD
        logits_Q1T = (self.select_members(states_QTD) + question.salience_QTG[..., :1]).mT
        members_QMT = (logits_Q1T + (1 - phrases_QMT) * MASKED_LOGIT).softmax(dim=2)
        sizes_QM1 = phrases_QMT.sum(dim=2, keepdim=True)
        means_QMD = phrases_QMT @ states_QTD / sizes_QM1.clamp(min=1)
        states_QMD = self.encode(torch.cat([means_QMD, members_QMT @ states_QTD], dim=2))
        matches_QMR = members_QMT @ inputs.words_QTR
        starts_QMR = (3 * matches_QMR).softmax(dim=2)
        labels_QML = (4 * self.select_labels(states_QMD)).softmax(dim=2)
        steps_QMR = propagate_mass(starts_QMR, labels_QML, self.edges())
        salience_QMG = members_QMT @ question.salience_QTG + (sizes_QM1 == 0) * MASKED_LOGIT
        logits_QMG = 2 * self.select_phrases(states_QMD) + salience_QMG.repeat(1, 1, 2)
        attention_QMG = logits_QMG.softmax(dim=1)
        self.probe((attention_QMG.mean(dim=2, keepdim=True) * starts_QMR)[:, None])
        weights_QGM = attention_QMG.mT * self.scale(question.summary_QD)[..., None]
        direct_QGM, stepped_QGM = weights_QGM.chunk(2, dim=1)
        return direct_QGM @ matches_QMR + 2 * stepped_QGM @ steps_QMR
