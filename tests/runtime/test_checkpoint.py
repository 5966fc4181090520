import random
from pathlib import Path

import torch

from relvqa.runtime.checkpoint import Checkpoint


def test_corrupt_checkpoint_is_discarded_and_never_loads_wrong_weights(caplog):
    trained_network, path = torch.nn.Linear(32, 32), Path("checkpoint.pt")
    list(Checkpoint(Path(), 0, trained_network).iterate_steps(range(3), 3))
    content, rng = path.read_bytes(), random.Random(0)

    def resume_from(file_content):
        path.write_bytes(file_content)
        caplog.clear()
        network = torch.nn.Linear(32, 32)
        step_count = Checkpoint(Path(), 0, network).completed_steps
        assert step_count == (3 if network.weight.equal(trained_network.weight) else 0)
        assert path.exists() == ("Discarding" not in caplog.text) == bool(step_count)
        return step_count

    assert resume_from(content) == 3
    for size in 0, len(content) - 1, *rng.sample(range(len(content)), 30):
        assert resume_from(content[:size]) == 0
    for index in rng.sample(range(len(content) - 64), 200):
        resume_from(content[:index] + rng.randbytes(64) + content[index + 64 :])
