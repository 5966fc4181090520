import logging

from relvqa.runtime import progress
from relvqa.runtime.job_status import LOG_PATH_VARIABLE, read_status


def test_remaining_time_excludes_resumed_items_and_reports_are_throttled(monkeypatch, caplog):
    clock = iter(range(10**6))
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    monkeypatch.setenv(LOG_PATH_VARIABLE, "logs/job.log")
    caplog.set_level(logging.INFO, "relvqa")
    assert (
        sum(1 for _ in progress.track_progress(range(3602), "images", 4000, completed_count=398))
        == 3602
    )
    assert caplog.messages[0] == "400 of 4000 images, 1:00:00 left"
    assert str(read_status("logs/job.log").progress) == caplog.messages[-1]
    assert 60 < len(caplog.messages) < 150
