"""The store of finished and partial builds, by cache key, in the main checkout's work/built/.

Snakemake and DVC both delete outputs, and a queued experiment starts in an empty copy. Outputs
are therefore hard links to files in the store, from which an earlier build is restored.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from relvqa.io.digests import digest_path
from relvqa.io.storage import get_main_checkout
from relvqa.orchestration.job import Job, flatten_files
from relvqa.orchestration.recipes import Recipe, digest_existing_files

MAX_BUILD_COUNT = 3  # for each job, so that trying a setting and reverting it costs nothing


class Build:
    def __init__(self, job: Job, key: str) -> None:
        self._job, self._key = job, key
        self._paths = flatten_files(job.outputs)
        self._directory = _get_builds_directory(job) / key
        self._recipe_path = self._directory / "recipe"  # written last
        self.scratch_directory = self._directory / "scratch"
        # Experiments that need the same build wait for each other, and then share it.
        self.lock = FileLock(self._directory.with_suffix(".lock"))

    def get_stored_path(self, output: str) -> Path:
        return self._directory / "outputs" / _make_relative(output)

    def begin(self) -> None:
        """Start with no outputs, and with the scratch directory of the last attempt."""
        self.discard_outputs()
        for path in self._paths:
            self.get_stored_path(path).parent.mkdir(parents=True, exist_ok=True)
        self.scratch_directory.mkdir(exist_ok=True)
        for temporary_path in self.scratch_directory.glob(".*"):
            _remove_path(temporary_path)

    def finish(self, environment: dict[str, Any], is_published: bool) -> None:
        """Mark the build as complete. `is_published` also links its outputs into the project."""
        if is_published:
            self._link_outputs()
        recipe = Recipe(self._key, self._digest_outputs(is_published), environment=environment)
        recipe.write(self._recipe_path)
        _remove_path(self.scratch_directory)
        if is_published:
            self._publish_recipe(recipe)

    def restore(self) -> bool:
        """Publish the outputs if the build is complete and unmodified, and else return False."""
        recipe = Recipe.read(self._recipe_path)
        if not recipe or not all(self.get_stored_path(path).exists() for path in self._paths):
            return False
        self._link_outputs()
        if not recipe.matches_outputs():
            for path in self._paths:
                _remove_path(Path(path))
            return False
        self._publish_recipe(recipe)
        return True

    def discard_outputs(self) -> None:
        _remove_path(self._recipe_path)
        _remove_path(self._directory / "outputs")

    def discard(self) -> None:
        _remove_path(self._directory)

    def adopt(self, recipe: Recipe) -> None:
        with suppress(Timeout), self.lock.acquire(blocking=False):
            if not Recipe.read(self._recipe_path):
                for path in self._paths:
                    _link_path(Path(path), self.get_stored_path(path))
                recipe.write(self._recipe_path)

    def _digest_outputs(self, is_published: bool) -> dict[str, str]:
        # Digests are cached by path, and later jobs read the published paths.
        locate = Path if is_published else self.get_stored_path
        return {path: digest_path(locate(path)) for path in self._paths}

    def _link_outputs(self) -> None:
        for path in self._paths:
            _link_path(self.get_stored_path(path), Path(path))

    def _publish_recipe(self, recipe: Recipe) -> None:
        if previous := Recipe.read(self._job.recipe_path):
            # Outputs that the job no longer has, such as the curve of a removed variant.
            obsolete = digest_existing_files(previous.outputs.keys() - recipe.outputs.keys())
            for path, _ in obsolete.items() & previous.outputs.items():
                _remove_path(Path(path))
        recipe.write(self._job.recipe_path)
        os.utime(self._directory)  # eviction is by last use


def adopt_outputs(job: Job) -> None:
    """Store valid outputs that were built elsewhere, before they are deleted."""
    if recipe := job.read_valid_recipe():
        Build(job, recipe.key).adopt(recipe)


def evict_builds(job: Job, keep_count: int = MAX_BUILD_COUNT) -> None:
    """Delete the job's least recently used builds, except those that are locked."""
    directories = sorted(_get_builds_directory(job).glob("*/"), key=os.path.getmtime, reverse=True)
    for build in (Build(job, directory.name) for directory in directories[keep_count:]):
        with suppress(Timeout), build.lock.acquire(blocking=False):
            build.discard()


def get_publication_lock(job: Job) -> FileLock:
    """Serializes the builds of different keys that publish the same outputs."""
    return FileLock(Path("work/built") / _make_relative(job.name) / "publication.lock")


def _get_builds_directory(job: Job) -> Path:
    return get_main_checkout() / "work/built" / _make_relative(job.name)


def _make_relative(path: str) -> Path:
    """Map an output outside the project to a path inside the store."""
    return Path(*({"/": "__root__", "..": "__parent__"}.get(p, p) for p in Path(path).parts))


def _link_path(source: Path, target: Path) -> None:
    _remove_path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, copy_function=_link_file)
    else:
        _link_file(source, target)
    os.utime(target)  # Snakemake reports an output older than its input as clock skew


def _link_file(source: Path | str, target: Path | str) -> None:
    try:
        os.link(source, target)
    except OSError:  # another file system, or one without hard links
        shutil.copyfile(source, target)


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
