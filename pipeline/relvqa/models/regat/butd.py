"""Top-down attention over regions (Anderson et al., 2018).

Q questions, R regions, D width.
"""

from torch import Tensor, nn

from relvqa.models.attention_probe import AttentionProbe
from relvqa.models.layers import Dropout, build_linear, dense, masked_softmax
from relvqa.models.question import Question
from relvqa.settings.model import ModelSettings


class TopDownFusion(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        width, dropout = settings.width, settings.dropout
        self.region_key, self.question_key, self.region_value, self.question_value = (
            dense(width, width, dropout) for _ in range(4)
        )
        self.dropout = Dropout(dropout)
        self.score = build_linear(width, 1, bias=False)
        self.probe = AttentionProbe("regions")

    def forward(
        self, regions_QRD: Tensor, is_real_QR: Tensor, boxes_QR4: Tensor, question: Question
    ) -> Tensor:
        # w·(v ⊙ q) equals v·(w ⊙ q), which needs no elementwise product per region.
        query_QD = self.dropout(self.question_key(question.summary_QD)) * self.score.weight
        logits_Q1R = (self.region_key(regions_QRD) @ query_QD[:, :, None]).mT
        weights_Q1R = self.probe(masked_softmax(logits_Q1R, is_real_QR[:, None]))
        attended_QD = (weights_Q1R @ regions_QRD)[:, 0]
        return self.region_value(attended_QD) * self.question_value(question.summary_QD)
