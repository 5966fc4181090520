"""Model input types.

I images, R regions, S regions as neighbors, F feature width, Q questions, T words.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

SPELLING_WIDTH = 256


def move_to_device[T](tensors: T, device: torch.device) -> T:
    """Copy a tensor or nested tuples of them to `device`, asynchronously via pinned memory."""

    def move(values: Tensor) -> Tensor:
        must_pin = values.is_cpu and device.type == "cuda"
        return (values.pin_memory() if must_pin else values).to(device, non_blocking=True)

    return tree_map_only(Tensor, move, tensors)


class Regions(NamedTuple):
    """Padded regions. Every image has at least one real region."""

    features_IRF: Tensor
    boxes_IR4: Tensor  # x1, y1, x2, y2 in the image's pixels
    sizes_I2: Tensor  # width, height
    is_real_IR: Tensor  # False on padding

    @classmethod
    def create_empty(cls, image_count: int) -> Self:
        """Create one featureless region per image, for models that use no regions."""
        sizes_I2, is_real_I1 = (
            torch.ones(image_count, 2),
            torch.ones(image_count, 1, dtype=torch.bool),
        )
        return cls(
            torch.zeros(image_count, 1, 0), torch.zeros(image_count, 1, 4), sizes_I2, is_real_I1
        )

    def get_pair_mask(self) -> Tensor:
        """Return a mask whose [i, r, s] is True if r and s are distinct, non-padding regions."""
        is_real_IR = self.is_real_IR
        is_self_RS = torch.eye(is_real_IR.shape[1], dtype=torch.bool, device=is_real_IR.device)
        return is_real_IR[:, :, None] & is_real_IR[:, None, :] & ~is_self_RS


class Hypergraphs(NamedTuple):
    """Padded symbolic graphs and their walks. Every graph has at least one node and one walk.

    G graphs, N nodes, O the objects among them (which come first), L edges, M hyperedges,
    K a hyperedge's nodes.
    """

    symbols_GN: Tensor  # row indices into Symbols.embeddings_SE
    kinds_GN: Tensor  # 0 on padding
    edges_3L: Tensor  # graph, source, target
    walks_GMK: Tensor  # node indices; -1 after the end of a walk
    counts_GM: Tensor  # number of times each walk was sampled; 0 on padding
    boxes_GO4: Tensor  # fractions of the image's width and height
    regions_GO: Tensor  # index of the object's detected region, or -1


class Symbols(NamedTuple):
    embeddings_SE: Tensor  # a unit word vector concatenated with a unit spelling vector
    parses: Hypergraphs  # one per question
    scenes: Hypergraphs | None  # one per image


class Words(NamedTuple):
    """The questions' words in an image-text encoder's space. S distinct words."""

    vectors_SE: Tensor
    hashes_S: Tensor  # identify the strings, including those outside the vocabulary
    indices_QT: Tensor  # into S
    heads_QT: Tensor  # the index of each word's dependency head, or -1


class Batch(NamedTuple):
    """Questions index into the images, so that each image is processed once per batch."""

    regions: Regions
    edges_IRS: Tensor | None  # the label of the edge from r to s; 0 is no edge
    tokens_QT: Tensor
    lengths_Q: Tensor  # at least 1
    image_Q: Tensor  # each question's image index
    symbols: Symbols | None = None
    words: Words | None = None
