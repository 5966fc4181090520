"""Scores a predictions file against a data set's official annotations."""

from pathlib import Path
from typing import Any

from relvqa.datasets import gqa, vqa2
from relvqa.datasets.question_ids import check_ids_covered, index_by_question_id
from relvqa.errors import InputError
from relvqa.evaluation.gqa_score import GqaScorer
from relvqa.evaluation.scorer import Scorer
from relvqa.evaluation.vqa_score import VqaScorer


def score_files(
    annotations: Path,
    predictions: Path,
    per_question: bool,
    dataset: str = "vqa2",
    choices: Path | None = None,
) -> dict[str, Any]:
    scorer: Scorer
    if dataset == "gqa":
        scorer = GqaScorer(gqa.read_question_table(annotations), choices)
    elif choices:
        raise InputError("Only GQA has choices. Add --dataset gqa.")
    else:
        scorer = VqaScorer(vqa2.build_annotation_table(vqa2.read_annotations(annotations).values()))
    read_predictions = gqa.read_predictions if dataset == "gqa" else vqa2.read_predictions
    predicted = index_by_question_id(read_predictions(predictions), predictions)
    question_ids = scorer.questions["question_id"].to_pylist()
    check_ids_covered(question_ids, annotations, predicted, predictions)
    answers = [predicted[question_id] for question_id in question_ids]
    scores_S = scorer.compute_scores(answers)
    summary = scorer.summarize(scores_S) | scorer.compute_metrics([answers])
    summary["ignored_predictions"] = len(predicted) - len(
        question_ids
    )  # for questions without annotations
    if per_question:
        percentages = (100 * scores_S).round(2).tolist()
        summary["by_question"] = dict(
            zip(scorer.get_scored_column("question_id"), percentages, strict=True)
        )
    return summary
