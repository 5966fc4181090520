"""Finds feature files among the configured paths, and detects their layouts."""

import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py

from relvqa.errors import InputError
from relvqa.regions.imported import ban, gqa, npz, tsv
from relvqa.regions.imported.record import ImageFilter, Record, wrap_read_errors

HDF5_SUFFIXES = (".h5", ".hdf5")
INDEX_SUFFIXES = (".pkl", ".json")
SEARCH_DEPTH = 2  # enough for feats/train2014/; bounded because symlinks can form cycles
SAMPLED_NPZ_COUNT = 10  # so that one file without regions does not exclude its directory


class Source(NamedTuple):
    paths: list[Path]  # a file and its optional index, or a directory of NPZ files
    read: Callable[[ImageFilter], Iterator[Record]]


def find_sources(paths: Sequence[Path]) -> list[Source]:
    """Return the sources in `paths`. Passing their `Source.paths` returns the same sources."""
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} is missing. Check the paths in params.yaml.")
    index_paths = [path for path in paths if path.suffix in INDEX_SUFFIXES]
    sources: dict[Path, Source] = {}
    for path in paths:
        if path in index_paths:
            continue
        if not (path_sources := list(search_sources(path, index_paths))):
            raise InputError(
                f"{path} contains no region features with boxes, as TSV, HDF5 or NPZ files. "
                "Only TSV files are read inside a zip archive: unpack any others."
            )
        sources |= {source.paths[0]: source for source in path_sources}
    return list(sources.values())


def search_sources(
    path: Path, index_paths: Sequence[Path] = (), depth: int = 0
) -> Iterator[Source]:
    """Yield the sources under `path`, skipping valid files such as questions or grid features."""
    if not path.is_dir():
        yield from _detect_file_source(path, index_paths)
        return
    with wrap_read_errors(path):
        entries = sorted(
            (entry.name, entry.is_dir()) for entry in os.scandir(path) if entry.name[0] != "."
        )
    yield from _detect_npz_source(
        path, [path / name for name, _ in entries if name.endswith(".npz")]
    )
    for name, is_directory in entries:
        is_candidate = tsv.FILENAME_PATTERN.fullmatch(name) or name.endswith(
            (*HDF5_SUFFIXES, ".zip")
        )
        if depth < SEARCH_DEPTH if is_directory else is_candidate:
            yield from search_sources(path / name, index_paths, depth + 1)


def _detect_file_source(path: Path, index_paths: Sequence[Path]) -> Iterator[Source]:
    with wrap_read_errors(path):
        if path.suffix in HDF5_SUFFIXES or h5py.is_hdf5(path):
            yield from _detect_hdf5_source(path, index_paths)
        elif path.suffix == ".npz":
            yield from _detect_npz_source(path, [path])
        elif path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                if tsv.list_tsv_members(archive):
                    yield Source([path], partial(tsv.read_zip, path))
        else:
            yield Source([path], partial(tsv.read_tsv, path))


def _detect_npz_source(path: Path, files: list[Path]) -> Iterator[Source]:
    if any(map(npz.has_regions, files[:SAMPLED_NPZ_COUNT])):
        yield Source([path], partial(npz.read_npz, files))


def _detect_hdf5_source(path: Path, index_paths: Sequence[Path]) -> Iterator[Source]:
    with h5py.File(path) as file:
        names = set(file)
    if "image_features" in names:
        index_name, read = ban.get_index_filename(path), ban.read_ban
    elif names >= {*gqa.DATASETS.values()}:
        index_name, read = gqa.get_index_filename(path), gqa.read_gqa
    else:
        return
    directories = path.parent, path.parent / "imgids", path.absolute().parent.parent / "imgids"
    for index_path in [*(directory / index_name for directory in directories), *index_paths]:
        if index_path.name == index_name and index_path.exists():
            yield Source([path, index_path], partial(read, path, index_path))
            return
    raise InputError(
        f"{path} has no image ids without {index_name}. Put that file in the same directory, "
        "or list it too."
    )
