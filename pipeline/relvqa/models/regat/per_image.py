"""Builds relation encoders, and defines those that ignore the question.

I images, Q questions, R regions, D width.
"""

import torch
from torch import Tensor, nn

from relvqa.models.catalogue import ENCODERS
from relvqa.models.graph import Graph
from relvqa.settings.model import ModelSettings


def build_encoder(relation: str, settings: ModelSettings, label_count: int) -> nn.Module:
    encoder = ENCODERS[relation].build(settings, label_count)
    return encoder if settings.question_adaptive else OncePerImage(encoder)


class NoRelations(nn.Module):
    def __init__(self, settings: ModelSettings, label_count: int) -> None:
        super().__init__()

    def forward(self, nodes_IRD: Tensor, question_QD: Tensor, graph: Graph) -> Tensor:
        return nodes_IRD.index_select(0, graph.image_Q)


class OncePerImage(nn.Module):
    """Runs `encoder` once per image with a zero question, and indexes the result by question."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, nodes_IRD: Tensor, question_QD: Tensor, graph: Graph) -> Tensor:
        zero_question_ID = question_QD.new_zeros(len(nodes_IRD), question_QD.shape[1])
        per_image_graph = graph._replace(
            image_Q=torch.arange(len(nodes_IRD), device=nodes_IRD.device)
        )
        return self.encoder(nodes_IRD, zero_question_ID, per_image_graph).index_select(
            0, graph.image_Q
        )
