"""Saves and loads a model directory: the weights, and a card that describes the model."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from pydantic import BaseModel
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from relvqa.datasets.vocabulary import Vocabulary
from relvqa.io.files import read_document, write_document
from relvqa.settings.variant import Variant


class InputCard(BaseModel, frozen=True):
    """The inputs that a model was trained on, which inference must match."""

    extractor: str | None  # the fingerprint of the regions
    feature_width: int
    edge_labels: list[str]
    word_vectors: str | None  # the source of the symbols' vectors


class ModelCard(BaseModel, frozen=True):
    variant: Variant
    seed: int
    inputs: InputCard
    vectors_shape: tuple[int, int]
    vocabulary: Vocabulary
    ban_uses_sums: bool = False  # True for weights trained under format version 1

    def build_model(self, vectors: Tensor) -> nn.Module:
        """`vectors` embed the words, or the answers if it reads graphs or encoded words."""
        return resolve_name(self.variant.family.builder)(self, vectors)


def save_model_directory(directory: Path, card: ModelCard, model: nn.Module) -> None:
    directory.mkdir(exist_ok=True)
    save_model(model.cpu(), str(directory / "weights.safetensors"))
    write_document(directory / "model.json", "model", **card.model_dump())


def _migrate_card(document: dict[str, Any]) -> dict[str, Any]:
    """In version 1, MUTAN had no hidden layer, and BAN summed over glimpses and words."""
    if document["version"] == 1 and "fusion" in document["variant"]["model"]:
        document["variant"]["model"]["mutan_hidden_layer"] = False
        document["ban_uses_sums"] = True
    return document


def load_model_directory(directory: Path) -> tuple[ModelCard, nn.Module]:
    card = ModelCard.model_validate(_migrate_card(read_document(directory / "model.json", "model")))
    model = card.build_model(torch.zeros(card.vectors_shape))
    load_model(model, directory / "weights.safetensors")
    return card, model.eval()
