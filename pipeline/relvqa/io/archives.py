"""Read files and directories by paths that may traverse a zip archive: val.zip/val/1.jpg."""

import lzma
import os
import sys
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO

from relvqa.errors import InputError

# The entries that `relvqa init`, Snakemake and DVC write at the top level of a project.
PROJECT_ENTRIES = {
    *("artifacts", "dvc_plots", "logs", "profiles", "results", "work", "workflow"),
    *("Snakefile", "dvc.lock", "dvc.yaml", "environment.yml", "params.yaml", "report.html"),
}
ENCRYPTED_FLAG = 0x1
SUPPORTED_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA}
UNSUPPORTED_METHOD_NAMES = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
# The exceptions that zipfile and its decompressors raise for a corrupt archive.
ZIP_ERRORS: tuple[type[Exception], ...] = (
    EOFError,
    NotImplementedError,
    OSError,
    UnicodeDecodeError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)
if sys.version_info >= (3, 14):  # training also imports this module on Python 3.12
    from compression.zstd import ZstdError

    SUPPORTED_METHODS.add(zipfile.ZIP_ZSTANDARD)
    ZIP_ERRORS += (ZstdError,)


def get_disk_path(path: Path) -> Path:
    """Return the archive that contains `path`, or `path` itself if there is none."""
    return next((parent for parent in path.parents if _is_archive(parent)), path)


@contextmanager
def open_binary(path: Path) -> Iterator[IO[bytes]]:
    """Open a file or an archive member, which may be nested under extra directories.

    If `path` is an archive, open its only member.
    """
    archive = get_disk_path(path)
    try:
        if not _is_archive(archive):
            with path.open("rb") as file:
                yield file
            return
        zip_file, members_by_name = _open_archive(archive)
        if path == archive:
            matches = [member for members in members_by_name.values() for member in members]
        else:
            matches = [
                member
                for member in members_by_name.get(path.name, [])
                if _get_relative_name(member, archive, path.parent)
            ]
        if len(matches) != 1:
            expected = "file" if path == archive else path.relative_to(archive)
            raise InputError(f"{archive} must contain one {expected}, but has {len(matches)}.")
        if feature := find_unsupported_feature(zip_file.getinfo(matches[0])):
            raise InputError(
                f"Cannot read {archive}: {matches[0]} {feature}. "
                "Extract the archive with unzip or 7-Zip, and use the extracted files."
            )
        with zip_file.open(matches[0]) as member:
            yield member
    except ZIP_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}") from None


def list_files(directory: Path) -> list[str]:
    """Return the sorted relative paths of the non-hidden files under `directory`."""
    if not _is_archive(archive := get_disk_path(directory)):
        return sorted(name for name, _ in walk_files(directory))
    members = (
        member
        for same_name_members in _open_archive(archive)[1].values()
        for member in same_name_members
    )
    return sorted(
        name for member in members if (name := _get_relative_name(member, archive, directory))
    )


def walk_files(directory: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the relative path and entry of each non-hidden file, following symbolic links.

    A project may be inside its image directory. Its files change with every run, so a project
    below `directory` is skipped, and if `directory` is a project, so are its PROJECT_ENTRIES.
    """
    excluded_names = PROJECT_ENTRIES if _is_project(directory) else ()
    return _walk_directory(directory, "", (directory.resolve(),), excluded_names)


def find_unsupported_feature(member: zipfile.ZipInfo) -> str | None:
    """Describe why `zipfile` cannot read `member`, or return None if it can."""
    if member.flag_bits & ENCRYPTED_FLAG:
        return "is encrypted"
    if member.compress_type in SUPPORTED_METHODS:
        return None
    name = UNSUPPORTED_METHOD_NAMES.get(member.compress_type, f"method {member.compress_type}")
    return f"is compressed with {name}, which is not supported"


def _walk_directory(
    directory: Path, prefix: str, ancestors: tuple[Path, ...], excluded_names: Container[str] = ()
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """`ancestors` are the resolved paths of the directories being walked, `directory` included."""
    try:
        entries = list(os.scandir(directory))
    except OSError as error:
        raise InputError(f"Cannot list {directory}: {error.strerror}.") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name in excluded_names:
            continue
        try:
            is_file, is_directory = entry.is_file(), entry.is_dir()
        except OSError:  # a link that cannot be resolved, such as one to itself
            continue
        if is_file:
            yield prefix + entry.name, entry
        elif is_directory and not _is_project(path := Path(entry.path)):
            target = path.resolve()
            if not any(ancestor.is_relative_to(target) for ancestor in ancestors):
                yield from _walk_directory(path, f"{prefix}{entry.name}/", (*ancestors, target))


def _is_project(directory: Path) -> bool:
    return all(os.path.lexists(directory / name) for name in ("params.yaml", "Snakefile"))


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def _get_relative_name(member: str, archive: Path, directory: Path) -> str:
    """Return the path of `member` relative to `directory`, or "" if it is outside it."""
    if directory == archive:
        return member
    return f"/{member}".partition(f"/{directory.relative_to(archive).as_posix()}/")[2]


def _open_archive(archive: Path) -> tuple[zipfile.ZipFile, dict[str, list[str]]]:
    try:
        # The cache key includes the PID, since forked workers must not share a file offset.
        return _open_archive_cached(archive.absolute(), os.getpid(), archive.stat().st_ctime_ns)
    except ZIP_ERRORS as error:
        raise InputError(f"Cannot read {archive}: {error}") from None


@cache
def _open_archive_cached(
    archive: Path, *cache_key: int
) -> tuple[zipfile.ZipFile, dict[str, list[str]]]:
    zip_file, members_by_name = zipfile.ZipFile(archive), defaultdict(list)
    for member in zip_file.namelist():
        # Skip hidden members, such as the AppleDouble files that macOS adds.
        if not member.endswith("/") and not (name := PurePosixPath(member).name).startswith("."):
            members_by_name[name].append(member)
    return zip_file, members_by_name
