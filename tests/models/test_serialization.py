"""`format_1/` has three models with random weights, a batch, and each model's logits for it.

All were written by commit 961baa9. Do not regenerate them with later code.
"""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from relvqa.models.serialization import load_model_directory, save_model_directory
from relvqa.structures.batch import Batch, Regions

FORMAT_1 = Path(__file__).parent / "format_1"
FUSION_NAMES = ["ban", "butd", "mutan"]


@pytest.fixture
def tensors():
    return load_file(FORMAT_1 / "expected.safetensors")


@pytest.fixture
def batch(tensors):
    regions = Regions(*(tensors[name] for name in Regions._fields))
    names = "edges_IRS", "tokens_QT", "lengths_Q", "image_Q"
    return Batch(regions, *(tensors[name] for name in names))


@pytest.mark.parametrize("fusion", FUSION_NAMES)
def test_a_version_1_model_keeps_its_logits_when_loaded_and_when_saved_again(
    fusion, tensors, batch
):
    card, model = load_model_directory(FORMAT_1 / fusion)
    assert_close(model(batch), tensors[fusion])
    save_model_directory(Path("copy"), card, model)
    assert_close(load_model_directory(Path("copy"))[1](batch), tensors[fusion])


@pytest.mark.parametrize("fusion", FUSION_NAMES)
def test_a_new_model_is_not_migrated(fusion, batch):
    old_card, _ = load_model_directory(FORMAT_1 / fusion)
    values = old_card.model_dump(exclude={"ban_uses_sums"})
    del values["variant"]["model"]["mutan_hidden_layer"]
    card = type(old_card).model_validate(values)
    model = card.build_model(torch.randn(card.vectors_shape)).eval()
    save_model_directory(Path("model"), card, model)
    loaded_card, loaded_model = load_model_directory(Path("model"))
    assert loaded_card.variant.model.mutan_hidden_layer
    assert not loaded_card.ban_uses_sums
    assert_close(loaded_model(batch), model(batch))
