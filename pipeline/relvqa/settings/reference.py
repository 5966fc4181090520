"""Writes the reference page: `python -m relvqa.settings.reference >docs/settings.md`."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from relvqa.settings.params import Params
from relvqa.settings.render import format_inline_yaml

INTRODUCTION = """# Settings

Every key of `params.yaml`, with the value that it takes when left out. A
[preset](data.md#settings) changes some of them.

This page is written by `python -m relvqa.settings.reference >docs/settings.md`.
"""
TYPES = {
    "boolean": "`true` or `false`",
    "integer": "whole number",
    "null": "`null`",
    "number": "number",
    "object": "mapping",
    "string": "text",
}
BOUNDS = {
    "minimum": "from",
    "exclusiveMinimum": "above",
    "maximum": "up to",
    "exclusiveMaximum": "below",
    "multipleOf": "in steps of",
}


def render_reference() -> str:
    return "\n".join([INTRODUCTION, *_tables(Params(), [])])


def _tables(section: BaseModel, path: list[str]) -> Iterator[str]:
    schemas, defaults = section.model_json_schema()["properties"], section.model_dump()
    inner = {name: value for name, value in section if isinstance(value, BaseModel)}
    yield f"## `{'.'.join(path)}`\n" if path else "## At the top\n"
    yield "| Setting | Default | Takes | Meaning |\n| --- | --- | --- | --- |"
    for name, schema in schemas.items():
        if name not in inner:
            default = format_inline_yaml(defaults[name])
            yield f"| `{name}` | `{default}` | {_allowed(schema)} | {schema['description']} |"
    yield ""
    for name, value in inner.items():
        yield from _tables(value, [*path, name])


def _allowed(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return ", or ".join(map(_allowed, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema["type"] == "array":
        return f"list ({_allowed(schema['items'])})"
    bounds = (f"{words} {schema[key]:,}" for key, words in BOUNDS.items() if key in schema)
    return ", ".join([TYPES[schema["type"]], *bounds])


if __name__ == "__main__":
    print(render_reference(), end="")
