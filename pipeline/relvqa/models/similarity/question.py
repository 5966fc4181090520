"""A bidirectional LSTM over words, each marked with whether and where the image shows it.

Q questions, T words, R regions, G glimpses, D width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.models.similarity.layers import MASKED_LOGIT, Gate
from relvqa.models.similarity.space import SUMMARY_WIDTH, Similarities

WORD_SHARPNESS = 2.0


class EncodedQuestion(NamedTuple):
    states_QTD: Tensor
    summary_QD: Tensor
    salience_QTG: Tensor  # initial attention logits; MASKED_LOGIT on padding


class MarkedQuestionEncoder(nn.Module):
    def __init__(self, vector_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.embed = nn.Linear(vector_width, width)
        self.mark = nn.Linear(SUMMARY_WIDTH + 5, width)
        self.dropout = nn.Dropout(dropout)
        # Two unpacked LSTMs use oneDNN's fused kernel, which a packed sequence does not.
        self.rightward, self.leftward = (
            nn.LSTM(width, width // 2, batch_first=True) for _ in range(2)
        )
        self.pool = Gate(width, 1)
        self.salience_2G = nn.Parameter(torch.tensor([[1, 1, 0.5, 0.5], [0.5, 0.5, 0.5, 0]]))

    def forward(self, inputs: Similarities, centers_R2: Tensor) -> EncodedQuestion:
        words_QTD = functional.embedding(inputs.indices_QT, self.embed(inputs.vectors_SW))
        if self.training:
            words_QTD = words_QTD * (1 - inputs.dropout_QT).bernoulli()[..., None]
        marks = [
            inputs.salience_QT2,
            0.7 * inputs.word_peaks_QT[..., None],
            inputs.word_summaries_QTK,
            2 * (WORD_SHARPNESS * inputs.words_QTR).softmax(dim=2) @ centers_R2,
        ]
        words_QTD = self.dropout(words_QTD) + self.mark(torch.cat(marks, dim=2))
        index_T = torch.arange(words_QTD.shape[1], device=words_QTD.device)
        reverse_QT = (inputs.is_real_QT.sum(dim=1, keepdim=True) - 1 - index_T) % len(index_T)
        reverse_QTD = reverse_QT[..., None].expand_as(words_QTD)
        leftward = self.leftward(words_QTD.gather(1, reverse_QTD))[0]
        leftward = leftward.gather(1, reverse_QTD[..., : leftward.shape[2]])
        states_QTD = 2 * torch.cat([self.rightward(words_QTD)[0], leftward], 2) + 0.3 * words_QTD
        mask_QT1 = torch.where(inputs.is_real_QT, 0, MASKED_LOGIT)[..., None]
        summary_QD = ((self.pool(states_QTD) + mask_QT1).softmax(dim=1) * states_QTD).sum(dim=1)
        salience_QTG = inputs.salience_QT2 @ self.salience_2G + mask_QT1
        return EncodedQuestion(states_QTD, summary_QD, salience_QTG)
