import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from relvqa.errors import InputError
from relvqa.regions.checkpoints import read_checkpoint

WEIGHTS = {"layer.weight": torch.arange(6.0).view(2, 3)}
ARRAYS = {"layer.weight": np.arange(6.0).reshape(2, 3)}


class MkdirOnUnpickle:
    def __reduce__(self):
        return Path.mkdir, (Path("ran"),)


def serialize(content, is_zip=True):
    torch.save(content, file := io.BytesIO(), _use_new_zipfile_serialization=is_zip)
    return file.getvalue()


READABLE = {
    "airsplay": pickle.dumps({"model": ARRAYS, "__author__": "someone"}, protocol=2),
    "state dict": serialize(WEIGHTS),
    "before PyTorch 1.6": serialize(WEIGHTS, is_zip=False),
    "training run": serialize({"model": WEIGHTS, "optimizer": {"state": {}}, "iteration": 9}),
}
INVALID = {
    "empty": (b"", "plain data"),
    "error page": (b"\xef\xbb\xbf\r\n<!DOCTYPE html><title>404</title>", "a web page"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    "truncated pickle": (READABLE["airsplay"][:-40], "plain data"),
    "truncated zip": (READABLE["state dict"][:-40], "truncated"),
    "truncated old file": (READABLE["before PyTorch 1.6"][:-9], "truncated"),
    "code in a pickle": (pickle.dumps({"model": MkdirOnUnpickle()}), "would run"),
    "code in a zip": (serialize({"model": MkdirOnUnpickle()}), "would have to run"),
    "code in an old file": (serialize({"model": MkdirOnUnpickle()}, False), "would have to run"),
    "bare array": (pickle.dumps(np.zeros(3)), "no named weights"),
    "text": (pickle.dumps({"a.bias": np.array(["1"])}), "a.bias is not an array of numbers"),
    "nan": (serialize({"a.bias": torch.tensor(torch.nan)}), "a.bias contains non-finite"),
}


@pytest.mark.parametrize("name", READABLE)
def test_format_is_detected_by_content(name):
    Path("weights").write_bytes(READABLE[name])
    assert_close(read_checkpoint(Path("weights")), WEIGHTS)


@pytest.mark.parametrize("name", INVALID)
def test_invalid_file_is_reported_and_never_executed(name):
    content, cause = INVALID[name]
    Path("model.pth").write_bytes(content)
    with pytest.raises(InputError, match=f"model.pth.*{cause}"):
        read_checkpoint(Path("model.pth"))
    assert not Path("ran").exists()


def test_directory_is_not_a_checkpoint():
    Path("clone").mkdir()
    with pytest.raises(InputError, match="Cannot read clone"):
        read_checkpoint(Path("clone"))
