"""The question encoder: word embeddings, a GRU, and self-attention over its states.

Q questions, T words, N the batch's real words, W the distinct ones, V vocabulary,
E vector width, D width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from relvqa.models.gru import TimeMajorOrder, deduplicate_tokens, run_gru
from relvqa.models.layers import Dropout, build_linear, masked_softmax
from relvqa.models.packing import Packing
from relvqa.settings.model import ModelSettings

LEARNED_VECTOR_NORM = 7  # about that of pretrained vectors


class Question(NamedTuple):
    summary_QD: Tensor
    states_ND: Tensor
    words: Packing


class QuestionEncoder(nn.Module):
    """Embeds a word as a frozen pretrained vector and a learned one, at most `width` wide."""

    def __init__(self, vectors_VE: Tensor, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.width
        self.fixed = nn.Embedding.from_pretrained(vectors_VE.clone(), freeze=True)
        self.learnt = nn.Embedding(len(vectors_VE), min(vectors_VE.shape[1], width))
        nn.init.normal_(
            self.learnt.weight, std=LEARNED_VECTOR_NORM / self.learnt.embedding_dim**0.5
        )
        self.gru = nn.GRU(
            self.fixed.embedding_dim + self.learnt.embedding_dim,
            width // 2 if settings.bidirectional else width,
            bidirectional=settings.bidirectional,
        )
        self.attention = nn.Sequential(
            Dropout(settings.dropout),
            build_linear(width, width),
            nn.Tanh(),
            build_linear(width, 1, bias=False),
        )

    def forward(self, tokens_QT: Tensor, lengths_Q: Tensor) -> Question:
        order = TimeMajorOrder.from_lengths(lengths_Q, tokens_QT.shape[1])
        words = order.words
        tokens_W, word_N = deduplicate_tokens(words.pack(tokens_QT))
        embedded_WE = torch.cat([self.fixed(tokens_W), self.learnt(tokens_W)], dim=1)
        states_ND = run_gru(self.gru, embedded_WE, word_N, order)
        weights_QT = masked_softmax(words.unpack(self.attention(states_ND)[:, 0]), words.is_real_QT)
        return Question((weights_QT[:, None] @ words.unpack(states_ND))[:, 0], states_ND, words)
