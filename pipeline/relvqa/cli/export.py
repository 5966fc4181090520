"""Updates a project's export, and copies it to an output directory."""

import csv
import shutil
import sys
import uuid
from pathlib import Path
from textwrap import shorten

from relvqa.cli.run_snakemake import run_snakemake
from relvqa.errors import InputError
from relvqa.inference.export import copy_contents
from relvqa.inference.manifest import read_manifest
from relvqa.settings.datasets import DATASETS
from relvqa.settings.params import ENSEMBLES, load_params

INEXPENSIVE_RULES = {"predict", "pack_vectors", "export_model"}
MAX_MEMBER_COUNT = 6


def get_export_path(name: str = "all", dataset: str | None = None) -> Path:
    """The path of the current project's export of the model `name`."""
    if not Path("params.yaml").exists():
        raise InputError(
            "The current directory is not a project: it has no params.yaml. "
            "Run the command in a project, or pass an exported model with --model."
        )
    settings = load_params()
    if (dataset := dataset or settings.data.dataset) not in DATASETS:
        raise InputError(f"There is no data set {dataset}. Choose from {', '.join(DATASETS)}.")
    members, variants = settings.get_members(name), settings.all_variants
    if {*members} - {*variants} or not len({*members}) == len(members) <= MAX_MEMBER_COUNT:
        model_names = [*ENSEMBLES, *(variant for variant in variants if "." not in variant)]
        raise InputError(
            f"There is no model {name}. Choose from {', '.join(model_names)}, "
            f"or join up to {MAX_MEMBER_COUNT} variants with +."
        )
    return Path(f"artifacts/exports/{dataset}_{name}")


def update_export(target: Path) -> None:
    """Build `target`, or raise InputError if that requires training or extraction."""
    pending_rules = list_pending_rules(target)
    if expensive_rules := sorted(pending_rules - INEXPENSIVE_RULES):
        rule_names = shorten(", ".join(expensive_rules), 50)
        raise InputError(
            f"The models are not built, or are out of date ({rule_names}). "
            f"First run:\n  snakemake --cores 8 {target}"
        )
    if pending_rules:
        print("Gathering and calibrating the models, once for this build...", file=sys.stderr)
        run_snakemake(str(target))


def copy_export(output_directory: Path | None, name: str, dataset: str | None) -> Path:
    """Create `output_directory` atomically, and return it."""
    source = get_export_path(name, dataset)
    output_directory = output_directory or Path(source.name)
    target = output_directory.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{output_directory} exists already. Remove it, or pass another path.")
    update_export(source)
    temporary_directory = target.with_name(f".{uuid.uuid4().hex}")
    try:
        copy_contents(source, temporary_directory)
        read_manifest(temporary_directory)  # a concurrent run may have replaced the source
        temporary_directory.rename(target)  # fails unless the target is absent or empty
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
    return output_directory


def list_pending_rules(target: Path) -> set[str]:
    """The rules that building `target` would run."""
    lines = run_snakemake(str(target), "--summary").splitlines()
    rows = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    return {row["rule"] for row in rows if row["plan"] == "update pending"}
