"""Applies a user's edits of a copied file to this version of the file."""

import io
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from relvqa.orchestration.project_files import read_text, write_text

MISSING = object()


def apply_edits(name: str, original: str, edited: str, current: str) -> tuple[str, list[str]]:
    """Return the result, and a description of each edit that conflicts and was not applied."""
    if edited in (original, current):
        return current, []
    if current == original:
        return edited, []
    if name.endswith((".yaml", ".yml")):
        return _apply_yaml_edits(original, edited, current)
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, label) for label in ("current", "original", "edited")]
        for path, text in zip(paths, (current, original, edited), strict=True):
            write_text(path, text)
        if subprocess.run(["git", "merge-file", *paths], capture_output=True).returncode:
            return current, ["all of them"]
        return read_text(paths[0]) or "", []


def _apply_yaml_edits(original: str, edited: str, current: str) -> tuple[str, list[str]]:
    """By key, because edits on adjacent lines need not conflict."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(sequence=4, offset=2)
    try:
        documents = [yaml.load(text) for text in (original, edited, current)]
    except YAMLError:
        return current, ["all of them, since the file is not valid YAML"]
    if not isinstance(documents[1], dict):
        return current, ["all of them"]
    conflicts = list(_apply_mapping_edits(*documents))
    yaml.dump(documents[2], stream := io.StringIO())
    return stream.getvalue(), conflicts


def _apply_mapping_edits(original: Any, edited: Any, current: Any) -> Iterator[str]:
    """Modify `current` in place, and yield the dotted keys that both sides changed."""
    for key in dict.fromkeys([*edited, *original]):
        values = [mapping.get(key, MISSING) for mapping in (original, edited, current)]
        original_value, edited_value, current_value = values
        if edited_value in (original_value, current_value):
            continue
        if all(isinstance(value, dict) for value in values):
            yield from (f"{key}.{subkey}" for subkey in _apply_mapping_edits(*values))
        elif current_value == original_value:
            if edited_value is MISSING:
                del current[key]
            else:
                current[key] = edited_value
        elif all(isinstance(value, list) for value in values) and all(
            item in edited_value for item in original_value
        ):
            known_items = [*original_value, *current_value]
            current_value.extend(item for item in edited_value if item not in known_items)
        else:
            yield str(key)
