"""Layers and geometry that the similarity models share.

I images, Q questions, G glimpses, R regions, S output columns.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.structures.grid import create_windows

GLIMPSE_COUNT = 4
POSITION_WIDTH = 5
GATE_GAIN = 0.4
MASKED_LOGIT = -1e4
NOMINAL_GRID_SIDE = 14  # other patch counts move a window by less than one patch


class Gate(nn.Linear):
    """A linear layer that starts near `value`, and whose weights have a reduced learning rate.

    Gates multiply similarities, so full-size Adam steps on their weights make training noisy.
    """

    def __init__(self, input_width: int, output_width: int, value: float | Tensor = 0) -> None:
        super().__init__(input_width, output_width)
        with torch.no_grad():
            self.bias.copy_(torch.as_tensor(value))

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, GATE_GAIN * self.weight, self.bias)


def multiply_per_image(left_QGR: Tensor, right_IRS: Tensor, image_Q: Tensor) -> Tensor:
    """`left_QGR @ right_IRS[image_Q]`, without a copy of the right operand for each question."""
    slot_Q = (image_Q[:, None] == image_Q).tril(-1).sum(dim=1)
    slot_count = int(slot_Q.max()) + 1
    row_Q = image_Q * slot_count + slot_Q
    padded = left_QGR.new_zeros(len(right_IRS) * slot_count, *left_QGR.shape[1:])
    padded = padded.index_copy(0, row_Q, left_QGR)
    product = padded.view(len(right_IRS), -1, left_QGR.shape[2]) @ right_IRS
    return product.view(len(padded), left_QGR.shape[1], -1).index_select(0, row_Q)


def encode_grid_positions() -> Tensor:
    """Return each window's center (from -2 to 2), its squared center and its log size."""
    boxes_R4 = create_windows(NOMINAL_GRID_SIDE) / NOMINAL_GRID_SIDE
    centers_R2 = (boxes_R4[:, :2] + boxes_R4[:, 2:] - 1) * 2
    size_R1 = (boxes_R4[:, 2:] - boxes_R4[:, :2]).log().mean(dim=1, keepdim=True) + 1
    return torch.cat([centers_R2, centers_R2.square(), size_R1], dim=1)
