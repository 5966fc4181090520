"""Region extraction with the default R101-C4 and 300 proposals, against stock Detectron2.

Both have the same random weights, and the timings exclude loading them.
"""

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from detectron2.config import get_cfg
from detectron2.modeling import GeneralizedRCNN, build_model
from harness import BenchmarkConfig, Result, measure_seconds
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from relvqa.datasets.images import IMAGE_SCHEMA, open_image
from relvqa.io.files import write_table
from relvqa.regions.extract import extract_regions, load_detector
from relvqa.regions.faster_rcnn import FasterRCNN, prepare_image
from relvqa.runtime.devices import autocast, get_default_device
from relvqa.settings.compute import ComputeSettings
from relvqa.settings.regions import DetectorTrainingSettings, FasterRCNNSettings, RegionSettings

IMAGE_SIZES = [(640, 480), (427, 640), (640, 427), (500, 375), (480, 640)]  # common in COCO
TIMED_IMAGE_COUNTS = {"small": 3, "large": 5}
RESIDUAL_SCALE = 0.2  # at 1, a random ResNet-101 amplifies rounding errors, unlike a trained one


def run_benchmark(config: BenchmarkConfig) -> Iterator[Result]:
    directory, image_paths = ensure_inputs(config)
    detector = load_detector(directory / "detector")
    assert isinstance(detector, FasterRCNN)
    stock = build_stock_detector(detector)

    @torch.inference_mode()
    def run_stock(paths: list[Path]) -> None:
        for path in paths:
            pixels = prepare_image(open_image(path), detector.settings)[0]
            stock([{"image": pixels}])[0]["instances"].to("cpu")

    # This is also the warm-up of both models.
    same_N, other_N = compute_cosine_similarities(detector, stock, open_image(image_paths[0]))
    stock_rate = len(image_paths) / measure_seconds(lambda: run_stock(image_paths))
    name = f"Region extraction, on {len(image_paths)} images"
    yield Result(
        name, 1 / measure_seconds_per_image(config), "images/s", "stock Detectron2", stock_rate
    )
    yield Result("Cosine similarity to stock features, same boxes", float(same_N.mean()), "mean")
    yield Result("Cosine similarity to stock features, same boxes", float(same_N.min()), "minimum")
    yield Result("Cosine similarity to stock features, other boxes", float(other_N.mean()), "mean")


@cache
def measure_seconds_per_image(config: BenchmarkConfig) -> float:
    directory, image_paths = ensure_inputs(config)

    def measure_extraction(paths: list[Path]) -> float:
        with tempfile.TemporaryDirectory(dir=directory) as temporary:
            records = [{"image_id": path.stem, "folder": 0, "file": path.name} for path in paths]
            images, scratch = Path(temporary, "images"), Path(temporary, "scratch")
            write_table(images, pa.Table.from_pylist(records, IMAGE_SCHEMA), "images")
            files = images, [directory], directory / "detector", Path(temporary, "regions")
            settings = RegionSettings(), ComputeSettings()
            return measure_seconds(lambda: extract_regions(*files, *settings, scratch))

    measure_extraction([])  # the first job also digests the weights
    return (measure_extraction(image_paths) - measure_extraction([])) / len(image_paths)


def ensure_inputs(config: BenchmarkConfig) -> tuple[Path, list[Path]]:
    """Write a detector and images if missing. Return their directory and the image paths."""
    directory, rng = config.directory / "extraction", np.random.default_rng(config.seed)
    image_paths = [directory / f"{index}.jpg" for index in range(TIMED_IMAGE_COUNTS[config.size])]
    if not (directory / "detector/detector.json").exists():
        directory.mkdir(parents=True, exist_ok=True)
        for path, size in zip(image_paths, IMAGE_SIZES, strict=False):
            patches = Image.fromarray(rng.integers(200, size=(12, 12, 3), dtype="u1"))
            noise = rng.integers(56, size=(*size[::-1], 3), dtype="u1")
            Image.fromarray(noise + patches.resize(size, Image.Resampling.NEAREST)).save(path)
        torch.manual_seed(config.seed)
        build_random_detector(open_image(image_paths[-1])).save(directory / "detector")
    return directory, image_paths


@torch.no_grad()
def build_random_detector(image: Image.Image) -> FasterRCNN:
    """Return random weights, with batch normalization statistics computed from `image`."""
    training = DetectorTrainingSettings()
    labels, attributes = (list(map(str, range(n))) for n in (training.labels, training.attributes))
    detector = FasterRCNN(FasterRCNNSettings(), labels, attributes).eval()
    for name, layer in detector.named_modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = None
            layer.weight.fill_(RESIDUAL_SCALE if "conv3" in name else 1)
    with autocast(torch.device("cpu"), "auto"):
        detector.detect(image)
    return detector


def build_stock_detector(detector: FasterRCNN) -> GeneralizedRCNN:
    cfg = get_cfg()
    model = cfg.MODEL
    model.DEVICE, model.PIXEL_STD = get_default_device().type, list(detector.family.pixel_std)
    model.RESNETS.DEPTH, model.RESNETS.STRIDE_IN_1X1 = 101, detector.family.strides_in_1x1
    model.ANCHOR_GENERATOR.SIZES = [detector.settings.anchor_sizes]
    model.RPN.POST_NMS_TOPK_TEST = detector.settings.proposals
    model.ROI_HEADS.NUM_CLASSES = len(detector.label_names)
    stock = build_model(cfg).eval()
    weights = detector.rcnn.state_dict()
    stock.load_state_dict({name: weights[name] for name in stock.state_dict()})
    return stock


@torch.inference_mode()
def compute_cosine_similarities(
    detector: FasterRCNN, stock: GeneralizedRCNN, image: Image.Image
) -> list[Tensor]:
    """Compare each proposal's features with stock's for the same box, and for another box."""
    proposals = []
    hook = detector.rcnn.proposal_generator.register_forward_hook(
        lambda _, __, output: proposals.extend(output[0])
    )
    with hook, autocast(get_default_device(), "auto"):
        features_NF = detector.detect(image).features

    feature_maps = stock.backbone(
        stock.preprocess_image([{"image": prepare_image(image, detector.settings)[0]}]).tensor
    )
    pooled = stock.roi_heads.pooler([feature_maps["res4"]], [proposals[0].proposal_boxes])
    expected_NF = stock.roi_heads.res5(pooled).mean((2, 3))
    assert len(expected_NF) == detector.settings.proposals
    return [functional.cosine_similarity(features_NF, expected_NF.roll(n, 0)) for n in (0, 1)]
