"""The inputs of the jobs that import region features. Importing this module loads HDF5."""

from functools import cache
from pathlib import Path

from relvqa.errors import InputError
from relvqa.orchestration.raw_inputs import RawInputs, resolve_path
from relvqa.regions.imported.labels import LabelNames, check_labels_present
from relvqa.regions.imported.sources import Source, find_sources, search_sources
from relvqa.runtime.error_reporting import exit_on_input_error
from relvqa.settings.datasets import VISUAL_GENOME
from relvqa.settings.region_sources import LABEL_FILENAMES
from relvqa.settings.stage import Files


class FeatureInputs:
    """A group is the directory of a source of questions, or Visual Genome's."""

    def __init__(self, raw: RawInputs) -> None:
        self._raw, self._settings = raw, raw.params.detector.imported
        self._get_sources = cache(self._find_sources)
        self.check_labels = cache(self._check_labels)

    @exit_on_input_error()
    def list_inputs(self, group: str) -> Files:
        def list_paths() -> dict[Path, None]:
            return dict.fromkeys(p for source in self._get_sources(group) for p in source.paths)

        paths = self._raw.files.search(self._list_locations(group), list_paths)
        return {"sources": paths, **self._locate_name_files()}

    @exit_on_input_error()
    def _check_labels(self, group: str) -> list[str]:
        """Return no inputs, but stop a plan that would otherwise fail only after the import."""
        if any(map(Path.exists, self._list_locations(group))):
            files = (source.read(lambda image_id: True) for source in self._get_sources(group))
            check_labels_present(files, LabelNames.read(**self._locate_name_files()))
        return []

    def _list_locations(self, group: str) -> list[Path]:
        paths = getattr(self._settings, group, [])
        return list(map(resolve_path, paths)) or [self._raw.directories[group]]

    def _find_sources(self, group: str) -> list[Source]:
        if getattr(self._settings, group, []):
            return find_sources(self._list_locations(group))
        directory = self._raw.directories[group]
        if directory.is_dir() and (sources := list(search_sources(directory))):
            return sources
        alternative = " Or remove sem, the only model that needs them, from ensemble.members."
        raise InputError(
            f"{directory}/*.tsv is missing, and no HDF5 or NPZ features are there either. Add "
            f"them, or list them in detector.imported.{group}."
            + (alternative if group == VISUAL_GENOME else "")
        )

    def _locate_name_files(self) -> dict[str, Path]:
        """All groups share these files, since the names are part of the extractor's fingerprint."""
        files = {}
        for kind, name in LABEL_FILENAMES.items():
            candidates = (directory / name for directory in self._raw.directories.values())
            if configured := getattr(self._settings, kind):
                files[kind] = resolve_path(configured)
            elif path := next(filter(self._raw.exists, candidates), None):
                files[kind] = path
        return files
