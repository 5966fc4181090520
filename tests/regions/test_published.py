import pickle
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from pydantic import ValidationError
from tests.regions import reference_rcnn
from tests.regions.reference_rcnn import ANCHORS, BOX, STAGES, make_anchors, make_random_checkpoint
from torch.testing import assert_close

from relvqa.errors import InputError
from relvqa.regions.extract import detect_regions, load_detector
from relvqa.regions.families import DETECTOR_FAMILIES
from relvqa.regions.published import convert_detector
from relvqa.settings.regions import DetectorSettings, RegionSettings

HEIGHT, WIDTH, PROPOSAL_COUNT = 98, 150, 12
FAMILY_NAMES = ["airsplay", "bua-d2"]


def convert_weights(weights, labels="cat\ndog,puppy\nsky", proposals=PROPOSAL_COUNT):
    # Arrays are quicker to write than tensors; test_checkpoints.py has the other containers.
    arrays = {key: value.numpy() for key, value in weights.items()}
    Path("weights.pkl").write_bytes(pickle.dumps({"model": arrays}))
    Path("objects.txt").write_text(labels)
    Path("attributes.txt").write_text("red\ngreen\nblue\ntall\n")
    paths = map(Path, ["weights.pkl", "objects.txt", "attributes.txt", "detector"])
    shutil.rmtree("detector", ignore_errors=True)
    convert_detector(*paths, HEIGHT, WIDTH, proposals)
    return load_detector(Path("detector")).cpu()


@torch.no_grad()
def assert_matches_reference(detector, family, weights):
    rgb_HW3 = torch.randint(256, (HEIGHT, WIDTH, 3), dtype=torch.uint8)
    detections = detector.detect(Image.fromarray(rgb_HW3.numpy()))
    expected = reference_rcnn.detect(family, weights, rgb_HW3, PROPOSAL_COUNT)
    assert_close(tuple(detections), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_converted_detector_matches_the_reference(family):
    weights = make_random_checkpoint(family)
    detector = convert_weights(weights)
    assert detector.label_names == ["cat", "dog", "sky"]
    assert_matches_reference(detector, family, weights)


@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        ("airsplay", {"has_caffe_pool": False}),
        ("airsplay", {"dilates_res5": False}),
        ("bua-d2", {"strides_in_1x1": False}),
    ],
)
def test_wrong_architecture_loads_but_differs_from_the_reference(family, overrides, monkeypatch):
    monkeypatch.setitem(DETECTOR_FAMILIES, family, DETECTOR_FAMILIES[family]._replace(**overrides))
    weights = make_random_checkpoint(family)
    detector = convert_weights(weights)
    with pytest.raises(AssertionError, match="not close"):
        assert_matches_reference(detector, family, weights)


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_stored_anchors_and_pixel_statistics_override_family_defaults(family):
    weights, sizes = make_random_checkpoint(family), reference_rcnn.SIZES[family]
    caffe_anchors = make_anchors([(size, ratio) for ratio in (0.5, 1, 2) for size in sizes])
    stored = weights | {
        "pixel_mean": 99 + torch.rand(3, 1, 1),
        "pixel_std": 1 + torch.rand(3, 1, 1),
    }
    detector = convert_weights(stored | {ANCHORS: caffe_anchors})
    assert_matches_reference(detector, family, stored | {ANCHORS: caffe_anchors})
    with pytest.raises(AssertionError):
        assert_matches_reference(detector, family, stored)


@pytest.mark.parametrize(("family", "proposals"), [("airsplay", 300), ("bua-d2", 1000)])
def test_r101_is_detected_and_keeps_the_published_proposal_counts(family, proposals):
    weights = make_random_checkpoint(family, STAGES | {"backbone.res4": 23})
    weights["backbone.stem.conv1.norm.num_batches_tracked"] = torch.tensor(0)
    rcnn = convert_weights(weights, proposals=None).rcnn
    assert len(rcnn.backbone.res4) == 23
    assert rcnn.proposal_generator.pre_nms_topk[False] == 6000
    assert rcnn.proposal_generator.post_nms_topk[False] == proposals


def test_caffe_pool_accepts_any_image_size_in_either_precision():
    detector = convert_weights(make_random_checkpoint("airsplay"))
    for size, precision in ((1, 900), "float32"), ((900, 1), "float32"), ((40, 30), "bfloat16"):
        settings = RegionSettings(min_count=1, max_count=1, precision=precision)
        detections = detect_regions(detector, Image.new("RGB", size, "red"), settings)
        assert detections.features.shape == (1, detector.feature_width)
        assert detections.features.isfinite().all()


@pytest.mark.parametrize(
    ("key", "shape", "cause"),
    [
        (f"{BOX}.fc_attr.bias", None, "missing .*fc_attr.bias"),
        ("backbone.res4.5.", None, r"missing backbone.res4.5.conv1.* and 12 more"),
        ("backbone.stem.", None, "stem.* is missing"),
        ("roi_heads.mask_head.weight", [1], "unexpected roi_heads.mask_head.weight"),
        (f"{BOX}.bbox_pred.bias", [1], r"bbox_pred.bias has the shape \[1\].* needs \[12\]"),
        (ANCHORS, [15, 4], r"cell_anchors.0 has the shape \[15, 4\]"),
        (f"{BOX}.cls_embed.weight", [1], "is a bua-caffe checkpoint"),
        ("backbone.res5.0.conv1.weight", [1], "is a grid-feats checkpoint"),
        ("backbone.res4.35.conv1.weight", [1], "ResNeXt-152 checkpoint"),
        (tuple(reference_rcnn.ATTRIBUTE_LAYERS["airsplay"]), None, "no known attribute head"),
    ],
)
def test_mismatched_checkpoint_is_rejected_with_the_cause(key, shape, cause):
    weights = {k: v for k, v in make_random_checkpoint("airsplay").items() if not k.startswith(key)}
    with pytest.raises(InputError, match=f"^weights.pkl.*{cause}"):
        convert_weights(weights | ({key: torch.zeros(shape)} if shape else {}))
    assert not Path("detector").exists()


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("background\ncat\ndog\nsky", "has 4 names, .* has outputs for 3"),
        ("cat\n\nsky", "line 2: blank"),
        ("\n", "labels, but has 0"),
    ],
)
def test_vocabulary_that_would_shift_the_labels_is_rejected(labels, cause):
    with pytest.raises(InputError, match=f"^objects.txt.*{cause}"):
        convert_weights(make_random_checkpoint("bua-d2"), labels)


def test_the_published_kind_needs_its_weights():
    with pytest.raises(ValidationError, match=r"published\.weights"):
        DetectorSettings(kind="published")
