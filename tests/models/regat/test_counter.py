import pytest
import torch
from tests.builders import assert_same_function, make_random_boxes, randomize_parameters
from tests.models import literal
from torch.testing import assert_close

from relvqa.models.regat.counter import COUNT_BINS, CountingModule

SATURATED_LOGIT = 200.0  # a logit whose sigmoid is exactly 1


def test_counter_matches_the_reference_for_many_and_few_regions():
    counter, counts = randomize_parameters(CountingModule()), [13, 6, 1]
    logits, boxes = (2 * torch.randn(3, 1, 13)).double().requires_grad_(), make_random_boxes(3, 13)
    boxes, is_real = boxes.double(), torch.arange(13) < torch.tensor(counts)[:, None]
    expected = [
        literal.compute_count(counter, logits[q, 0, :n], boxes[q, :n]) for q, n in enumerate(counts)
    ]
    assert_same_function(
        counter(logits, boxes, is_real)[:, 0], torch.stack(expected), counter, logits
    )


@pytest.mark.parametrize(
    ("attended", "ignored", "count"),
    [([], [0, 1], 0), ([0], [], 1), ([0, 0, 0, 1, 1, 2], [3, 4], 3), (range(12), [], 10)],
)
def test_duplicate_boxes_count_once(attended, ignored, count):
    positions = torch.tensor([*attended, *ignored, 0])  # the last is padding
    boxes = 20.0 * positions[:, None] + torch.tensor([0, 0, 10, 10])
    logits = torch.tensor(
        [SATURATED_LOGIT] * len(attended) + [-SATURATED_LOGIT] * len(ignored) + [SATURATED_LOGIT]
    )
    is_real = torch.arange(len(positions)) < len(positions) - 1
    actual = CountingModule()(logits.requires_grad_()[None, None], boxes[None], is_real[None])[0, 0]
    assert_close(actual, torch.eye(COUNT_BINS)[count])
    (actual @ torch.randn(COUNT_BINS)).backward()
    assert logits.grad.isfinite().all()
