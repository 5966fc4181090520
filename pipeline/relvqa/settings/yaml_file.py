"""Read a user's YAML file in bounded time and memory."""

import reprlib
import textwrap
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from relvqa.errors import InputError

MAX_FILE_BYTES = 200_000  # ten times a params.yaml with all its comments
MAX_DEPTH = 20
MAX_MESSAGE_LENGTH = 1000
DEPTH_PROBLEM = f"lists and mappings are nested more than {MAX_DEPTH} levels deep"
# ruamel.yaml propagates these for malformed scalars, keys, escapes and directives.
CONVERSION_ERRORS = (ArithmeticError, AssertionError, LookupError, TypeError, ValueError)


def read_yaml(path: Path) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.max_depth = _CheckedConstructor, MAX_DEPTH
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} exceeds the limit of {MAX_FILE_BYTES:,} bytes.")
        return yaml.load(path)
    except MarkedYAMLError as error:
        problem = DEPTH_PROBLEM if isinstance(error, MaxDepthExceededError) else error.problem
        message = f"{path}, line {error.problem_mark.line + 1}: {problem}"
    except (OSError, YAMLError, *CONVERSION_ERRORS) as error:
        message = f"Cannot read {path}: {error}"
    raise InputError(shorten_message(message))


def shorten_message(message: str) -> str:
    """Limit a message that quotes the user's keys or values to one line."""
    return textwrap.shorten(message, MAX_MESSAGE_LENGTH, placeholder=" ...")


def format_value(value: Any) -> str:
    """Return a `repr` of bounded length."""
    return reprlib.Repr(maxlevel=2, maxlist=4, maxstring=80, maxother=80).repr(value)


class _CheckedConstructor(SafeConstructor):
    def construct_document(self, node: Node) -> Any:
        _check_expanded_size(node)
        return super().construct_document(node)

    def construct_object(self, node: Node, deep: bool = False) -> Any:
        if not isinstance(node, ScalarNode):
            return super().construct_object(node, deep)
        try:
            value = super().construct_object(node, deep)
        except CONVERSION_ERRORS:
            problem = f"is not a valid {str(node.tag).rpartition(':')[2]}; if it is text, quote it"
        else:
            if isinstance(value, int) and value.bit_length() > 64:
                problem = "exceeds 64 bits; if it is text, quote it"
            elif isinstance(value, str) and "\0" in value:
                problem = "contains a null character"
            else:
                return value
        raise _create_error(node, f"{format_value(node.value)} {problem}")


def _check_expanded_size(root: Node) -> None:
    """Aliases share nodes, so the parsed graph is small even where the values are not."""
    size, stack = 0, [(root, 1)]
    while stack:
        node, depth = stack.pop()
        size += 1
        if isinstance(node, ScalarNode):
            size += len(node.value)
        else:
            is_mapping = isinstance(node, MappingNode)
            children = [item for pair in node.value for item in pair] if is_mapping else node.value
            stack += [(child, depth + 1) for child in children]
        if depth > MAX_DEPTH:
            raise _create_error(node, DEPTH_PROBLEM)
        if size > 2 * MAX_FILE_BYTES:
            raise _create_error(node, f"aliases expand to over {2 * MAX_FILE_BYTES:,} characters")


def _create_error(node: Node, problem: str) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
