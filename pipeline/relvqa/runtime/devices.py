"""Run-time selection of the device and precision, and RNG seeding."""

import ctypes
import functools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
MAX_UNTRIMMED_PARAMETERS = 64_000_000

type Precision = Literal["auto", "float32", "bfloat16"]

logger = logging.getLogger(__name__)


def get_default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def supports_bfloat16(device: torch.device) -> bool:
    """Test for native support: emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def autocast(device: torch.device, precision: Precision) -> Iterator[None]:
    """Run a forward pass in `precision`. Its backward pass needs only `restrict_tf32`."""
    if precision == "bfloat16" and not supports_bfloat16(device):
        _warn_emulated_bfloat16(device.type)
    enabled = supports_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    with restrict_tf32(precision), torch.autocast(device.type, torch.bfloat16, enabled=enabled):
        yield


@contextmanager
def restrict_tf32(precision: Precision) -> Iterator[None]:
    """Disable TF32 in cuDNN if `precision` is float32, and restore the caller's flags on exit.

    By default cuDNN rounds the float32 operands of convolutions and RNNs to 10 mantissa bits.
    """
    cudnn: Any = torch.backends.cudnn
    operators = [cudnn.conv, cudnn.rnn] if precision == "float32" else []
    previous_values = [operator.fp32_precision for operator in operators]
    for operator in operators:
        operator.fp32_precision = "ieee"
    try:
        yield
    finally:
        for operator, value in zip(operators, previous_values, strict=True):
            operator.fp32_precision = value


@functools.cache
def _warn_emulated_bfloat16(device_type: str) -> None:
    logger.warning(
        "precision is bfloat16, but this %s has no bfloat16 instructions. Emulation can be over 20 "
        "times slower than float32: set precision to auto.",
        "GPU" if device_type == "cuda" else "CPU",
    )


def disable_malloc_trim(network: torch.nn.Module) -> None:
    """Stop malloc from releasing large tensors to the OS, which causes page faults in each step.

    The resulting fragmentation costs about 1 GB, so networks with more than
    MAX_UNTRIMMED_PARAMETERS keep the default.
    """
    if sum(parameter.numel() for parameter in network.parameters()) <= MAX_UNTRIMMED_PARAMETERS:
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def seed_everything(seed: int) -> None:
    """Seed PyTorch. On a CPU, also fix the order of parallel reductions for reproducibility."""
    torch.manual_seed(seed)
    torch.use_deterministic_algorithms(get_default_device().type == "cpu")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def seed_step(*seed_components: int) -> None:
    """Seed PyTorch's RNGs from `seed_components`, independently of all earlier draws."""
    seed = int(np.random.SeedSequence(seed_components).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)  # torch.manual_seed is slow without a GPU
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


def get_inference_batch_multiplier(device: torch.device) -> int:
    """Return the training batches per inference batch: one per 8 GiB of GPU memory, up to 8.

    Inference stores no activations, and a larger batch amortizes the kernel launches.
    """
    if device.type != "cuda":
        return 1
    return max(1, min(8, torch.cuda.get_device_properties(device).total_memory // 2**33))


def get_worker_count(device: torch.device) -> int:
    """Return the number of loader workers. On a CPU they would compete with the model for cores."""
    return min(4, torch.get_num_threads()) if device.type == "cuda" else 0
