"""Measures the peak memory and the time of a function call in a subprocess."""

import gc
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil  # type: ignore[import-untyped]

SAMPLE_INTERVAL_SECONDS, SAMPLES_PER_PROCESS_SCAN = 0.005, 40


class Footprint(NamedTuple):
    gigabytes: float  # peak resident memory, including imports and excluding file-backed pages
    seconds: float  # wall time of the call
    cpu_seconds: float  # CPU time of the call, excluding its subprocesses


def measure_footprint(
    function: Callable[..., object], /, *arguments: object, **keywords: object
) -> Footprint:
    """`function` must be picklable, so not a lambda and not defined in the running script.

    The memory of its subprocesses is added in full, including pages that they share with it.
    """
    with TemporaryDirectory() as directory:
        pickle_path = Path(directory) / "call.pickle"
        pickle_path.write_bytes(pickle.dumps(partial(function, *arguments, **keywords)))
        with psutil.Popen([sys.executable, __file__, pickle_path]) as child:
            peak_bytes = _sample_peak_bytes(child)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, repr(function))
        return Footprint(peak_bytes / 1e9, *pickle.loads(pickle_path.read_bytes()))


def _sample_peak_bytes(child: psutil.Popen) -> int:
    """Poll until `child` exits, because the kernel's peak RSS includes memory-mapped files."""
    peak_bytes = 0
    while child.poll() is None:
        with suppress(psutil.NoSuchProcess):
            processes = [child, *child.children(recursive=True)]
            for _ in range(SAMPLES_PER_PROCESS_SCAN):
                usages = [process.memory_info() for process in processes]
                peak_bytes = max(peak_bytes, sum(usage.rss - usage.shared for usage in usages))
                time.sleep(SAMPLE_INTERVAL_SECONDS)
    return peak_bytes


def _run_pickled_call(pickle_path: Path) -> None:
    """Overwrite `pickle_path` with the call's wall time and CPU time."""
    gc.set_threshold(100_000)  # as in a job
    call = pickle.loads(pickle_path.read_bytes())
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    call()
    durations = time.perf_counter() - wall_start, time.process_time() - cpu_start
    pickle_path.write_bytes(pickle.dumps(durations))


if __name__ == "__main__":
    _run_pickled_call(Path(sys.argv[1]))
