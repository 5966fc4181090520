import os
import pty
import re
import sys
from contextlib import suppress

import pytest

REQUIRES_TWO_CORES = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
SHARDS = [f"artifacts/regions/coco_val/00{shard}.h5" for shard in range(2)]


def read_snakemake_log(project):
    """The log of the latest run."""
    return max(project.directory.glob(".snakemake/log/*")).read_text()


def count_max_concurrent_jobs(project):
    events = r"^(?:(localrule )|Finished jobid: \d+ \(Rule: )"
    running_count = max_count = 0
    for is_start in re.findall(events, read_snakemake_log(project), re.MULTILINE):
        running_count += 1 if is_start else -1
        max_count = max(max_count, running_count)
    return max_count


@pytest.mark.parametrize("option", ["--cores", "--jobs"])
def test_jobs_use_at_most_the_available_cores(project, option):
    project.edit_params(spatial={"max_distance": 0.3})
    targets = [f"artifacts/graphs/spatial/coco_val/00{shard}.parquet" for shard in range(2)]
    one_core = "taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))
    project.run(*one_core, "snakemake", *targets, option, "8")
    assert count_max_concurrent_jobs(project) == 1


@REQUIRES_TWO_CORES
@pytest.mark.usefixtures("mock_gpus")
@pytest.mark.parametrize(("visible", "expected_count"), [("0,1", 2), ("1", 1)])
def test_gpu_jobs_are_limited_to_the_gpu_count(project, monkeypatch, visible, expected_count):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    project.edit_params(regions={"nms_iou": 0.5})
    project.run("snakemake", *SHARDS)
    assert len(re.findall(r"resources: .*gpu=1", read_snakemake_log(project))) == 2
    assert count_max_concurrent_jobs(project) == expected_count


def test_cuda_device_without_a_gpu_is_an_error(project):
    project.edit_params(compute={"device": "cuda"}, train={"epochs": 2})
    assert "nvidia-smi lists no GPU" in project.run("snakemake", expect_failure=True)


@pytest.mark.slow
@REQUIRES_TWO_CORES
def test_dvc_runs_trainings_concurrently(versioned_project):
    versioned_project.edit_params(train={"epochs": 2})
    versioned_project.run("dvc", "repro", "models")
    assert count_max_concurrent_jobs(versioned_project) >= 2


@pytest.mark.slow
@REQUIRES_TWO_CORES
def test_training_runs_in_several_processes(project):
    project.edit_params(
        han_train={"epochs": 2}, compute={"training_processes": 2, "micro_batch": 16}
    )
    project.run("snakemake", "results/vqa2_val_han.json")
    assert "threads: 2" in read_snakemake_log(project)
    log = (project.directory / "logs/train_model/vqa2/han/seed0.log").read_text()
    assert "Training in 2 processes" in log
    assert project.read("results/vqa2_val_han.json")["questions"] == 36


@pytest.mark.slow
def test_shard_count_changes_no_model_or_result(built_project, project):
    project.edit_params(compute={"shards": 3})
    assert "extract_regions/coco_train/002" in project.run_and_list_computed("snakemake")
    files = [
        *built_project.directory.glob("artifacts/**/weights.safetensors"),
        *built_project.directory.glob("results/[!.]*.*"),
    ]
    assert len(files) > 12
    for path in files:
        other_path = project.directory / path.relative_to(built_project.directory)
        assert other_path.read_bytes() == path.read_bytes(), path


def test_terminal_shows_progress_bars_and_logs_stay_plain(project, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    project.edit_params(han_train={"epochs": 1000, "batch_size": 1})
    controller, terminal = pty.openpty()
    bar_pattern, output = (
        re.compile(r"train_model/vqa2/han/seed0 .*━.* steps, \d+:\d\d:\d\d left"),
        b"",
    )
    with project.start(sys.executable, "-m", "snakemake", stdout=terminal) as process:
        os.close(terminal)
        with suppress(OSError):  # the terminal closes if Snakemake ends
            while not bar_pattern.search(output.decode(errors="replace")):
                output += os.read(controller, 4096)
        process.kill()
    os.close(controller)
    assert bar_pattern.search(output.decode(errors="replace"))
    log = (project.directory / "logs/train_model/vqa2/han/seed0.log").read_text()
    assert " left\n" in log
    assert not {"\r", "\x1b"} & {*log}
