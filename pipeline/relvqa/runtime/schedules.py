"""The linear one-cycle learning-rate schedule."""

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

WARMUP_FRACTION = 0.1


def compute_one_cycle_factor(step: int, total_steps: int) -> float:
    """Rise linearly to 1, then decay linearly to 0. `step` counts from 0."""
    warmup_steps = WARMUP_FRACTION * total_steps
    return min((step + 1) / warmup_steps, (total_steps - step) / (total_steps - warmup_steps), 1)


def create_one_cycle_schedule(optimizer: Optimizer, total_steps: int) -> LambdaLR:
    return LambdaLR(optimizer, lambda step: compute_one_cycle_factor(step, total_steps))
