"""Each layer matches its reference implementation in outputs and gradients."""

import pytest
import torch
from tests.builders import (
    SMALL_SETTINGS,
    WORD_COUNT,
    assert_same_function,
    extract_question,
    make_random_batch,
    randomize_parameters,
)
from tests.models import cases, literal
from torch.testing import assert_close

from relvqa.models.graph import Graph
from relvqa.models.question import QuestionEncoder
from relvqa.models.regat import mutan


def iterate_questions(batch):
    for question, image in enumerate(batch.image_Q):
        single_batch = extract_question(batch, question)
        yield question, image, single_batch.regions.is_real_IR.shape[1], single_batch


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", cases.ENCODER_CASES)
def test_relation_encoder(case, seed):
    torch.manual_seed(seed)
    batch, encoder = make_random_batch(), cases.make_small_encoder(case)
    nodes = torch.randn(3, 5, SMALL_SETTINGS.width).double().requires_grad_()
    questions = torch.randn(6, SMALL_SETTINGS.width).double().requires_grad_()
    expected = []
    for question, image, region_count, single_batch in iterate_questions(batch):
        graph = single_batch.regions.boxes_IR4[0], single_batch.edges_IRS[0]
        expected.append(
            literal.apply_reference(
                encoder, nodes[image, :region_count], questions[question], *graph
            )
        )
    actual = encoder(nodes, questions, Graph.from_batch(batch))[
        batch.regions.is_real_IR[batch.image_Q]
    ]
    inputs = [nodes, questions] if cases.reads_the_question(case) else [nodes]
    assert_same_function(actual, torch.cat(expected), encoder, *inputs)


@pytest.mark.parametrize("bidirectional", [True, False])
def test_question_encoder(bidirectional):
    batch, settings = (
        make_random_batch(),
        SMALL_SETTINGS.model_copy(update={"bidirectional": bidirectional}),
    )
    encoder = randomize_parameters(QuestionEncoder(torch.randn(WORD_COUNT, 6), settings))
    summaries, packed, words = encoder(batch.tokens_QT, batch.lengths_Q)
    expected = [
        literal.encode_question(encoder, single_batch.tokens_QT[0])
        for *_, single_batch in iterate_questions(batch)
    ]
    assert_close(words.unpack(packed)[words.is_real_QT], torch.cat([s for _, s in expected]))
    assert_same_function(summaries, torch.stack([summary for summary, _ in expected]), encoder)


@pytest.mark.parametrize("case", cases.FUSION_CASES)
def test_fusion(case, monkeypatch):
    monkeypatch.setattr(mutan, "CORE_CHUNK_SIZE", 5)  # does not divide the core's width of 14
    batch, fusion = make_random_batch(), cases.make_small_fusion(case)
    encoder = randomize_parameters(QuestionEncoder(torch.randn(WORD_COUNT, 6), SMALL_SETTINGS))
    summaries, packed, words = encoded = encoder(batch.tokens_QT, batch.lengths_Q)
    states = words.unpack(packed)
    regions = torch.randn(6, 5, SMALL_SETTINGS.width).double().requires_grad_()
    boxes, expected = batch.regions.boxes_IR4[batch.image_Q], []
    for n, _, region_count, _ in iterate_questions(batch):
        question_inputs = summaries[n], states[n, : batch.lengths_Q[n]]
        expected.append(
            literal.apply_reference(
                fusion, regions[n, :region_count], *question_inputs, boxes[n, :region_count]
            )
        )
    actual = fusion(regions, batch.regions.is_real_IR[batch.image_Q], boxes, encoded)
    assert_same_function(actual, torch.stack(expected), fusion, regions, packed)


@pytest.mark.parametrize(("encoder", "fusion"), cases.MODEL_CASES)
def test_full_model(encoder, fusion):
    batch = make_random_batch(counts=(4, 2), image_indices=(0, 0, 1), lengths=(3, 1, 2))
    model = cases.make_small_regat(encoder, fusion)
    expected = [
        literal.compute_regat_logits(model, single_batch)
        for *_, single_batch in iterate_questions(batch)
    ]
    assert_same_function(model(batch), torch.stack(expected), model)
