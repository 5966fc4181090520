import json
import os
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import relvqa
from relvqa.runtime.job_status import read_status

TINY_SETTINGS = {
    "demo": {"train_images": 30, "val_images": 6, "vg_images": 30},
    "data": {"holdout": 0.2},
    "vocabulary": {"min_answer_count": 2, "glove": "glove.txt"},
    "detector": {"training": {"steps": 30}},
    "semantic": {"epochs": 2, "holdout": 0.25, "match_iou": 0.1},
    "model": {"width": 16, "fusion": "butd"},
    "train": {"epochs": 1},
    "scene_graphs": {"confidence": 0.0},
    "han": {"width": 16},
    "han_train": {"epochs": 1},
}


class Project:
    """A project directory, driven through the command line."""

    result = "results/vqa2_val_all.json"

    def __init__(self, directory):
        self.directory = directory

    def start(self, *command, stdout=subprocess.PIPE):
        return subprocess.Popen(
            command,
            cwd=self.directory,
            env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull},
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def run(self, *command, expect_failure=False):
        process = self.start(*command)
        output, _ = process.communicate(timeout=600)
        assert bool(process.returncode) == expect_failure, output
        return output

    def copy(self, name):
        """Copy the project, which changes every file's path and modification time."""
        target = Path(name).absolute()
        return Project(shutil.copytree(self.directory, target, copy_function=shutil.copyfile))

    def commit(self):
        self.git("add", ".")
        self.git("commit", "-m", "change")

    def add_source(self):
        """Copy the package to pipeline/, where a clone has it."""
        target, ignore = self.directory / "pipeline/relvqa", shutil.ignore_patterns("*.pyc")
        return shutil.copytree(Path(relvqa.__file__).parent, target, ignore=ignore)

    def git(self, *arguments):
        return self.run("git", "-c", "user.name=test", "-c", "user.email=test@test", *arguments)

    def list_planned_rules(self, *targets):
        """The rules that a build of the main result and `targets` would run."""
        output = self.run("snakemake", self.result, *targets, "--dry-run", "--verbose")
        return set(re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE))

    def run_and_list_computed(self, *command):
        """Run `command`, and return the names of its jobs that were not cache hits."""
        shutil.rmtree(self.directory / "logs", ignore_errors=True)
        self.run(*command)
        with chdir(self.directory):
            return {
                str(path.relative_to("logs").with_suffix(""))
                for path in Path("logs").rglob("*.log")
                if not read_status(str(path)).is_reused
                and not re.search("fingerprint|_phase", path.parts[1])
            }

    def edit_params(self, **changes):
        def merge_settings(settings, overrides):
            for key, value in overrides.items():
                is_section = isinstance(value, dict) and key in settings
                settings[key] = merge_settings(settings[key] or {}, value) if is_section else value
            return settings

        yaml, path = YAML(), self.directory / "params.yaml"
        yaml.dump(merge_settings(yaml.load(path), changes), path)

    def read(self, path=result):
        return json.loads((self.directory / path).read_text())


def create_tiny_project(directory, relvqa="relvqa"):
    project = Project(directory)
    project.run(relvqa, "init", ".")
    project.edit_params(**TINY_SETTINGS)
    (project.directory / "glove.txt").write_text("red 1 0\nblue 0 1\n")
    return project


@pytest.fixture(scope="session")
def session_unbuilt_project(tmp_path_factory):
    return create_tiny_project(tmp_path_factory.mktemp("unbuilt"))


@pytest.fixture
def unbuilt_project(session_unbuilt_project):
    return session_unbuilt_project.copy("my project é")


@pytest.fixture(scope="session")
def built_project(session_unbuilt_project, tmp_path_factory):
    project = session_unbuilt_project.copy(tmp_path_factory.mktemp("built") / "project")
    project.run("snakemake", "--cores", "8")
    return project


@pytest.fixture
def project(built_project):
    return built_project.copy("my project é")


@pytest.fixture(scope="session")
def session_versioned_project(built_project, tmp_path_factory):
    """A committed project whose raw data is tracked by neither Git nor DVC."""
    project = built_project.copy(tmp_path_factory.mktemp("versioned") / "project")
    shutil.move(project.directory / "artifacts/data/generated", project.directory / "raw data")
    with (project.directory / ".gitignore").open("a") as gitignore:
        gitignore.write("/raw data/\n__pycache__/\n")
    project.edit_params(data={"name": "mine", "root": "raw data"})
    project.run("dvc", "repro")
    project.commit()
    return project


@pytest.fixture
def versioned_project(session_versioned_project):
    return session_versioned_project.copy("my project é")
