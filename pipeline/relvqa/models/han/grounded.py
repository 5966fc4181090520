"""A HAN that exploits the vocabulary shared by questions, graphs and answers.

Nodes are grounded before they form hyperedges, and are sources for the copy mechanism.

I images, Q questions, T words, N nodes, X entities (objects and attributes), Y objects, R regions,
S symbols, A answers, E embedding width, D width, H context width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.models.han.coattention import JointEncoder, build_region_nodes
from relvqa.models.han.copy_mechanism import CopyLogitAggregator, CopyScorer
from relvqa.models.han.grounding import Grounding, GroundingOutput
from relvqa.models.han.hyperedges import Nodes
from relvqa.models.han.layout import SceneLayout, build_scene_layout
from relvqa.models.layers import Dropout, build_unit_linear, dense
from relvqa.models.packing import build_packing, compute_row_indices
from relvqa.settings.han import HanSettings
from relvqa.structures.batch import Batch, Hypergraphs


class GroundedHAN(nn.Module):
    def __init__(self, settings: HanSettings, answers_AE: Tensor, feature_width: int) -> None:
        super().__init__()
        width, dropout = settings.width, settings.dropout
        self.embed = build_unit_linear(answers_AE.shape[1], width)
        self.regions = dense(feature_width, width, dropout) if settings.inputs == "both" else None
        self.ground = Grounding(settings)
        self.joint = JointEncoder(settings)
        self.conclude = nn.Sequential(
            Dropout(dropout),
            nn.Linear(self.joint.width + 2 * width, 2 * width),
            nn.GELU(),
            Dropout(dropout),
        )
        self.classify = nn.Linear(2 * width, len(answers_AE))
        self.thing_votes, self.word_votes = (CopyScorer(width, 2 * width) for _ in range(2))
        self.tally = CopyLogitAggregator(answers_AE)

    def initialize_prior(self, logit: float) -> None:
        nn.init.constant_(self.classify.bias, logit)
        for scorer in self.thing_votes, self.word_votes:
            scorer.initialize_prior(logit)

    def forward(self, batch: Batch) -> Tensor:
        """Return the answer logits, (Q, A)."""
        assert batch.symbols
        embeddings_SE, parses, scenes = batch.symbols
        assert scenes
        embedded_SD, layout = self.embed(embeddings_SE), build_scene_layout(scenes, batch.image_Q)
        region_graphs, visual_YD = [], None
        if self.regions:
            regions_IRD = self.regions(batch.regions.features_IRF.to(embedded_SD.dtype))
            region_graphs = [(build_region_nodes(regions_IRD, batch.regions), batch.image_Q)]
            region_Y = scenes.regions_GO.flatten()[layout.flat_index_Y]
            image_Y = layout.objects.broadcast(batch.image_Q)
            rows_Y = image_Y * regions_IRD.shape[1] + region_Y.clamp(min=0)
            visual_YD = regions_IRD.flatten(0, 1).index_select(0, rows_Y) * (region_Y >= 0)[:, None]
        grounding = self.ground(batch.symbols, embedded_SD, visual_YD, layout)

        words = build_packing(parses.kinds_GN > 0)
        words_WD = words.pack(grounding.words_QTD)
        question = Nodes(words_WD, compute_row_indices(words), parses.walks_GMK, parses.counts_GM)
        scene = _build_scene_nodes(grounding, embedded_SD, scenes, layout, batch.image_Q)
        graph_index_Q = torch.arange(len(batch.image_Q), device=batch.image_Q.device)
        joint_QJ = self.joint(question, [(scene, graph_index_Q), *region_graphs])
        max_pooled_QD = layout.entities.unpack(grounding.entities_XD, -torch.inf).amax(dim=1)
        context_QH = self.conclude(
            torch.cat([joint_QJ, grounding.question_QD, max_pooled_QD], dim=1)
        )

        copy_logits = (
            self.thing_votes(grounding.entities_XD, layout.entities, context_QH),
            self.word_votes(words_WD, words, context_QH),
        )
        source_symbols_QV = torch.cat([layout.symbols_QN, parses.symbols_GN], dim=1)
        copy_logits_QA = self.tally(torch.cat(copy_logits, dim=1), source_symbols_QV, embeddings_SE)
        return torch.logaddexp(self.classify(context_QH).to(copy_logits_QA), copy_logits_QA)


def _build_scene_nodes(
    grounding: GroundingOutput,
    embedded_SD: Tensor,
    scenes: Hypergraphs,
    layout: SceneLayout,
    image_Q: Tensor,
) -> Nodes:
    """Build each question's graph from grounded entities and ungrounded predicate embeddings."""
    symbol_rows_QN = len(grounding.entities_XD) + scenes.symbols_GN[image_Q]
    padding = 0, symbol_rows_QN.shape[1] - layout.kinds_QN.shape[1]
    is_entity_QN, rows_QN = (
        functional.pad(x, padding)
        for x in (layout.entities.is_real_QT, compute_row_indices(layout.entities))
    )
    return Nodes(
        torch.cat([grounding.entities_XD, embedded_SD]),
        rows_QN.where(is_entity_QN, symbol_rows_QN),
        scenes.walks_GMK[image_Q],
        scenes.counts_GM[image_Q],
    )
