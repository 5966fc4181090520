"""Digests the code that a job can reach, without importing it and regardless of its location.

That is relvqa, the packages that the job names, and their imports that are not in site-packages.
A module counts as a whole, except in `relvqa.settings` and in a module of relvqa with a table of
"module:name" strings, where only the definitions and table entries in use count.
"""

import importlib.util
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from relvqa.errors import InputError
from relvqa.io.digests import digest_value, get_or_compute
from relvqa.orchestration import syntax

PACKAGE, SETTINGS_PREFIX = "relvqa", "relvqa.settings."
PACKAGE_DIRECTORY = Path(__file__).parents[1]
PROJECT_SOURCE_DIRECTORY = "pipeline"
PARSER_VERSION = sys.version.encode() + Path(syntax.__file__).read_bytes()


def digest_code(references: Collection[str], values: Collection[str] = ()) -> str:
    """Digest `references`, each "module" or "module:name", and all that they import.

    An entry of a table counts only if its key is among the job's `values`, or if
    it is the table's first entry to name one of `references`. So a new entry changes no digest.
    """
    roots = frozenset(reference.partition(":")[0] for reference in references)
    selection: frozenset[str] = frozenset()
    while True:  # so that jobs which select the same entries share one traversal
        digest, selectors = _traverse(roots, selection)
        if (matches := selectors.intersection([*references, *values])) == selection:
            return digest
        selection = matches


def check_modules_exist(references: Iterable[str]) -> None:
    for reference in references:
        if not _find_source(reference.partition(":")[0]):
            raise InputError(f"code={reference!r} names no Python module that a job can import.")


@cache
def _traverse(roots: frozenset[str], selection: frozenset[str]) -> tuple[str, frozenset[str]]:
    """Return the digest, and the selectors of the entries of all tables that were reached."""
    traversal = _Traversal({PACKAGE, *map(_get_top_level, roots)}, selection)
    for module in roots:
        traversal.visit(f"{module}:")
    return digest_value(sorted(traversal.digests)), frozenset(traversal.selectors)


class _Traversal:
    def __init__(self, named_packages: set[str], selection: frozenset[str]) -> None:
        self._named_packages, self._selection = named_packages, selection
        self._visited: set[tuple[str, str, bool]] = set()
        self.digests: set[tuple[str, str]] = set()
        self.selectors: set[str] = set()

    def visit(self, reference: str, is_type: bool = False) -> None:
        """`is_type` is for a reference from a type annotation, whose constants do not count."""
        module, _, name = reference.partition(":")
        top_level = _get_top_level(module)
        if top_level not in self._named_packages and not _is_local(top_level):
            return
        if name and _find_source(f"{module}.{name}"):
            module, name = f"{module}.{name}", ""
        if _is_declarative(module):
            self._visit_definitions(module, name, is_type)
        else:
            self._visit_module(module, is_parent=False)

    def _visit_module(self, module: str, is_parent: bool) -> None:
        """Importing a module runs its parent packages, but not the imports in their functions."""
        if not module or not self._mark_visited(module, "", is_parent):
            return
        self._visit_module(module.rpartition(".")[0], is_parent=True)
        if _find_source(module):
            summary = _summarize_module(module)
            self.digests.add((module, summary["digest"]))
            self._visit_all(module, summary["eager_imports" if is_parent else "imports"])

    def _visit_definitions(self, module: str, name: str, is_type: bool) -> None:
        if not self._mark_visited(module, name, is_type):
            return
        self._visit_module(module.rpartition(".")[0], is_parent=True)
        for definition in _list_definitions(module):
            names, kind = definition["names"], definition["kind"]
            if name and names and name not in names:
                continue
            self.selectors.update(selectors := definition["selectors"])
            if selectors and self._selection.isdisjoint(selectors):
                continue
            is_declaration = kind == "type" or (kind == "constant" and is_type and bool(names))
            if definition["digest"] and not is_declaration:
                self.digests.add((f"{module}:{names}:{selectors[:1]}", definition["digest"]))
            self._visit_all(module, definition["references"], is_declaration)
            self._visit_all(module, definition["field_types"], is_type=True)

    def _visit_all(self, importer: str, references: list[str], is_type: bool = False) -> None:
        # How relvqa's dependencies are installed, such as an editable Detectron2, is not in a key.
        is_relvqa_module = _get_top_level(importer) == PACKAGE
        for reference in references:
            if not is_relvqa_module or _get_top_level(reference) == PACKAGE:
                self.visit(reference, is_type)

    def _mark_visited(self, module: str, name: str, mode: bool) -> bool:
        """Return False if it was visited before."""
        is_new = (module, name, mode) not in self._visited
        self._visited.add((module, name, mode))
        return is_new


@cache
def _is_declarative(module: str) -> bool:
    if _get_top_level(module) != PACKAGE or not _find_source(module):
        return False
    return module.startswith(SETTINGS_PREFIX) or _summarize_module(module)["has_code_table"]


@cache
def _get_top_level(reference: str) -> str:
    return reference.partition(":")[0].partition(".")[0]


@cache
def _find_locations(top_level: str) -> list[Path]:
    """Return a module's file or a package's directories, using a job's search path."""
    if top_level == PACKAGE:
        return [PACKAGE_DIRECTORY]
    search_path = [str(Path.cwd()), *sys.path, str(Path.cwd() / PROJECT_SOURCE_DIRECTORY)]
    with suppress(ValueError):  # an empty name, or `__main__`
        # The second call finds the editable installs that use an import hook.
        spec = PathFinder.find_spec(top_level, search_path) or importlib.util.find_spec(top_level)
        if spec:
            return [Path(p) for p in spec.submodule_search_locations or [spec.origin or ""]]
    return []


@cache
def _is_local(top_level: str) -> bool:
    return top_level not in sys.stdlib_module_names and any(
        {"site-packages", "dist-packages"}.isdisjoint(location.parts)
        for location in _find_locations(top_level)
    )


@cache
def _find_source(module: str) -> Path | None:
    top_level, *parts = module.split(".")
    for location in _find_locations(top_level):
        path = location.joinpath(*parts)
        for source in path / "__init__.py", Path(f"{path}.py") if parts else path:
            if source.is_file():
                return source
    return None


@cache
def _summarize_module(module: str) -> syntax.ModuleSummary:
    return _parse_once(module, "summary", syntax.summarize_module)


@cache
def _list_definitions(module: str) -> list[syntax.Definition]:
    return _parse_once(
        module, "definitions", lambda text, package: syntax.list_definitions(text, module, package)
    )


def _parse_once[T](module: str, kind: str, parse: Callable[[bytes, str], T]) -> T:
    source = _find_source(module)
    assert source
    package = module if source.name == "__init__.py" else module.rpartition(".")[0]
    text = source.read_bytes()
    state = b"\0".join([PARSER_VERSION, package.encode(), text])
    return get_or_compute(Path(module), f"module_{kind}", state, lambda: parse(text, package))
