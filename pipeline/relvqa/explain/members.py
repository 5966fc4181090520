"""A trained model, with its card and input stores."""

from typing import NamedTuple

from torch import Tensor, nn

from relvqa.models.attention_probe import AttentionKind
from relvqa.models.serialization import ModelCard
from relvqa.training.inputs import InputStores

Weights = dict[AttentionKind, list[Tensor]]  # each layer's attention, averaged over heads


class Member(NamedTuple):
    card: ModelCard
    network: nn.Module
    inputs: InputStores
