"""Invariants of the ReGAT models, several of which the official code violates."""

import pytest
import torch
from tests.builders import SMALL_SETTINGS, assert_same_function, extract_question, make_random_batch
from tests.models import cases
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from relvqa.models.graph import Graph
from relvqa.models.layers import Dropout
from relvqa.models.regat.mutan import MutanFusion
from relvqa.structures.batch import Regions
from relvqa.training.padding import BatchPadder

LABELED_CASES = ["spatial", "attention_fixed", "convolution", "convolution_fixed"]


@pytest.fixture(params=cases.MODEL_CASES, ids="-".join)
def model(request):
    return cases.make_small_regat(*request.param)


def make_encoder_inputs(batch):
    nodes = (
        torch.randn(*batch.regions.is_real_IR.shape, SMALL_SETTINGS.width).double().requires_grad_()
    )
    return (
        nodes,
        torch.randn(len(batch.image_Q), SMALL_SETTINGS.width).double(),
        Graph.from_batch(batch),
    )


def count_flops(layer, *inputs):
    with FlopCounterMode(display=False) as flop_counter, torch.no_grad():
        layer(*inputs)
    return flop_counter.get_total_flops()


def list_dependencies(encoder, batch, region):
    """Return the regions of a one-image batch on which `region`'s aggregated features depend."""
    nodes, *other_inputs = make_encoder_inputs(batch)
    aggregated = encoder(nodes, *other_inputs) - nodes
    [gradient] = torch.autograd.grad(aggregated[0, region].sum(), nodes)
    return gradient[0].any(dim=1).nonzero().flatten().tolist()


def test_logits_are_independent_of_other_batch_items(model):
    batch = make_random_batch()
    assert_close(
        model(batch), torch.cat([model(extract_question(batch, question)) for question in range(6)])
    )


def test_padding_does_not_change_logits(model):
    batch = make_random_batch()
    expected = model(batch)
    is_padding = ~batch.regions.is_real_IR
    batch.regions.features_IRF[is_padding] = 50
    batch.regions.boxes_IR4[is_padding] = 0
    batch.tokens_QT[torch.arange(6) >= batch.lengths_Q[:, None]] = 0
    assert_close(model(batch), expected)


@pytest.mark.parametrize(("encoder", "fusion"), cases.MODEL_CASES)
def test_the_order_of_regions_matters_only_to_the_bilstm(encoder, fusion):
    model = cases.make_small_regat(encoder, fusion)
    batch, order = make_random_batch(counts=(25, 25, 25)), torch.randperm(25)
    features, boxes, sizes, is_real = batch.regions
    shuffled = batch._replace(
        regions=Regions(features[:, order], boxes[:, order], sizes, is_real),
        edges_IRS=batch.edges_IRS[:, order][:, :, order],
    )
    assert torch.allclose(model(shuffled), model(batch), 1e-7, 1e-7) == (encoder != "bilstm")


def test_empty_and_equal_boxes_give_finite_gradients(model):
    batch = make_random_batch()
    batch.regions.boxes_IR4[:] = 7
    batch.edges_IRS[:] = 0
    model.train()(batch).sum().backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


def test_bfloat16_stays_close_to_float32(model):
    batch, model = make_random_batch(), model.float()
    regions = batch.regions._replace(boxes_IR4=batch.regions.boxes_IR4.float())
    batch = batch._replace(regions=regions)
    with torch.autocast("cpu", torch.bfloat16):
        actual = model(batch)
    expected = model(batch)
    assert actual.dtype == torch.bfloat16
    assert (actual - expected).norm() < 0.08 * expected.norm()


@pytest.fixture
def enable_static_shapes(monkeypatch):
    """Return a function that selects the GPU code paths, whose shapes are data-independent."""
    return lambda: monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)


def test_static_shapes_preserve_logits_and_gradients(model, enable_static_shapes):
    batch = make_random_batch()
    expected = model(batch)
    enable_static_shapes()
    assert_same_function(model(BatchPadder().pad_batch(batch)), expected, model)


def test_no_operation_synchronizes_with_the_device(model, enable_static_shapes):
    batch = make_random_batch()
    enable_static_shapes()
    with torch.profiler.profile(acc_events=True) as profile:
        model.train()(batch).sum().backward()
    operations = {event.name for event in profile.events()}
    assert "aten::embedding_backward" in operations
    assert not operations & {"aten::item", "aten::nonzero", "aten::_unique2", "aten::bincount"}


@pytest.mark.parametrize("case", cases.ENCODER_CASES)
def test_non_adaptive_encoder_runs_once_per_image(case):
    encoder, is_adaptive = cases.make_small_encoder(case), cases.reads_the_question(case)
    one, two = (make_encoder_inputs(make_random_batch((5,), (0,) * n, (1,) * n)) for n in (1, 2))
    first, second = encoder(*two)
    assert torch.equal(first, second) != is_adaptive
    assert (count_flops(encoder, *two) > count_flops(encoder, *one)) == is_adaptive


@pytest.mark.parametrize("has_hidden_layer", [True, False])
def test_mutan_per_region_flops_are_independent_of_rank(has_hidden_layer):
    def count_tucker_flops(regions, rank):
        settings = cases.make_small_settings(mutan_rank=rank, mutan_hidden_layer=has_hidden_layer)
        tucker = MutanFusion(settings).attend
        method = tucker.fuse_regions if has_hidden_layer else tucker.compute_logits
        return count_flops(method, torch.randn(2, 12), torch.randn(2, regions, 12))

    assert (
        count_tucker_flops(36, rank=15) - count_tucker_flops(1, rank=15)
        == count_tucker_flops(36, rank=1) - count_tucker_flops(1, rank=1)
        > 0
    )


@pytest.mark.parametrize("case", LABELED_CASES)
def test_a_region_without_edges_attends_to_itself_alone(case):
    batch = make_random_batch((4,), (0,), (1,))
    batch.edges_IRS[0, 2] = batch.edges_IRS[0, :, 2] = 0
    assert list_dependencies(cases.make_small_encoder(case), batch, 2) == [2]


def test_a_region_with_edges_keeps_its_self_loop():
    batch, encoder = make_random_batch((4,), (0,), (1,)), cases.make_small_encoder("spatial")
    batch.edges_IRS[:] = 1 - torch.eye(4)
    encoder(*make_encoder_inputs(batch))[0, 0].sum().backward()
    assert encoder.value_bias_HLK.grad[:, -1].any()


@pytest.mark.parametrize("case", [*LABELED_CASES, "implicit", "implicit_fixed"])
def test_region_attends_to_exactly_its_neighbors(case):
    batch = make_random_batch((40,), (0,), (1,))
    batch.edges_IRS[:] = 0
    batch.edges_IRS[0, 0, 39] = batch.edges_IRS[0, 25, 0] = 1
    neighbors = [0, 25, 39] if case in LABELED_CASES else list(range(40))
    assert list_dependencies(cases.make_small_encoder(case), batch, 0) == neighbors


@pytest.mark.parametrize("rate", [0.2, 0.5])
def test_dropout_is_uniform_at_its_rate_and_preserves_the_mean(rate):
    dropped = Dropout(rate)(torch.ones(50_001, 8))
    assert_close((dropped == 0).float().mean(dim=0), torch.full((8,), rate), atol=0.01, rtol=0)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert Dropout(rate).eval()(torch.ones(9)).eq(1).all()
