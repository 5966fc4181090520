import re
from pathlib import Path

import pytest
from tests.workflow.conftest import Project

from relvqa.cli.export import list_pending_rules
from relvqa.cli.run_snakemake import run_snakemake
from relvqa.errors import InputError

TABLE = "artifacts/data/vqa2/val.parquet"
TOY_SNAKEFILE = """
from snakemake.logging import logger
from relvqa.orchestration.console import ConsoleLogHandler
from relvqa.orchestration.snakemake_adapter import SnakemakeRuntime

SnakemakeRuntime(workflow).install_log_handler(ConsoleLogHandler)

onstart:
    logger.info("Using shell scripts is a message of the user's.")

onerror:
    logger.info("From the error handler.")

rule all:
    input: "results/a.txt"
rule write:
    output: "results/a.txt"
    shell: "touch {output}"
rule flaky:
    output: "flaky"
    retries: 1
    shell: "test -e attempt && touch {output} || ! touch attempt"
rule plain:
    output: "plain"
    log: "logs/plain.log"
    shell: "echo 'no such column' >{log}; false"
rule killed:
    output: "killed"
    log: "logs/killed.log"
    shell: "RELVQA_JOB_LOG={log} exec >{log} false"
rule python:
    output: "python"
    run: {}["boxes"]
rule incomplete:
    output: "incomplete"
    shell: "true"
"""


def read_console(project, *arguments, fails=False):
    output = re.sub(
        r"\d:\d\d:\d\d", "TIME", project.run("snakemake", *arguments, expect_failure=fails)
    )
    # Snakemake names the profile before it reads the Snakefile; a slow machine adds progress lines.
    return [line for line in output.splitlines() if not line.startswith(("Using work", "  ..."))]


@pytest.fixture
def toy_project():
    Path("Snakefile").write_text(TOY_SNAKEFILE)
    return Project(Path.cwd())


def test_run_prints_one_line_per_job(unbuilt_project):
    heading, *jobs = read_console(unbuilt_project, TABLE, "--dry-run")
    assert heading == "Would run 2 jobs:"
    assert sorted(jobs) == ["  generate_vqa2/val", "  read_vqa2/val"]
    assert read_console(unbuilt_project, TABLE) == [
        "Running 2 jobs, with logs under logs/.",
        "[1/2] TIME  generate_vqa2/val",
        "[2/2] TIME  read_vqa2/val",
        "Done in TIME.",
    ]
    (unbuilt_project.directory / TABLE).unlink()
    assert "[1/1]  reused  read_vqa2/val" in read_console(unbuilt_project, TABLE)


def test_pending_rules_follow_the_settings(unbuilt_project, monkeypatch):
    monkeypatch.chdir(unbuilt_project.directory)
    run_snakemake(TABLE)
    assert list_pending_rules(Path(TABLE)) == set()
    unbuilt_project.edit_params(demo={"val_images": 5})
    assert list_pending_rules(Path(TABLE)) == {"generate_vqa2", "read_vqa2"}


def test_failure_ends_with_its_log_path_and_cause(unbuilt_project):
    (unbuilt_project.directory / "raw/gqa").mkdir(parents=True)
    (unbuilt_project.directory / "raw/gqa/val_balanced_questions.json").write_text("{")
    unbuilt_project.edit_params(data={"name": "mine", "root": "raw"})
    target = "artifacts/data/gqa/val.parquet"
    *lines, cause = read_console(unbuilt_project, target, fails=True)
    assert lines[1:] == ["read_gqa/val failed.", "", "logs/read_gqa/val.log"]
    assert cause.startswith("Error: raw/gqa/val_balanced_questions.json")
    with pytest.raises(InputError) as raised:
        run_snakemake(target, project_directory=unbuilt_project.directory)
    assert f"Error: {raised.value}" == cause


def test_mistyped_target_gets_a_suggestion(unbuilt_project):
    targets = "results/gqa_val_hann.json", "results/vqa_val_all.json", "tabels", "zzz", TABLE
    assert read_console(unbuilt_project, *targets, fails=True) == [
        f"Error: No rule produces {targets[0]}. Did you mean results/gqa_val_han.json?",
        f"Error: No rule produces {targets[1]}. Did you mean results/vqa2_val_all.json?",
        "Error: No rule produces tabels. Did you mean tables?",
        "Error: No rule produces zzz. The Snakefile lists the targets.",
    ]


def test_console_needs_no_profile_and_keeps_other_messages(toy_project):
    assert read_console(toy_project, "--cores", "1") == [
        "Using shell scripts is a message of the user's.",
        "Running 1 job, with logs under logs/.",
        "[1/1] TIME  write",
        "Done in TIME.",
        "  results/a.txt",
    ]
    assert "localrule write:" in next(Path(".snakemake/log").iterdir()).read_text()
    [line] = read_console(toy_project, "--cores", "1")
    assert line.startswith("Nothing to be done")
    assert "Deleting results/a.txt" in read_console(toy_project, "--delete-all-output")
    assert read_console(toy_project, "--cores", "1", "--quiet", "all") == []


def test_successful_retry_is_no_failure(toy_project):
    assert read_console(toy_project, "flaky", "--cores", "1")[2:] == [
        "flaky failed.",
        "Retrying flaky.",
        "[1/1] TIME  flaky",
        "Done in TIME.",
    ]


def test_every_kind_of_failure_shows_its_cause(toy_project):
    targets = "plain", "killed", "python", "incomplete"
    options = "--cores", "1", "--keep-going", "--latency-wait", "0"
    output = "\n".join(read_console(toy_project, *targets, *options, fails=True))
    assert "Error: plain failed. Its log ends with:\nno such column" in output
    assert "Error: killed exited without an error message." in output
    assert "KeyError" in output
    assert "From the error handler." in output
    assert "MissingOutputException" in output
    assert "CalledProcessError" not in output
    assert "Done in" not in output


def test_cluster_executor_prints_the_same_lines(toy_project):
    executor = "--executor", "cluster-generic", "--cluster-generic-submit-cmd", "bash 2>/dev/null"
    options = "--jobs", "1", "--seconds-between-status-checks", "1"
    assert read_console(toy_project, *executor, *options)[1:] == [
        "Running 1 job, with logs under logs/.",
        "[1/1] TIME  write",
        "Done in TIME.",
        "  results/a.txt",
    ]
