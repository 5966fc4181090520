"""The configuration, timer and result type that all benchmarks share."""

import os
import shlex
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

Size = Literal["small", "large"]
# Equivalent to `disable_malloc_trim`, so that a peer is timed with the same allocator settings.
ALLOCATOR_SETTINGS = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


class BenchmarkConfig(NamedTuple):
    size: Size
    directory: Path  # caches this size's generated data between runs
    seed: int
    peer_command: str | None  # times another implementation

    def run_peer(self, *arguments: object) -> float | None:
        """Run `peer_command` with `arguments`, and return the number on its last output line."""
        if self.peer_command is None:
            return None
        command = [*shlex.split(self.peer_command), *map(str, arguments)]
        output = subprocess.check_output(command, text=True, env=os.environ | ALLOCATOR_SETTINGS)
        return float(output.splitlines()[-1])


class Result(NamedTuple):
    name: str
    value: float
    unit: str
    baseline_name: str = ""
    baseline_value: float | None = None  # in the same unit

    def __str__(self) -> str:
        line = f"{self.name:52} {self.value:10.5g} {self.unit}"
        if self.baseline_value is None:
            return line
        ratio = self.value / self.baseline_value
        return f"{line}; {ratio:.3g} times {self.baseline_name} ({self.baseline_value:.5g})"


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time
