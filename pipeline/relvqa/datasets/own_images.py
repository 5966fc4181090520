"""Resolve the image paths of a custom dataset to files, and identify duplicate files."""

import hashlib
import unicodedata
from pathlib import Path
from typing import NamedTuple

from relvqa.errors import InputError
from relvqa.io.archives import list_files, open_binary
from relvqa.runtime.progress import track_progress


class ResolvedImage(NamedTuple):
    image_id: str  # the path within the images directory
    content_id: str  # the file's SHA-256, or `image_id` if it is missing or unreadable


def resolve_images(names: set[str], images: Path, directory_name: str) -> dict[str, ResolvedImage]:
    """A name is relative to `images`, or to its parent if it starts with `directory_name`."""
    # macOS stores é as two code points.
    files = {unicodedata.normalize("NFC", file): images / file for file in list_files(images)}
    resolved = {}
    for name in track_progress(sorted(names), "images", len(names)):
        stripped = strip_directory_name(name, directory_name)
        candidates = [path for path in dict.fromkeys([name, stripped]) if path in files]
        matches = [ResolvedImage(path, _hash_content(files[path]) or path) for path in candidates]
        if len({match.content_id for match in matches}) > 1:
            raise InputError(
                f"The image {name} is ambiguous: {files[name]} and {files[stripped]} differ. "
                f"Rename the directory {images / directory_name}."
            )
        resolved[name] = matches[0] if matches else ResolvedImage(stripped, stripped)
    return resolved


def strip_directory_name(name: str, directory_name: str) -> str:
    return name.removeprefix(unicodedata.normalize("NFC", f"{directory_name}/"))


def _hash_content(path: Path) -> str | None:
    try:
        with open_binary(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    except InputError:  # list_images reports it, subject to data.max_bad_images
        return None
