"""Small layers that all the networks share."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm
from torch.nn.utils.parametrize import register_parametrization

BYTE_VALUES = 256


class Dropout(nn.Module):
    """Dropout whose rate is rounded to a multiple of 1/256, to need one random byte per element.

    On a CPU that is several times faster than sampling a float per element.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.drop_threshold = round(rate * BYTE_VALUES)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.drop_threshold:
            return values
        rate = self.drop_threshold / BYTE_VALUES
        if values.is_cuda:
            return functional.dropout(values, rate)
        random_int64 = torch.empty(-(-values.numel() // 8), dtype=torch.int64).random_(
            -(2**63), None
        )
        keep_mask = random_int64.view(torch.uint8)[: values.numel()].ge_(self.drop_threshold)
        return values * keep_mask.view(values.shape).to(values.dtype).mul_(1 / (1 - rate))


class AutocastParametrization(nn.Module):
    """Casts as autocast would, but as part of the weight, so that inference can cache it."""

    def forward(self, values: Tensor) -> Tensor:
        return cast_to_autocast_dtype(values)


def cast_to_autocast_dtype(values: Tensor) -> Tensor:
    device_type = values.device.type
    return (
        values.to(torch.get_autocast_dtype(device_type))
        if torch.is_autocast_enabled(device_type)
        else values
    )


def build_linear(
    in_features: int, out_features: int, bias: bool = True, gain: float = 1
) -> nn.Linear:
    """Use weight norm and Kaiming initialization: PyTorch's default leaves attention uniform."""
    layer = nn.Linear(in_features, out_features, bias)
    nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
    layer.weight.data *= gain
    register_parametrization(weight_norm(layer), "weight", AutocastParametrization(), unsafe=True)
    return layer


def dense(in_features: int, out_features: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(Dropout(dropout), build_linear(in_features, out_features), nn.ReLU())


def build_unit_linear(in_features: int, out_features: int) -> nn.Linear:
    """Initialize for unit-norm inputs, which the default weights would map to tiny outputs."""
    layer = nn.Linear(in_features, out_features)
    nn.init.normal_(layer.weight)
    return layer


def build_residual_mlp(width: int, dropout: float) -> nn.Sequential:
    """Build a residual branch; the caller adds the skip connection."""
    layers = nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
    return nn.Sequential(*layers, Dropout(dropout))


def build_classifier(
    width: int, answer_count: int, dropout: float, gain: float = 1
) -> nn.Sequential:
    """`gain` scales the initial logits. Values as low as 0.2 stall training without dropout."""
    # Dropout divides the variance by 1 - dropout, and the loss grows exponentially with it.
    output_layer = build_linear(2 * width, answer_count, gain=gain * math.sqrt(1 - dropout))
    # Initialize to the prior 1 / answer_count, which the first steps would otherwise learn.
    nn.init.constant_(output_layer.bias, -math.log(answer_count))
    return nn.Sequential(dense(width, 2 * width, dropout=0), Dropout(dropout), output_layer)


def masked_softmax(logits: Tensor, is_real: Tensor) -> Tensor:
    """Apply softmax over the last axis, along which `is_real` must have a True."""
    return logits.masked_fill(~is_real, -torch.inf).softmax(dim=-1)
