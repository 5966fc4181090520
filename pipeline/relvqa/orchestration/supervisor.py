"""Before the first job: check optional packages, acquire the project lock and limit resources."""

from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from relvqa.orchestration.hardware import get_machine_resources
from relvqa.orchestration.required_packages import list_missing_packages
from relvqa.orchestration.snakemake_adapter import SnakemakeRuntime
from relvqa.runtime.error_reporting import ERROR_PREFIX, exit_on_input_error
from relvqa.settings.params import Params


class Supervisor:
    def __init__(self, workflow: Any, needs_gpu: bool) -> None:
        self._runtime, self._needs_gpu = SnakemakeRuntime(workflow), needs_gpu
        self._lock = FileLock("work/lock", thread_local=False)

    def check_packages(self, settings: Params, later_outputs: list[str]) -> None:
        """Check for this run's jobs, and for those that produce any missing `later_outputs`."""
        missing_outputs = [path for path in later_outputs if not Path(path).exists()]
        rules = self._runtime.list_pending_rules() | self._runtime.find_producers(missing_outputs)
        if messages := list_missing_packages(settings, rules):
            raise SystemExit("\n".join(ERROR_PREFIX + message for message in messages))

    @exit_on_input_error()
    def start(self) -> None:
        # Unlike Snakemake's own lock, this one is released when the process is killed.
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise SystemExit(
                f"{ERROR_PREFIX}another run holds this project's lock, work/lock."
            ) from None
        # Outputs are published atomically, but a killed run's markers would stop `--report`.
        self._runtime.clear_incomplete_markers()
        if self._runtime.is_local_execution():
            self._limit_resources()
        else:  # the submitting node's core count does not apply to the compute nodes
            self._runtime.remove_core_limit()

    def _limit_resources(self) -> None:
        """Cap the scheduler at the machine's capacity, regardless of --cores and --jobs."""
        if self._needs_gpu and not get_machine_resources()["gpu"]:
            raise SystemExit(
                f"{ERROR_PREFIX}compute.device is cuda, but nvidia-smi lists no GPU to use."
            )
        for name, available in get_machine_resources().items():
            requested = self._runtime.limit_resource(name, available)
            if name == "_cores" and requested and requested > available:
                self._runtime.log_info(f"Using this machine's {available} cores, not {requested}.")
