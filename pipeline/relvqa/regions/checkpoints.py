"""Reads the tensors of a third-party checkpoint without executing code from it."""

from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from relvqa.errors import InputError
from relvqa.io.download_catalog import detect_placeholder
from relvqa.io.pickles import read_pickle


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """Read a NumPy pickle or a PyTorch file, detected by content, as finite float32 tensors."""
    try:
        with path.open("rb") as file:
            content = _deserialize(file, path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if isinstance(content, dict):
        content = content.get("model", content)
    if not isinstance(content, dict) or not content:
        raise InputError(f"{path} contains no named weights.")
    return {str(key): _convert_to_tensor(value, f"{path}: {key}") for key, value in content.items()}


def _deserialize(file: IO[bytes], path: Path) -> Any:
    prefix = file.read(512)
    if placeholder := detect_placeholder(prefix):
        raise InputError(f"{path} is {placeholder}, not the weights. Download them again.")
    file.seek(0)
    if not prefix.startswith(b"PK"):
        content = read_pickle(file, path)
        # Before version 1.6, PyTorch wrote a sequence of pickles that starts with this number.
        if not isinstance(content, int) or content != torch.serialization.MAGIC_NUMBER:
            return content
        file.seek(0)
    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except Exception:  # the type varies, and PyTorch's message recommends unsafe loading
        raise InputError(
            f"Cannot read {path} as PyTorch weights: it is truncated, corrupt, "
            "or contains objects whose code would have to run."
        ) from None


def _convert_to_tensor(value: Any, location: str) -> Tensor:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiu":
        value = torch.from_numpy(np.array(value, np.float32))
    if not isinstance(value, Tensor):
        raise InputError(f"{location} is not an array of numbers.")
    if not (value := value.float()).isfinite().all():
        raise InputError(f"{location} contains non-finite values.")
    return value
