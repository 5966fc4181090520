import pytest
import torch
from tests.builders import assert_same_function, make_random_batch
from tests.models import cases
from torch.testing import assert_close

from relvqa.models.attention_probe import capture_attention
from relvqa.models.regat import grouped_attention


@pytest.fixture
def force_grouping(monkeypatch):
    return lambda: monkeypatch.setattr(grouped_attention, "MIN_SAVED_ELEMENTS", -(10**9))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("encoder", "kind"), [("implicit", "neighbours"), ("spatial", "edges")])
def test_grouped_attention_matches_per_question_copies(encoder, kind, seed, force_grouping):
    torch.manual_seed(seed)
    question_counts = torch.randint(4, (24,)).sort().values if seed % 2 else torch.randint(4, (24,))
    image_indices = torch.arange(24).repeat_interleave(question_counts).tolist()
    batch = make_random_batch(
        torch.randint(1, 6, (24,)).tolist(), image_indices, [2] * len(image_indices)
    )
    model = cases.make_small_regat(encoder, "butd")
    with capture_attention(model) as copied_weights:
        expected = model(batch)
    force_grouping()
    with capture_attention(model) as grouped_weights:
        assert_same_function(model(batch), expected, model)
    assert len(grouped_weights[kind]) > len(copied_weights[kind]) == 1
    assert_close(torch.cat(grouped_weights[kind]), copied_weights[kind][0])


def test_unsorted_questions_keep_their_order(force_grouping):
    force_grouping()
    image_indices = torch.tensor([2, 0, 1, 0, 2, 2])
    actual = grouped_attention.apply_grouped(
        lambda images, questions: 10 * images[0][:, None] + questions[0],
        [torch.arange(3)],
        [torch.arange(6)],
        image_indices,
    )
    assert actual.tolist() == [20, 1, 12, 3, 24, 25]
