import pytest
import torch

from relvqa.datasets.vocabulary import SPECIAL_TOKENS, Vocabulary
from relvqa.models.catalogue import FUSIONS, Component
from relvqa.models.serialization import InputCard, ModelCard
from relvqa.settings.families import get_built_in_variants
from relvqa.settings.params import Params

# Every setting differs from its default, so reading one that is reset changes the model.
MODEL_SETTINGS = {
    "glimpses": 3,
    "counter": False,
    "mutan_glimpses": 3,
    "mutan_rank": 2,
    "mutan_hidden_layer": False,
    "attention": False,
    "question_adaptive": False,
    "width": 12,
    "heads": 3,
    "geometry_width": 8,
}
HAN_SETTINGS = {"width": 8, "glimpses": 2, "hops": 1, "message_passing": False}


def describe_model(variant):
    """Return the module tree, the parameters' shapes and every plain attribute."""
    card = ModelCard(
        variant=variant,
        seed=0,
        inputs=InputCard(extractor="", feature_width=5, edge_labels=["", "a"], word_vectors=""),
        vectors_shape=(2, 260),
        vocabulary=Vocabulary(SPECIAL_TOKENS, ["yes", "no"]),
    )
    model = card.build_model(torch.zeros(card.vectors_shape))
    attributes = [
        {
            name: value
            for name, value in vars(module).items()
            if isinstance(value, int | float | str)
        }
        for module in model.modules()
    ]
    return (
        repr(model),
        {name: tensor.shape for name, tensor in model.state_dict().items()},
        attributes,
    )


@pytest.mark.parametrize("like", get_built_in_variants())
@pytest.mark.parametrize(("fusion", "grounded"), [("butd", True), ("mutan", False), ("ban", True)])
@pytest.mark.parametrize("attention", [False, True])
def test_resetting_unused_settings_builds_the_same_model(like, fusion, grounded, attention):
    model = MODEL_SETTINGS | {"fusion": fusion, "attention": attention}
    variant = Params(model=model, han=HAN_SETTINGS | {"grounded": grounded}).get_variant(like)
    reset = variant.reset_unused_settings()
    assert describe_model(reset) == describe_model(variant)
    assert reset.list_inputs() == variant.list_inputs()
    assert type(variant).model_validate(reset.model_dump()) == reset


@pytest.mark.parametrize(
    ("section", "changes", "expected"),
    [
        ("model", {"fusion": "ban"}, {"baseline", "bilstm", "imp", "sem", "spa"}),
        ("model", {"glimpses": 8, "mutan_rank": 2}, set()),
        ("model", {"heads": 8}, {"imp", "sem", "spa"}),
        ("model", {"attention": False}, {"sem", "spa"}),
        ("model", {"max_words": 9}, {"question", "baseline", "bilstm", "imp", "sem", "spa"}),
        ("han", {"message_passing": False}, set()),
        ("han", {"hops": 1}, {"han"}),
    ],
)
def test_a_setting_changes_only_the_variants_that_read_it(section, changes, expected):
    before, after = Params(), Params(**{section: changes})
    assert expected == {
        like
        for like in get_built_in_variants()
        if before.get_variant(like).reset_unused_settings()
        != after.get_variant(like).reset_unused_settings()
    }


def test_a_fusion_that_lists_no_settings_keeps_all(monkeypatch):
    monkeypatch.setitem(FUSIONS, "mean", Component("my_module:MeanFusion"))
    variant = Params(model=MODEL_SETTINGS | {"fusion": "mean"}).get_variant("baseline")
    assert variant.reset_unused_settings() == variant
    assert "my_module:MeanFusion" in variant.list_code()
