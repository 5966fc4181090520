"""Builds the paper's HAN or the grounded one."""

import math

from torch import Tensor, nn

from relvqa.models.han.grounded import GroundedHAN
from relvqa.models.han.paper import HAN
from relvqa.models.serialization import ModelCard
from relvqa.structures.batch import SPELLING_WIDTH


def build_model(card: ModelCard, answers_AE: Tensor) -> nn.Module:
    settings, feature_width = card.variant.model, card.inputs.feature_width
    answer_count = len(card.vocabulary.answers)
    model: HAN | GroundedHAN
    if settings.grounded:
        model = GroundedHAN(settings, answers_AE, feature_width)
    else:
        model = HAN(settings, answers_AE.shape[1] - SPELLING_WIDTH, feature_width, answer_count)
    if card.variant.train.loss == "binary":  # unlike a softmax, it depends on the logits' offset
        model.initialize_prior(-math.log(answer_count))
    return model
