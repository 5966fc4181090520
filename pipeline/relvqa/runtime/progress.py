"""Reports a loop's progress to the job's log and to the console."""

import logging
import time
from collections.abc import Iterable, Iterator

from relvqa.runtime.job_status import JobStatus, Progress, report_status

logger = logging.getLogger(__name__)

MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS = 2, 60


def track_progress[T](
    items: Iterable[T], unit: str, total: int, completed_count: int = 0
) -> Iterator[T]:
    """Yield `items`, which are the remainder of `total` items after the first `completed_count`."""
    start_time = report_time = time.monotonic()
    for item_count, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        elapsed_seconds = now - start_time
        interval = min(max(elapsed_seconds / 20, MIN_INTERVAL_SECONDS), MAX_INTERVAL_SECONDS)
        if now - report_time >= interval and logger.isEnabledFor(logging.INFO):  # rank 0 only
            remaining_seconds = round(
                elapsed_seconds / item_count * (total - completed_count - item_count)
            )
            progress = Progress(completed_count + item_count, total, unit, remaining_seconds)
            logger.info("%s", progress)
            report_status(JobStatus(progress=progress))
            report_time = now
