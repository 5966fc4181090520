from pathlib import Path

import pytest
import torch

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run the tests that share the built project on one worker, so that it is built once."""
    for item in items:
        if "built_project" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("built_project"))


@pytest.fixture(autouse=True)
def _isolate_test(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _hide_gpus(monkeypatch):
    """tests/gpu overrides this. The variable alone is ignored once CUDA is initialized."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)


@pytest.fixture
def mock_gpus(tmp_path, monkeypatch, _hide_gpus):
    """Put a mock nvidia-smi that lists two GPUs on PATH. PyTorch still uses the CPU."""
    executable = tmp_path / "bin" / "nvidia-smi"
    executable.parent.mkdir()
    executable.write_text("#!/bin/sh\necho GPU-a\necho GPU-b\n")
    executable.chmod(0o755)
    monkeypatch.setenv("PATH", str(executable.parent), prepend=":")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


@pytest.fixture
def real_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real samples are not in ../shared/data")
    return SHARED_DATA
