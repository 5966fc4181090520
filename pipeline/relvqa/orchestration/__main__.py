"""The command of every call() rule: `python -m relvqa.orchestration JSON [GPU_COUNT]`."""

import gc
import json
import os
import sys

from relvqa.orchestration.job import Job
from relvqa.orchestration.run import run_job
from relvqa.runtime.error_reporting import exit_with_parent, report_errors

if __name__ == "__main__":
    exit_with_parent()
    gc.set_threshold(100_000)  # importing PyTorch allocates many objects and little garbage
    with report_errors():
        run_job(Job(**json.loads(sys.argv[1])), *map(int, sys.argv[2:]))
    sys.stdout.flush()
    os._exit(0)  # finalizing PyTorch would add half a second to every job
