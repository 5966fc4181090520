"""Attention primitives that share an image's tensors among its questions, without copies.

I images, G an image's questions, Q questions, R regions, D width, H heads, C copies, K head width.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import torch
from torch import Tensor, nn

from relvqa.models.layers import build_linear
from relvqa.settings.model import ModelSettings

MIN_SAVED_ELEMENTS = 2**21  # below this, the extra operations cost more than the copies
MAX_GROUP_IMAGES = 16  # so that a group fits in the CPU cache


class JointProjection(nn.Module):
    """Returns the two terms of W[v ‖ q] = W_v v + W_q q separately. Each copy has its own W."""

    def __init__(self, settings: ModelSettings, copies: int = 1) -> None:
        super().__init__()
        self.axes = settings.heads, copies, settings.width // settings.heads
        self.from_region = build_linear(settings.width, copies * settings.width, bias=False)
        self.from_question = build_question_projection(settings, copies)

    def forward(self, nodes_IRD: Tensor, question_QD: Tensor) -> tuple[Tensor, Tensor]:
        """Return the region term (I, H, C * R, K), copy-major, and question term (Q, H, C, K)."""
        regions_IHCRK = self.from_region(nodes_IRD).unflatten(2, self.axes).movedim(1, 3)
        if self.from_question is None:
            question_QHCK = regions_IHCRK.new_zeros(len(question_QD), *self.axes)
        else:
            question_QHCK = self.from_question(question_QD).unflatten(1, self.axes)
        return regions_IHCRK.contiguous().flatten(2, 3), question_QHCK


def build_question_projection(settings: ModelSettings, copies: int = 1) -> nn.Linear | None:
    """Build W_q, or return None unless `settings.question_adaptive`."""
    if not settings.question_adaptive:
        return None
    return build_linear(settings.width, copies * settings.width, bias=False)


def merge_heads(nodes_IRD: Tensor, aggregated_IHGRK: Tensor) -> Tensor:
    """Apply equation 4 and the residual connection, giving (I, G, R, D)."""
    aggregated_IGRD = aggregated_IHGRK.movedim(1, 3).flatten(3)
    return aggregated_IGRD.relu() + nodes_IRD[:, None]


def grouped_matmul(weights_IHGRS: Tensor, values_IHSK: Tensor) -> Tensor:
    """Return (I, H, G, R, K), with one matrix product for all of an image's questions."""
    return (weights_IHGRS.flatten(2, 3) @ values_IHSK).unflatten(2, weights_IHGRS.shape[2:4])


def apply_grouped(
    function: Callable[[Sequence[Tensor], Sequence[Tensor]], Tensor],
    per_image: Sequence[Tensor],
    per_question: Sequence[Tensor],
    image_Q: Tensor,
) -> Tensor:
    """Apply `function` to tensors of shapes (I, ...) and (I, G, ...); it returns (I, G, ...).

    It is called per group of consecutive images with equal question counts, so the loader sorts
    batches that way. For small or unsorted batches, and on a GPU, images are copied per question.
    """
    saved_elements = (len(image_Q) - len(per_image[0])) * sum(x[0].numel() for x in per_image)
    if not (image_Q.is_cpu and saved_elements >= MIN_SAVED_ELEMENTS and image_Q.diff().ge(0).all()):
        copies = [x.index_select(0, image_Q) for x in per_image]
        return function(copies, [x[:, None] for x in per_question]).flatten(0, 1)
    groups = list(_iterate_group_shapes(image_Q.bincount(minlength=len(per_image[0])).tolist()))
    image_chunks = zip(
        *(x.split([image_count for image_count, _ in groups]) for x in per_image), strict=True
    )
    question_chunks = zip(
        *(x.split([math.prod(group_shape) for group_shape in groups]) for x in per_question),
        strict=True,
    )
    return torch.cat(
        [
            function(
                image_tensors, [x.unflatten(0, group_shape) for x in question_tensors]
            ).flatten(0, 1)
            for group_shape, image_tensors, question_tensors in zip(
                groups, image_chunks, question_chunks, strict=True
            )
            if math.prod(group_shape)
        ]
    )


def _iterate_group_shapes(question_counts_I: list[int]) -> Iterator[tuple[int, int]]:
    """Yield (I, G). Each I is a power of two, since oneDNN compiles a kernel per shape."""
    for question_count, equal_counts in groupby(question_counts_I):
        remaining_count = len(list(equal_counts))
        while remaining_count:
            image_count = min(MAX_GROUP_IMAGES, 2 ** (remaining_count.bit_length() - 1))
            yield image_count, question_count
            remaining_count -= image_count
