import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from tests.workflow.conftest import create_tiny_project

from relvqa.orchestration.required_packages import OPTIONAL_PACKAGE_RULES
from relvqa.settings.region_sources import REGION_SOURCES

ROOT = Path(__file__).parents[2]
DETECTRON2, SPACY = "Run: pip install --no-build-isolation git+", "Run: pip install spacy"


def run_command(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, which is thereby tested too."""
    directory = tmp_path_factory.mktemp("dist")
    run_command(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, ROOT)
    return next(directory.glob("*.whl"))


@pytest.fixture
def without_optional_packages(monkeypatch):
    """Make Detectron2 and spaCy unimportable in subprocesses."""
    Path("site").mkdir()
    script = "import sys; sys.modules.update(detectron2=None, spacy=None)"
    Path("site/sitecustomize.py").write_text(script)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=":")


def test_wheel_contains_the_workflow_and_every_package_file(wheel):
    def list_files(root, *directories):
        paths = (path for directory in directories for path in (root / directory).rglob("*.*"))
        return [str(path.relative_to(root)) for path in paths if path.suffix != ".pyc"]

    with zipfile.ZipFile(wheel) as archive:
        for name in "Snakefile", "dvc.yaml", *list_files(ROOT, "profiles"):
            assert archive.read(f"relvqa/template/{name}") == (ROOT / name).read_bytes()
        for name in list_files(ROOT, "workflow"):
            assert archive.read(f"relvqa/{name}") == (ROOT / name).read_bytes()
        assert {*list_files(ROOT / "pipeline", "relvqa")} <= {*archive.namelist()}
        assert any(name.endswith("licenses/LICENSE") for name in archive.namelist())


@pytest.mark.usefixtures("without_optional_packages")
@pytest.mark.parametrize("command", ["snakemake", "relvqa check", "dvc repro"])
def test_missing_optional_packages_stop_the_run_before_any_job(unbuilt_project, command):
    output = unbuilt_project.run(*command.split(), expect_failure=True)
    for advice in DETECTRON2, "set detector.kind to", SPACY, "remove han from":
        assert advice in output
    assert "vocabulary.glove" not in output  # which this project has
    assert not (unbuilt_project.directory / "logs").exists()


@pytest.mark.usefixtures("without_optional_packages")
def test_target_requires_only_the_packages_of_its_jobs(unbuilt_project):
    unbuilt_project.edit_params(vocabulary={"glove": None})
    output = unbuilt_project.run("snakemake", "results/vqa2_val_question.json", expect_failure=True)
    assert "set vocabulary.glove to a GloVe file." in output
    assert DETECTRON2 not in output


def test_the_rules_that_need_a_package_exist(unbuilt_project):
    other_sources = {source.rule for source in REGION_SOURCES.values()} - {"train_detector"}
    assert {
        *unbuilt_project.run("snakemake", "--list-rules").split()
    } >= OPTIONAL_PACKAGE_RULES - other_sources


@pytest.mark.slow
@pytest.mark.usefixtures("without_optional_packages")
def test_finished_regions_and_parses_need_neither_package(project):
    project.edit_params(train={"epochs": 2}, han_train={"epochs": 2})
    assert "train_model/vqa2/han/seed0" in project.run_and_list_computed("dvc", "repro")


def test_dvc_ignores_the_packaged_template(unbuilt_project):
    unbuilt_project.add_source()
    assert "template" not in unbuilt_project.run("dvc", "stage", "list", "--all")


def commit_working_tree():
    """Commit a copy of the working tree, and return its URL."""
    directory = Path("repository").absolute()
    listing = "ls-files", "-z", "--cached", "--others", "--exclude-standard"
    for name in filter(None, run_command("git", "-C", ROOT, *listing).split("\0")):
        if os.path.lexists(ROOT / name):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, directory / name, follow_symlinks=False)
    git = "git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@test"
    for command in ["init"], ["add", "."], ["commit", "-m", "all"]:
        run_command(*git, *command)
    return f"git+{directory.as_uri()}"


def install_package(requirement, monkeypatch):
    """Install into a new virtual environment, and return its bin directory."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    environment = Path("environment").absolute()
    run_command(
        sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", environment
    )
    python = environment / "bin/python"
    options = (
        "--ignore-installed",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--no-compile",
    )
    run_command(python, "-m", "pip", "install", *options, requirement)
    package_path = run_command(python, "-c", "import relvqa; print(relvqa.__file__)")
    assert Path(package_path).is_relative_to(environment)
    return python.parent


def create_installed_project(bin_directory):
    Path("project").mkdir()
    return create_tiny_project(Path("project").absolute(), bin_directory / "relvqa")


def test_installed_wheel_creates_a_project_and_runs_its_rules(wheel, monkeypatch):
    bin_directory = install_package(wheel, monkeypatch)
    project = create_installed_project(bin_directory)
    snakemake = bin_directory / "python", "-m", "snakemake"
    assert not list(project.directory.rglob("*.smk"))
    assert "write_page" in project.run(*snakemake, "--dry-run")
    table_path = "artifacts/data/vqa2/val.parquet"
    output = project.run(*snakemake, table_path, "--printshellcmds")
    assert f"{bin_directory}/python -m relvqa" in output
    assert pq.read_metadata(project.directory / table_path).num_rows == 36


@pytest.mark.slow
def test_package_installed_from_git_builds_the_main_target(monkeypatch):
    bin_directory = install_package(commit_working_tree(), monkeypatch)
    project = create_installed_project(bin_directory)
    project.run(bin_directory / "python", "-m", "snakemake", "--cores", "8", project.result)
    assert project.read()["questions"] == 36
