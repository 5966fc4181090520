"""The commands that create, upgrade and check a project."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from relvqa.cli.conversion.project import convert_project
from relvqa.cli.run_snakemake import run_snakemake
from relvqa.errors import InputError
from relvqa.orchestration.dvc_config import configure_dvc
from relvqa.orchestration.project_files import (
    WORKFLOW_DIRECTORY,
    back_up_file,
    has_copied_rules,
    is_clone,
    update_files,
)
from relvqa.orchestration.required_packages import (
    EMBEDDING_RULES,
    OPTIONAL_PACKAGE_RULES,
    PARSER_RULES,
    list_missing_packages,
)
from relvqa.settings.params import Params, load_params, validate_params
from relvqa.settings.render import render_params
from relvqa.settings.yaml_file import read_yaml

GITIGNORE_PATTERNS = [
    "/artifacts/",
    "/results/",
    "/work/",
    "/logs/",
    "/report.html",
    "/dvc_plots/",
    ".snakemake/",
]
DVC_COMMAND = "env", "DVC_NO_ANALYTICS=1", sys.executable, "-m", "dvc"
DVC_CONFIG = {
    "core.analytics": "false",
    "core.check_update": "false",
}


def build_preset_params(
    preset: str,
    data: Path | None = None,
    questions: Path | None = None,
    images: Path | None = None,
    glove: Path | None = None,
) -> Params:
    source = WORKFLOW_DIRECTORY / f"presets/{preset}.yaml"
    values, has_own_data = read_yaml(source), bool(questions or images)
    if preset == "demo" and (data or has_own_data):
        raise InputError("The demo preset generates its own data. Add --preset sample for yours.")
    if preset != "demo" and not data and (preset == "paper" or not has_own_data):
        raise InputError(f"The {preset} preset needs --data.")
    if data:
        root = values["data"]["root"] = str(data.resolve())
        if preset == "paper":  # its files may not be downloaded yet
            values["vocabulary"]["glove"] = f"{root}/{values['vocabulary']['glove']}"
            published = values["detector"]["published"]
            published["weights"] = f"{root}/{published['weights']}"
        elif not has_own_data:
            if not (datasets := [name for name in ("vqa2", "gqa") if (data / name).is_dir()]):
                raise InputError(f"{data} has no directory vqa2/ or gqa/.")
            values["data"]["dataset"] = datasets[0]
    if has_own_data:
        if not (questions and questions.is_file() and images and images.is_dir()):
            raise InputError(
                "Your own data needs a file for --questions and a directory for --images."
            )
        values["data"] |= {"name": "own", "dataset": "own"}
        values["data"] |= {
            "own_questions": str(questions.resolve()),
            "own_images": str(images.resolve()),
        }
        if preset == "detr" and not (data and (data / "vg").is_dir()):
            values["ensemble"] = {"members": ["imp", "spa"]}  # the others need Visual Genome
    if glove:
        if not glove.is_file():
            raise InputError(
                f"--glove needs a text file of word vectors, but {glove} is not a file."
            )
        values.setdefault("vocabulary", {})["glove"] = str(glove.resolve())
    settings = validate_params(values, source)
    only_han_needs_spacy = glove or settings.architecture == "similarities"
    if only_han_needs_spacy and list_missing_packages(settings, PARSER_RULES):
        members = [name for name in settings.ensemble.members if name != "han"]
        values.setdefault("ensemble", {})["members"] = members
    return validate_params(values, source)


def create_project(project_directory: Path, preset: str, settings: Params) -> Iterator[str]:
    """Copy the template and rewrite params.yaml, after a backup. Yields messages for the user."""
    yield from _update_project_files(project_directory)
    params_path, params_text = project_directory / "params.yaml", render_params(settings)
    if params_path.exists() and params_path.read_bytes() != params_text.encode():
        yield f"The previous settings are in {back_up_file(params_path)}."
    params_path.write_text(params_text, encoding="utf-8")
    _initialize_version_control(project_directory)
    configure_dvc(project_directory)
    members = settings.ensemble.members
    unused_rules = {
        *(PARSER_RULES if "han" not in members else ()),
        *(EMBEDDING_RULES if settings.architecture == "similarities" else ()),
    }
    yield from list_missing_packages(settings, OPTIONAL_PACKAGE_RULES - unused_rules)
    model_names = ", ".join(members)
    yield f"{project_directory} has the {preset} preset, with the models {model_names}. In it, run:"
    yield f"  snakemake --cores 8 {settings.data.main_result}"


def upgrade_project(project_directory: Path) -> Iterator[str]:
    """Yields messages for the user. Raises InputError if the upgraded Snakefile does not load."""
    if not (project_directory / "params.yaml").exists():
        raise InputError(f"{project_directory.resolve()} is not a project: it has no params.yaml.")
    yield from _update_project_files(project_directory)
    configure_dvc(project_directory)
    try:
        run_snakemake("--list-rules", project_directory=project_directory)
    except InputError as error:
        raise InputError(f"The files are upgraded, but the Snakefile fails: {error}") from None
    yield "The project matches the installed relvqa."


def _update_project_files(project_directory: Path) -> Iterator[str]:
    if not is_clone(project_directory):  # Git updates a clone's files
        if has_copied_rules(project_directory):
            yield from convert_project(project_directory)
        yield from update_files(project_directory)


def _initialize_version_control(project_directory: Path) -> None:
    def run_command(*command: str) -> None:
        process = subprocess.run(command, cwd=project_directory, capture_output=True, text=True)
        if process.returncode:
            raise InputError(
                f"`{' '.join(command)}` failed in {project_directory}: {process.stderr.strip()}"
            )

    gitignore_path = project_directory / ".gitignore"
    lines = gitignore_path.read_bytes().splitlines() if gitignore_path.exists() else []
    if missing_lines := [line for line in map(str.encode, GITIGNORE_PATTERNS) if line not in lines]:
        gitignore_path.write_bytes(b"\n".join([*lines, *missing_lines, b""]))
    if not (project_directory / ".git").exists():
        run_command("git", "init")
    if not (project_directory / ".dvc").exists():
        run_command(*DVC_COMMAND, "init")
        for key, value in DVC_CONFIG.items():
            run_command(*DVC_COMMAND, "config", key, value)


def check_project() -> Iterator[str]:
    """Yield messages for the user. The next run reuses the tables that the check builds."""
    settings = load_params()
    yield "The settings are valid. Reading the data, and decoding every image..."
    run_snakemake("check", "--keep-going")
    for path in sorted(Path("artifacts/data/images").glob("*/bad.json")):
        for error in json.loads(path.read_text())["images"].values():
            yield f"Its questions will be answered without it: {error}"
    yield f"Nothing else is wrong for {settings.data.main_result}."
