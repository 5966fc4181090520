"""Geometry of batches of boxes, as x1, y1, x2, y2. Leading axes broadcast."""

import torch
from torch import Tensor

MIN_AREA = 1e-6
LAYOUT_WIDTH = 14


def compute_area(boxes_4: Tensor) -> Tensor:
    return (boxes_4[..., 2] - boxes_4[..., 0]) * (boxes_4[..., 3] - boxes_4[..., 1])


def compute_intersection(first_4: Tensor, second_4: Tensor) -> Tensor:
    width, height = (
        torch.minimum(first_4[..., axis + 2], second_4[..., axis + 2])
        - torch.maximum(first_4[..., axis], second_4[..., axis])
        for axis in (0, 1)
    )
    return width.clamp_(min=0) * height.clamp_(min=0)


def compute_iou(first_4: Tensor, second_4: Tensor) -> Tensor:
    """Return the IoU. For two empty boxes it is 0, where torchvision returns NaN."""
    intersection = compute_intersection(first_4, second_4)
    return intersection / (compute_area(first_4) + compute_area(second_4) - intersection).clamp_(
        min=MIN_AREA
    )


def compute_union_box(first_4: Tensor, second_4: Tensor) -> Tensor:
    top_left = torch.minimum(first_4[..., :2], second_4[..., :2])
    return torch.cat([top_left, torch.maximum(first_4[..., 2:], second_4[..., 2:])], dim=-1)


def encode_pair_layout(subject_4: Tensor, object_4: Tensor) -> Tensor:
    """Return LAYOUT_WIDTH translation- and scale-invariant features of a pair of boxes."""
    pair = subject_4, object_4
    union_4 = compute_union_box(*pair)
    corner_4 = union_4[..., :2].tile(2)
    size_4 = (union_4[..., 2:] - union_4[..., :2]).clamp(min=1).tile(2)
    subject_size_2, object_size_2 = (
        (box_4[..., 2:] - box_4[..., :2]).clamp(min=1) for box_4 in pair
    )
    offset_2 = (subject_4 - object_4).unflatten(-1, (2, 2)).mean(dim=-2)
    features = [
        *(2 * (box_4 - corner_4) / size_4 - 1 for box_4 in pair),
        (2 * offset_2 / (subject_size_2 + object_size_2)).asinh(),
        (subject_size_2 / object_size_2).log(),
        *(
            (compute_intersection(*pair) / compute_area(box_4).clamp(min=MIN_AREA))[..., None]
            for box_4 in pair
        ),
    ]
    return torch.cat(features, dim=-1)
