"""Packs non-padding items into a flat tensor, so that padding costs no computation.

Q questions, T positions per question (such as words), X packed rows.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor


class Packing(NamedTuple):
    indices_X: Tensor  # question * T + position, or Q * T for a filler row that `unpack` drops
    is_real_QT: Tensor

    @classmethod
    def from_mask(cls, is_real_QT: Tensor) -> Self:
        return cls(is_real_QT.flatten().nonzero()[:, 0], is_real_QT)

    def pack(self, values_QT: Tensor) -> Tensor:
        """Convert (Q, T, ...) to (X, ...)."""
        return values_QT.flatten(0, 1).index_select(0, self._source_indices_X)

    def unpack(self, values_X: Tensor, fill: float = 0) -> Tensor:
        """Convert (X, ...) to (Q, T, ...), with `fill` on padding."""
        buffer = values_X.new_full((self.is_real_QT.numel() + 1, *values_X.shape[1:]), fill)
        padded, _ = buffer.index_copy_(0, self.indices_X, values_X).split([len(buffer) - 1, 1])
        return padded.unflatten(0, self.is_real_QT.shape)

    def broadcast(self, values_Q: Tensor) -> Tensor:
        """Convert (Q, ...) to (X, ...) by repeating each question's value for its items."""
        return values_Q.index_select(0, self._source_indices_X // self.is_real_QT.shape[1])

    @property
    def _source_indices_X(self) -> Tensor:
        return self.indices_X.clamp(max=self.is_real_QT.numel() - 1)


class DensePacking(Packing):
    """Has static shapes, as CUDA graphs require. `unpack` masks padding rows and gradients."""

    def pack(self, values_QT: Tensor) -> Tensor:
        return values_QT.flatten(0, 1)

    def unpack(self, values_X: Tensor, fill: float = 0) -> Tensor:
        is_real_X = self.is_real_QT.reshape(-1, *[1] * (values_X.ndim - 1))
        return values_X.where(is_real_X, fill).unflatten(0, self.is_real_QT.shape)

    def broadcast(self, values_Q: Tensor) -> Tensor:
        return values_Q[:, None].expand(*self.is_real_QT.shape, *values_Q.shape[1:]).flatten(0, 1)


def build_packing(is_real_QT: Tensor) -> Packing:
    """Drop padding on a CPU only: counting the real items would synchronize with a GPU."""
    if is_real_QT.is_cpu:
        return Packing.from_mask(is_real_QT)
    return DensePacking(torch.arange(is_real_QT.numel(), device=is_real_QT.device), is_real_QT)


def compute_row_indices(packing: Packing) -> Tensor:
    """Return each item's row index, (Q, T). A padding position gets an arbitrary valid row."""
    if isinstance(packing, DensePacking):
        return packing.indices_X.view(packing.is_real_QT.shape)
    return packing.unpack(torch.arange(len(packing.indices_X), device=packing.indices_X.device))
