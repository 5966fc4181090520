"""`relvqa upgrade` on the project that 961baa9 wrote."""

import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from tests.fixtures.release import extract_release
from tests.workflow.conftest import Project

from relvqa.cli.conversion import project as conversion
from relvqa.cli.conversion.edits import apply_edits
from relvqa.cli.conversion.project import convert_project
from relvqa.errors import InputError
from relvqa.orchestration import project_files
from relvqa.orchestration.project_files import check_files, list_source_files

FRESHNESS_INCLUDE = 'include: "workflow/rules/freshness.smk"\n'
# The recipe of docs/extending.md, with every helper that it names.
DOCUMENTED_RULE = """
rule label_again:
    input: regions="artifacts/regions/{images}/{shard}.h5"
    output: graphs="artifacts/graphs/again/{images}/{shard}.parquet"
    log: "logs/label_again/{images}/{shard}.log"
    conda: ENVIRONMENT
    resources: gpu=GPU
    params: job=call("relvqa.relations.spatial:label_spatial", settings=P.spatial)
    shell: RUN_ON_GPUS if GPU else RUN
"""
PLAIN_RULE = '\n# Mine.\nrule {0}:\n    output: "{0}.txt"\n    shell: "echo é >{{output}}"\n'


@pytest.fixture
def project(monkeypatch):
    project = Project(extract_release("release é") / "project")
    monkeypatch.chdir(project.directory)
    return project


def replace_text(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))


def append_text(name, text):
    Path(name).write_text(Path(name).read_text() + text)


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def convert():
    messages = "\n".join(convert_project(Path()))
    check_files(Path())
    return messages


def test_unconverted_project_stops_with_one_line(project):
    _, message = project.run("snakemake", "--dry-run", expect_failure=True).splitlines()
    assert message.startswith("Error: ")
    assert "Run `relvqa upgrade`" in message


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_unedited_project_becomes_a_new_project(project, newline):
    for path in Path("Snakefile"), Path("dvc.yaml"), *Path("workflow").rglob("*.smk"):
        path.write_text(path.read_text(), newline=newline)
    assert convert() == ""
    template_snakefile = project_files.TEMPLATE_DIRECTORY / "Snakefile"
    for name, source in (list_source_files() | {"Snakefile": template_snakefile}).items():
        assert Path(name).read_text() == source.read_text()
    assert not [path for path in read_all_files() if path.suffix in (".smk", ".base", ".bak")]


def test_upgrade_keeps_every_edit_or_names_it(project):
    Path("workflow/rules/mine.smk").write_text(DOCUMENTED_RULE)
    replace_text(
        "Snakefile", FRESHNESS_INCLUDE, 'include: "workflow/rules/mine.smk"\n' + FRESHNESS_INCLUDE
    )
    append_text("Snakefile", '        "inline.txt",\n' + PLAIN_RULE.format("inline"))
    replace_text("workflow/rules/export.smk", "mem_mb=3000", "mem_mb=30")
    append_text("workflow/rules/export.smk", PLAIN_RULE.format("appended"))
    append_text("workflow/rules/freshness.smk", PLAIN_RULE.format("last"))
    append_text("profiles/default/config.yaml", "keep-going: true\n")
    replace_text("profiles/slurm/config.yaml", "# slurm_account: mine", "slurm_account: lab")
    replace_text("dvc.yaml", "metrics:\n", "  mine:\n    cmd: echo mine\nmetrics:\n")
    replace_text("workflow/report/page/page.css", "\n", "\n.mine { color: red }\n")
    files_before = read_all_files()

    output = project.run("relvqa", "upgrade")

    assert "`rule pack_vectors` are not in effect" in output
    assert "workflow/rules/export.1.bak" in output
    backup = Path("workflow/rules/export.1.bak").read_bytes()
    assert backup == files_before[Path("workflow/rules/export.smk")]
    for path, content in files_before.items():
        if path.parts[0] in ("artifacts", "results", "params.yaml"):
            assert path.read_bytes() == content
    assert YAML().load(Path("profiles/default/config.yaml"))["keep-going"] is True
    slurm_profile = YAML().load(Path("profiles/slurm/config.yaml"))
    assert slurm_profile["default-resources"]["slurm_account"] == "lab"
    expected_pipeline = YAML(typ="safe").load(list_source_files()["dvc.yaml"])
    expected_pipeline["stages"]["mine"] = {"cmd": "echo mine"}
    assert YAML(typ="safe").load(Path("dvc.yaml")) == expected_pipeline
    assert ".mine {" in Path("workflow/report/page/page.css").read_text()
    targets = "results", "artifacts/graphs/again/coco_val/000.parquet", "appended.txt", "last.txt"
    assert project.list_planned_rules(*targets) >= {
        "label_again",
        "inline",
        "appended",
        "last",
        "write_page",
    }
    assert project.run("relvqa", "upgrade") == "The project matches the installed relvqa.\n"


def test_snakefile_edits_that_lose_their_effect_are_named(project):
    replace_text("Snakefile", 'include: "workflow/rules/tables.smk"\n', "")
    replace_text("Snakefile", 'common.smk"\n', 'common.smk"\nGPU = 0\n')
    messages = convert()
    assert "You removed the include of workflow/rules/tables.smk" in messages
    assert "`GPU` now runs after all packaged rules" in messages
    assert "GPU = 0" in Path("Snakefile").read_text()


def test_unrecognised_snakefile_is_backed_up(project):
    source = 'for path in sorted(Path("workflow/rules").iterdir()):\n    include: path\n'
    Path("Snakefile").write_text(source)
    assert "your edits are not in effect. The previous file is Snakefile.1.bak" in convert()
    assert Path("Snakefile.1.bak").read_text() == source
    assert project_files.includes_packaged_rules(Path())


def test_use_of_a_removed_global_is_named(project):
    for name in "workflow/rules/common.smk", ".relvqa/workflow/rules/common.smk.base":
        append_text(name, "\ndef old_helper(wildcards):\n    return []\n")
    rule = "rule mine:\n    input: lambda w: old_helper(w) + [P.data.root]\n"
    Path("workflow/rules/mine.smk").write_text(rule)
    assert convert().startswith("workflow/rules/mine.smk uses old_helper, which")


def test_upgrade_fails_if_the_snakefile_does_not_load(project):
    append_text("Snakefile", "\nundefined_name\n")
    output = project.run("relvqa", "upgrade", expect_failure=True)
    assert "the Snakefile fails" in output
    assert "undefined_name" in output


def test_syntax_error_changes_no_file(project):
    append_text("workflow/rules/models.smk", "x = (\n")
    files_before = read_all_files()
    with pytest.raises(InputError, match=r"Cannot parse workflow/rules/models\.smk"):
        convert()
    assert read_all_files() == files_before


def test_project_without_originals_is_backed_up(project):
    shutil.rmtree(".relvqa")
    append_text("workflow/rules/models.smk", PLAIN_RULE.format("mine"))
    assert "workflow/rules.1.bak" in convert()
    assert "rule mine" in Path("workflow/rules.1.bak/models.smk").read_text()


def test_interrupted_conversion_can_be_repeated(project, monkeypatch):
    append_text("workflow/rules/models.smk", PLAIN_RULE.format("mine"))

    def write_then_interrupt(path, text):
        project_files.write_text(path, text)
        if path.name == "Snakefile":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(conversion, "write_text", write_then_interrupt)
        with pytest.raises(KeyboardInterrupt):
            convert()
    with pytest.raises(InputError, match="relvqa upgrade"):
        check_files(Path())
    convert()
    assert Path("Snakefile").read_text().count("models_custom") == 1
    assert [path.name for path in Path().rglob("*.smk")] == ["models_custom.smk"]


def test_yaml_edits_are_applied_by_key():
    original = "a: 1\nb: 1\nc: 1\nd: {e: 1, f: 1}\ng: [x]\n"
    edited = "a: 2\nb: 2\nd: {e: 2, f: 2}\ng: [x, y]\nh: 1\n"
    current = "a: 1\nb: 3\nc: 1\nd: {e: 1, f: 3}\ng: [z]\n"
    assert apply_edits("config.yaml", original, edited, current) == (
        "a: 2\nb: 3\nd: {e: 2, f: 3}\ng: [z, y]\nh: 1\n",
        ["b", "d.f"],
    )


@pytest.mark.parametrize(
    ("edited", "expected"),
    [("A\nb\nc\n", ("A\nb\nC\n", [])), ("a\nb\nX\n", ("a\nb\nC\n", ["all of them"]))],
)
def test_template_edits_are_applied_unless_they_conflict(edited, expected):
    assert apply_edits("page.html", "a\nb\nc\n", edited, "a\nb\nC\n") == expected
