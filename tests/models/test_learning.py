"""Models start near a constant prediction's loss, and every fusion learns across its settings."""

import math
from itertools import product

import pytest
import torch
from tests.builders import FEATURE_WIDTH, LABEL_COUNT, WORD_COUNT, make_random_batch
from tests.models.han.test_han import QUESTIONS, read_batch, write_default_stores
from torch.nn import functional

from relvqa.datasets.vocabulary import Vocabulary
from relvqa.models.han.coattention import OPERATORS
from relvqa.models.regat.network import ReGAT
from relvqa.models.serialization import ModelCard
from relvqa.settings.han import HanSettings
from relvqa.settings.model import ModelSettings, TrainSettings
from relvqa.settings.variant import Variant
from relvqa.structures.batch import SPELLING_WIDTH
from relvqa.training.inputs import InputStores
from relvqa.training.optimizer import LOSSES

FUSION_GRID = [
    {"fusion": "butd"},
    *(
        {"fusion": "ban", "glimpses": glimpses, "counter": counter}
        for glimpses, counter in product([1, 8, 64], [True, False])
    ),
    *(
        {"fusion": "mutan", "mutan_glimpses": glimpses, "mutan_rank": rank}
        for glimpses, rank in product([1, 64], [1, 64])
    ),
    {"fusion": "mutan", "mutan_hidden_layer": False},
]
QUESTION_COUNT, VQA2_ANSWER_COUNT = 16, 3129


def format_id(overrides):
    return ",".join(f"{name}={value}" for name, value in overrides.items())


def build_batch(word_count, feature_scale=1):
    """Two questions for each image. Features are non-negative, as a detector's are."""
    image_indices = [index // 2 for index in range(QUESTION_COUNT)]
    batch = make_random_batch(
        [4] * (QUESTION_COUNT // 2), image_indices, [word_count] * QUESTION_COUNT
    )
    regions = batch.regions._replace(
        features_IRF=feature_scale * batch.regions.features_IRF.float().relu(),
        boxes_IR4=batch.regions.boxes_IR4.float(),
    )
    return batch._replace(regions=regions)


def build_model(relation, answer_count, **overrides):
    settings = ModelSettings(heads=2, **overrides)
    return ReGAT(
        relation,
        settings,
        0.4 * torch.randn(WORD_COUNT, 16),
        FEATURE_WIDTH,
        LABEL_COUNT,
        answer_count,
    )


def compute_loss_ratio(logits_QA, targets_QA, loss_name):
    """Return the loss divided by that of predicting probability 1 / A for every answer."""
    constant_QA = torch.full_like(targets_QA, -math.log(targets_QA.shape[1] - 1))
    return LOSSES[loss_name](logits_QA, targets_QA) / LOSSES[loss_name](constant_QA, targets_QA)


@pytest.mark.parametrize(("width", "max_ratio"), [(2, 2), (16, 1.5), (64, 1.5)])
@pytest.mark.parametrize("overrides", FUSION_GRID, ids=format_id)
@torch.no_grad()
def test_initial_loss_is_near_a_constant_prediction_loss(overrides, width, max_ratio):
    targets_QA = torch.eye(QUESTION_COUNT, VQA2_ANSWER_COUNT)
    batches = [build_batch(1), build_batch(14), build_batch(40, feature_scale=2)]
    for dropout in 0, 0.2, 0.5:
        dropouts = {"dropout": dropout, "classifier_dropout": min(2.5 * dropout, 0.5)}
        model = build_model("spatial", VQA2_ANSWER_COUNT, width=width, **dropouts, **overrides)
        for logits_QA, loss_name in product(map(model, batches), LOSSES):
            assert compute_loss_ratio(logits_QA, targets_QA, loss_name) < max_ratio


def assert_initial_loss_is_bounded(logits_QA, loss_name):
    assert compute_loss_ratio(logits_QA, torch.eye(*logits_QA.shape), loss_name) < 1.5


@pytest.mark.parametrize(
    "overrides",
    [{"fusion": "ban", "glimpses": 8}, {"fusion": "mutan"}, {"fusion": "butd"}],
    ids=format_id,
)
@torch.no_grad()
def test_initial_loss_is_bounded_at_the_paper_width(overrides):
    model = build_model("spatial", VQA2_ANSWER_COUNT, width=1024, **overrides)
    logits_QA = model(build_batch(14))
    for loss_name in LOSSES:
        assert_initial_loss_is_bounded(logits_QA, loss_name)


@pytest.mark.parametrize("loss_name", LOSSES)
@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("glimpses", [1, 8, 16])
@pytest.mark.parametrize("grounded", [False, True], ids=["paper", "grounded"])
@torch.no_grad()
def test_han_initial_loss_is_bounded(grounded, glimpses, operator, loss_name):
    """At the default width and dropout."""
    settings = HanSettings(grounded=grounded, inputs="both", glimpses=glimpses, operator=operator)
    inputs = InputStores(**write_default_stores(settings))
    batch = read_batch(inputs, QUESTIONS)
    # Unit word and spelling vectors. The batch's symbols are answers too, but not the targets.
    embeddings_SE = batch.symbols.embeddings_SE.float()
    widths = embeddings_SE.shape[1] - SPELLING_WIDTH, SPELLING_WIDTH
    random_count = VQA2_ANSWER_COUNT - len(embeddings_SE)
    vectors = [functional.normalize(torch.randn(random_count, width)) for width in widths]
    answers_AE = torch.cat([torch.cat(vectors, dim=1), embeddings_SE])
    card = ModelCard(
        variant=Variant(like="han", model=settings, train={"loss": loss_name}),
        seed=0,
        inputs=inputs.card,
        vectors_shape=tuple(answers_AE.shape),
        vocabulary=Vocabulary([], list(map(str, range(VQA2_ANSWER_COUNT)))),
    )
    model = card.build_model(answers_AE)
    assert_initial_loss_is_bounded(model.double()(batch).float(), loss_name)


@pytest.mark.parametrize("width", [8, 32])
@pytest.mark.parametrize("overrides", FUSION_GRID, ids=format_id)
def test_training_fits_answers_that_need_both_image_and_question(overrides, width):
    """The answer encodes one bit of each, so either alone gives at most 50% accuracy."""
    batch = build_batch(word_count=2)
    question_bits_Q, image_bits_I = torch.arange(QUESTION_COUNT) % 2, torch.arange(8) % 2
    batch.tokens_QT[:] = 1 + question_bits_Q[:, None]
    batch.regions.features_IRF[:, :, :2] = 3 * functional.one_hot(image_bits_I)[:, None]
    answers_Q = 2 * image_bits_I[batch.image_Q] + question_bits_Q
    targets_QA = functional.one_hot(answers_Q).float()
    model = build_model("none", 4, width=width, dropout=0, classifier_dropout=0, **overrides)
    optimizer = torch.optim.Adamax(model.parameters(), lr=0.01, foreach=True)
    for _ in range(150):
        logits_QA = model(batch)
        loss_ratio = compute_loss_ratio(logits_QA, targets_QA, "binary")
        assert loss_ratio < 2
        if loss_ratio < 0.7 and logits_QA.argmax(dim=1).eq(answers_Q).float().mean() >= 0.75:
            return
        optimizer.zero_grad()
        loss_ratio.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), TrainSettings().gradient_clip)
        optimizer.step()
    pytest.fail(f"The loss ratio is still {loss_ratio:.2f} after 150 steps.")
