"""Checkpoints, from which an interrupted training resumes with identical results."""

import logging
import os
import time
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

import torch

from relvqa.io.storage import write_atomically
from relvqa.runtime.progress import track_progress

logger = logging.getLogger(__name__)


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state_dict: Any, /) -> Any: ...


class Checkpoint:
    """Stores no RNG state, so each step must call `seed_step`."""

    def __init__(
        self, scratch: Path, interval_seconds: float, *components: Stateful, **loop_state: Any
    ) -> None:
        """Restore `components` and `loop_state` from the checkpoint in `scratch`, if any."""
        self._path, self._components = scratch / "checkpoint.pt", components
        self._interval_seconds = interval_seconds
        self.completed_steps, self.loop_state = 0, loop_state
        if saved_state := _load_checkpoint(self._path):
            self.completed_steps, self.loop_state, states = saved_state
            for component, state in zip(components, states, strict=True):
                component.load_state_dict(state)
            logger.info("Resuming from step %d.", self.completed_steps)

    def iterate_steps[T](
        self, remaining_batches: Iterable[T], total_steps: int
    ) -> Iterator[tuple[int, T]]:
        """Yield (step, batch) from step `completed_steps` + 1, saving periodically in between."""
        last_save_time = time.monotonic()
        for batch in track_progress(remaining_batches, "steps", total_steps, self.completed_steps):
            yield self.completed_steps + 1, batch
            self.completed_steps += 1
            if time.monotonic() - last_save_time >= self._interval_seconds:
                self._save()
                last_save_time = time.monotonic()

    def _save(self) -> None:
        states = [component.state_dict() for component in self._components]
        with write_atomically(self._path) as temporary_path, temporary_path.open("wb") as file:
            torch.save((self.completed_steps, self.loop_state, states), file)
            file.flush()
            os.fsync(file.fileno())  # so that it survives a power failure


def _load_checkpoint(path: Path) -> Any:
    """Return None if `path` is missing or corrupt. A corrupt file is deleted."""
    try:
        with path.open("rb") as file:
            # torch.load does not verify the archive's checksums.
            if corrupt_member := zipfile.ZipFile(file).testzip():
                raise zipfile.BadZipFile(f"{corrupt_member} has a wrong checksum")
            file.seek(0)
            return torch.load(file, "cpu", weights_only=True)
    except FileNotFoundError:
        return None
    except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError) as error:
        logger.warning("Discarding the damaged checkpoint %s, and restarting: %s", path, error)
        path.unlink(missing_ok=True)
        return None
