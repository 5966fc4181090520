"""Converts a published Visual Genome checkpoint to a detector directory, using every weight."""

import logging
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from relvqa.datasets.labels import read_label_names
from relvqa.errors import InputError
from relvqa.regions.checkpoints import read_checkpoint
from relvqa.regions.families import DETECTOR_FAMILIES
from relvqa.regions.faster_rcnn import FasterRCNN
from relvqa.settings.regions import FasterRCNNSettings

log = logging.getLogger(__name__)


class Release(NamedTuple):
    """A family's checkpoint key names, and the settings that its checkpoints do not store."""

    attribute_layers: dict[str, str]  # AttributeHead layer name -> checkpoint key prefix
    anchor_sizes: list[int]
    proposals: int


RELEASES = {
    "airsplay": Release(
        {
            "label_embedding": "roi_heads.box_predictor.cls_embedding",
            "hidden": "roi_heads.box_predictor.fc_attr",
            "scores": "roi_heads.box_predictor.attr_score",
        },
        anchor_sizes=[64, 128, 256, 512],
        proposals=300,
    ),
    "bua-d2": Release(
        {
            "label_embedding": "roi_heads.attribute_predictor.obj_embed",
            "hidden": "roi_heads.attribute_predictor.fc.0",
            "scores": "roi_heads.attribute_predictor.attr_score",
        },
        anchor_sizes=[32, 64, 128, 256, 512],
        proposals=1000,
    ),
}
# Key prefixes that identify unsupported checkpoints.
UNSUPPORTED_PREFIXES = {
    "a bua-caffe": "roi_heads.box_predictor.cls_embed.",
    "a grid-feats": "backbone.res5.",
    "a ResNet-152 or ResNeXt-152": "backbone.res4.35.",
}
# Only some Detectron2 versions save these. Saved values override the family's defaults.
CONSTANT_KEYS = {"proposal_generator.anchor_generator.cell_anchors.0", "pixel_mean", "pixel_std"}
UNUSED_SUFFIX = ".num_batches_tracked"
MAX_REPORTED_KEY_COUNT = 3


def convert_detector(
    weights: Path,
    labels: Path,
    attributes: Path,
    detector: Path,
    short_side: int,
    long_side: int,
    proposals: int | None,
) -> None:
    checkpoint = read_checkpoint(weights)
    family = _detect_family(checkpoint, weights)
    release = RELEASES[family]
    is_r101 = any(key.startswith("backbone.res4.6.") for key in checkpoint)
    settings = FasterRCNNSettings(
        blocks=[3, 4, 23 if is_r101 else 6, 3],
        width=_get_stem_width(checkpoint, weights),
        short_side=short_side,
        long_side=long_side,
        anchor_sizes=release.anchor_sizes,
        proposals=proposals or release.proposals,
    )
    model = FasterRCNN(
        settings, read_label_names(labels), read_label_names(attributes), family=family
    )
    # These tensors share storage with the model, so copying into them loads the weights.
    model_state = {
        _get_checkpoint_key(key, release): value for key, value in model.state_dict().items()
    }
    _check_keys(checkpoint, model_state, f"{weights} does not match the {family} network")

    has_no_attribute_output = DETECTOR_FAMILIES[family].no_attribute != "absent"
    for path, names, layer, unnamed_count in (
        (labels, model.label_names, "roi_heads.box_predictor.cls_score", 1),
        (
            attributes,
            model.attribute_names,
            release.attribute_layers["scores"],
            has_no_attribute_output,
        ),
    ):
        if (output_count := checkpoint[f"{layer}.bias"].numel() - unnamed_count) != len(names):
            raise InputError(
                f"{path} has {len(names)} names, but {layer} in {weights} "
                f"has outputs for {output_count}."
            )
    for key, value in checkpoint.items():
        if key.endswith(UNUSED_SUFFIX):
            continue
        if value.shape != model_state[key].shape:
            raise InputError(
                f"{weights}: {key} has the shape {list(value.shape)}, "
                f"but the {family} network needs {list(model_state[key].shape)}."
            )
        model_state[key].copy_(value)
    log.info("Family %s, with blocks %s", family, settings.blocks)
    log.info(
        "Constants in the checkpoint: %s",
        ", ".join(sorted(CONSTANT_KEYS & {*checkpoint})) or "none",
    )
    model.save(detector)


def _detect_family(checkpoint: dict[str, Tensor], weights: Path) -> str:
    def has_prefix(prefix: str) -> bool:
        return any(key.startswith(prefix) for key in checkpoint)

    supported_message = f"Only ResNet-50 and ResNet-101 of {' and '.join(RELEASES)} are supported."
    for description, prefix in UNSUPPORTED_PREFIXES.items():
        if has_prefix(prefix):
            raise InputError(f"{weights} is {description} checkpoint. {supported_message}")
    for family, release in RELEASES.items():
        if any(map(has_prefix, release.attribute_layers.values())):
            return family
    raise InputError(
        f"{weights} has no known attribute head, which identifies the family. {supported_message} "
        "Of airsplay's files, use one with _attr in its name."
    )


def _get_stem_width(checkpoint: dict[str, Tensor], weights: Path) -> int:
    key = "backbone.stem.conv1.norm.bias"
    if key not in checkpoint or not 2 <= checkpoint[key].numel() <= 256:
        raise InputError(f"{weights}: {key} is missing, or its length is not between 2 and 256.")
    return checkpoint[key].numel()


def _get_checkpoint_key(key: str, release: Release) -> str:
    module_name, _, subkey = key.partition(".")
    if module_name == "rcnn":
        return subkey
    layer, _, parameter = subkey.partition(".")
    return f"{release.attribute_layers[layer]}.{parameter}"


def _check_keys(
    checkpoint: dict[str, Tensor], model_state: dict[str, Tensor], message_prefix: str
) -> None:
    differences = {
        "missing": model_state.keys() - checkpoint.keys() - CONSTANT_KEYS,
        "unexpected": checkpoint.keys() - model_state.keys(),
    }
    problems = []
    for description, all_keys in differences.items():
        if keys := sorted(key for key in all_keys if not key.endswith(UNUSED_SUFFIX)):
            suffix = (
                f" and {len(keys) - MAX_REPORTED_KEY_COUNT} more"
                if len(keys) > MAX_REPORTED_KEY_COUNT
                else ""
            )
            problems.append(f"{description} {', '.join(keys[:MAX_REPORTED_KEY_COUNT])}{suffix}")
    if problems:
        raise InputError(f"{message_prefix}: {'; '.join(problems)}.")
