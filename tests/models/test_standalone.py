import pytest
import torch
from tests.builders import LABEL_COUNT, SMALL_SETTINGS, make_random_batch, randomize_parameters
from tests.models import cases, literal
from torch.testing import assert_close

from relvqa.models.standalone import RelationEncoder


def make_encoder(case):
    relation, changes = cases.ENCODER_CASES[case]
    return randomize_parameters(
        RelationEncoder(relation, cases.make_small_settings(**changes), LABEL_COUNT)
    )


@pytest.mark.parametrize("case", cases.ENCODER_CASES)
def test_padding_at_any_index_and_diagonal_edges_are_ignored(case):
    encoder, boxes = make_encoder(case), make_random_batch((5,)).regions.boxes_IR4
    features, questions = (
        torch.randn(1, 5, SMALL_SETTINGS.width).double(),
        torch.randn(2, SMALL_SETTINGS.width),
    )
    questions, edges = questions.double(), torch.randint(1, LABEL_COUNT, (1, 5, 5))
    is_real = torch.tensor([False, True, True, False, True])
    keywords = {
        "boxes": boxes,
        "edges": edges,
        "is_real": is_real[None],
        "image": torch.tensor([0, 0]),
    }
    graph = boxes[0, is_real], edges[0, is_real][:, is_real].fill_diagonal_(0)
    expected = [
        literal.apply_reference(encoder.relate, features[0, is_real], q, *graph) for q in questions
    ]
    assert_close(encoder(features, questions, **keywords)[:, is_real], torch.stack(expected))


@pytest.mark.parametrize("case", cases.ENCODER_CASES)
def test_float32_inputs_work_under_autocast(case):
    batch, encoder = make_random_batch((5, 5)), make_encoder(case).float()
    inputs = torch.randn(2, 5, SMALL_SETTINGS.width), torch.randn(2, SMALL_SETTINGS.width)
    graph = {"boxes": batch.regions.boxes_IR4.float(), "edges": batch.edges_IRS}
    with torch.autocast("cpu", torch.bfloat16):
        actual = encoder(*inputs, **graph)
    actual.requires_grad_().sum().backward()
    expected = encoder(*inputs, **graph)
    assert (actual - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize(
    ("relation", "question_count", "keywords", "message"),
    [
        ("imp", 2, {}, "must be one of"),
        ("implicit", 2, {}, "needs boxes"),
        ("spatial", 2, {}, "needs edges"),
        ("spatial", 2, {"edges": torch.zeros(2, 5, 5)}, "edge_labels must be at least 2"),
        ("implicit", 2, {"boxes": torch.zeros(2, 5, 6)}, r"boxes must have shape \(2, 5, 4\)"),
        ("none", 3, {}, "question must have shape"),
    ],
)
def test_error_names_the_invalid_argument(relation, question_count, keywords, message):
    inputs = (
        torch.randn(2, 5, SMALL_SETTINGS.width),
        torch.randn(question_count, SMALL_SETTINGS.width),
    )
    with pytest.raises(ValueError, match=message):
        RelationEncoder(relation, SMALL_SETTINGS)(*inputs, **keywords)
