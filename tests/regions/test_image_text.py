from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file
from tests.regions.builders import save_random_detr
from tests.regions.random_siglip import save_random_siglip
from torch.nn import functional
from torch.testing import assert_close

from relvqa.errors import InputError
from relvqa.regions.extract import detect_regions, load_detector
from relvqa.regions.image_text import TextEncoder, fetch_encoder
from relvqa.settings.regions import ImageTextSettings, RegionSettings
from relvqa.structures.grid import GRID_REGION_COUNT, SCALE_REGION_COUNTS, create_windows

ENCODER = Path("encoder")
FLOAT32 = RegionSettings(precision="float32")


@pytest.fixture
def reference_model():
    save_random_siglip("siglip")
    fetch_encoder(ENCODER, ImageTextSettings(model="siglip"))
    return transformers.SiglipModel.from_pretrained(ENCODER, dtype=torch.float32)


@pytest.mark.parametrize("side", [7, 14, 16, 24, 27, 32])
def test_each_scale_covers_every_patch(side):
    for windows in create_windows(side).split(SCALE_REGION_COUNTS):
        is_covered = np.zeros((side, side), bool)
        for x1, y1, x2, y2 in windows:
            is_covered[y1:y2, x1:x2] = True
        assert is_covered.all()
        assert windows.max() == side


@torch.no_grad()
def test_a_region_is_the_pooling_head_on_the_patches_in_its_box(reference_model):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (70, 140, 3), np.uint8))
    detector = load_detector(ENCODER)
    detections = detect_regions(detector, image, FLOAT32)
    assert len(detections.boxes) == GRID_REGION_COUNT
    pixels = detector.processor(image, return_tensors="pt")["pixel_values"]
    tower = reference_model.vision_model
    patches = tower(pixels).last_hidden_state[0].unflatten(0, (14, 14))
    windows = (detections.boxes / torch.tensor([10, 5, 10, 5])).round().long()
    assert_close(windows, create_windows(14))
    for (x1, y1, x2, y2), features in zip(windows, detections.features, strict=True):
        assert_close(features, tower.head(patches[y1:y2, x1:x2].flatten(0, 1)[None])[0])


@torch.no_grad()
def test_strings_are_encoded_at_full_length_from_float16_weights(reference_model):
    assert {w.dtype for w in load_file(ENCODER / "model.safetensors").values()} == {torch.half}
    vectors = TextEncoder(ENCODER).encode_strings(["AB", "longer than twelve tokens", ""])
    tokens = torch.tensor([[2, 3] + [0] * 10])
    assert_close(vectors[:1], reference_model.text_model(tokens).pooler_output)
    assert vectors.isfinite().all()


def test_an_unusable_model_gives_one_line():
    save_random_detr("detr")
    Path("empty").mkdir()
    for settings, message in [
        ({"model": "detr"}, "has model_type detr"),
        ({"model": "detr", "revision": "v1"}, "has no revisions"),
        ({"model": "empty"}, "set detector.image_text.model to its directory"),
    ]:
        with pytest.raises(InputError, match=message) as raised:
            fetch_encoder(ENCODER, ImageTextSettings(**settings))
        assert "\n" not in str(raised.value)


@pytest.mark.slow
def test_the_default_model_matches_color_words_to_windows():
    fetch_encoder(ENCODER, ImageTextSettings())
    image = Image.new("RGB", (224, 224), "red")
    image.paste("blue", (112, 0, 224, 224))
    features = detect_regions(load_detector(ENCODER), image, FLOAT32).features
    red, blue = functional.normalize(TextEncoder(ENCODER).encode_strings(["red", "blue"]))
    redness = (functional.normalize(features) @ (red - blue))[-49:].view(7, 7)
    assert (redness[:, :3].mean(dim=1) > redness[:, 4:].mean(dim=1)).all()
