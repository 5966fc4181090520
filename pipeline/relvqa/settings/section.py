"""The base class and common field types of the params.yaml sections."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

Precision = Annotated[
    Literal["auto", "float32", "bfloat16"],
    Field(description="auto is bfloat16 if the hardware supports it, else float32."),
]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Section(BaseModel, extra="forbid", frozen=True, strict=True, allow_inf_nan=False):
    """Rejects unknown keys and values of the wrong type. Defaults are the papers' values."""
