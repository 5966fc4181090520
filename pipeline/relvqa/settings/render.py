"""Render settings as a params.yaml with each description as a comment."""

import io
import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML

from relvqa.settings.params import Params

COMMENT_COLUMN = 32


def render_params(params: Params) -> str:
    return "\n".join(_render_lines(params, "")).lstrip() + "\n"


def _render_lines(section: BaseModel, indent: str) -> Iterator[str]:
    values = section.model_dump()
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if not indent:
            yield ""
        if isinstance(value, BaseModel):
            yield f"{indent}{name}:"
            yield from _render_lines(value, indent + "  ")
            continue
        setting = f"{indent}{name}: {format_inline_yaml(values[name])}"
        if len(setting) < COMMENT_COLUMN:
            yield f"{setting:<{COMMENT_COLUMN}}# {field.description}"
        else:
            yield from (f"{indent}# {field.description}", setting)


def format_inline_yaml(value: Any) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = True, 10_000
    yaml.representer.sort_base_mapping_type_on_output = False
    buffer = io.StringIO()
    yaml.dump(json.loads(json.dumps(value)), buffer)  # the JSON round trip prevents YAML anchors
    return buffer.getvalue().removesuffix("...\n").strip()
