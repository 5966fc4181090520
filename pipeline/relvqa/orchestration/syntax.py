"""Summarizes a module's syntax tree as digests and references, in plain JSON.

Comments, docstrings and formatting do not affect a digest.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from typing import Literal, TypedDict

from relvqa.io.digests import digest_value

CODE_REFERENCE = re.compile(r"[\w.]+:[\w.]+")
TYPE_CHECKING_TESTS = "TYPE_CHECKING", "typing.TYPE_CHECKING"
FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef


class ModuleSummary(TypedDict):
    """A reference is "module:name", and its name is empty for a whole module."""

    digest: str
    imports: list[str]
    eager_imports: list[str]  # those outside functions, which importing the module executes
    has_code_table: bool  # whether a table's entries name relvqa's code


class Definition(TypedDict):
    """One top-level statement of a settings module, or one entry of a table."""

    kind: Literal["logic", "constant", "type"]
    names: list[str]  # empty for a statement that only has side effects
    selectors: list[str]  # of a table entry: its key, and the code that it is the first to name
    digest: str | None  # None if there is nothing to execute, as in an import
    references: list[str]
    field_types: list[str]  # references from the annotations of pydantic fields


def summarize_module(source: bytes, package: str) -> ModuleSummary:
    """`package` is the base of relative imports."""
    try:
        tree = _parse_without_docstrings(source)
    except SyntaxError:  # the job reports it, with a traceback
        return summarize_module(b"", package) | {"digest": digest_value(source.hex())}
    entries = (entry for node in tree.body for entry in _get_table_entries(node).values())
    named_code = (reference for entry in entries for reference in _find_code_references(entry))
    return {
        "digest": _digest_tree(tree),
        "imports": _list_imports(tree, package),
        "eager_imports": _list_imports(tree, package, skipped=FUNCTIONS),
        "has_code_table": any(reference.startswith("relvqa.") for reference in named_code),
    }


def list_definitions(source: bytes, module: str, package: str) -> list[Definition]:
    """Omits pydantic's field declarations: a job's key has the values of the fields instead."""

    def create_definition(node: ast.AST, names: list[str]) -> Definition:
        return {
            "kind": "constant",
            "names": names,
            "selectors": [],
            "digest": _digest_tree(node),
            "references": _list_uses([node], module) + _list_imports(node, package),
            "field_types": [],
        }

    definitions: list[Definition] = []
    for node in _iterate_children(_parse_without_docstrings(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, reference in _iterate_bindings(node, package):
                names = [] if name == "*" else [name]
                definitions += [
                    create_definition(node, names) | {"digest": None, "references": [reference]}
                ]
        elif isinstance(node, FUNCTIONS):
            definitions += [create_definition(node, [node.name]) | {"kind": "logic"}]
        elif isinstance(node, ast.ClassDef):
            field_types = _list_uses(_remove_fields(node), module)
            definition = create_definition(node, [node.name]) | {
                "kind": "logic",
                "field_types": field_types,
            }
            definitions += [definition if node.body else definition | {"digest": None}]
        elif entries := _get_table_entries(node):
            names, named_code = _list_bound_names(node), set[str]()
            for key, entry in entries.items():
                code = _find_code_references(entry) - named_code
                named_code |= code
                definitions += [
                    create_definition(entry, names) | {"selectors": [key, *sorted(code)]}
                ]
        elif _is_type_alias(node):
            definitions += [create_definition(node, _list_bound_names(node)) | {"kind": "type"}]
        else:
            definitions += [create_definition(node, _list_bound_names(node))]
    return definitions


def _digest_tree(node: ast.AST) -> str:
    return digest_value(ast.unparse(node))


def _parse_without_docstrings(source: bytes) -> ast.Module:
    tree = ast.parse(source)
    for node in _iterate_statements(tree):
        has_body = isinstance(node, (ast.Module, ast.ClassDef, *FUNCTIONS))
        if has_body and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return tree


def _iterate_children(node: ast.AST) -> Iterator[ast.AST]:
    """Skips expressions, which are most of the nodes, and what only a type checker reads."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If) and ast.unparse(child.test) in TYPE_CHECKING_TESTS:
            yield from child.orelse
        elif not isinstance(child, ast.expr):
            yield child


def _iterate_statements(node: ast.AST, skipped: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    yield node
    for child in _iterate_children(node):
        if not isinstance(child, skipped):
            yield from _iterate_statements(child, skipped)


def _list_imports(node: ast.AST, package: str, skipped: tuple[type, ...] = ()) -> list[str]:
    statements = _iterate_statements(node, skipped)
    return [reference for s in statements for _, reference in _iterate_bindings(s, package)]


def _iterate_bindings(node: ast.AST, package: str) -> Iterator[tuple[str, str]]:
    """Yield each name that an import statement binds, and its reference."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield alias.asname or alias.name.partition(".")[0], f"{alias.name}:"
    elif isinstance(node, ast.ImportFrom):
        with suppress(ImportError):  # a relative import beyond the top-level package
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield alias.asname or alias.name, f"{module}:{alias.name.strip('*')}"


def _list_uses(nodes: Iterable[ast.AST], module: str) -> list[str]:
    names = {n.id for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name)}
    return [f"{module}:{name}" for name in sorted(names)]


def _list_bound_names(node: ast.AST) -> list[str]:
    """Empty unless `node` is an assignment to names, so any other statement always counts."""
    if isinstance(node, ast.Assign):
        targets = node.targets
    elif isinstance(node, ast.AnnAssign):
        targets = [node.target]
    elif isinstance(node, ast.TypeAlias):
        targets = [node.name]
    else:
        return []
    return [
        name.id for target in targets for name in ast.walk(target) if isinstance(name, ast.Name)
    ]


def _remove_fields(node: ast.ClassDef) -> list[ast.expr]:
    """Return their annotations. A dataclass or NamedTuple keeps its fields, as constants."""
    if node.decorator_list or any(ast.unparse(base).endswith("NamedTuple") for base in node.bases):
        return []
    fields = [
        child
        for child in node.body
        if isinstance(child, ast.AnnAssign)
        and "ClassVar" not in ast.unparse(child.annotation)
        and not ast.unparse(child.target).startswith("_")
    ]
    node.body = [child for child in node.body if child not in fields]
    return [field.annotation for field in fields]


def _is_type_alias(node: ast.AST) -> bool:
    value = getattr(node, "value", None)
    is_subscript = isinstance(value, ast.Subscript)
    return isinstance(node, ast.TypeAlias) or (
        is_subscript and ast.unparse(value).startswith(("Literal[", "Annotated["))  # type: ignore[arg-type]
    )


def _get_table_entries(node: ast.AST) -> dict[str, ast.expr]:
    """A table is a dict literal from strings to class instances or to "module:name" strings."""
    if not isinstance(table := getattr(node, "value", None), ast.Dict):
        return {}
    entries = {
        key.value: value
        for key, value in zip(table.keys, table.values, strict=True)
        if isinstance(key, ast.Constant) and isinstance(key.value, str) and _is_table_entry(value)
    }
    return entries if len(entries) == len(table.keys) else {}


def _is_table_entry(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id[0].isupper():
        return True
    return bool(_find_code_references(node))


def _find_code_references(node: ast.expr) -> set[str]:
    constants = (str(child.value) for child in ast.walk(node) if isinstance(child, ast.Constant))
    return set(filter(CODE_REFERENCE.fullmatch, constants))
