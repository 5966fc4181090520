"""Replaces a project's copied rules with includes of the packaged ones, keeping its edits.

Such a project has each file as it was copied in .relvqa/, with the suffix .base.
"""

import shutil
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from relvqa.cli.conversion.edits import apply_edits
from relvqa.cli.conversion.statements import Statement, split_statements
from relvqa.errors import InputError
from relvqa.orchestration import project_files
from relvqa.orchestration.project_files import back_up_file, read_text, write_text

RULES_DIRECTORY = "workflow/rules"
FRESHNESS_NAME = f"{RULES_DIRECTORY}/freshness.smk"


@dataclass
class Conversion:
    directory: Path
    originals: dict[str, str]
    # The new text of each file, or None to delete it. Nothing is written until all are known.
    changes: dict[str, str | None] = field(default_factory=dict)
    backup_messages: dict[str, list[str]] = field(default_factory=dict)
    added_rule_files: dict[str, str] = field(default_factory=dict)  # by the file they came from

    def read_project_file(self, name: str) -> str | None:
        return read_text(self.directory / name)

    def is_packaged_rule_file(self, name: str | None) -> bool:
        return name in self.originals and name.endswith(".smk")

    def add_message(self, name: str, message: str) -> None:
        self.backup_messages[name].append(message)


def convert_project(project_directory: Path) -> Iterator[str]:
    """Yields messages for the user, which name every edit that is no longer in effect."""
    base_directory = project_directory / ".relvqa"
    base_paths = {
        str(path.relative_to(base_directory).with_suffix("")): path
        for path in sorted(base_directory.rglob("*.base"))
    }
    if "Snakefile" not in base_paths:
        yield from _back_up_workflow(project_directory)
        return
    originals = {name: read_text(path) or "" for name, path in base_paths.items()}
    conversion = Conversion(project_directory, originals)
    for name, original in originals.items():
        if conversion.read_project_file(name) not in (None, original):
            conversion.backup_messages[name] = []
    _convert_copied_files(conversion)
    for name in filter(conversion.is_packaged_rule_file, originals):
        _convert_rule_file(conversion, name)
    _convert_snakefile(conversion)
    warnings = list(_find_removed_globals(conversion))

    for name, messages in conversion.backup_messages.items():
        backup_path = back_up_file(project_directory / name)
        summary = " ".join(messages) or "Your edits remain in effect."
        yield f"{name}: {summary} The previous file is {backup_path}."
    project_files.write_manifest(project_directory)
    # Deletions come last, so that an interrupted conversion can be repeated.
    for name, text in sorted(conversion.changes.items(), key=lambda change: change[1] is None):
        if text is None:
            (project_directory / name).unlink(missing_ok=True)
        else:
            write_text(project_directory / name, text)
    for path in base_paths.pop("Snakefile"), *base_paths.values():
        path.unlink()
    for directory, _, _ in base_directory.walk(top_down=False):
        if not any(directory.iterdir()):
            directory.rmdir()
    yield from warnings


def _back_up_workflow(project_directory: Path) -> Iterator[str]:
    """Without the originals, an edit cannot be identified."""
    yield "This project has no .relvqa/ to compare with, so no edit of yours remains in effect."
    sources = project_files.list_source_files()
    for name, source in (sources | {"Snakefile": _get_snakefile_template()}).items():
        if read_text(path := project_directory / name) not in (None, read_text(source)):
            yield f"The previous {name} is {back_up_file(path)}."
        project_files.copy_file(source, path)
    rules_directory = project_directory / RULES_DIRECTORY
    backup_directory = shutil.move(rules_directory, project_files.find_backup_path(rules_directory))
    yield f"The previous {RULES_DIRECTORY} is {backup_directory}."


def _convert_copied_files(conversion: Conversion) -> None:
    sources = project_files.list_source_files()
    for name, source in sources.items():
        current, edited = read_text(source) or "", conversion.read_project_file(name)
        conversion.changes[name] = current
        if name not in conversion.originals and edited not in (None, current):
            conversion.backup_messages[name] = ["This version's file of that name replaces yours."]
        elif name in conversion.backup_messages and edited is not None:
            text, conflicts = apply_edits(name, conversion.originals[name], edited, current)
            conversion.changes[name] = text
            if conflicts:
                conversion.add_message(
                    name,
                    "These edits conflict with this version, and are not in effect: "
                    f"{', '.join(conflicts)}.",
                )
    for name in conversion.originals.keys() - {*sources, "Snakefile"}:
        if name not in conversion.backup_messages:
            conversion.changes[name] = None
        elif not conversion.is_packaged_rule_file(name):
            conversion.add_message(name, "This version no longer uses the file.")


def _convert_rule_file(conversion: Conversion, name: str) -> None:
    """Move the statements that the user added to a new file. Other edits cannot be kept."""
    conversion.changes[name] = None
    if name not in conversion.backup_messages:
        return
    original_statements = _parse(name, conversion.originals[name])[0]
    statements = _parse(name, conversion.read_project_file(name))[0]
    original_labels = {statement.label for statement in original_statements}
    added = [statement for statement in statements if statement.label not in original_labels]
    kept = [statement for statement in statements if statement.label in original_labels]
    differences = {(s.label, s.tokens) for s in kept} ^ {
        (s.label, s.tokens) for s in original_statements
    }
    if added:
        added_name = name.replace(".smk", "_custom.smk")
        text = "".join(s.comments + s.code for s in added).lstrip("\n")
        while conversion.read_project_file(added_name) not in (None, text):
            added_name = added_name.replace(".smk", "_2.smk")
        conversion.changes[added_name], conversion.added_rule_files[name] = text, added_name
        labels = ", ".join(f"`{statement.label}`" for statement in added)
        conversion.add_message(
            name, f"You added {labels}, now in {added_name}, which runs after the packaged rules."
        )
    if differences:
        labels = ", ".join(sorted({f"`{label}`" for label, _ in differences}))
        conversion.add_message(
            name,
            f"Your edits to {labels} are not in effect, because the rules now come from the "
            "package. Set resources and threads in a profile; for anything else, add a rule.",
        )
    if not added and not differences:
        conversion.add_message(name, "You edited only comments or layout.")


def _convert_snakefile(conversion: Conversion) -> None:
    template = read_text(_get_snakefile_template()) or ""
    if project_files.includes_packaged_rules(conversion.directory):  # after an interruption
        return
    source = conversion.read_project_file("Snakefile") or conversion.originals["Snakefile"]
    statements, trailing_comments = _parse("Snakefile", source)
    paths = [statement.included_path for statement in statements]
    indices = [index for index, path in enumerate(paths) if conversion.is_packaged_rule_file(path)]
    if FRESHNESS_NAME not in paths or len(indices) < 2:
        conversion.add_message(
            "Snakefile",
            "Its include statements are not recognised, so your edits are not in effect.",
        )
        statements, trailing_comments = _parse("Snakefile", conversion.originals["Snakefile"])
    else:
        _report_include_changes(conversion, statements, indices)

    packaged_code = [s.code for s in _parse("Snakefile", template)[0] if _loads_package(s)]
    *preamble, freshness_include = packaged_code
    added_includes = {
        name: f'include: "{path}"\n' for name, path in conversion.added_rule_files.items()
    }
    freshness_include += added_includes.pop(FRESHNESS_NAME, "")
    pipeline_include, parts = "\n\n".join(preamble) + "".join(added_includes.values()), []
    for statement in statements:
        code = statement.code
        if statement.included_path == FRESHNESS_NAME:
            code = freshness_include
        elif conversion.is_packaged_rule_file(statement.included_path):
            code, pipeline_include = pipeline_include, ""
        parts += [statement.comments, code]
    is_customised = "Snakefile" in conversion.backup_messages or conversion.added_rule_files
    converted = "".join([*parts, trailing_comments])
    conversion.changes["Snakefile"] = converted if is_customised else template


def _report_include_changes(
    conversion: Conversion, statements: list[Statement], include_indices: list[int]
) -> None:
    def list_packaged_includes(statements: list[Statement]) -> set[str]:
        return {path for s in statements if (path := s.included_path) in conversion.originals}

    original_statements = _parse("Snakefile", conversion.originals["Snakefile"])[0]
    if removed := list_packaged_includes(original_statements) - list_packaged_includes(statements):
        conversion.add_message(
            "Snakefile",
            f"You removed the include of {', '.join(sorted(removed))}, which is not in effect: "
            "the package includes all its rules.",
        )
    if moved := [
        f"`{statement.label}`"
        for statement in statements[include_indices[0] : include_indices[-2]]
        if not conversion.is_packaged_rule_file(statement.included_path)
    ]:
        conversion.add_message(
            "Snakefile",
            f"Your {', '.join(moved)} now runs after all packaged rules, "
            "and cannot change a name that they use.",
        )


def _find_removed_globals(conversion: Conversion) -> Iterator[str]:
    """Loading the Snakefile does not find a name that only an input function refers to."""
    names = {"Snakefile", *conversion.added_rule_files.values()} | {
        str(path.relative_to(conversion.directory))
        for pattern in ("*.smk", "rules/**/*.smk", "workflow/**/*.smk")
        for path in conversion.directory.glob(pattern)
    }
    user_sources = {
        name: conversion.changes.get(name) or conversion.read_project_file(name) for name in names
    }
    user_statements = {
        name: _parse(name, source)[0]
        for name, source in sorted(user_sources.items())
        if not conversion.is_packaged_rule_file(name)
    }
    removed_names: set[str] = set()
    for name in filter(conversion.is_packaged_rule_file, conversion.originals):
        for statement in _parse(name, conversion.originals[name])[0]:
            removed_names |= statement.list_defined_names()
    packaged_paths = project_files.WORKFLOW_DIRECTORY.rglob("*.smk")
    packaged_statements = [_parse(path.name, read_text(path))[0] for path in packaged_paths]
    for statements in *packaged_statements, *user_statements.values():
        for statement in statements:
            removed_names -= statement.list_defined_names()
    for name, statements in user_statements.items():
        if used := removed_names & {n for s in statements for n in s.list_referenced_names()}:
            yield (
                f"{name} uses {', '.join(sorted(used))}, which the packaged rules no longer "
                "define. Import or define what you need."
            )


def _loads_package(statement: Statement) -> bool:
    """True for the template's import, its WORKFLOW assignment and its includes."""
    return statement.tokens[0] in ("import", "WORKFLOW", "include")


def _get_snakefile_template() -> Path:
    return project_files.TEMPLATE_DIRECTORY / "Snakefile"


def _parse(name: str, source: str | None) -> tuple[list[Statement], str]:
    try:
        return split_statements(source or "")
    except (SyntaxError, tokenize.TokenError, UnicodeError) as error:
        raise InputError(f"Cannot parse {name}: {error}. No file was changed.") from None
