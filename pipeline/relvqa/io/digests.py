"""SHA-256 digests of values, files and directories, cached until a file's metadata changes."""

import hashlib
import json
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from relvqa.io.archives import get_disk_path, walk_files
from relvqa.io.storage import get_main_checkout, write_text_atomically

log = logging.getLogger(__name__)


def digest_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_path(path: Path) -> str:
    """Hash the content and relative filenames, independently of location and timestamps."""
    if (archive := get_disk_path(path)) != path:
        return digest_value([digest_path(archive), str(path.relative_to(archive))])
    entries = walk_files(path) if path.is_dir() else [("", path)]
    signatures = {name: _format_stat_signature(entry.stat()) for name, entry in entries}
    state = "\0".join([*signatures, *signatures.values()]).encode(errors="surrogateescape")
    # If no file has changed, the summary avoids loading the per-file digest cache.
    return get_or_compute(
        path, "summary", state, lambda: digest_value(_digest_files(path, signatures))
    )


def get_or_compute[T](path: Path, cache_name: str, state: bytes, compute: Callable[[], T]) -> T:
    """Return the cached JSON result of `compute` for `path`, recomputing it if `state` changed."""
    cache_path, key = _get_cache_path(path, cache_name), hashlib.sha256(state).hexdigest()
    if key not in (cached := _read_cache(cache_path)):
        _write_cache(cache_path, cached := {key: compute()})
    return cached[key]


def _digest_files(path: Path, signatures: dict[str, str]) -> dict[str, str]:
    """Digest each non-hidden file under `path`, by relative name ("" for `path` itself)."""
    cached, digests = _read_cache(cache_path := _get_cache_path(path, "json")), {}
    for name, signature in signatures.items():
        cached_signature, digests[name] = cached.get(name, (None, None))
        if signature != cached_signature:
            digests[name] = digest_file(path / name)
    _write_cache(
        cache_path, {name: [signature, digests[name]] for name, signature in signatures.items()}
    )
    return digests


def _format_stat_signature(stat: os.stat_result) -> str:
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def _get_cache_path(path: Path, cache_name: str) -> Path:
    # Relative paths are deleted with a DVC experiment's workspace; absolute raw data paths persist.
    root = get_main_checkout() if path.is_absolute() else Path()
    return root / "work/digests" / f"{digest_value(str(path.absolute()))}.{cache_name}"


def _read_cache(cache_path: Path) -> dict[str, Any]:
    try:
        with suppress(ValueError):
            if isinstance(values := json.loads(cache_path.read_bytes()), dict):
                return values
    except FileNotFoundError:
        return {}
    log.warning("Discarding the damaged digest cache %s.", cache_path)
    cache_path.unlink(missing_ok=True)
    return {}


def _write_cache(cache_path: Path, values: dict[str, Any]) -> None:
    with suppress(OSError):  # on a full disk, the job that needs the space reports the error
        write_text_atomically(cache_path, json.dumps(values))
