import sys
import tempfile
from pathlib import Path

import pytest

from relvqa.errors import InputError
from relvqa.orchestration import code_digest

SETTINGS = """
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple
from relvqa.settings.limits import MAX_WIDTH

class Family(NamedTuple):
    builder: str
    reads_regions: bool = True

FAMILIES = {"regat": Family("relvqa.regat:build"), "han": Family("relvqa.han:build", False)}
FUSIONS: dict[str, str] = {"butd": "relvqa.butd:TopDown"}
SCALES = {"small": 1}
DEFAULT_WIDTH = 64
Rate = Annotated[float, Field(description="A rate.")]
if TYPE_CHECKING:
    Fusion = str
else:
    Fusion = Literal[*FUSIONS]

class Walks(Section):
    def count_steps(self): return 3

class Model(Section):
    width: int = Field(DEFAULT_WIDTH, description="The width.")
    rate: Rate = 0.5
    fusion: Fusion = "butd"
    walks: Walks

    @model_validator(mode="after")
    def _check(self): assert self.width < MAX_WIDTH

    def describe(self): return FAMILIES[self.like], FUSIONS[self.fusion], scale(self.width)

def scale(width): return width * SCALES["small"]

def unused(): return 4
"""
MODULES = {
    "relvqa/__init__": "VERSION = 1\ndef load():\n    import relvqa.unrelated\n",
    "relvqa/stage": (
        "from relvqa import helper\nfrom relvqa.settings.model import Model, Rate\nimport library\n"
        "def run():\n    from relvqa.lazy import y\n"
    ),
    "relvqa/helper": "x = 1\n",
    "relvqa/lazy": "y = 1\n",
    "relvqa/unrelated": "z = 1\n",
    "relvqa/han": "def build(): ...\n",
    "relvqa/settings/model": SETTINGS,
    "relvqa/settings/limits": "MAX_WIDTH = 100\n",
    "library": "",
}
USER_MODULES = {
    "mine/__init__": "from . import setup",
    "mine/setup": "",
    "mine/stages/__init__": "",
    "mine/stages/train": "from ..util import f\nfrom . import sibling\nimport flat, installed",
    "mine/stages/sibling": "",
    "mine/util": "import relvqa.helper",
    "flat": "",
}


@pytest.fixture
def digest_project(tmp_path, monkeypatch):
    """Write a new project with the modules in `changes`, and digest it as a new process would."""

    def clear_caches():
        for value in vars(code_digest).values():
            getattr(value, "cache_clear", lambda: None)()

    def write_and_digest(changes=None, references=("relvqa.stage:run",), values=(), root=None):
        root = root or Path(tempfile.mkdtemp(dir=tmp_path))
        for name, source in (MODULES | (changes or {})).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / f"{name}.py").write_text(source)
        with monkeypatch.context() as patch:
            patch.chdir(root)
            patch.setattr(code_digest, "PACKAGE_DIRECTORY", root / "relvqa")
            patch.setattr(sys, "path", [str(root / "editable"), str(root / "site-packages")])
            clear_caches()
            return code_digest.digest_code(references, values)

    yield write_and_digest
    clear_caches()


def edit_settings(old, new):
    assert old in SETTINGS
    return {"relvqa/settings/model": SETTINGS.replace(old, new)}


@pytest.mark.parametrize(
    "changes",
    [
        {"relvqa/helper": '"""Helps."""\nx = (1)  # one\n'},
        {"relvqa/unrelated": "z = 2"},
        {"relvqa/han": "x = 2"},
        {"library": "x = 2"},
        edit_settings("DEFAULT_WIDTH = 64", "DEFAULT_WIDTH = 32"),
        edit_settings("Rate = 0.5", "Rate = 0.1"),
        edit_settings("The width.", "Its width."),
        edit_settings("A rate.", "The rate."),
        edit_settings("return 4", "return 5"),
        edit_settings('TopDown"}', 'TopDown", "new": "relvqa.new:New"}'),
        edit_settings("False)}", 'False), "new": Family("relvqa.han:build")}'),
        edit_settings("regat:build", "regat:other"),
    ],
)
def test_changes_that_do_not_affect_the_job_keep_the_digest(digest_project, changes):
    assert digest_project(changes, values=["butd", "han"]) == digest_project(values=["butd", "han"])


@pytest.mark.parametrize(
    "changes",
    [
        {"relvqa/helper": "x = 2"},
        {"relvqa/helper": "x = ("},
        {"relvqa/lazy": "y = 2"},
        {"relvqa/__init__": "VERSION = 2"},
        {"relvqa/settings/limits": "MAX_WIDTH = 10"},
        edit_settings("width <", "width >"),
        edit_settings("width *", "width +"),
        edit_settings("return 3", "return 2"),
        edit_settings('"small": 1', '"small": 2'),
        edit_settings("bool = True", "bool = False"),
        edit_settings(", False)", ", True)"),
        edit_settings("butd:TopDown", "butd:Other"),
        edit_settings("def unused", 'SCALES["small"] = 3\ndef unused'),
    ],
)
def test_changes_to_reachable_logic_change_the_digest(digest_project, changes):
    assert digest_project(changes, values=["butd", "han"]) != digest_project(values=["butd", "han"])


def test_named_code_and_its_table_entry_are_in_the_digest(digest_project):
    references = "relvqa.stage:run", "relvqa.han:build"
    original = digest_project(references=references)
    assert digest_project({"relvqa/han": "x = 2"}, references) != original
    assert digest_project(edit_settings(", False)", ", True)"), references) != original
    new_entry = edit_settings("False)}", 'False), "new": Family("relvqa.han:build")}')
    assert digest_project(new_entry, references) == original


def test_a_new_entry_in_a_table_outside_the_settings_keeps_the_digest(digest_project):
    def digest_table(entries):
        table = f'FUSIONS = {{"butd": {entries}}}'
        return digest_project({"relvqa/helper": table}, values=["butd"])

    original = digest_table('"relvqa.butd:A"')
    assert digest_table('"relvqa.butd:A", "new": "relvqa.new:B"') == original
    assert digest_table('"relvqa.butd:B"') != original


def test_a_deeply_nested_import_is_found(digest_project):
    stage = {"relvqa/stage": "try: pass\nexcept OSError:\n match 1:\n  case 1: import relvqa.lazy"}
    assert digest_project(stage) != digest_project(stage | {"relvqa/lazy": "y = 2"})


@pytest.mark.parametrize("directory", ["", "pipeline/", "editable/"])
def test_a_users_stage_and_its_local_imports_are_in_the_digest(digest_project, directory):
    modules = {directory + name: source for name, source in USER_MODULES.items()}
    modules["site-packages/installed"] = ""
    references = ["mine.stages.train:run"]
    original = digest_project(modules, references)
    assert original == digest_project(USER_MODULES, references)
    for name in [*modules, "relvqa/helper"]:
        changed = digest_project(modules | {name: modules.get(name, "") + "\nx = 2"}, references)
        assert (changed == original) == name.startswith("site-packages"), name


def test_an_installed_package_that_the_job_names_is_in_the_digest(digest_project):
    first, second = ({"site-packages/stage": f"x = {value}"} for value in (1, 2))
    assert digest_project(first, ["stage:run"]) != digest_project(second, ["stage:run"])


def test_a_later_process_sees_an_edit(digest_project, tmp_path):
    assert digest_project(root=tmp_path) != digest_project(
        {"relvqa/helper": "x = 2"}, root=tmp_path
    )


def test_a_misspelled_module_is_reported():
    code_digest.check_modules_exist(["relvqa.errors", "relvqa.errors:InputError"])
    with pytest.raises(InputError, match=r"relvqa\.erors"):
        code_digest.check_modules_exist(["relvqa.erors:InputError"])
