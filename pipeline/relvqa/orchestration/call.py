"""The helpers with which a rule names its function and its arguments."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from relvqa.orchestration.code_digest import check_modules_exist
from relvqa.orchestration.job import Files, Job
from relvqa.settings.compute import ComputeSettings


@dataclass(eq=False)
class Call:
    """A rule's `job` parameter, which expands to the job as JSON."""

    function: str
    arguments: dict[str, Any]
    code: Any
    depends_on: Any
    get_job: Callable[[dict[str, str]], Job] | None = None  # the adapter binds it to the rule

    def __call__(self, wildcards: Any) -> str:
        assert self.get_job, "The Snakefile must include freshness.smk."
        return json.dumps(asdict(self.get_job(dict(wildcards.items()))))

    def create_job(self, wildcards: Any, inputs: Files, outputs: Files) -> Job:
        def evaluate(value: Any) -> Any:
            return value(wildcards) if callable(value) else value

        values = {name: evaluate(value) for name, value in self.arguments.items()}
        context = {name: value for name, value in values.items() if _is_context(value)}
        settings = {name: value for name, value in values.items() if name not in context}
        code = [code] if isinstance(code := evaluate(self.code), str) else list(code)
        check_modules_exist(code)
        return Job(
            self.function,
            inputs,
            outputs,
            to_jsonable_python(settings),
            to_jsonable_python(context),
            code,
            to_jsonable_python(evaluate(self.depends_on)),
        )


def call(function: str, *, code: Any = (), depends_on: Any = None, **arguments: Any) -> Call:
    """Call `function`, "module:name", with the rule's named inputs and outputs and `arguments`.

    Any keyword's value may be a function of the wildcards. Arguments are part of the cache key,
    except for Paths and ComputeSettings. Two keywords are part of the key and are not passed on:

    - `code` lists "module" or "module:name" strings for what the function loads by name.
    - `depends_on` is any further value that affects the result, such as a compute setting.
    """
    return Call(function, arguments, code, depends_on)


def escape_template(text: str | Path) -> str:
    """Make `text` a literal part of a `shell` or `conda` directive, which Snakemake formats."""
    return str(text).replace("{", "{{").replace("}", "}}")


def _is_context(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, Path | ComputeSettings)
