from pathlib import Path

import pyarrow as pa
import pytest
import torch
from tests.builders import make_random_images, write_store

from relvqa.errors import InputError
from relvqa.io.files import write_document, write_table
from relvqa.runtime.error_reporting import DISK_FULL_MESSAGE, report_errors
from relvqa.runtime.job_status import LOG_PATH_VARIABLE, read_status


def save_checkpoint(path):
    with path.open("wb") as file:
        torch.save(torch.zeros(10**5), file)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_document(path, "result"),
        lambda path: write_table(path, pa.table({"a": [1]}), "images"),
        lambda path: write_store(path, make_random_images([3])),
        save_checkpoint,
    ],
)
def test_every_writer_reports_a_full_disk(write, capsys):
    Path("full").symlink_to("/dev/full")
    with pytest.raises(SystemExit, match=DISK_FULL_MESSAGE), report_errors():
        write(Path("full"))
    assert not capsys.readouterr().err


def test_unexpected_exception_prints_traceback_and_cause(capsys):
    with pytest.raises(SystemExit, match="Error: KeyError: 'boxes'"), report_errors():
        {}["boxes"]
    assert "Traceback" in capsys.readouterr().err


def test_first_error_becomes_the_job_status(monkeypatch):
    monkeypatch.setenv(LOG_PATH_VARIABLE, "logs/job.log")
    messages = "Cannot read caf\udce9.jpg.\nSecond line.", "A training process failed."
    for message in messages:
        with pytest.raises(SystemExit), report_errors():
            raise InputError(message)
    assert read_status("logs/job.log").error == messages[0]


def test_unwritable_status_does_not_hide_the_error(monkeypatch):
    monkeypatch.setenv(LOG_PATH_VARIABLE, "logs/job.log")
    Path("work").touch()
    with pytest.raises(SystemExit, match="Error: cause"), report_errors():
        raise InputError("cause")
