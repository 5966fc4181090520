"""Displays the progress of running jobs: bars in a terminal, periodic lines in a pipe."""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from threading import Event, Thread

from relvqa.runtime.job_status import JobStatus, read_status

MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS = 30, 600  # between the reports in a pipe


@dataclass
class RunningJob:
    rule_name: str
    log_path: str | None
    shell_command: str | None = None
    start_time: float = field(default_factory=time.monotonic)

    @property
    def name(self) -> str:
        """The log path identifies both the rule and its wildcards."""
        return (self.log_path or self.rule_name).removeprefix("logs/").removesuffix(".log")

    def read_status(self) -> JobStatus:
        return read_status(self.log_path) if self.log_path else JobStatus()


def start_progress_display(list_jobs: Callable[[], list[RunningJob]]) -> Callable[[], None]:
    """Display the jobs that `list_jobs` returns until the returned function is called."""
    if sys.stderr.isatty():
        return _start_progress_bars(list_jobs)
    stopped = Event()

    def print_reports() -> None:
        for line in generate_reports(list_jobs, stopped):
            print(line, file=sys.stderr, flush=True)

    Thread(target=print_reports, daemon=True).start()
    return stopped.set


def generate_reports(list_jobs: Callable[[], list[RunningJob]], stopped: Event) -> Iterator[str]:
    """After each interval, yield a line for each job that ran for all of it."""
    start_time = time.monotonic()
    while True:
        previous_jobs, elapsed_seconds = list_jobs(), time.monotonic() - start_time
        if stopped.wait(min(max(elapsed_seconds / 10, MIN_INTERVAL_SECONDS), MAX_INTERVAL_SECONDS)):
            return
        for job in list_jobs():
            if job in previous_jobs:
                yield f"  ... {job.name}: {job.read_status().progress or 'still running'}"


def _start_progress_bars(list_jobs: Callable[[], list[RunningJob]]) -> Callable[[], None]:
    # Rich is slow to import, and a no-op run does not need it.
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def build_table() -> Table:
        table = Table.grid(padding=(0, 2))
        for job in list_jobs():
            if progress := job.read_status().progress:
                bar = ProgressBar(progress.total_count, progress.completed_count, width=20)
                table.add_row(Text(job.name), bar, str(progress))
            else:
                table.add_row(Text(job.name))
        return table

    console = Console(file=sys.stderr, soft_wrap=True)
    live = Live(console=console, get_renderable=build_table, refresh_per_second=1, transient=True)
    live.start()  # redirects sys.stderr, so that printed lines scroll above the bars
    console.show_cursor()  # a killed process could not restore it
    return live.stop
