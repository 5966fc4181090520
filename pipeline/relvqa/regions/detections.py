"""The detector interface, and the region selection that all detectors share."""

from typing import NamedTuple, Protocol

import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import clip_boxes_to_image, nms

from relvqa.settings.regions import RegionSettings


class Detections(NamedTuple):
    """One image's regions, one row per region. Field names match the store's HDF5 datasets."""

    features: Tensor
    boxes: Tensor  # x1, y1, x2, y2 in the image's pixels
    labels: Tensor
    label_confidences: Tensor
    attributes: Tensor
    attribute_confidences: Tensor


class Detector(Protocol):
    label_names: list[str]
    attribute_names: list[str]
    feature_width: int
    max_region_count: int

    def detect(self, image: Image.Image) -> Detections:
        """Return all candidate regions, without a confidence threshold."""


def compute_scaled_size(
    image_size: tuple[int, int], short_side: int, long_side: int
) -> tuple[int, int]:
    scale = min(short_side / min(image_size), long_side / max(image_size))
    return max(1, round(image_size[0] * scale)), max(1, round(image_size[1] * scale))


def select_regions(
    candidates: Detections, image_size: tuple[int, int], settings: RegionSettings
) -> Detections:
    """Return the regions that pass NMS and `settings.confidence`, by descending confidence.

    To reach `settings.min_count`, low-confidence regions are added before suppressed ones.
    """
    boxes = clip_boxes_to_image(candidates.boxes.float(), image_size[::-1])
    confidences = candidates.label_confidences.float()
    is_distinct = torch.zeros_like(confidences, dtype=torch.bool)
    is_distinct[nms(boxes, confidences, settings.nms_iou)] = True
    is_distinct &= (boxes[:, 2:] > boxes[:, :2]).all(dim=1)
    confident_count = int((is_distinct & (confidences >= settings.confidence)).sum())
    region_count = min(max(confident_count, settings.min_count), settings.max_count)
    indices = (confidences + 2 * is_distinct).argsort(descending=True, stable=True)[:region_count]
    return Detections(*(field[indices].cpu() for field in candidates._replace(boxes=boxes)))
