"""Multimodal Tucker fusion (Ben-Younes et al., 2017): one Tucker layer scores the regions, and
another fuses the attended features with the question.

Q questions, R regions, D width, M the core's width, K its rank, G glimpses, C a chunk of M,
O outputs, E the embedded region's width (equal to M).
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from relvqa.models.attention_probe import AttentionProbe
from relvqa.models.layers import Dropout, build_linear, dense, masked_softmax
from relvqa.models.question import Question
from relvqa.settings.model import ModelSettings

# The sizes in ReGAT's official code.
CORE_PER_WIDTH, FUSED_PER_WIDTH, HIDDEN_PER_WIDTH = 1200 / 1024, 360 / 1024, 512 / 1024
MIN_HIDDEN_WIDTH = 32  # with fewer ReLUs, too many questions get uniform attention
CORE_CHUNK_SIZE = 128


class Tucker(nn.Module):
    """z is the sum over K of (A_k q) ⊙ (B_k v), for embedded q and v; the result is W z."""

    def __init__(
        self, settings: ModelSettings, visual_width: int, output_width: int, bias: bool
    ) -> None:
        super().__init__()
        core_width, rank = round(CORE_PER_WIDTH * settings.width), settings.mutan_rank
        self.axes = rank, core_width
        self.dropout = Dropout(settings.dropout)
        self.embed_question, self.embed_visual = (
            nn.Sequential(
                self.dropout, build_linear(input_width, core_width), nn.Tanh(), self.dropout
            )
            for input_width in (settings.width, visual_width)
        )
        self.question_factors = build_linear(core_width, rank * core_width)
        self.visual_factors = build_linear(core_width, rank * core_width, bias)
        self.output = build_linear(core_width, output_width, bias)

    def forward(self, question_QD: Tensor, visual_QD: Tensor) -> Tensor:
        visual_QKM = self.visual_factors(self.embed_visual(visual_QD)).unflatten(1, self.axes)
        return self.output(
            self.dropout((self._compute_question_factors(question_QD) * visual_QKM).sum(dim=1))
        )

    def fuse_regions(self, question_QD: Tensor, regions_QRD: Tensor) -> Tensor:
        """Apply `forward` to each region, giving (Q, R, O). Requires `bias`.

        The question is contracted with B first, so the cost per region is independent of the rank.
        That product has Q * M * E elements, so it is built in chunks and recomputed in backward.
        """
        question_QKM, regions_QRE = (
            self._compute_question_factors(question_QD),
            self.embed_visual(regions_QRD),
        )
        weight_KME = self.visual_factors.weight.unflatten(0, self.axes)
        bias_KM = self.visual_factors.bias.unflatten(0, self.axes).to(question_QKM.dtype)
        contract = _contract_chunk
        if torch.is_grad_enabled():
            contract = partial(checkpoint, contract, use_reentrant=False, preserve_rng_state=False)
        chunks = zip(
            question_QKM.split(CORE_CHUNK_SIZE, dim=2),
            weight_KME.split(CORE_CHUNK_SIZE, dim=1),
            strict=True,
        )
        fused_QRM = torch.cat([contract(*chunk, regions_QRE) for chunk in chunks], dim=2)
        offset_Q1M = (question_QKM * bias_KM).sum(dim=1, keepdim=True).to(fused_QRM.dtype)
        return self.output(self.dropout(fused_QRM + offset_Q1M))

    def compute_logits(self, question_QD: Tensor, regions_QRD: Tensor) -> Tensor:
        """Apply `forward` to each region, giving (Q, G, R), without biases that softmax cancels.

        An output is linear in the embedded region, so the question, W and B are contracted into
        one query per output, and no region is multiplied by B.
        """
        question_QKM = self.dropout(self._compute_question_factors(question_QD))
        output_G1M = self.output.weight.to(question_QKM.dtype)[:, None]
        queries_QGM = (question_QKM[:, None] * output_G1M).flatten(2) @ self.visual_factors.weight
        return queries_QGM @ self.embed_visual(regions_QRD).mT

    def _compute_question_factors(self, question_QD: Tensor) -> Tensor:
        """Return A_k q, scaled so that z's initial magnitude is independent of the rank."""
        factors_QKM = self.question_factors(self.embed_question(question_QD)).unflatten(
            1, self.axes
        )
        return factors_QKM * self.axes[0] ** -0.5


def _contract_chunk(question_QKC: Tensor, weight_KCE: Tensor, regions_QRE: Tensor) -> Tensor:
    matrices_CQE = question_QKC.permute(2, 0, 1).contiguous() @ weight_KCE.transpose(0, 1)
    return (matrices_CQE.transpose(0, 1) @ regions_QRE.mT).mT


class MutanFusion(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        width, glimpses = settings.width, settings.mutan_glimpses
        self.score: nn.Module | None = None
        if settings.mutan_hidden_layer:
            fused_width, hidden_width = (
                max(MIN_HIDDEN_WIDTH, round(ratio * width))
                for ratio in (FUSED_PER_WIDTH, HIDDEN_PER_WIDTH)
            )
            self.attend = Tucker(settings, width, fused_width, bias=True)
            self.score = nn.Sequential(
                dense(fused_width, hidden_width, dropout=0),
                build_linear(hidden_width, glimpses, bias=False),
            )
        else:
            self.attend = Tucker(settings, width, glimpses, bias=False)
        self.join = Tucker(settings, glimpses * width, width, bias=True)
        self.probe = AttentionProbe("regions")

    def forward(
        self, regions_QRD: Tensor, is_real_QR: Tensor, boxes_QR4: Tensor, question: Question
    ) -> Tensor:
        if self.score is None:
            logits_QGR = self.attend.compute_logits(question.summary_QD, regions_QRD)
        else:
            logits_QGR = self.score(self.attend.fuse_regions(question.summary_QD, regions_QRD)).mT
        attended_QGD = self.probe(masked_softmax(logits_QGR, is_real_QR[:, None])) @ regions_QRD
        return self.join(question.summary_QD, attended_QGD.flatten(1))
