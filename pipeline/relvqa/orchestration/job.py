"""One call of one function, and its cache key."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from relvqa.io.digests import digest_path, digest_value
from relvqa.orchestration.code_digest import digest_code
from relvqa.orchestration.recipes import Recipe, get_recipe_path

Files = dict[str, str | list[str]]


def map_files[T](function: Callable[[str], T], files: Files) -> dict[str, T | list[T]]:
    return {
        name: function(paths) if isinstance(paths, str) else [function(path) for path in paths]
        for name, paths in files.items()
    }


def flatten_files(files: Files) -> list[str]:
    return [p for paths in files.values() for p in ([paths] if isinstance(paths, str) else paths)]


def iterate_strings(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string in a JSON value, after the name of the field that holds it."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from iterate_strings(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from iterate_strings(item, name)


@dataclass(frozen=True)
class Job:
    """`inputs`, `outputs`, `settings` and `context` become the function's keyword arguments."""

    function: str  # module:name
    inputs: Files
    outputs: Files
    settings: dict[str, Any]
    context: dict[str, Any]  # locations and hardware settings; not in the key
    code: list[str] = field(default_factory=list)  # in the key only
    depends_on: Any = None  # in the key only

    @property
    def name(self) -> str:
        return flatten_files(self.outputs)[0]

    @property
    def recipe_path(self) -> Path:
        return get_recipe_path(self.name)

    def compute_key(self, digest_input: Callable[[Path], str] = digest_path) -> str:
        """The key changes with the code, the settings and the content of the inputs."""
        references = [self.function, *sorted({*self.code})]
        values = [self.settings, self.depends_on]
        code = digest_code(references, {text for _, text in iterate_strings(values)})
        inputs = map_files(lambda path: digest_input(Path(path)), self.inputs)
        return digest_value([references, code, values, inputs, self.outputs])

    def read_valid_recipe(self) -> Recipe | None:
        """Return the outputs' recipe, or None if an output is missing or was modified."""
        recipe = Recipe.read(self.recipe_path)
        is_complete = recipe and recipe.outputs.keys() == {*flatten_files(self.outputs)}
        return recipe if recipe and is_complete and recipe.matches_outputs() else None
