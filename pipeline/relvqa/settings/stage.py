"""Types shared by the dataset, model family and region source registries."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Protocol

from pydantic import AfterValidator, Field
from pydantic_core import PydanticKnownError

if TYPE_CHECKING:
    from relvqa.settings.params import Params

type Files = dict[str, Any]  # a job's input name -> a path, or a list of paths


class RawData(Protocol):
    """Resolves raw data paths for a registry entry. A group is a directory such as vqa2 or vg."""

    params: "Params"
    directories: dict[str, Path]  # by group

    def locate(self, group: str, name: str) -> Path:
        """Return the path of a file or directory, extracted or inside its archive."""

    def resolve_setting(self, key: str) -> Path:
        """Return the path configured by `key`, such as data.own_images."""

    def locate_genome_images(self) -> list[Path]: ...

    def exists(self, path: Path) -> bool:
        """Return whether the path exists, or existed in the project's clone source."""

    def is_available(self, path: Path) -> bool:
        """Return whether the path exists, or will be generated or downloaded."""


class Stage(NamedTuple):
    """A job that a registry entry contributes to the workflow."""

    function: str  # module:name, called with the inputs, outputs and arguments as keywords
    list_inputs: Callable[..., Files] = lambda *_: {}
    # Takes the RawData. A value may be a function of the wildcards, as in `call`.
    get_arguments: Callable[[RawData], dict[str, Any]] = lambda raw: {}
    mem_mb: int = 2000


def make_name_type(list_names: Callable[[], Collection[str]]) -> Any:
    """Return a string type that, like a Literal, accepts only the current keys of a registry."""

    def check_name(name: str) -> str:
        if name not in list_names():
            *others, last = map(repr, list_names())
            raise PydanticKnownError(
                "literal_error", {"expected": f"{', '.join(others)} or {last}"}
            )
        return name

    def add_choices(schema: dict[str, Any]) -> None:
        schema["enum"] = list(list_names())

    return Annotated[str, AfterValidator(check_name), Field(json_schema_extra=add_choices)]
