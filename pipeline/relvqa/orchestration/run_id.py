"""Identifies the latest run in a project, since a cluster job can outlive the run that began it."""

import os
import uuid
from pathlib import Path

from relvqa.io.storage import write_text_atomically

RUN_ID_PATH = Path("work/run_id")
RUN_ID_VARIABLE = "RELVQA_RUN_ID"


def begin_run() -> None:
    """Supersede the jobs of all earlier runs."""
    write_text_atomically(RUN_ID_PATH, uuid.uuid4().hex)
    join_latest_run()


def join_latest_run() -> None:
    """Assign this process and its children to the latest run."""
    os.environ[RUN_ID_VARIABLE] = _read_latest_id()


def is_superseded() -> bool:
    run_id = os.environ.get(RUN_ID_VARIABLE)
    return bool(run_id) and run_id != _read_latest_id()


def _read_latest_id() -> str:
    return RUN_ID_PATH.read_text(errors="replace") if RUN_ID_PATH.exists() else ""
