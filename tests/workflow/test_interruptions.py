import os
import signal
import subprocess
import time

import psutil
import pytest

from relvqa.runtime.error_reporting import DISK_FULL_MESSAGE

MODEL = "artifacts/models/vqa2/han/seed0/model"
SLOW = pytest.mark.slow


def wait_until(condition, process=None):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert not process or process.poll() is None, "the process exited before it could be killed"
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


def run_until_killed(project, command, condition, kill=os.killpg):
    with project.start(*command, stdout=subprocess.DEVNULL) as process:
        value = wait_until(condition, process)
        children = psutil.Process(process.pid).children(recursive=True)
        kill(process.pid, signal.SIGKILL)

    def is_alive(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_until(lambda: not any(map(is_alive, children)))
    return value


@pytest.mark.parametrize(
    ("command", "kill"),
    [
        (f"snakemake {MODEL}", os.kill),  # its jobs must die with it
        pytest.param(f"snakemake {MODEL}", os.killpg, marks=SLOW),
        pytest.param("dvc repro", os.killpg, marks=SLOW),
        pytest.param("dvc exp run", os.killpg, marks=SLOW),
    ],
)
def test_a_killed_training_resumes_to_the_same_weights(versioned_project, command, kill):
    versioned_project.edit_params(
        han_train={"epochs": 8, "batch_size": 32}, compute={"checkpoint_seconds": 0}
    )
    directory, weights = (
        versioned_project.directory,
        versioned_project.directory / MODEL / "weights.safetensors",
    )
    checkpoints = f"work/built/{MODEL}/*/scratch/checkpoint.pt"
    run_until_killed(
        versioned_project, command.split(), lambda: any(directory.glob(checkpoints)), kill
    )
    assert not weights.exists()

    versioned_project.run(*command.split())
    log = directory / "logs/train_model/vqa2/han/seed0.log"
    assert "Resuming from step" in log.read_text()
    resumed = weights.read_bytes()
    versioned_project.run("snakemake", MODEL, "--force")
    assert "epoch 1," in log.read_text()
    assert "Resuming" not in log.read_text()
    assert weights.read_bytes() == resumed


@SLOW
@pytest.mark.parametrize(
    "command", ["snakemake artifacts/regions/.built", "dvc repro regions", "dvc exp run regions"]
)
def test_a_killed_extraction_keeps_its_finished_shards(versioned_project, command):
    versioned_project.edit_params(regions={"nms_iou": 0.5}, compute={"checkpoint_seconds": 0})
    builds = versioned_project.directory / "work/built/artifacts/regions"
    old_recipes = {*builds.glob("*/*.h5/*/recipe")}

    def list_finished_while_another_runs():
        return (
            any(builds.glob("*/*.h5/*/scratch/*.h5"))
            and {*builds.glob("*/*.h5/*/recipe")} - old_recipes
        )

    finished = run_until_killed(
        versioned_project, command.split(), list_finished_while_another_runs
    )
    finished_jobs = {
        f"extract_regions/{path.parts[-4]}/{path.parents[1].stem}" for path in finished
    }
    computed = versioned_project.run_and_list_computed(*command.split())
    assert computed
    assert not computed & finished_jobs
    assert "extract_regions" not in versioned_project.list_planned_rules()


@SLOW
def test_a_full_disk_is_reported_and_a_rerun_succeeds(project):
    unshare_command = "unshare", "--map-root-user", "--mount"
    if subprocess.run([*unshare_command, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no private mount")
    project.edit_params(han={"width": 128})
    megabytes = sum(path.stat().st_size for path in project.directory.rglob("*")) // 10**6 + 50
    script = f"""
        mkdir ../disk && mount -t tmpfs -o size={megabytes}m none ../disk && cp -r . ../disk
        cd ../disk && cat /dev/zero >filler 2>/dev/null; truncate --size -200K filler
        snakemake {MODEL} && exit 1
        echo FREED && rm filler && snakemake {MODEL} && ls {MODEL}
    """
    output_when_full, _, output_when_freed = project.run(
        *unshare_command, "sh", "-c", script
    ).partition("FREED")
    assert output_when_full.endswith(f"Error: {DISK_FULL_MESSAGE}\n")
    assert "Traceback" not in output_when_full
    assert output_when_freed.endswith("weights.safetensors\n")
