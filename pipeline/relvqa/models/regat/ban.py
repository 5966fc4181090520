"""Bilinear attention between regions and words (Kim et al., 2018).

Q questions, R regions, T words, N the batch's real words, D width, K attention rank, G glimpses,
C counts.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.models.attention_probe import AttentionProbe
from relvqa.models.layers import Dropout, build_linear, dense, masked_softmax
from relvqa.models.packing import Packing
from relvqa.models.question import Question
from relvqa.models.regat.counter import COUNT_BINS, CountingModule
from relvqa.settings.model import ModelSettings

RANK_PER_WIDTH = 3
OUTPUT_RMS, RMS_EPSILON = 0.5, 1e-12


class Glimpse(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.region, self.word = dense(width, width, dropout=0), dense(width, width, dropout)
        self.output = nn.Sequential(Dropout(dropout), build_linear(width, width))

    def forward(
        self, regions_QRD: Tensor, states_ND: Tensor, words: Packing, map_QTR: Tensor
    ) -> Tensor:
        """Return the residual update, (Q, D), pooled over all word-region pairs."""
        attended_QTD = map_QTR @ self.region(regions_QRD)
        joint_QD = (attended_QTD * words.unpack(self.word(states_ND))).sum(dim=1)
        return self.output(joint_QD)


class GlimpseCounter(nn.Module):
    """Each glimpse counts the regions that it attends to. They share one counter."""

    def __init__(self, width: int, glimpses: int) -> None:
        super().__init__()
        # A softmax cancels a bias on the logits, but the counter's sigmoid does not.
        self.bias_G1 = nn.Parameter(torch.zeros(glimpses, 1))
        self.counter = CountingModule()
        self.embed = nn.ModuleList(dense(COUNT_BINS, width, dropout=0) for _ in range(glimpses))

    def forward(
        self, logits_QGTR: Tensor, is_word_QT: Tensor, boxes_QR4: Tensor, is_real_QR: Tensor
    ) -> list[Tensor]:
        """Return a (Q, D) count embedding per glimpse, from each region's maximum word logit."""
        max_logits_QGR = logits_QGTR.masked_fill(~is_word_QT[:, None, :, None], -torch.inf).amax(
            dim=2
        )
        counts_QGC = self.counter(max_logits_QGR + self.bias_G1, boxes_QR4, is_real_QR)
        return [embed(counts_QGC[:, glimpse]) for glimpse, embed in enumerate(self.embed)]


class BilinearFusion(nn.Module):
    """Each update is proportional to the states that it is added to, so plain sums grow
    exponentially with `glimpses`. Updates are therefore divided by `glimpses`, and the output is
    scaled to OUTPUT_RMS. `uses_sums` disables both, for weights that were trained without them.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        width, dropout = settings.width, settings.dropout
        rank = RANK_PER_WIDTH * width
        self.dropout = Dropout(dropout)
        self.region_key, self.word_key = dense(width, rank, dropout=0), dense(width, rank, dropout)
        self.score = build_linear(rank, settings.glimpses, bias=False)
        self.glimpses = nn.ModuleList(Glimpse(width, dropout) for _ in range(settings.glimpses))
        self.counting = GlimpseCounter(width, settings.glimpses) if settings.counter else None
        self.probe = AttentionProbe("regions")
        self.uses_sums = False

    def forward(
        self, regions_QRD: Tensor, is_real_QR: Tensor, boxes_QR4: Tensor, question: Question
    ) -> Tensor:
        _, states_ND, words = question
        regions_QRD = self.dropout(regions_QRD)  # one mask serves every layer that reads regions
        keys_NK = self.dropout(self.word_key(states_ND))
        queries_QTGK = words.unpack(keys_NK[:, None] * self.score.weight.to(keys_NK.dtype))
        logits = queries_QTGK.flatten(1, 2) @ self.region_key(regions_QRD).mT
        logits_QGTR = logits.unflatten(1, queries_QTGK.shape[1:3]).transpose(1, 2)
        is_pair_Q1TR = words.is_real_QT[:, None, :, None] & is_real_QR[:, None, None, :]
        maps_QGTR = masked_softmax(logits_QGTR.flatten(2), is_pair_Q1TR.flatten(2))
        maps_QGTR = self.probe(maps_QGTR.unflatten(2, logits_QGTR.shape[2:]))

        count_embeddings = []
        if self.counting is not None:
            count_embeddings = self.counting(logits_QGTR, words.is_real_QT, boxes_QR4, is_real_QR)
        scale = 1 if self.uses_sums else 1 / len(self.glimpses)
        for index, map_QTR in enumerate(maps_QGTR.unbind(dim=1)):
            update_QD = self.glimpses[index](regions_QRD, states_ND, words, map_QTR)
            states_ND = states_ND.add(words.broadcast(update_QD), alpha=scale)
            if count_embeddings:
                states_ND = states_ND.add(words.broadcast(count_embeddings[index]), alpha=scale)
        sum_QD = words.unpack(states_ND).sum(dim=1)
        if self.uses_sums:
            return sum_QD
        return OUTPUT_RMS * functional.rms_norm(sum_QD, sum_QD.shape[1:], eps=RMS_EPSILON)
