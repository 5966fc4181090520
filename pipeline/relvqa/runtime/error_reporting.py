"""Logging and error reporting for a job's process, and its termination with its parent."""

import ctypes
import errno
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from relvqa.errors import InputError
from relvqa.runtime.job_status import JobStatus, report_status

PR_SET_PDEATHSIG = 1
ERROR_PREFIX = "Error: "
DISK_FULL_MESSAGE = (
    "The disk is full. Free some space and run the same command: finished work is kept."
)


@contextmanager
def report_errors(level: int = logging.INFO) -> Iterator[None]:
    """Log at `level`, and convert an exception to the job's error status and exit code 1."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("relvqa").setLevel(level)
    try:
        yield
    except Exception as error:
        if is_disk_full_error(error):
            message = DISK_FULL_MESSAGE
        elif isinstance(error, InputError):
            message = str(error)
        else:
            traceback.print_exc()
            message = f"{type(error).__name__}: {error}"
        report_status(JobStatus(error=message))
        sys.exit(ERROR_PREFIX + message)


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Convert an InputError or a full disk to SystemExit, which Snakemake prints as one line."""
    try:
        yield
    except InputError as error:
        sys.exit(f"{ERROR_PREFIX}{error}")
    except OSError as error:
        if not is_disk_full_error(error):
            raise
        sys.exit(ERROR_PREFIX + DISK_FULL_MESSAGE)


def exit_with_parent() -> None:
    """Request SIGKILL on the parent's exit: an orphaned job could overwrite a later run's files."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def is_disk_full_error(error: BaseException) -> bool:
    """HDF5, safetensors and PyTorch wrap the OSError in their own types, but keep its message."""
    text = "".join(traceback.format_exception(error))
    return any(os.strerror(code) in text for code in (errno.ENOSPC, errno.EDQUOT))
