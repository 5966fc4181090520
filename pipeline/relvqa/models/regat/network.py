"""ReGAT: a question encoder, a relation encoder, a fusion and a classifier.

I images, Q questions, R regions, D width, V vocabulary, E word vector width.
"""

from torch import Tensor, nn

from relvqa.models.catalogue import FUSIONS
from relvqa.models.graph import Graph
from relvqa.models.layers import build_classifier, dense
from relvqa.models.question import QuestionEncoder
from relvqa.models.regat.per_image import build_encoder
from relvqa.models.serialization import ModelCard
from relvqa.settings.families import get_relations
from relvqa.settings.model import ModelSettings
from relvqa.structures.batch import Batch

# About this many dropout layers multiply the variance of the output of BUTD and of MUTAN.
FUSION_DROPOUT_COUNT = 4
# Narrower models average over few units, so their initial logits are heavy-tailed.
FULL_GAIN_WIDTH = 64


class ReGAT(nn.Module):
    def __init__(
        self,
        relation: str,
        settings: ModelSettings,
        vectors_VE: Tensor,
        feature_width: int,
        edge_label_count: int,
        answer_count: int,
    ) -> None:
        super().__init__()
        width = settings.width
        self.question = QuestionEncoder(vectors_VE, settings)
        self.project = dense(feature_width, width, settings.dropout)
        self.relate = build_encoder(relation, settings, edge_label_count)
        self.fuse = FUSIONS[settings.fusion].build(settings)
        gain = (1 - settings.dropout) ** (FUSION_DROPOUT_COUNT / 2)
        gain *= min(1, width / FULL_GAIN_WIDTH) ** 0.5
        self.classify = build_classifier(width, answer_count, settings.classifier_dropout, gain)

    def forward(self, batch: Batch) -> Tensor:
        """Return the answer logits, (Q, A)."""
        question = self.question(batch.tokens_QT, batch.lengths_Q)
        features_IRF = batch.regions.features_IRF.to(question.summary_QD.dtype)
        regions_QRD = self.relate(
            self.project(features_IRF), question.summary_QD, Graph.from_batch(batch)
        )
        is_real_QR = batch.regions.is_real_IR[batch.image_Q]
        boxes_QR4 = batch.regions.boxes_IR4[batch.image_Q]
        return self.classify(self.fuse(regions_QRD, is_real_QR, boxes_QR4, question))


def build_model(card: ModelCard, vectors_VE: Tensor) -> nn.Module:
    settings, inputs = card.variant.model, card.inputs
    sizes = inputs.feature_width, len(inputs.edge_labels), len(card.vocabulary.answers)
    model = ReGAT(get_relations()[card.variant.like], settings, vectors_VE, *sizes)
    if card.ban_uses_sums and settings.fusion == "ban":
        model.fuse.uses_sums = True
    return model
