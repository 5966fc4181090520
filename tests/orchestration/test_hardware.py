import subprocess
import sys

import pytest

from relvqa.orchestration.hardware import list_visible_gpus

pytestmark = pytest.mark.usefixtures("mock_gpus")
ACQUIRE_SCRIPT = """
import logging, os, sys
from relvqa.orchestration.hardware import acquire_gpus
logging.basicConfig(stream=sys.stdout, format="%(message)s", level="INFO")
with acquire_gpus(int(sys.argv[1])):
    print(os.environ["CUDA_VISIBLE_DEVICES"])
    sys.stdin.read()
"""


def start_job(count):
    command = sys.executable, "-uc", ACQUIRE_SCRIPT, str(count)
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize(
    ("selection", "expected"),
    [("1", ["GPU-b"]), ("1, 0", ["GPU-b", "GPU-a"]), ("MIG-c", ["MIG-c"]), ("", []), ("-1", [])],
)
def test_cuda_visible_devices_selects_the_gpus(monkeypatch, selection, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", selection)
    assert list_visible_gpus.__wrapped__() == expected


def test_no_gpu_is_shared_and_a_killed_job_releases_its_lock():
    with start_job(1) as first, start_job(1) as second:
        acquired = [job.stdout.readline() for job in (first, second)]
        assert sorted(acquired) == ["GPU-a\n", "GPU-b\n"]
        with start_job(0) as cpu_job, start_job(1) as third:
            assert cpu_job.stdout.readline() == "\n"
            assert third.stdout.readline() == "Waiting for a free GPU.\n"
            first.kill()
            assert third.stdout.readline() == acquired[0]


def test_a_job_locks_several_gpus_but_no_more_than_are_visible():
    assert start_job(2).communicate()[0] == "GPU-a,GPU-b\n"
    assert "needs 3 GPUs, but sees 2" in start_job(3).communicate()[0]
