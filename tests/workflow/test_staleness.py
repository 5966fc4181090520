"""No command leaves a stale output or loses a file, with default settings."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from tests.workflow.test_interruptions import wait_until
from tests.workflow.toy import REPOSITORY, ToyProject

from relvqa.orchestration.dvc_config import configure_dvc, format_dvcignore

CURVE = "artifacts/models/curve.csv"
COPY_RULE = f"""
rule copy:
    input: "{CURVE}"
    output: "results/copy.csv"
    params: suffix=TOY["suffix"]
    shell: "cp {{input}} {{output}}; printf {{params.suffix}} >>{{output}}"
"""


@pytest.fixture
def toy():
    Path("toy").mkdir()
    return ToyProject(Path("toy").absolute())


def test_a_plain_rule_follows_its_params_and_its_rebuilt_or_reused_input(toy):
    toy.add_rules(COPY_RULE)
    for changes, expected in [
        ({}, "1x"),
        ({"rate": 2}, "2x"),
        ({"rate": 1}, "1x"),
        ({"suffix": "y"}, "1y"),
    ]:
        toy.edit_params(**changes)
        toy.run("snakemake", "results/copy.csv")
        assert toy.read_text("results/copy.csv") == expected
    shutil.rmtree(toy.directory / ".snakemake")  # as in a clone
    assert toy.list_scheduled("results/copy.csv") == set()
    toy.write("Snakefile", toy.read_text("Snakefile").replace("printf", "echo"))
    assert toy.list_scheduled("results/copy.csv") == {"copy"}


def test_a_plain_rule_follows_a_backdated_input_and_feeds_a_call_rule(toy):
    toy.write("Snakefile", toy.read_text("Snakefile").replace("data.txt", "prepared.txt"))
    toy.add_rules("""
rule prepare:
    input: "data.txt"
    output: "prepared.txt"
    script: "prepare.py"
""")
    script = "open(snakemake.output[0], 'w').write(open(snakemake.input[0]).read() + '0')"
    toy.write("prepare.py", script)
    toy.run("snakemake")
    assert toy.read("results/metrics.json") == {"accuracy": 10}
    toy.write("data.txt", "2")
    os.utime(toy.directory / "data.txt", (0, 0))
    toy.run("snakemake")
    assert toy.read("results/metrics.json") == {"accuracy": 20}
    assert toy.list_scheduled() == set()
    toy.write("prepare.py", script.replace("'0'", "'1'"))
    assert toy.list_scheduled() == {"prepare", "train", "summarize"}


def test_a_killed_plain_rule_runs_again_and_a_supplied_output_is_kept(toy):
    toy.add_rules("""
rule fetch:
    output: "data.txt"
    shell: "echo 9 >{output}"

rule slow:
    output: "slow.txt"
    shell: "echo partial >{output}; sleep 600"
""")
    with toy.start("snakemake", "slow.txt", stdout=subprocess.DEVNULL) as process:
        wait_until((toy.directory / "slow.txt").exists, process)
        os.killpg(process.pid, signal.SIGKILL)
    assert toy.list_scheduled("slow.txt", CURVE) == {"slow", "train"}


def test_a_users_modules_and_the_named_code_are_in_the_key(toy):
    (toy.directory / "pipeline").mkdir()
    (toy.directory / "helpers.py").rename(toy.directory / "pipeline/helpers.py")
    toy.run("snakemake")
    toy.write("ban.py", "x = 1")
    toy.add_rules('\nassert "torch" not in sys.modules\n')
    assert toy.list_scheduled() == set()
    toy.write("butd.py", "x = 1")
    assert toy.list_scheduled() == {"train", "summarize"}
    toy.write("butd.py", "")
    toy.write("pipeline/helpers.py", "FACTOR = 50")
    toy.run("snakemake")
    assert toy.read("results/metrics.json") == {"accuracy": 50}
    toy.edit_params(fusion="bann")
    assert (
        toy.run("snakemake", expect_failure=True).splitlines()[-1].startswith("Error: code='bann'")
    )


def test_a_constant_input_path_may_have_braces(toy):
    toy.write("Snakefile", toy.read_text("Snakefile").replace("data.txt", "{data}.txt"))
    toy.write("{data}.txt", "7")
    toy.run("snakemake", CURVE)
    assert toy.read_text(CURVE) == "7"


def test_damaged_and_version_1_bookkeeping_files_block_no_run(toy):
    toy.run("snakemake", "results", "fingerprints")
    for path in (
        *toy.directory.glob("work/digests/*"),
        toy.directory / "artifacts/fingerprints/raw.json",
    ):
        path.write_bytes(path.read_bytes()[:10])
    toy.write("results/.recipes/metrics.json.key", json.dumps({"key": "a", "outputs": "b"}))
    assert "Discarding the damaged digest cache" in toy.run("snakemake")
    assert toy.read("results/metrics.json") == {"accuracy": 1}
    assert toy.list_scheduled() == set()


def test_a_cluster_job_that_outlives_its_run_publishes_nothing(toy):
    toy.write("submit.sh", 'setsid sh "$*" >/dev/null 2>&1 &\necho $! | tee pid\n')
    toy.write("block_1", "")
    cluster = "--executor", "cluster-generic", "--cluster-generic-submit-cmd", "sh submit.sh"
    try:
        with toy.start("snakemake", CURVE, "-j1", *cluster, stdout=subprocess.DEVNULL) as process:
            wait_until((toy.directory / "started").exists, process)
            process.kill()
        orphan = psutil.Process(int(toy.read_text("pid")))
        toy.edit_params(rate=2)
        toy.run("snakemake", CURVE)
    finally:
        (toy.directory / "block_1").unlink()
    wait_until(lambda: not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE)
    assert len([*toy.directory.glob(f"work/built/{CURVE}/*/recipe")]) == 2
    assert toy.read_text(CURVE) == "2"
    assert toy.list_scheduled(CURVE) == set()


@pytest.mark.slow
def test_an_experiment_keeps_the_users_files_and_no_outdated_result(toy):
    toy.add_rules(COPY_RULE)
    toy.initialize_dvc()
    results = toy.directory / "results"
    toy.run("snakemake", "results/toy_val_a.json", "results/toy_val_b.json", "results/copy.csv")
    toy.run("dvc", "repro")
    toy.commit()
    user_files = "notes.txt", "best.json", "mine/toy_val_a.json", "tables/notes.md"
    user_files += "toy_val_all_lr1.json", "toy_val_a (1).json", "toy_val_a.old.json"
    for name in user_files:
        (results / name).parent.mkdir(exist_ok=True)
        (results / name).write_text("mine")

    # This setting affects no stage's fingerprint.
    assert "Moved results/toy_val_b.json" in toy.run("dvc", "exp", "run", "-S", "b=1")
    remaining = {path.name for path in results.glob("*.*") if path.is_file()} - {*user_files}
    assert remaining == {"metrics.json", "toy_val_a.json", "copy.csv"}

    toy.run("dvc", "exp", "run", "-S", "rate=2")
    remaining = {path.name for path in results.glob("*.*") if path.is_file()} - {*user_files}
    assert remaining == {"metrics.json"}
    assert toy.read("results/metrics.json") == {"accuracy": 2}
    assert [(results / name).read_text() for name in user_files] == ["mine"] * 7
    assert [p.read_text() for p in toy.directory.glob("work/outdated_results/*/copy.csv")] == ["1x"]

    toy.git("checkout", ".")
    toy.run("dvc", "checkout")
    assert toy.read("results/toy_val_b.json") == {"accuracy": 1}
    assert toy.list_scheduled("results", "results/toy_val_b.json") == set()


def test_the_result_of_a_removed_model_is_not_versioned(toy):
    toy.run("snakemake", "results/toy_val_a.json", "results/toy_val_b.json")
    toy.edit_params(models="a")
    toy.run("snakemake", "fingerprints", "--forceall")
    assert [path.name for path in toy.directory.glob("results/*.json")] == ["toy_val_a.json"]


def test_a_clone_without_raw_data_keeps_a_result_outside_the_default_target(toy):
    (toy.directory / "raw").mkdir()
    toy.write("raw/other.csv", "5")
    toy.add_rules("""
rule score_other:
    input: curve="raw/other.csv"
    output: result="results/other_val_a.json"
    log: "logs/score_other.log"
    params: job=call("stages:score")
    shell: RUN
""")
    toy.run("snakemake", "results/other_val_a.json")
    toy.run("snakemake", "fingerprints", "--forceall")
    for name in "raw", "work", ".snakemake":
        shutil.rmtree(toy.directory / name)
    toy.run("snakemake", "fingerprints", "--forceall")
    assert toy.read("results/other_val_a.json") == {"accuracy": 5}


def test_a_plain_rule_may_have_ancient_inputs_temporary_outputs_and_checkpoints(toy):
    toy.write("static.txt", "a")
    toy.add_rules("""
checkpoint split:
    input: "artifacts/models/curve.csv"
    output: directory("parts")
    shell: "mkdir {output}; cp {input} {output}/$(cat {input})"

rule stage:
    input: "parts/{name}"
    output: temp("staged_{name}")
    shell: "cp {input} {output}"

def list_staged(wildcards):
    return [f"staged_{p.name}" for p in Path(checkpoints.split.get().output[0]).glob("[0-9]")]

rule join:
    input: ancient("static.txt"), list_staged
    output: "joined.txt"
    shell: "cat {input} >{output}"
""")
    toy.run("snakemake", "joined.txt")
    toy.write("static.txt", "b")
    assert toy.list_scheduled("joined.txt") == set()
    toy.edit_params(rate=2)
    toy.run("snakemake", "joined.txt")
    assert toy.read_text("joined.txt") == "b2"


def test_overwriting_an_output_in_place_does_not_damage_dvcs_cache(toy):
    toy.initialize_dvc()
    toy.run("dvc", "repro")
    for name in "results/metrics.json", CURVE:
        path = toy.directory / name
        mode = path.stat().st_mode
        path.chmod(0o644)
        path.write_text('{"accuracy": 99}')
        path.chmod(mode)
    toy.run("dvc", "repro")
    shown = json.loads(toy.run("dvc", "metrics", "show", "--json"))
    assert shown[""]["data"]["results/metrics.json"]["data"] == {"accuracy": 1}
    assert toy.read_text(CURVE) == "1"


def test_a_released_projects_dvc_settings_are_upgraded_once():
    Path(".dvc").mkdir()
    Path(".dvc/config").write_text('[cache]\n    type = "hardlink,copy"\n')
    Path(".dvcignore").write_text("mine")
    for _ in range(2):
        configure_dvc(Path())
    assert "hardlink" not in Path(".dvc/config").read_text()
    assert Path(".dvcignore").read_text() == "mine\n" + format_dvcignore()
    assert (REPOSITORY / ".dvcignore").read_text() == format_dvcignore()


def test_micro_batch_and_process_count_are_only_in_the_key_of_a_training(unbuilt_project):
    def compute_fingerprints(**compute):
        unbuilt_project.edit_params(compute=compute)
        paths = [f"artifacts/fingerprints/{phase}" for phase in ("graphs", "models")]
        unbuilt_project.run("snakemake", *paths, "--force")
        return [(unbuilt_project.directory / path).read_text() for path in paths]

    changes = {}, {"micro_batch": 16}, {"training_processes": 2}, {"training_threads": 3}
    graphs, models = zip(*(compute_fingerprints(**change) for change in changes), strict=True)
    assert len({*graphs}) == 1
    assert models[0] != models[1] != models[2] == models[3]
