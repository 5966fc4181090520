"""Keeps DVC from versioning a result of other settings together with the current ones."""

import logging
import shutil
import time
from collections.abc import Collection
from pathlib import Path

from relvqa.orchestration.recipes import Recipe, get_recipe_path, list_first_outputs

RESULTS_DIRECTORY, ARCHIVE_DIRECTORY = Path("results"), Path("work/outdated_results")

log = logging.getLogger(__name__)


def list_other_results(excluded: Collection[str]) -> list[str]:
    """List the first output of each job in results/. A user's own file has no recipe."""
    paths = list_first_outputs(RESULTS_DIRECTORY)
    return [path for path in paths if path not in excluded and Path(path).exists()]


def archive_result(first_output: str, outputs: Collection[str]) -> None:
    """Move a job's `outputs`, and any more that its recipe lists, out of results/."""
    recipe_path = get_recipe_path(first_output)
    recipe = Recipe.read(recipe_path)
    directory = ARCHIVE_DIRECTORY / time.strftime("%Y-%m-%dT%H%M%S")
    for path in map(Path, sorted({first_output, *outputs, *(recipe.outputs if recipe else [])})):
        if path.is_relative_to(RESULTS_DIRECTORY) and path.exists():
            target = directory / path.relative_to(RESULTS_DIRECTORY)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
            log.warning("Moved %s to %s, because it is out of date.", path, target)
    recipe_path.unlink()
