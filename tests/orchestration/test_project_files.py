import shutil
from pathlib import Path

import pytest

from relvqa.errors import InputError
from relvqa.orchestration import project_files
from relvqa.orchestration.project_files import check_files, update_files

PROJECT = Path("my prøject")
PROFILE = "profiles/slurm/config.yaml"


@pytest.fixture
def template(monkeypatch):
    """An editable copy of the package's template, from which PROJECT has been created."""
    directory = shutil.copytree(project_files.TEMPLATE_DIRECTORY, Path("template").absolute())
    monkeypatch.setattr(project_files, "TEMPLATE_DIRECTORY", directory)
    assert not list(update_files(PROJECT))
    return directory


def run_required_upgrade():
    with pytest.raises(InputError, match="Run `relvqa upgrade`"):
        check_files(PROJECT)
    messages = list(update_files(PROJECT))
    check_files(PROJECT)
    assert not list(update_files(PROJECT))
    return messages


@pytest.mark.parametrize("name", ["dvc.yaml", PROFILE])
def test_outdated_file_stops_a_run_until_upgraded(template, name):
    (PROJECT / name).write_text((PROJECT / name).read_text(), newline="\r\n")  # not an edit
    (template / name).write_text("new")
    assert not run_required_upgrade()
    assert (PROJECT / name).read_text() == "new"


def test_edits_to_files_that_the_package_did_not_change_are_kept(template):
    names = "Snakefile", PROFILE, "workflow/report/page/page.css"
    for name in names:
        (PROJECT / name).write_text("edited")
    check_files(PROJECT)
    for name in "Snakefile", "dvc.yaml":
        (template / name).write_text("new")
    assert not run_required_upgrade()
    assert {(PROJECT / name).read_text() for name in names} == {"edited"}


@pytest.mark.parametrize("manifest_text", [None, "", "<<<<<<< HEAD", "[]"])
def test_edited_file_is_backed_up_before_it_is_replaced(template, manifest_text):
    if manifest_text is not None:
        (PROJECT / project_files.MANIFEST_PATH).write_text(manifest_text)
    (PROJECT / PROFILE).write_text("edited")
    (template / PROFILE).write_text("new")
    [message] = run_required_upgrade()
    assert "profiles/slurm/config.1.bak" in message
    assert (PROJECT / "profiles/slurm/config.1.bak").read_text() == "edited"


def test_obsolete_file_is_deleted_unless_edited(template):
    (PROJECT / PROFILE).write_text("edited")
    (template / PROFILE).rename(template / "renamed.yaml")
    (template / "environment.yml").unlink()
    [message] = run_required_upgrade()
    assert "no longer uses" in message
    assert (PROJECT / PROFILE).read_text() == "edited"
    assert (PROJECT / "renamed.yaml").exists()
    assert not (PROJECT / "environment.yml").exists()


@pytest.mark.parametrize("name", ["Snakefile", "dvc.yaml"])
def test_directory_with_a_foreign_workflow_is_not_modified(name):
    Path(name).write_text("foreign")
    with pytest.raises(InputError, match=f"{name} was not written by relvqa"):
        list(update_files(Path()))
    assert list(Path().iterdir()) == [Path(name)]


def test_clone_refuses_to_run_the_rules_of_another_installation():
    link = Path("pipeline/relvqa/template/Snakefile")
    link.parent.mkdir(parents=True)
    link.symlink_to("../../../Snakefile")
    shutil.copytree(project_files.WORKFLOW_DIRECTORY, "workflow")
    check_files(Path())
    Path("workflow/pipeline.smk").write_text("edited")
    with pytest.raises(InputError, match="pip install --editable"):
        check_files(Path())
