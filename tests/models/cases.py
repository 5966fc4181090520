"""Every encoder, fusion and ablation, at a small size. A new entry in the catalogue is a case."""

import torch
from tests.builders import (
    ANSWER_COUNT,
    FEATURE_WIDTH,
    LABEL_COUNT,
    SMALL_SETTINGS,
    WORD_COUNT,
    randomize_parameters,
)

from relvqa.models.catalogue import ENCODERS, FUSIONS
from relvqa.models.regat.network import ReGAT
from relvqa.models.regat.per_image import build_encoder

NON_ADAPTIVE, CONVOLUTIONAL = {"question_adaptive": False}, {"attention": False}
# Each value is a relation and its setting overrides.
ENCODER_CASES = {name: (name, {}) for name in ENCODERS} | {
    "implicit_fixed": ("implicit", NON_ADAPTIVE),
    "attention_fixed": ("spatial", NON_ADAPTIVE),
    "convolution": ("semantic", CONVOLUTIONAL),
    "convolution_fixed": ("spatial", CONVOLUTIONAL | NON_ADAPTIVE),
}
FUSION_CASES = {name: {"fusion": name} for name in FUSIONS} | {
    "mutan_linear": {"fusion": "mutan", "mutan_hidden_layer": False},
    "ban_uncounted": {"fusion": "ban", "counter": False},
    "ban_one_glimpse": {"fusion": "ban", "glimpses": 1},
}
MODEL_CASES = [(encoder, fusion) for encoder in ENCODERS for fusion in FUSIONS] + [
    *((encoder, "butd") for encoder in ENCODER_CASES if encoder not in ENCODERS),
    *(("implicit", fusion) for fusion in FUSION_CASES if fusion not in FUSIONS),
]


def make_small_settings(**overrides):
    return SMALL_SETTINGS.model_copy(update={"mutan_rank": 3} | overrides)


def make_small_encoder(case):
    relation, overrides = ENCODER_CASES[case]
    return randomize_parameters(
        build_encoder(relation, make_small_settings(**overrides), LABEL_COUNT)
    )


def make_small_fusion(case):
    settings = make_small_settings(**FUSION_CASES[case])
    return randomize_parameters(FUSIONS[settings.fusion].build(settings))


def make_small_regat(encoder, fusion):
    relation, overrides = ENCODER_CASES[encoder]
    settings = make_small_settings(**overrides, **FUSION_CASES[fusion])
    model = ReGAT(
        relation, settings, torch.randn(WORD_COUNT, 6), FEATURE_WIDTH, LABEL_COUNT, ANSWER_COUNT
    )
    # BAN reads words, so then only a relation encoder can read the question's summary.
    if settings.fusion == "ban" and not reads_the_question(encoder):
        model.question.attention.requires_grad_(False)
    return randomize_parameters(model)


def reads_the_question(case):
    relation, overrides = ENCODER_CASES[case]
    return relation not in ("none", "bilstm") and overrides.get("question_adaptive", True)
