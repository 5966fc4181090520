"""The multi-scale grid of windows that serves as the regions of an image-text encoder."""

import torch
from torch import Tensor

# For each scale, coarsest first: the image side divided by the window side, and windows per axis.
GRID_SCALES = (1, 1), (2, 3), (7, 7)
SCALE_REGION_COUNTS = [count**2 for _, count in GRID_SCALES]
GRID_REGION_COUNT = sum(SCALE_REGION_COUNTS)


def create_windows(side: int) -> Tensor:
    """Return x1, y1, x2, y2 of each window, in patches of a `side` x `side` image."""
    windows = []
    for divisor, count in GRID_SCALES:
        size = -(-side // divisor)  # rounded up, so that the windows cover the image
        starts = torch.linspace(0, side - size, count).round().int().tolist()
        windows += [(x, y, x + size, y + size) for y in starts for x in starts]
    return torch.tensor(windows)
