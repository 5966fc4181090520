"""One network for ReGAT, HAN and their ablations, which differ only in `structure`.

Q questions, T words, R regions, G glimpses, F glimpse features, A answers, D width.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from relvqa.models.attention_probe import AttentionProbe
from relvqa.models.serialization import ModelCard
from relvqa.models.similarity.answers import AnswerScorer
from relvqa.models.similarity.layers import (
    GLIMPSE_COUNT,
    POSITION_WIDTH,
    Gate,
    encode_grid_positions,
)
from relvqa.models.similarity.question import MarkedQuestionEncoder
from relvqa.models.similarity.relations import (
    GraphAttention,
    HyperedgeAttention,
    ImplicitEdges,
    SpatialEdges,
)
from relvqa.models.similarity.space import SharedSpace
from relvqa.structures.batch import Batch

DIRECT_WIDTH = 8
MAX_REFERENCE_COUNT = 256
# By built-in variant. Each takes the width.
STRUCTURES: dict[str, Callable[[int], nn.Module]] = {
    "imp": lambda width: GraphAttention(ImplicitEdges(), width),
    "spa": lambda width: GraphAttention(SpatialEdges(), width),
    "han": HyperedgeAttention,
}


class SimilarityModel(nn.Module):
    supports_cuda_graphs = False  # its shapes depend on tensor values

    def __init__(self, card: ModelCard, answers_AE: Tensor) -> None:
        super().__init__()
        variant, answer_count = card.variant, len(answers_AE)
        width, dropout = variant.model.width, variant.model.dropout
        reference_count = MAX_REFERENCE_COUNT if variant.list_inputs().regions else 1
        self.space = SharedSpace(
            len(card.vocabulary.words), answer_count, answers_AE.shape[1], reference_count
        )
        self.positions_R5 = nn.Buffer(encode_grid_positions(), persistent=False)
        feature_width = GLIMPSE_COUNT * (POSITION_WIDTH + 2)
        self.question = MarkedQuestionEncoder(self.space.projected_width, width, dropout)
        self.select_words = Gate(width, GLIMPSE_COUNT)
        self.sharpness = Gate(width, GLIMPSE_COUNT, 3)
        self.position_prior = Gate(width, GLIMPSE_COUNT * POSITION_WIDTH)
        self.probe = AttentionProbe("regions")
        self.glimpse, self.glimpse_gate = nn.Linear(feature_width, width), Gate(width, width)
        self.word_state, self.word_match = nn.Linear(width, width), nn.Linear(GLIMPSE_COUNT, width)
        self.fuse = nn.Sequential(nn.Linear(3 * width, 2 * width), nn.GELU(), nn.Dropout(dropout))
        self.scorer = AnswerScorer(card.vocabulary, self.space.projected_width, width)
        # A low-rank path from positions and match scores, for answers such as "left" and "yes".
        self.direct = Gate(feature_width, DIRECT_WIDTH)
        self.direct_gate = Gate(width, DIRECT_WIDTH, 1)
        self.direct_answers = nn.Parameter(torch.zeros(DIRECT_WIDTH + 2, answer_count))
        # Last, so that variants with one seed share all other initial weights.
        self.structure = STRUCTURES[variant.like](width) if variant.like in STRUCTURES else None

    def forward(self, batch: Batch) -> Tensor:
        # Similarities are small differences between cosines, which bfloat16 would round away.
        with torch.autocast(batch.tokens_QT.device.type, enabled=False):
            return self._compute_logits(batch)

    def _compute_logits(self, batch: Batch) -> Tensor:
        assert batch.words
        inputs, positions_R5 = self.space(batch), self.positions_R5
        question = self.question(inputs, positions_R5[:, :2])
        states_QTD, summary_QD, salience_QTG = question
        weights_QGT = (self.select_words(states_QTD) + salience_QTG).softmax(dim=1).mT
        matches_QGR = weights_QGT @ inputs.words_QTR
        prior_QG5 = self.position_prior(summary_QD).unflatten(1, (GLIMPSE_COUNT, -1))
        logits_QGR = matches_QGR * self.sharpness(summary_QD)[..., None]
        logits_QGR = logits_QGR + prior_QG5 @ positions_R5.T
        if self.structure:
            logits_QGR = logits_QGR + self.structure(question, inputs, batch.words.heads_QT)
        attention_QGR = self.probe(logits_QGR.softmax(dim=2))

        features = [
            attention_QGR @ positions_R5,
            (logits_QGR.logsumexp(dim=2, keepdim=True) - math.log(len(positions_R5))) / 2,
            (attention_QGR * matches_QGR).sum(dim=2, keepdim=True),
        ]
        features_QF = torch.cat(features, dim=2).flatten(1)
        glimpses_QD = self.glimpse(features_QF) * (1 + 2 * self.glimpse_gate(summary_QD))
        attended_QTG = inputs.words_QTR @ attention_QGR.mT
        words_QTD = (self.word_state(states_QTD) + self.word_match(attended_QTG)).relu()
        words_QTD = words_QTD * inputs.is_real_QT[..., None]
        hidden_QD = self.fuse(torch.cat([summary_QD, glimpses_QD, words_QTD.max(dim=1)[0]], dim=1))
        direct = [self.direct(features_QF) * self.direct_gate(summary_QD), features_QF[:, :2]]
        answers_AW, hashes_S = self.space.answers_AW, batch.words.hashes_S
        return (
            self.scorer(hidden_QD, attention_QGR, answers_AW, inputs)
            + self.scorer.score_copies(hidden_QD, words_QTD, answers_AW, hashes_S, inputs)
            + 4 * torch.cat(direct, dim=1) @ self.direct_answers
        )
