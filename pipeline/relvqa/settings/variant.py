"""A variant: everything that determines a trained model, except its data and its seed."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import SerializeAsAny, ValidationInfo, field_validator, model_validator

from relvqa.settings.families import (
    Architecture,
    Family,
    ModelInputs,
    get_built_in_variants,
    get_family,
)
from relvqa.settings.model import TrainSettings
from relvqa.settings.section import Section
from relvqa.settings.stage import make_name_type

if TYPE_CHECKING:
    BuiltInName = str
    FamilySettings = Any
else:
    BuiltInName = make_name_type(get_built_in_variants)
    FamilySettings = SerializeAsAny[Section]


class VariantChanges(Section):
    """`model` and `train` override the family's sections: for `han`, han and han_train."""

    like: BuiltInName
    model: dict[str, Any] = {}
    train: dict[str, Any] = {}

    @model_validator(mode="after")
    def _check_implicit_attention(self) -> Self:
        if self.like == "imp" and self.model.get("attention") is False:
            raise ValueError("imp has no graph to convolve over, so model.attention must be true")
        return self


class Variant(Section):
    like: BuiltInName
    architecture: Architecture = "features"
    model: FamilySettings
    train: TrainSettings

    @property
    def family(self) -> Family:
        return get_family(self.like, self.architecture)

    def list_inputs(self) -> ModelInputs:
        return self.family.list_inputs(self.like, self.model)

    def list_code(self) -> list[str]:
        """Return the `module:name` of each builder, which import analysis cannot discover."""
        components = self.family.list_components(self.like, self.model)
        names = self.family.builder, self.family.initializer, *(c.builder for c in components)
        return [name for name in names if name]

    def reset_unused_settings(self) -> Self:
        """Return an equivalent variant, with constants for the settings that it does not read."""
        unused = self.family.get_unused_settings(self.like, self.model)
        return self.model_copy(update={"model": self.model.model_copy(update=unused)})

    @field_validator("model", mode="plain")
    @classmethod
    def _validate_model(cls, value: Any, info: ValidationInfo) -> Any:
        if not {"like", "architecture"} <= info.data.keys():  # already reported as invalid
            return value
        family = get_family(info.data["like"], info.data["architecture"])
        return family.settings.model_validate(value)
