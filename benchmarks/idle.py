"""The time of a no-op `snakemake` and `dvc repro` in an up-to-date project.

The project has the demo's jobs with minimal settings. Its raw data directory is padded to the
image count with empty files that no question references.
"""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from harness import BenchmarkConfig, Result, measure_seconds
from synthetic import IMAGE_COUNTS

from relvqa.cli.project import build_preset_params, create_project
from relvqa.settings.params import Params

RUN_COUNT = 3
MINIMAL_SETTINGS: dict[str, dict[str, Any]] = {
    "demo": {"train_images": 30, "val_images": 6, "vg_images": 30},
    "vocabulary": {"min_answer_count": 2, "glove": "glove.txt"},
    "semantic": {"epochs": 2, "holdout": 0.25, "match_iou": 0.1},
    "train": {"epochs": 1},
    "han_train": {"epochs": 1},
}


def run_benchmark(config: BenchmarkConfig) -> Iterator[Result]:
    directory, image_count = config.directory / "project", IMAGE_COUNTS[config.size]
    build_project(directory, image_count)
    for command in "snakemake", "dvc repro":
        seconds = median(
            measure_seconds(partial(run_command, directory, command)) for _ in range(RUN_COUNT)
        )
        yield Result(f"No-op run with {image_count} image files: {command}", seconds, "s")


def build_project(directory: Path, image_count: int) -> None:
    """Repeated calls rebuild only the outputs whose code has changed."""
    if not (raw_directory := directory / "raw").exists():
        configure_project(directory)
        run_command(directory, "snakemake artifacts/data/.built")
        generated_directory = directory / "artifacts/data/generated"
        for index in range(image_count):
            (generated_directory / f"vqa2/train2014/unreferenced{index}.jpg").touch()
        generated_directory.rename(raw_directory)
    configure_project(directory, name="mine", root=raw_directory.name)
    run_command(directory, "snakemake")
    run_command(directory, "dvc repro")


def configure_project(directory: Path, **data: str) -> None:
    values = build_preset_params("demo").model_dump()
    values["detector"]["training"]["steps"] = 30
    for section, overrides in (MINIMAL_SETTINGS | {"data": {"holdout": 0.2, **data}}).items():
        values[section] |= overrides
    list(create_project(directory, "demo", Params.model_validate(values)))
    (directory / "glove.txt").write_text("red 1 0\nblue 0 1\n")


def run_command(directory: Path, command: str) -> None:
    process = subprocess.run(command.split(), cwd=directory, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"`{command}` failed in {directory}:\n{process.stderr}")
