"""Scores a model as the mean over its seeds, and compares models on the same questions.

N seeds, S scored questions.
"""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relvqa.errors import InputError
from relvqa.evaluation.caveats import Labels, read_bad_images
from relvqa.evaluation.ensemble import read_subset, read_subset_names
from relvqa.evaluation.scorer import Scorer, to_percent
from relvqa.evaluation.statistics import (
    compare_scores,
    compute_confidence_interval,
    compute_seed_deviation,
)
from relvqa.io.files import read_table, read_table_header, write_document
from relvqa.settings.datasets import SOURCES


def create_scorer(source: str, questions: Path, choices: Path | None = None) -> Scorer:
    if not len(table := read_table(questions, "questions")):
        raise InputError(f"The split {questions.stem} has no questions.")
    return resolve_name(SOURCES[source].scorer)(table, **({"choices": choices} if choices else {}))


def read_answers(path: Path, scorer: Scorer) -> dict[str, list[str]]:
    """Return the answers of each subset of the members. The full ensemble is last."""
    return _read_subsets(path, scorer, read_subset_names(path))


def _read_ensemble_answers(path: Path, scorer: Scorer) -> list[str]:
    [predicted] = _read_subsets(path, scorer, read_subset_names(path)[-1:]).values()
    return predicted


def _read_subsets(path: Path, scorer: Scorer, names: list[str]) -> dict[str, list[str]]:
    ids = read_table(path, "answers", ["question_id"])["question_id"]
    order = pc.index_in(scorer.questions["question_id"], ids)
    return {name: _intern_strings(read_subset(path, name).take(order)) for name in names}


def _intern_strings(column: pa.ChunkedArray) -> list[str]:
    """Convert to a list in which equal strings share one object, to save memory."""
    encoded = column.combine_chunks().dictionary_encode()
    return np.array(encoded.dictionary.to_pylist(), object)[encoded.indices.to_numpy()].tolist()


def read_answers_by_model(
    answers: list[Path], models: list[str], scorer: Scorer
) -> Iterator[tuple[str, list[list[str]]]]:
    """Yield each model's answers per seed. `answers` is ordered by model, then by seed."""
    paths_by_model = batched(answers, len(answers) // len(models), strict=True)
    for model, paths in zip(models, paths_by_model, strict=True):
        yield model, [_read_ensemble_answers(path, scorer) for path in paths]


def score_model(
    questions: Path,
    answers: list[Path],
    result: Path,
    source: str,
    seeds: list[int],
    labels: Labels,
    choices: Path | None = None,
    bad_images: list[Path] | None = None,
) -> None:
    """`labels` are copied into the result: the model, the data and any caveats."""
    scorer = create_scorer(source, questions, choices)
    scores: dict[str, list[np.ndarray]] = {}
    runs = []
    for path in answers:
        for name, predicted in read_answers(path, scorer).items():
            scores.setdefault(name, []).append(scorer.compute_scores(predicted))
        runs.append(predicted)
    scores_NS = np.array([*scores.values()][-1])  # of the full ensemble
    summary = {**labels, **scorer.summarize(scores_NS.mean(axis=0)), **scorer.compute_metrics(runs)}
    summary["by_seed"] = dict(zip(seeds, map(to_percent, scores_NS), strict=True))
    summary["deviation"] = compute_seed_deviation(scores_NS)
    summary["interval"] = compute_confidence_interval(
        scores_NS, scorer.get_scored_column("image_id")
    )
    if len(scores) > 1:
        headers = [read_table_header(path, "answers") for path in answers]
        weights = [header["weights"] for header in headers]
        accuracies = {name: to_percent(values) for name, values in scores.items()}
        summary |= {
            "members": {name: value for name, value in accuracies.items() if "+" not in name},
            "combinations": {name: value for name, value in accuracies.items() if "+" in name},
            "weighting": headers[0].get("weighting"),  # version 1 did not record it
            "weights": {
                name: round(float(np.mean([w[name] for w in weights])), 4) for name in weights[0]
            },
        }
    summary |= read_table_header(questions, "questions").get("overlap", {})
    summary["bad_images"] = read_bad_images(bad_images or [])
    write_document(result, "result", **summary)


def compare_models(
    questions: Path,
    answers: list[Path],
    gains: Path,
    source: str,
    models: list[str],
    labels: Labels,
    ablations: Sequence[tuple[str, str]] = (),
) -> None:
    """Write each model's gain over the first of `models`, and that of each pair in `ablations`."""
    scorer = create_scorer(source, questions)
    runs = read_answers_by_model(answers, models, scorer)
    scores = {name: np.array(list(map(scorer.compute_scores, seeds))) for name, seeds in runs}

    def compute_gain(model: str, reference: str) -> dict[str, Any]:
        image_ids = scorer.get_scored_column("image_id")
        return compare_scores(scores[model], scores[reference], image_ids)

    write_document(
        gains,
        "result",
        **labels,
        over=models[0],
        gains={name: compute_gain(name, models[0]) for name in models[1:]},
        ablations=[{"model": a, "over": b, **compute_gain(a, b)} for a, b in ablations],
    )
