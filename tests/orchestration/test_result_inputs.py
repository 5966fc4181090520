from pathlib import Path

import pytest

from relvqa.orchestration.artifacts import Artifacts
from relvqa.orchestration.raw_inputs import RawInputs
from relvqa.orchestration.result_inputs import ResultInputs
from relvqa.settings.params import Params

SPACY, DETR = "en_core_web_lg", "facebook/detr-resnet-50"
GLOVE = {"glove": "/vectors/glove.txt"}


def make_hub_settings(**settings):
    return {"detector": {"kind": "huggingface", "huggingface": settings}}


@pytest.mark.parametrize(
    ("settings", "model", "expected"),
    [
        ({}, "all", [SPACY]),
        ({"vocabulary": GLOVE}, "imp", ["glove.txt"]),
        ({"vocabulary": GLOVE}, "han", ["glove.txt", SPACY]),
        (make_hub_settings(), "question", [SPACY]),
        (make_hub_settings(), "question+spa", [DETR, SPACY]),
        (make_hub_settings(revision="v2"), "imp", [f"{DETR}@v2", SPACY]),
        (make_hub_settings(model="private/my_detr"), "imp", ["my_detr", SPACY]),
        (make_hub_settings() | {"scene_graphs": {"source": "oracle"}}, "han", [SPACY]),
        ({"detector": {"kind": "imported"}}, "imp", ["bottom-up (imported features)", SPACY]),
        (
            {"detector": {"kind": "published", "published": {"weights": "/weights/r101.pkl"}}},
            "imp",
            ["r101.pkl", SPACY],
        ),
    ],
)
def test_labels_name_the_pretrained_models_that_a_model_depends_on(settings, model, expected):
    Path("private/my_detr").mkdir(parents=True)
    results = ResultInputs(Artifacts(RawInputs(Params(**settings))))
    assert results.get_labels("gqa", "val", [model])["pretrained_models"] == expected
