"""Right and wrong answers of each model, each with a panel of its attention."""

import base64
import io
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from relvqa.datasets.partitioning import get_shard_index, hash_to_unit_interval
from relvqa.evaluation.results import create_scorer, read_answers_by_model
from relvqa.evaluation.scorer import Scorer
from relvqa.explain.attention import explain_question
from relvqa.explain.members import Member
from relvqa.explain.panel import draw_panel
from relvqa.io.files import read_table, write_document
from relvqa.models.serialization import load_model_directory
from relvqa.report.table import MAX_QUESTION_TYPES
from relvqa.training.inputs import InputStores

MAX_CARD_COUNT = 96
MIN_CORRECT_CREDIT = 0.5  # in VQA, two of ten annotators gave that answer
PLACEHOLDER_IMAGE = Image.new("RGB", (4, 3), "#dfe3e8")


def explain_answers(
    sample: Path,
    thumbnails: Path,
    gallery: Path,
    source: str,
    member_names: list[str],
    shard_count: int,
    models: list[Path],
    answers: list[Path],
    **stores: Path | list[Path],
) -> None:
    """`stores` are the files of each model's `InputStores`, under names like "regions_imp"."""
    scorer = create_scorer(source, sample)
    jpegs = dict(zip(*read_table(thumbnails, "images").to_pydict().values(), strict=True))
    cards = []
    runs = read_answers_by_model(answers, member_names, scorer) if member_names else ()
    for model_directory, (name, [predicted]) in zip(models, runs, strict=True):
        if not (
            selected := list(choose_answers(scorer, predicted, MAX_CARD_COUNT // len(member_names)))
        ):
            continue
        member = Member(
            *load_model_directory(model_directory),
            _open_stores(stores, name, selected, shard_count),
        )
        cards += [
            {"model": name, **row, **_render_explanation(member, row, jpegs)} for row in selected
        ]
    cards.sort(key=lambda card: hash_to_unit_interval(card["question_id"], "gallery"))
    write_document(gallery, "result", cards=cards, has_pictures=bool(jpegs))


def choose_answers(
    scorer: Scorer, predicted: list[str], max_count: int
) -> Iterator[dict[str, Any]]:
    """Yield equally many right and wrong answers per type, in one order for all models."""
    has_few_types = len({*scorer.get_scored_column("question_type")}) <= MAX_QUESTION_TYPES
    column_names = ["question_id", "image_id", "question", "answer"]
    columns = {name: scorer.get_scored_column(name) for name in column_names} | {
        "type": scorer.get_scored_column("question_type" if has_few_types else "answer_type"),
        "given": [predicted[row] for row in scorer.is_scored_N.nonzero()[0]],
        "credit": scorer.compute_scores(predicted).tolist(),
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    group_limit, counts = (
        max(1, max_count // (2 * len({*columns["type"]}) or 1)),
        Counter[tuple[str, str]](),
    )
    for row in sorted(rows, key=lambda row: hash_to_unit_interval(row["question_id"], "gallery")):
        group = row["type"], "right" if row["credit"] >= MIN_CORRECT_CREDIT else "wrong"
        if counts[group] < group_limit and counts.total() < max_count:
            counts[group] += 1
            yield row | {"outcome": group[1]}


def _open_stores(
    stores: dict[str, Any], model: str, selected: list[dict[str, Any]], shard_count: int
) -> InputStores:
    """Open only the shards of the selected questions and their images."""
    files: dict[str, Any] = {}
    for key, paths in stores.items():
        store_name, _, owner = key.partition("_")
        if owner == model:
            shard_key = "question" if store_name == "parses" else "image_id"
            needed = {get_shard_index(row[shard_key], shard_count) for row in selected}
            files[store_name] = (
                [p for p in paths if int(p.stem) in needed] if isinstance(paths, list) else paths
            )
    return InputStores(**files)


def _render_explanation(
    member: Member, row: dict[str, Any], jpegs: dict[str, bytes]
) -> dict[str, Any]:
    explanation, file = explain_question(member, row["image_id"], row["question"]), io.BytesIO()
    jpeg = jpegs.get(row["image_id"])
    image = Image.open(io.BytesIO(jpeg)) if jpeg else PLACEHOLDER_IMAGE
    panel = draw_panel(image, explanation.boxes, explanation.arrows)
    panel.save(file, "WEBP", quality=80, method=1)
    webp = base64.b64encode(file.getvalue()).decode()
    return {"title": explanation.title, "lines": explanation.format_lines(), "webp": webp}
