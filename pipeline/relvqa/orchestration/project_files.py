"""The configuration files and report templates that a project copies from the package.

The rules are not among them: a project's Snakefile includes those from the package. The manifest
records each file's digest when it was copied, which distinguishes an upgrade from a user's edit.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from relvqa.errors import InputError
from relvqa.io.archives import walk_files
from relvqa.io.storage import write_atomically, write_text_atomically

TEMPLATE_DIRECTORY = Path(__file__).parents[1] / "template"
WORKFLOW_DIRECTORY = Path(__file__).parents[1] / "workflow"
MANIFEST_PATH, MANIFEST_VERSION = ".relvqa/files.json", 1


def check_files(project_directory: Path) -> None:
    """Raise InputError unless the project's files match the installed relvqa."""
    if is_clone(project_directory):
        if _read_rule_files(project_directory / "workflow") != _read_rule_files(WORKFLOW_DIRECTORY):
            raise InputError(
                "This clone's workflow/ differs from that of the installed relvqa, "
                f"{WORKFLOW_DIRECTORY}. Run `pip install --editable .` in the clone."
            )
    elif has_copied_rules(project_directory) or _list_outdated_files(project_directory):
        raise InputError(
            "This project was written by another version of relvqa. "
            "Run `relvqa upgrade`, which keeps your settings and edits."
        )


def is_clone(project_directory: Path) -> bool:
    """In a clone of the repository, the package's template links to the project's files."""
    return (project_directory / "pipeline/relvqa/template/Snakefile").is_symlink()


def has_copied_rules(project_directory: Path) -> bool:
    """True for a project of relvqa 0.1.0, which held its own copy of the rules."""
    return (project_directory / ".relvqa/Snakefile.base").exists() or (
        (project_directory / "workflow/rules/freshness.smk").exists()
        and not includes_packaged_rules(project_directory)
    )


def includes_packaged_rules(project_directory: Path) -> bool:
    return 'WORKFLOW / "pipeline.smk"' in (read_text(project_directory / "Snakefile") or "")


def update_files(project_directory: Path) -> Iterator[str]:
    """Copy missing and outdated files from the package. Yields messages for the user."""
    manifest, sources = _read_manifest(project_directory), list_source_files()
    outdated_names = _list_outdated_files(project_directory)
    snakefile = project_directory / "Snakefile"
    if not manifest and not includes_packaged_rules(project_directory):
        for path in snakefile, *(project_directory / name for name in outdated_names):
            if path.exists():
                raise InputError(f"{path} was not written by relvqa. Move it away first.")
    if not snakefile.exists():
        copy_file(TEMPLATE_DIRECTORY / "Snakefile", snakefile)
    for name, source in sources.items():
        path = project_directory / name
        if name in outdated_names and path.exists() and _digest_file(path) != manifest.get(name):
            yield (
                f"This version changes {path}, so your edits to it are no longer in effect. "
                f"Reapply them from {back_up_file(path)}."
            )
        if name in outdated_names or not path.exists():
            copy_file(source, path)
    for name in sorted(manifest.keys() - sources.keys()):
        if _digest_file(path := project_directory / name) in (None, manifest[name]):
            path.unlink(missing_ok=True)
        else:
            yield f"relvqa no longer uses {path}. It is kept, because you edited it."
    write_manifest(project_directory)


def list_source_files() -> dict[str, Path]:
    """Map project paths to packaged files, except the Snakefile, which the user maintains."""
    files = {name: TEMPLATE_DIRECTORY / name for name, _ in walk_files(TEMPLATE_DIRECTORY)}
    del files["Snakefile"]
    for name, _ in walk_files(WORKFLOW_DIRECTORY / "report"):
        files[f"workflow/report/{name}"] = WORKFLOW_DIRECTORY / "report" / name
    return dict(sorted(files.items()))


def write_manifest(project_directory: Path) -> None:
    digests = {name: _digest_file(source) for name, source in list_source_files().items()}
    manifest = {"format": "project", "version": MANIFEST_VERSION, "files": digests}
    write_text_atomically(project_directory / MANIFEST_PATH, json.dumps(manifest, indent=2) + "\n")


def find_backup_path(path: Path) -> Path:
    candidates = (path.with_suffix(f".{index}.bak") for index in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def back_up_file(path: Path) -> Path:
    return shutil.copyfile(path, find_backup_path(path))


def read_text(path: Path) -> str | None:
    """Normalize line endings and strip a byte order mark. Return None if `path` is missing."""
    return path.read_text("utf-8-sig", "surrogateescape") if path.exists() else None


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, "utf-8", "surrogateescape")


def copy_file(source: Path, target: Path) -> None:
    with write_atomically(target) as temporary_path:
        shutil.copyfile(source, temporary_path)


def _list_outdated_files(project_directory: Path) -> list[str]:
    manifest = _read_manifest(project_directory)
    return [
        name
        for name, source in list_source_files().items()
        if _digest_file(source) not in (manifest.get(name), _digest_file(project_directory / name))
    ]


def _read_manifest(project_directory: Path) -> dict[str, str]:
    """Return {} if it is missing or invalid, so that every differing file counts as edited."""
    try:
        return dict(json.loads((project_directory / MANIFEST_PATH).read_bytes())["files"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}


def _read_rule_files(directory: Path) -> dict[Path, str | None]:
    return {path.relative_to(directory): read_text(path) for path in directory.rglob("*.smk")}


def _digest_file(path: Path) -> str | None:
    if not path.exists():
        return None
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
