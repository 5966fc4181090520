"""Locates the user's raw files: unpacked, inside their archives, or yet to be downloaded.

A clone that has none of them uses a record of their digests.
"""

import json
import logging
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from relvqa.io.archives import get_disk_path
from relvqa.io.digests import digest_path
from relvqa.io.download_catalog import DOWNLOAD_CATALOG, find_download_key, get_download_url
from relvqa.io.storage import get_main_checkout
from relvqa.settings.data import DownloadSettings

RAW_RECORD_PATH = Path("artifacts/fingerprints/raw.json")

log = logging.getLogger(__name__)


class RawFiles:
    """The record applies only if a file's whole directory is missing, so it hides no deletion."""

    def __init__(self, directories: dict[str, Path], settings: DownloadSettings) -> None:
        """`directories` maps the groups of the download catalog to their directories."""
        self._directories, self._settings = directories, settings
        self._digests, self._searches = _read_record()
        # Every phase depends on the image directories, and each digest calls stat on all files.
        self._digest_once = cache(digest_path)
        # Only missing files, so that no rule can replace one of the user's.
        self.downloads = {
            path: key
            for key in DOWNLOAD_CATALOG
            if _get_group(key) in directories and not (path := self._get_path(key)).exists()
        }

    def locate(self, group: str, name: str) -> Path:
        """Return the unpacked path if it exists, and else the path inside its archive."""
        unpacked, key = self._directories[group] / name, find_download_key(group, name)
        if self.exists(unpacked) or not key or not DOWNLOAD_CATALOG[key].member_pattern:
            return unpacked
        return self._get_path(key) / name

    def exists(self, path: Path) -> bool:
        return get_disk_path(path).exists() or self._is_only_recorded(path)

    def get_placeholder_path(self, path: Path) -> Path:
        """Return a path that exists or has a rule: `path`, its archive, or a substitute."""
        file = get_disk_path(path)
        has_no_rule = self._is_only_recorded(path) and file not in self.downloads
        return Path("params.yaml") if has_no_rule else self.get_download_target(file)

    def get_download_target(self, file: Path) -> Path:
        """Return its download rule's output: a marker, if Snakemake would read it as a pattern."""
        is_pattern = file in self.downloads and "{" in str(file)
        return Path("work/downloads", self.downloads[file]) if is_pattern else file

    def will_exist(self, path: Path) -> bool:
        return self.exists(path) or self.is_download_enabled(get_disk_path(path))

    def is_download_enabled(self, file: Path) -> bool:
        return file in self.downloads and _get_group(self.downloads[file]) in self._settings.groups

    def get_url(self, file: Path) -> str:
        key = self.downloads[file]
        return self._settings.addresses.get(key, get_download_url(key))

    def search(self, roots: list[Path], find: Callable[[], Iterable[Path]]) -> list[Path]:
        """Return the result of `find`, or its recorded result if none of `roots` exists."""
        key = json.dumps(list(map(_get_portable_name, roots)))
        if key not in self._searches or any(root.exists() for root in roots):
            self._searches[key] = list(map(_get_portable_name, find()))
        return [get_main_checkout() / name for name in self._searches[key]]

    def get_digest(self, path: Path) -> str:
        if get_disk_path(path).exists():
            return self._digest_once(path)
        return self._digests.get(_get_portable_name(path), "not downloaded yet")

    def format_record(self, paths: list[Path]) -> str:
        digests = {_get_portable_name(path): self.get_digest(path) for path in paths}
        return json.dumps({"digests": digests, "searches": self._searches}, sort_keys=True)

    def format_missing_error(self, paths: Iterable[Path]) -> str:
        lines, groups = [], set()
        for path in sorted({*paths}):
            file = get_disk_path(path)
            unpacked = file.parent / path.relative_to(file) if file != path else path
            lines.append(
                f"{unpacked} is missing" + (f", as is {file.name}" if file != path else "")
            )
            groups |= {_get_group(self.downloads[file])} if file in self.downloads else set()
        advice = f", or add {', '.join(sorted(groups))} to download.groups" if groups else ""
        return (
            "".join(f"Error: {line}.\n" for line in lines) + f"Check params.yaml's paths{advice}."
        )

    def _is_only_recorded(self, path: Path) -> bool:
        is_recorded = bool(self._digests) and _get_portable_name(path) in self._digests
        return is_recorded and not get_disk_path(path).parent.exists()

    def _get_path(self, key: str) -> Path:
        group, _, name = key.partition("/")
        return self._directories[group] / name


def _read_record() -> tuple[dict[str, str], dict[str, list[str]]]:
    try:
        record = json.loads(RAW_RECORD_PATH.read_bytes())
        return record["digests"], record["searches"]
    except FileNotFoundError:
        return {}, {}
    except (ValueError, KeyError, TypeError):
        log.warning("Ignoring %s, which is damaged. `dvc repro` writes it again.", RAW_RECORD_PATH)
        return {}, {}


def _get_group(key: str) -> str:
    return key.partition("/")[0]


def _get_portable_name(path: Path) -> str:
    """Return the path as written in params.yaml, which is the same in every copy of the project."""
    root = get_main_checkout()
    return str(path.relative_to(root) if path.is_relative_to(root) else path)
