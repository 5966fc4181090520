"""The status that a job reports to the console: its progress, a cache hit or its error.

Status is stored in files, so that cluster nodes and worker processes can report it too.
"""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path

from relvqa.io.storage import write_text_atomically

LOG_PATH_VARIABLE = "RELVQA_JOB_LOG"  # set by a rule's shell command; identifies the job
STATUS_DIRECTORY = Path("work/status")


@dataclass(frozen=True)
class Progress:
    completed_count: int
    total_count: int
    unit: str
    remaining_seconds: int

    def __str__(self) -> str:
        remaining_time = timedelta(seconds=self.remaining_seconds)
        return f"{self.completed_count} of {self.total_count} {self.unit}, {remaining_time} left"


@dataclass(frozen=True)
class JobStatus:
    progress: Progress | None = None
    is_reused: bool = False
    error: str | None = None


def report_status(status: JobStatus) -> None:
    """Write `status`, unless outside a job or after an error: the first error is the cause."""
    log_path = os.environ.get(LOG_PATH_VARIABLE)
    if log_path and read_status(log_path).error is None:
        with suppress(OSError):  # on a full disk, this must not replace the job's own error
            write_text_atomically(_get_status_path(log_path), json.dumps(asdict(status)))


def read_status(log_path: str) -> JobStatus:
    try:
        fields = json.loads(_get_status_path(log_path).read_bytes())
    except (OSError, ValueError):
        return JobStatus()
    return JobStatus(**fields | {"progress": fields["progress"] and Progress(**fields["progress"])})


def clear_status(log_path: str) -> None:
    _get_status_path(log_path).unlink(missing_ok=True)


def _get_status_path(log_path: str) -> Path:
    return STATUS_DIRECTORY / f"{hashlib.sha256(os.fsencode(log_path)).hexdigest()}.json"
