"""Copies trained models and their preprocessing stages into one export directory."""

import shutil
from pathlib import Path
from typing import Any

from relvqa.evaluation.weighting import fit_weightings
from relvqa.inference.calibration import collect_top_answers, fit_calibration
from relvqa.inference.manifest import (
    CLASSIFIER_DIRECTORY,
    DETECTOR_DIRECTORY,
    MEMBERS_DIRECTORY,
    PRIOR_FILENAME,
    VECTORS_FILENAME,
    Manifest,
    StageSettings,
    write_manifest,
)
from relvqa.io.archives import walk_files
from relvqa.io.files import read_table
from relvqa.settings.params import WeightRule


def export_model(
    models: list[Path],
    export: Path,
    labels: dict[str, Any],
    members: list[str],
    weights: WeightRule,
    stages: StageSettings,
    holdout: Path | None = None,
    holdout_predictions: list[Path] | None = None,
    detector: Path | None = None,
    classifier: Path | None = None,
    prior: Path | None = None,
    vectors: Path | None = None,
) -> None:
    """Without a `holdout`, `weights` must be fixed, and nothing is calibrated."""
    sources = {
        DETECTOR_DIRECTORY: detector,
        CLASSIFIER_DIRECTORY: classifier,
        PRIOR_FILENAME: prior,
        VECTORS_FILENAME: vectors,
    }
    sources |= {
        f"{MEMBERS_DIRECTORY}/{name}": model for name, model in zip(members, models, strict=True)
    }
    for name, source in sources.items():
        if source:
            copy_contents(source, export / name)

    indices = list(range(len(members)))
    [weighting] = fit_weightings(weights, members, [indices], holdout, holdout_predictions)
    calibration = None
    if holdout and holdout_predictions:
        examples = read_table(holdout, "examples")
        calibration = fit_calibration(
            *collect_top_answers(holdout_predictions, weighting, examples)
        )
    manifest = Manifest(**labels, **dict(weighting), calibration=calibration, stages=stages)
    write_manifest(export, manifest)


def copy_contents(source: Path, target: Path) -> None:
    """Permissions are not copied: safetensors' files are private, and DVC's are read-only."""
    for name in dict(walk_files(source)) if source.is_dir() else [""]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)
