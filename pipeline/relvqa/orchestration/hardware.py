"""This machine's resources, and the allocation of its GPUs to jobs, without importing PyTorch."""

import logging
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from relvqa.errors import InputError

log = logging.getLogger(__name__)


def get_machine_resources() -> dict[str, int]:
    """Return the totals, by the names of Snakemake's resources."""
    return {
        "_cores": len(os.sched_getaffinity(0)),
        "mem_mb": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 10**6,
        "gpu": len(list_visible_gpus()),
    }


@cache
def list_visible_gpus() -> list[str]:
    """List GPUs by UUID, because a cluster may give every job's own GPU the index 0."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    result = subprocess.run(query, capture_output=True, text=True)
    uuids = [] if result.returncode else result.stdout.split()
    if (selection := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return uuids
    by_index = {str(index): uuid for index, uuid in enumerate(uuids)}
    names = [by_index.get(name.strip(), name.strip()) for name in selection.split(",")]
    return [name for name in names if name.startswith(("GPU-", "MIG-"))]


@contextmanager
def acquire_gpus(count: int) -> Iterator[None]:
    """Lock `count` GPUs against this user's jobs in all projects, and hide the other GPUs."""
    if count and count > len(list_visible_gpus()):
        raise InputError(f"This job needs {count} GPUs, but sees {len(list_visible_gpus())}.")
    lock_directory = Path(tempfile.gettempdir()) / f"relvqa-gpus-{os.getuid()}"
    has_waited = False
    while True:
        with ExitStack() as locks:
            acquired: list[str] = []
            for gpu in list_visible_gpus() if count else []:
                if len(acquired) < count:
                    with suppress(Timeout):
                        locks.enter_context(FileLock(lock_directory / gpu, blocking=False))
                        acquired.append(gpu)
            if len(acquired) == count:
                os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(acquired)
                yield
                return
        if not has_waited:
            log.info("Waiting for a free GPU.")
        has_waited = True
        time.sleep(1)  # with all locks released, to avoid a deadlock between two jobs
