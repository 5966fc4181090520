"""The question-only baseline, which a model must beat to show that it uses the image."""

from torch import Tensor, nn

from relvqa.models.layers import build_classifier
from relvqa.models.question import QuestionEncoder
from relvqa.models.serialization import ModelCard
from relvqa.settings.model import ModelSettings
from relvqa.structures.batch import Batch


class QuestionOnly(nn.Module):
    def __init__(self, settings: ModelSettings, vectors_VE: Tensor, answer_count: int) -> None:
        super().__init__()
        self.question = QuestionEncoder(vectors_VE, settings)
        self.classify = build_classifier(settings.width, answer_count, settings.classifier_dropout)

    def forward(self, batch: Batch) -> Tensor:
        return self.classify(self.question(batch.tokens_QT, batch.lengths_Q).summary_QD)


def build_model(card: ModelCard, vectors_VE: Tensor) -> nn.Module:
    return QuestionOnly(card.variant.model, vectors_VE, len(card.vocabulary.answers))
