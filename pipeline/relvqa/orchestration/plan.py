"""Decides which jobs are out of date, from their recipes and never from modification times."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Protocol

from relvqa.io.archives import get_disk_path
from relvqa.io.digests import digest_value
from relvqa.orchestration.job import Job, flatten_files
from relvqa.orchestration.raw_files import RawFiles


class Rules(Protocol):
    def find_job(self, path: str) -> Job | None:
        """Return the call() job that writes `path`."""

    def has_plain_rule(self, path: str) -> bool:
        """Return whether a user's rule without call() writes `path`."""


class Plan:
    """The state of a workflow's call() jobs at the start of a run."""

    def __init__(
        self, rules: Rules, raw: RawFiles, is_forced: Callable[[Job], bool] = lambda job: False
    ) -> None:
        self._rules, self._raw, self._is_forced = rules, raw, is_forced
        self._find_job = rules.find_job
        self._is_job_up_to_date: dict[str, bool] = {}
        self.depends_on_plain_rule = cache(self._depends_on_plain_rule)
        self._compute_fingerprint = cache(self._compute_file_fingerprint)
        self.missing_downloads: set[Path] = set()  # raw inputs of outdated jobs

    def is_up_to_date(self, path: str) -> bool:
        """Return whether the recipes of `path` and of all its transitive inputs are current."""
        if not (job := self._find_job(path)):
            return self._raw.exists(Path(path))
        if job.name not in self._is_job_up_to_date:
            self._is_job_up_to_date[job.name] = self._check_job(job)
        return self._is_job_up_to_date[job.name]

    def check_raw_inputs(self, job: Job) -> None:
        """Call it for a job that must run. Snakemake would skip the job and keep old outputs."""
        for path in map(Path, filter(self._is_raw, flatten_files(job.inputs))):
            if get_disk_path(path) in self._raw.downloads:
                self.missing_downloads.add(path)
            elif not get_disk_path(path).exists():
                raise SystemExit(self._raw.format_missing_error([path]))

    def list_phase_files(self, targets: Iterable[str], phase: str) -> list[str]:
        """List the targets and their transitive inputs that are in a phase's directory."""
        paths = filter(self._find_job, self.list_transitive_inputs(targets))
        return [path for path in paths if path.removeprefix("artifacts/").startswith(f"{phase}/")]

    def list_raw_files(self, targets: Iterable[str]) -> list[Path]:
        return list(map(Path, filter(self._is_raw, self.list_transitive_inputs(targets))))

    def list_downloads(self, targets: Iterable[str]) -> list[Path]:
        """List the missing files that the user chose to download. Exit if another is missing."""
        missing = [path for path in self.list_raw_files(targets) if not self._raw.exists(path)]
        if unavailable := [path for path in missing if not self._raw.will_exist(path)]:
            raise SystemExit(self._raw.format_missing_error(unavailable))
        return sorted({*map(get_disk_path, missing)})

    def list_files_to_check(self, targets: list[str]) -> list[str]:
        """List the outputs of the jobs that read the raw data. Exit if that needs a download."""
        if downloads := self.list_downloads(targets):
            names = ", ".join(map(str, downloads))
            raise SystemExit(f"Error: the data cannot be checked until a run downloads {names}.")
        return self.list_phase_files(targets, "data")

    def compute_fingerprint(self, targets: Iterable[str], phase: str) -> str:
        """Digest the settings, code and raw data that a phase depends on, built or not."""
        if self.list_downloads(targets):  # Snakemake asks again once they have finished
            return "pending"
        return digest_value(
            [self._compute_fingerprint(p) for p in self.list_phase_files(targets, phase)]
        )

    def list_transitive_inputs(self, targets: Iterable[str]) -> list[str]:
        """The result includes the targets."""
        visited: set[str] = set()
        pending = list(targets)
        while pending:
            if (path := pending.pop()) not in visited:
                visited.add(path)
                if job := self._find_job(path):
                    pending += flatten_files(job.inputs)
        return sorted(visited)

    def _check_job(self, job: Job) -> bool:
        if self._is_forced(job) or not all(map(self.is_up_to_date, flatten_files(job.inputs))):
            return False
        recipe = job.read_valid_recipe()
        return recipe is not None and recipe.key == job.compute_key(self._raw.get_digest)

    def _depends_on_plain_rule(self, path: str) -> bool:
        if job := self._find_job(path):
            return any(map(self.depends_on_plain_rule, flatten_files(job.inputs)))
        return self._rules.has_plain_rule(path)

    def _compute_file_fingerprint(self, path: str) -> str:
        if job := self._find_job(path):
            return job.compute_key(lambda input_path: self._compute_fingerprint(str(input_path)))
        return self._raw.get_digest(Path(path))

    def _is_raw(self, path: str) -> bool:
        return not self._find_job(path) and not self._rules.has_plain_rule(path)
