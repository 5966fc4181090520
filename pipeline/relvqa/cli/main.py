"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import json
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from relvqa.errors import InputError

app = typer.Typer(
    help="Relation-aware visual question answering. Snakemake runs the pipeline itself.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Preset(StrEnum):
    demo = "demo"
    sample = "sample"
    detr = "detr"
    paper = "paper"


class Dataset(StrEnum):
    vqa2 = "vqa2"
    gqa = "gqa"


@app.command()
def init(
    directory: Annotated[Path, typer.Argument(help="A new directory, or a project to switch.")],
    preset: Annotated[Preset, typer.Option(help="The settings to start from.")] = Preset.demo,
    data: Annotated[Path | None, typer.Option(help="Contains vqa2/, gqa/ and vg/.")] = None,
    questions: Annotated[Path | None, typer.Option(help="Your own CSV or JSON Lines file.")] = None,
    images: Annotated[Path | None, typer.Option(help="The directory of its images.")] = None,
    glove: Annotated[Path | None, typer.Option(help="Word vectors, instead of spaCy's.")] = None,
) -> None:
    """Create a project directory, with Git and DVC set up."""
    from relvqa.cli.project import build_preset_params, create_project

    settings = build_preset_params(preset, data, questions, images, glove)
    for line in create_project(directory, preset, settings):
        print(line)


@app.command()
def upgrade() -> None:
    """Bring this project's workflow up to the installed relvqa, keeping settings and edits."""
    from relvqa.cli.project import upgrade_project

    for line in upgrade_project(Path()):
        print(line)


@app.command()
def check() -> None:
    """Find what is missing or wrong in this project's settings and data, before a long run."""
    from relvqa.cli.project import check_project

    for line in check_project():
        print(line, flush=True)


@app.command()
def score(
    annotations: Annotated[
        Path, typer.Option(help="VQA's annotations or GQA's questions, as JSON or its zip.")
    ],
    predictions: Annotated[Path, typer.Option(help="A JSON list, as the test server takes it.")],
    dataset: Annotated[Dataset, typer.Option(help="Whose files and metrics.")] = Dataset.vqa2,
    choices: Annotated[Path | None, typer.Option(help="GQA's valid and plausible answers.")] = None,
    per_question: Annotated[bool, typer.Option(help="Add each question's score.")] = False,
) -> None:
    """Print the official scores, and the accuracy of normalised answers, as JSON."""
    from relvqa.evaluation.score_files import score_files

    scores = score_files(annotations, predictions, per_question, dataset, choices)
    print(json.dumps(scores, indent=2))


@app.command()
def ask(
    image: Annotated[Path, typer.Argument(help="An image file.")],
    questions: Annotated[list[str], typer.Argument(help="One or more, each in quotes.")],
    model: Annotated[
        Path | None, typer.Option(help="An export to use instead of this project's ensemble.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Answers to show for each question.")] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    explain: Annotated[
        Path | None, typer.Option(help="Draw the attention in this PNG file; several are numbered.")
    ] = None,
) -> None:
    """Answer questions about an image."""
    from relvqa.cli.ask import ask_model

    print(ask_model(image, questions, model, top, as_json, explain))


@app.command()
def export(
    directory: Annotated[
        Path | None, typer.Argument(help="A new directory; by default, like vqa2_all.")
    ] = None,
    name: Annotated[str, typer.Option(help="all, regat, a variant, or several as a+b.")] = "all",
    dataset: Annotated[
        str | None, typer.Option(help="Its training data set; by default, data.dataset.")
    ] = None,
) -> None:
    """Write a trained model as one directory, for inference outside this project."""
    from relvqa.cli.export import copy_export

    quoted_path = shlex.quote(str(copy_export(directory, name, dataset)))
    print(f'Exported. Try:\n  relvqa ask --model {quoted_path} IMAGE "QUESTION"')


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
