"""Runs a model on an image, and formats its replies."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from relvqa import load
from relvqa.cli.export import get_export_path, update_export
from relvqa.errors import InputError
from relvqa.explain.text import UNPRINTABLE_PATTERN
from relvqa.inference.input_validation import check_questions, read_image
from relvqa.inference.manifest import Manifest
from relvqa.inference.reply import Reply
from relvqa.io.storage import write_atomically


def ask_model(
    image: Path,
    questions: list[str],
    export_directory: Path | None,
    top: int,
    as_json: bool,
    explain: Path | None,
) -> str:
    """Return the text to print. Arguments are validated before the slow PyTorch import."""
    check_questions(questions)
    rgb_image = read_image(image)
    figures = get_figure_paths(explain, len(questions), image) if explain else []
    gc.disable()  # loading makes a million objects and little garbage
    model = load(export_directory or _prepare_project_export())
    gc.enable()  # without gc.freeze(), after which nanobind extensions report leaks at exit
    replies = model(rgb_image, questions, top, explain=bool(explain))
    for path, reply in zip(figures, replies, strict=False):
        assert reply.explanation
        with write_atomically(path) as temporary_path:
            reply.explanation.save(temporary_path, "PNG")
    return (
        format_json(model.manifest, replies, figures) if as_json else format_text(replies, figures)
    )


def _prepare_project_export() -> Path:
    export_directory = get_export_path()
    with ThreadPoolExecutor() as pool:  # each takes seconds, so run them concurrently
        future = pool.submit(update_export, export_directory)
        import_module("relvqa.inference.model")
    future.result()
    return export_directory


def get_figure_paths(explain: Path, count: int, image: Path) -> list[Path]:
    if explain.suffix.lower() != ".png" or explain.is_dir():
        raise InputError(f"--explain writes a PNG file, so it cannot write {explain}.")
    numbered = [explain.with_stem(f"{explain.stem}-{n + 1}") for n in range(count)]
    paths = numbered if count > 1 else [explain]
    if image.resolve() in map(Path.resolve, paths):
        raise InputError(f"--explain would overwrite the image {image}.")
    return paths


def format_json(manifest: Manifest, replies: list[Reply], figures: list[Path]) -> str:
    records = [
        {
            "question": reply.question,
            "answers": [answer._asdict() for answer in reply.answers],
            "notes": reply.notes,
            "weights": reply.weights,
            "explanation": str(figures[number]) if figures else None,
        }
        for number, reply in enumerate(replies)
    ]
    metadata = manifest.model_dump(
        include={"name", "dataset", "data", "pretrained_models", "weights"}
    )
    metadata["calibrated"] = manifest.calibration is not None
    return json.dumps({"model": metadata, "replies": records}, indent=2)


def format_text(replies: list[Reply], figures: list[Path]) -> str:
    """Notes that hold for every question come once, at the end."""
    shared = [note for note in replies[0].notes if all(note in r.notes for r in replies)]
    lines = []
    for number, reply in enumerate(replies):
        lines.append(reply.question)
        lines += (f"  {answer.confidence:6.1%}  {answer.text}" for answer in reply.answers)
        lines += (f"  Note: {note}" for note in reply.notes if note not in shared)
        lines += [f"  Explained in {figures[number]}", ""] if figures else [""]
    lines += (f"Note: {note}" for note in shared)
    return "\n".join(map(_escape_unprintable, lines)).rstrip()


def _escape_unprintable(text: str) -> str:
    """Answers come from training data, and a terminal would interpret their control characters."""
    return UNPRINTABLE_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)
