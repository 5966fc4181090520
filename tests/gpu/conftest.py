import pytest
import torch

HAS_GPU = torch.cuda.is_available()  # evaluated at collection, before any test hides the GPUs


@pytest.fixture(autouse=True)
def _hide_gpus():
    """Overrides the root fixture: these tests use the GPU, and skip without one."""
    if not HAS_GPU:
        pytest.skip("PyTorch sees no GPU")
    torch.use_deterministic_algorithms(False)  # a CPU training enables it
