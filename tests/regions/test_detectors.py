import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import transformers
from PIL import Image
from tests.interruption import make_compute_arguments
from tests.regions.builders import save_random_detr
from torch.testing import assert_close
from transformers.models.detr.modeling_detr import DetrFrozenBatchNorm2d

from relvqa.errors import InputError
from relvqa.io.digests import digest_path
from relvqa.regions.detections import Detections, select_regions
from relvqa.regions.extract import detect_regions, extract_regions, load_detector
from relvqa.regions.faster_rcnn import REGION_CHUNK_SIZE, FasterRCNN
from relvqa.regions.huggingface import InPlaceNorm, fetch_detector
from relvqa.settings.regions import (
    DetectorSettings,
    FasterRCNNSettings,
    HuggingFaceSettings,
    RegionSettings,
)

TINY_SETTINGS = FasterRCNNSettings(
    blocks=[1, 1, 1, 1], width=4, short_side=96, long_side=128, anchor_sizes=[24], pooler_size=2
)
FIVE_REGIONS = RegionSettings(min_count=5, max_count=5, precision="float32")


def make_noise_image(width, height):
    return Image.fromarray(torch.randint(256, (height, width, 3), dtype=torch.uint8).numpy())


@pytest.fixture
def faster_rcnn():
    FasterRCNN(TINY_SETTINGS, ["cat", "dog"], ["red"]).save(Path("rcnn"))
    return load_detector(Path("rcnn"))


@pytest.fixture
def detr():
    save_random_detr("hub")
    fetch_detector(Path("detr"), HuggingFaceSettings(model="hub", short_side=96, long_side=128))
    return load_detector(Path("detr"))


@pytest.mark.parametrize(
    ("min_count", "max_count", "expected"),
    [(1, 9, [3, 0]), (1, 1, [3]), (3, 9, [3, 0, 2]), (4, 4, [3, 0, 2, 1])],
)
def test_selection_adds_low_confidence_regions_before_suppressed_ones(
    min_count, max_count, expected
):
    boxes = torch.tensor([[0, 0, 9, 9], [20, 0, 29, 9], [0, 20, 9, 29], [20, 0, 99, 9]]).float()
    index, confidences = torch.arange(4), torch.tensor([0.5, 0.8, 0.1, 0.9])
    detections = Detections(index[:, None], boxes, index, confidences, index, confidences)
    selected = select_regions(
        detections, (30, 40), RegionSettings(min_count=min_count, max_count=max_count)
    )
    assert selected.labels.tolist() == expected
    assert selected.boxes[0].tolist() == [20, 0, 30, 9]


@pytest.mark.parametrize("size", [(200, 120), (1, 1), (3, 900)])
@pytest.mark.parametrize("kind", ["faster_rcnn", "detr"])
def test_both_detectors_give_regions_inside_any_image(kind, size, request):
    detector = request.getfixturevalue(kind)
    detections = detect_regions(detector, make_noise_image(*size), FIVE_REGIONS)
    assert 1 <= len(detections.boxes) <= 5
    assert detections.features.shape == (len(detections.boxes), detector.feature_width)
    assert detections.features.isfinite().all()
    assert ((detections.boxes >= 0) & (detections.boxes <= torch.tensor(size * 2))).all()
    assert detections.labels.max() < len(detector.label_names)
    assert detections.attributes.max() < len(detector.attribute_names)


@torch.no_grad()
def test_detr_agrees_with_its_own_post_processing(detr):
    image = make_noise_image(128, 96)
    outputs = detr.network(**detr.processor(image, do_resize=False, return_tensors="pt"))
    [expected] = detr.processor.post_process_object_detection(outputs, 0, [(96, 128)])
    detections = detr.detect(image)
    assert_close(detections.boxes, expected["boxes"])
    assert_close(detections.label_confidences, expected["scores"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_in_place_norm_is_bit_identical_to_detr(dtype):
    norm, maps = DetrFrozenBatchNorm2d(6), torch.randn(1, 6, 5, 7).to(dtype)
    for statistic in norm.buffers():
        statistic.uniform_(0, 0.01)
    assert_close(norm(maps), InPlaceNorm(norm)(maps.clone()), rtol=0, atol=0)


@torch.no_grad()
def test_regions_do_not_depend_on_the_chunk_size(faster_rcnn, monkeypatch):
    image = make_noise_image(150, 100)
    chunked = faster_rcnn.detect(image)
    assert len(chunked.boxes) > 2 * REGION_CHUNK_SIZE
    monkeypatch.setattr("relvqa.regions.faster_rcnn.REGION_CHUNK_SIZE", TINY_SETTINGS.proposals)
    assert_close(chunked, faster_rcnn.detect(image))


def test_other_hugging_face_model_types_are_rejected():
    transformers.YolosConfig().save_pretrained("hub")
    with pytest.raises(InputError, match="only DETR"):
        fetch_detector(Path("detector"), HuggingFaceSettings(model="hub"))


@torch.no_grad()
def test_a_saved_faster_rcnn_finds_the_same_regions():
    model, image = FasterRCNN(TINY_SETTINGS, ["cat"], ["red"]).eval(), make_noise_image(150, 100)
    expected = model.detect(image)
    model.save(Path("detector"))
    assert_close(load_detector(Path("detector")).detect(image), expected)


@torch.no_grad()
def test_metadata_without_a_family_defaults_to_scratch(faster_rcnn):
    metadata, image = json.loads(Path("rcnn/detector.json").read_text()), make_noise_image(150, 100)
    del metadata["family"]
    Path("rcnn/detector.json").write_text(json.dumps(metadata))
    assert_close(load_detector(Path("rcnn")).detect(image), faster_rcnn.detect(image))
    # Such detectors store no constants, and were trained with these strides.
    assert not [key for key in faster_rcnn.state_dict() if "anchors" in key or "pixel" in key]
    for block in faster_rcnn.rcnn.backbone.res3[0], faster_rcnn.rcnn.roi_heads.res5[0]:
        assert (block.conv1.stride, block.conv2.stride) == ((1, 1), (2, 2))


def test_the_default_faster_rcnn_is_r101_c4():
    with torch.device("meta"):
        model = FasterRCNN(FasterRCNNSettings(), ["cat"], ["red"])
    assert len(model.rcnn.backbone.res4) == 23
    assert model.rcnn.roi_heads.res5[-1].out_channels == model.feature_width == 2048


def test_importing_detectron2_prints_no_warning():
    command = [sys.executable, "-c", "import relvqa.regions.train_detector"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stderr == ""


def fetch_digest(model, output_directory):
    fetch_detector(Path(output_directory), HuggingFaceSettings(model=str(model)))
    return digest_path(Path(output_directory))


def test_a_fetched_detector_depends_on_the_weights_and_not_on_their_path():
    save_random_detr("hub")
    expected = fetch_digest("hub", "a")
    assert fetch_digest(shutil.copytree("hub", Path("copy").absolute()), "b") == expected
    save_random_detr("hub")
    assert fetch_digest("hub", "c") != expected


def test_a_fetched_local_detector_stores_no_absolute_path():
    """Exports copy this directory, so it must not reveal the user's directory names."""
    source = Path("private-directory/detr").absolute()
    save_random_detr(source)
    fetch_detector(Path("detector"), HuggingFaceSettings(model=str(source)), source)
    contents = {path.name: path.read_bytes() for path in Path("detector").iterdir()}
    assert contents.keys() >= {"config.json", "detector.json", "model.safetensors"}
    for fragment in b"private-directory", bytes(Path.cwd()):
        assert [name for name, content in contents.items() if fragment in content] == []


def test_the_revision_is_requested_for_every_file(monkeypatch):
    save_random_detr("hub")
    class_names = "AutoConfig", "DetrForObjectDetection", "AutoImageProcessor"
    loaders = [
        mock.Mock(return_value=getattr(transformers, class_name).from_pretrained("hub"))
        for class_name in class_names
    ]
    for class_name, loader in zip(class_names, loaders, strict=True):
        monkeypatch.setattr(getattr(transformers, class_name), "from_pretrained", loader)
    fetch_detector(Path("detector"), HuggingFaceSettings(model="owner/name", revision="v2"))
    for loader in loaders:
        loader.assert_called_once_with("owner/name", revision="v2")
    with pytest.raises(InputError, match="hub is a local directory, which has no revisions"):
        fetch_detector(Path("other"), HuggingFaceSettings(model="hub", revision="v2"))


def test_truncated_local_weights_are_reported():
    save_random_detr("hub")
    Path("hub/model.safetensors").write_bytes(Path("hub/model.safetensors").read_bytes()[:999])
    with pytest.raises(InputError, match=r"^Cannot fetch the detector hub: .*\Z"):
        fetch_digest("hub", "detector")


@pytest.mark.parametrize("kind", ["faster_rcnn", "published"])
def test_there_must_be_a_proposal_for_each_required_region(kind):
    sections = {"faster_rcnn": {"proposals": 24}, "published": {"proposals": 24, "weights": "w"}}
    settings = DetectorSettings(kind=kind, **sections)
    settings.check_proposal_count(RegionSettings(min_count=24))
    with pytest.raises(ValueError, match=rf"{kind}\.proposals: 24 is less than regions\.min_count"):
        settings.check_proposal_count(RegionSettings(min_count=25))


@pytest.mark.usefixtures("detr")
def test_there_must_be_a_query_for_each_required_region():
    with pytest.raises(InputError, match="min_count is 36, but the detector finds at most 12"):
        extract_regions(
            Path("images"),
            [],
            Path("detr"),
            Path("a"),
            RegionSettings(),
            **make_compute_arguments(),
        )
