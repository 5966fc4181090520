"""A handler for Snakemake's logger plugin interface that prints one line for each job.

Snakemake's full log still goes to .snakemake/log/, and to the console with --verbose.
"""

import difflib
import logging
import shutil
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.settings import OutputSettingsLoggerInterface

from relvqa.orchestration.progress_display import RunningJob, start_progress_display
from relvqa.runtime.error_reporting import DISK_FULL_MESSAGE, ERROR_PREFIX
from relvqa.runtime.job_status import LOG_PATH_VARIABLE, clear_status

MIN_FREE_BYTES = 2**20
LOG_TAIL_LINE_COUNT = 5


class WorkflowInspector(Protocol):
    """Queries for the run state that log events do not include."""

    def has_command(self, rule_name: str) -> bool: ...

    def list_target_files(self) -> list[str]: ...

    def list_unknown_targets(self) -> list[str]: ...

    def list_known_targets(self) -> list[str]: ...

    def is_routine_message(self, record: logging.LogRecord) -> bool: ...


class ConsoleLogHandler(LogHandlerBase):
    writes_to_stream, writes_to_file, needs_rulegraph = True, False, False
    has_filter = True  # the default filter would drop the job events under --quiet
    has_formatter = False

    def __init__(
        self, common_settings: OutputSettingsLoggerInterface, inspector: WorkflowInspector
    ) -> None:
        super().__init__(common_settings, settings=None)
        self._inspector = inspector
        self._quiet = {category.name.lower() for category in common_settings.quiet or ()}
        self._start_time = time.monotonic()
        self._total_count: int | None = None
        self._finished_count = 0
        self._running_jobs: dict[int, RunningJob] = {}
        self._failed_jobs: dict[int, RunningJob] = {}
        self._rule_exceptions: dict[int | None, str] = {}  # by thread
        self._stop_progress_display: Callable[[], None] | None = None

    def emit(self, record: Any) -> None:
        match getattr(record, "event", None):
            case LogEvent.RUN_INFO:
                self._handle_run_info(record.stats)
            case LogEvent.JOB_INFO if self._inspector.has_command(record.rule_name):
                self._handle_job_start(record)
            case LogEvent.JOB_FINISHED:
                self._handle_job_finish(record.job_id)
            case LogEvent.JOB_ERROR:
                self._handle_job_error(record)
            case LogEvent.GROUP_ERROR:
                self._print_record(record)
            case LogEvent.SHELLCMD if self.common_settings.printshellcmds:
                self._print_record(record, "rules")
            case LogEvent.DEBUG_DAG if self.common_settings.debug_dag:
                self._print_record(record)
            case LogEvent.WORKFLOW_STARTED | LogEvent.ERROR | None:
                self._handle_message(record)

    def close(self) -> None:
        """Print the results or the causes of failure, which are therefore the last lines."""
        if self._stop_progress_display:
            self._stop_progress_display()
        for message in self._rule_exceptions.values():
            self._print(message)
        if self._failed_jobs:
            self._print_failure_causes()
        elif self._finished_count and self._finished_count >= (self._total_count or 0):
            results = {p for p in self._inspector.list_target_files() if p.startswith("results/")}
            summary = f"Done in {_format_elapsed_time(self._start_time)}."
            self._print("\n  ".join([summary, *sorted(results)]), "progress")
        # The logging module closes every handler again at exit.
        self._finished_count, self._failed_jobs, self._rule_exceptions = 0, {}, {}
        super().close()

    def _handle_run_info(self, job_counts: dict[str, int]) -> None:
        if self._total_count is not None:  # a dry run repeats the event
            return
        self._total_count = total_count = sum(
            count
            for rule_name, count in job_counts.items()
            if rule_name != "total" and self._inspector.has_command(rule_name)
        )
        if not total_count:
            self._print("Nothing to be done.", "progress")
        elif self.common_settings.dryrun:
            self._print(f"Would run {self._format_job_count()}:", "progress")

    def _handle_job_start(self, record: Any) -> None:
        job = RunningJob(record.rule_name, next(iter(record.log), None), record.shellcmd)
        if self.common_settings.dryrun:
            self._print(f"  {job.name}", "rules")
            return
        if not self._stop_progress_display and not self._is_quiet("progress"):
            self._print(f"Running {self._format_job_count()}, with logs under logs/.")
            self._stop_progress_display = start_progress_display(self._list_running_jobs)
        if self._failed_jobs.pop(record.jobid, None):
            self._print(f"Retrying {job.name}.", "progress")
        if job.log_path:
            clear_status(job.log_path)
        self._running_jobs[record.jobid] = job

    def _handle_job_finish(self, job_id: int) -> None:
        if job := self._running_jobs.pop(job_id, None):
            self._finished_count += 1
            counter = f"{self._finished_count:{len(str(self._total_count))}}/{self._total_count}"
            is_reused = job.read_status().is_reused
            duration = "reused" if is_reused else _format_elapsed_time(job.start_time)
            self._print(f"[{counter}] {duration:>7}  {job.name}", "progress")

    def _handle_job_error(self, record: Any) -> None:
        if job := self._running_jobs.pop(record.jobid, None):  # Snakemake repeats it at the end
            self._failed_jobs[record.jobid] = job
            if job.shell_command:  # its exception only quotes the command
                self._rule_exceptions.pop(record.thread, None)
            elif exception := self._rule_exceptions.pop(record.thread, None):
                self._print(exception)
            self._print(f"{job.name} failed. {record.rule_msg or ''}".strip(), "rules")

    def _handle_message(self, record: Any) -> None:
        if self._inspector.is_routine_message(record):
            return
        exception_name = getattr(record, "exception", None)
        if exception_name == "RuleException":  # a JOB_ERROR usually follows in the same thread
            if previous_exception := self._rule_exceptions.get(record.thread):
                self._print(previous_exception)
            self._rule_exceptions[record.thread] = self.format(record)
        elif exception_name == "MissingRuleException" and (
            unknown_targets := self._inspector.list_unknown_targets()
        ):
            known_targets = self._inspector.list_known_targets()
            for target in unknown_targets:
                self._print(ERROR_PREFIX + _describe_unknown_target(target, known_targets))
        elif record.levelno >= logging.ERROR:
            self._print_record(record)
        elif record.levelno >= logging.INFO:
            self._print_record(record, "all")

    def _print_failure_causes(self) -> None:
        jobs = [job for _, job in sorted(self._failed_jobs.items()) if job.log_path]
        if self._is_quiet("rules"):
            messages = [
                ERROR_PREFIX + cause for cause in dict.fromkeys(map(_get_failure_cause, jobs))
            ]
        else:
            messages = [
                f"\n{job.log_path}\n{ERROR_PREFIX}{_get_failure_cause(job)}" for job in jobs
            ]
        for message in messages:
            self._print(message)

    def _list_running_jobs(self) -> list[RunningJob]:
        return sorted(self._running_jobs.copy().values(), key=lambda job: job.name)

    def _format_job_count(self) -> str:
        return f"{self._total_count} job{'s' * (self._total_count != 1)}"

    def _is_quiet(self, category: str) -> bool:
        return bool(self._quiet & {category, "all"})

    def _print_record(self, record: logging.LogRecord, quiet_category: str | None = None) -> None:
        # With --verbose, Snakemake's own handler prints it.
        if not self.common_settings.verbose and (text := self.format(record)):
            self._print(text, quiet_category)

    def _print(self, text: str, quiet_category: str | None = None) -> None:
        """`--quiet quiet_category` hides the text. Errors have no category."""
        if not (quiet_category and self._is_quiet(quiet_category)):
            stream = sys.stdout if self.common_settings.stdout else sys.stderr
            with suppress(OSError):  # a closed pipe or a full disk must not abort the scheduler
                print(text, file=stream, flush=True)


def _describe_unknown_target(target: str, known_targets: list[str]) -> str:
    matches = difflib.get_close_matches(target, known_targets, n=1)
    advice = f"Did you mean {matches[0]}?" if matches else "The Snakefile lists the targets."
    return f"No rule produces {target}. {advice}"


def _get_failure_cause(job: RunningJob) -> str:
    if error := job.read_status().error:
        return error
    if shutil.disk_usage(".").free < MIN_FREE_BYTES:  # the job could not write its status
        return DISK_FULL_MESSAGE
    log_path = Path(job.log_path or "")
    if LOG_PATH_VARIABLE not in (job.shell_command or ""):  # a plain rule reports no status
        if not log_path.is_file():
            return f"{job.name} failed without writing {log_path}."
        with log_path.open(errors="replace") as log_file:
            tail = "".join(deque(log_file, LOG_TAIL_LINE_COUNT))
        return f"{job.name} failed. Its log ends with:\n{tail.rstrip()}"
    if not log_path.is_file():
        return f"{job.name} never started. On a cluster, see the cluster's own log."
    return f"{job.name} exited without an error message. It may have run out of memory or time."


def _format_elapsed_time(start_time: float) -> str:
    return str(timedelta(seconds=round(time.monotonic() - start_time)))
