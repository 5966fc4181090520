"""Encodes a question and a scene graph, each conditioned on the other.

Q questions, T words, N entity positions (objects and attributes), X packed entities, Y packed
objects, Z packed objects per image, P objects as neighbors, S symbols, D width, C channels,
R relation width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.graphs.symbolic import ATTRIBUTE, OBJECT
from relvqa.models.gru import TimeMajorOrder, run_gru
from relvqa.models.han.hops import (
    POSITION_WIDTH,
    RELATION_WIDTH,
    Hop,
    encode_box_position,
    encode_box_relation,
)
from relvqa.models.han.layout import SceneLayout
from relvqa.models.han.matching import (
    CHANNEL_COUNT,
    SIMILARITY_COUNT,
    Matching,
    compute_word_similarity,
)
from relvqa.models.layers import Dropout, build_residual_mlp, masked_softmax
from relvqa.models.packing import compute_row_indices
from relvqa.settings.han import HanSettings
from relvqa.structures.batch import Hypergraphs, Symbols

# An entity's role outweighs its own symbol, which is easier to memorize.
ROLE_WEIGHT, SYMBOL_WEIGHT = 3, 0.3


class GroundingOutput(NamedTuple):
    question_QD: Tensor
    words_QTD: Tensor
    entities_XD: Tensor


class WordEncoder(nn.Module):
    """A GRU over words, each augmented with its maximum similarity to objects and attributes."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mark = nn.Linear(2 * SIMILARITY_COUNT, width)
        self.gru = nn.GRU(width, width // 2, bidirectional=True)
        self.summary = nn.Linear(width, 1, bias=False)

    def forward(
        self, words_QTD: Tensor, is_word_QT: Tensor, similarity_QTN4: Tensor, kinds_QN: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the word states and the pooled question state."""
        max_similarities = [
            (similarity_QTN4 * (kinds_QN == node_type)[:, None, :, None]).amax(dim=2).clamp(min=0)
            for node_type in (OBJECT, ATTRIBUTE)
        ]
        inputs_QTD = words_QTD + self.mark(3 * torch.cat(max_similarities, dim=2).square())
        order = TimeMajorOrder.from_lengths(is_word_QT.sum(dim=1), is_word_QT.shape[1])
        inputs_WD = order.words.pack(inputs_QTD)
        rows_W = torch.arange(len(inputs_WD), device=inputs_WD.device)
        states_QTD = order.words.unpack(run_gru(self.gru, inputs_WD, rows_W, order))
        weights_Q1T = masked_softmax(self.summary(states_QTD).mT, is_word_QT[:, None])
        return states_QTD.to(words_QTD.dtype), (weights_Q1T @ states_QTD)[:, 0]


class ObjectEncoder(nn.Module):
    """Aggregates attributes into objects, attends between objects, then updates attributes."""

    def __init__(self, settings: HanSettings) -> None:
        super().__init__()
        width = settings.width
        self.position = nn.Linear(POSITION_WIDTH, width)
        self.predicate = nn.Linear(width, 2 * RELATION_WIDTH)
        self.to_owner, self.from_owner = (nn.Linear(width, width) for _ in range(2))
        self.hops = nn.ModuleList(Hop(width, settings.dropout) for _ in range(settings.hops))
        self.norm = nn.LayerNorm(width)

    def forward(
        self,
        entities_XD: Tensor,
        question_QD: Tensor,
        embedded_SD: Tensor,
        scenes: Hypergraphs,
        layout: SceneLayout,
    ) -> Tensor:
        boxes_Y4 = scenes.boxes_GO4.flatten(0, 1)[layout.flat_index_Y]
        is_attribute_X1 = (layout.entities.pack(layout.kinds_QN) == ATTRIBUTE)[:, None]
        objects_YD = entities_XD.index_select(0, layout.entity_index_Y)
        objects_YD = objects_YD + self.position(encode_box_position(boxes_Y4))
        messages_XD = torch.where(is_attribute_X1, self.to_owner(entities_XD), 0)
        objects_YD = objects_YD.index_add(0, layout.owner_index_X, messages_XD.to(objects_YD.dtype))
        relations_YPR = self._encode_relations(embedded_SD, scenes.boxes_GO4, layout)
        for hop in self.hops:
            objects_YD = hop(objects_YD, layout.objects, relations_YPR, question_QD)
        attributes_XD = entities_XD + self.from_owner(objects_YD).index_select(
            0, layout.owner_index_X
        )
        owners_XD = objects_YD.index_select(0, layout.owner_index_X)
        return self.norm(attributes_XD.where(is_attribute_X1, owners_XD))

    def _encode_relations(
        self, embedded_SD: Tensor, boxes_IO4: Tensor, layout: SceneLayout
    ) -> Tensor:
        """Return pairwise relation features, (Y, P, R). They are computed once per image."""
        objects, object_count = layout.image_objects, boxes_IO4.shape[1]
        partners_ZP4 = objects.broadcast(boxes_IO4)
        boxes_ZP4 = objects.pack(boxes_IO4)[:, None].expand_as(partners_ZP4)
        image_L, subject_L, object_L, symbol_L = layout.triples_4L
        predicates = functional.embedding(symbol_L, self.predicate(embedded_SD))
        directed_predicates = torch.cat(
            (predicates * layout.is_relation_L[:, None]).chunk(2, dim=1)
        )
        rows_IO = compute_row_indices(objects)
        rows = rows_IO[image_L.repeat(2), torch.cat([subject_L, object_L])]
        pair_indices = rows * object_count + torch.cat([object_L, subject_L])
        relations = (
            encode_box_relation(boxes_ZP4, partners_ZP4).to(directed_predicates.dtype).flatten(0, 1)
        )
        relations_ZPR = relations.index_add(0, pair_indices, directed_predicates).unflatten(
            0, (-1, object_count)
        )
        return relations_ZPR.index_select(0, rows_IO.flatten()[layout.flat_index_Y])


class Grounding(nn.Module):
    def __init__(self, settings: HanSettings) -> None:
        super().__init__()
        width = settings.width
        self.dropout = Dropout(settings.dropout)
        self.read_words, self.read_objects = WordEncoder(width), ObjectEncoder(settings)
        self.match = Matching(width)
        self.roles = nn.Linear(width, CHANNEL_COUNT * width)
        self.own, self.ask = (nn.Linear(width, width) for _ in range(2))
        self.kinds = nn.Embedding(ATTRIBUTE + 1, width)
        nn.init.normal_(self.kinds.weight, std=0.3)
        self.digest = build_residual_mlp(width, settings.dropout)
        self.answer_back = nn.Linear(2 * width, width)

    def forward(
        self, symbols: Symbols, embedded_SD: Tensor, visual_YD: Tensor | None, layout: SceneLayout
    ) -> GroundingOutput:
        """`visual_YD` holds the features of each object's detected region."""
        embeddings_SE, parses, scenes = symbols
        words_QT, is_word_QT, entities = parses.symbols_GN, parses.kinds_GN > 0, layout.entities
        similarity_QTN4 = compute_word_similarity(
            embeddings_SE, words_QT, is_word_QT, layout.symbols_QN
        )
        embedded_QTD = self.dropout(functional.embedding(words_QT, embedded_SD))
        words_QTD, question_QD = self.read_words(
            embedded_QTD, is_word_QT, similarity_QTN4, layout.kinds_QN
        )

        # An entity's role is the weighted sum of the states of the words that match it.
        dropped_SD = self.dropout(embedded_SD)
        match_QTNC = self.match(similarity_QTN4, dropped_SD, words_QT, layout.symbols_QN)
        match_QTNC = match_QTNC * (is_word_QT[:, :, None] & entities.is_real_QT[:, None])[..., None]
        roles_QTCD = self.roles(words_QTD).unflatten(2, (CHANNEL_COUNT, -1))
        matched_roles_QND = match_QTNC.transpose(1, 2).flatten(2) @ roles_QTCD.flatten(1, 2)
        symbols_XD = functional.embedding(entities.pack(layout.symbols_QN), self.own(dropped_SD))
        entities_XD = ROLE_WEIGHT * entities.pack(matched_roles_QND) + entities.broadcast(
            self.ask(question_QD)
        )
        entities_XD = entities_XD + SYMBOL_WEIGHT * self.dropout(symbols_XD)
        entities_XD = entities_XD + self.kinds(entities.pack(layout.kinds_QN))
        if visual_YD is not None:
            entities_XD = entities_XD.index_add(
                0, layout.entity_index_Y, visual_YD.to(entities_XD.dtype)
            )
        entities_XD = entities_XD + self.digest(entities_XD)
        entities_XD = self.read_objects(entities_XD, question_QD, dropped_SD, scenes, layout)

        # Conversely, each word attends to the entities that it matches.
        match_QTN = match_QTNC[..., :2].amax(dim=3)
        weights_QTN = match_QTN / match_QTN.sum(dim=2, keepdim=True).clamp(min=1)
        attended_QTD = weights_QTN @ entities.unpack(entities_XD)
        words_QTD = words_QTD + self.answer_back(torch.cat([words_QTD, attended_QTD], dim=2))
        return GroundingOutput(question_QD, words_QTD, entities_XD)
