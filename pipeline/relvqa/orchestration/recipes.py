"""A recipe is stored beside a job's first output, and records which job wrote which bytes."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from relvqa.io.digests import digest_path
from relvqa.io.storage import write_text_atomically

VERSION = 2  # version 1 has no `version` field, and none of its keys can match a current job
DIRECTORY_NAME, SUFFIX = ".recipes", ".key"


@dataclass(frozen=True)
class Recipe:
    key: str
    outputs: dict[str, str]  # digests by path
    inputs: dict[str, str] = field(default_factory=dict)  # only for rules without call()
    environment: dict[str, Any] = field(default_factory=dict)  # informative; not in the key

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Return None if `path` is missing, damaged or of another version."""
        try:
            values = json.loads(path.read_bytes())
            return cls(**values) if values.pop("version") == VERSION else None
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def write(self, path: Path) -> None:
        write_text_atomically(path, json.dumps({"version": VERSION, **asdict(self)}))

    def matches_outputs(self) -> bool:
        return digest_existing_files(self.outputs) == self.outputs


def digest_existing_files(paths: Iterable[str]) -> dict[str, str]:
    """Skip missing paths and named pipes."""
    existing = (path for path in paths if Path(path).is_file() or Path(path).is_dir())
    return {str(path): digest_path(Path(path)) for path in existing}


def get_recipe_path(first_output: str) -> Path:
    path = Path(first_output)
    return path.parent / DIRECTORY_NAME / f"{path.name}{SUFFIX}"


def list_first_outputs(directory: Path) -> list[str]:
    """List the paths under `directory` that have a recipe."""
    recipes = directory.rglob(f"{DIRECTORY_NAME}/*{SUFFIX}")
    return sorted(str(path.parents[1] / path.stem) for path in recipes)
