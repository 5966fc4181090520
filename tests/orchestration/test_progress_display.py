from types import SimpleNamespace

from relvqa.orchestration.progress_display import RunningJob, generate_reports
from relvqa.runtime.job_status import LOG_PATH_VARIABLE, JobStatus, Progress, report_status


def test_pipe_reports_only_jobs_that_ran_for_the_whole_interval(monkeypatch):
    monkeypatch.setenv(LOG_PATH_VARIABLE, "logs/slow.log")
    report_status(JobStatus(progress=Progress(3, 9, "steps", 6)))
    silent, slow, finished, new = (
        RunningJob(name, f"logs/{name}.log") for name in ("silent", "slow", "finished", "new")
    )
    snapshots = iter([[silent, slow, finished], [silent, slow, new], []])
    is_stopped = iter([False, True])
    stopped = SimpleNamespace(wait=lambda timeout: next(is_stopped))
    assert list(generate_reports(lambda: next(snapshots), stopped)) == [
        "  ... silent: still running",
        "  ... slow: 3 of 9 steps, 0:00:06 left",
    ]
