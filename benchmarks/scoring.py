"""Throughput of VQA scoring, in the pipeline's job and through `relvqa score`.

The job reads Parquet tables, and also computes a confidence interval. The command, like the
official evaluator, reads the JSON files.
"""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import BenchmarkConfig, Result, measure_seconds

from relvqa.datasets.answers import normalize_answer
from relvqa.datasets.vqa2 import read_predictions, read_vqa2
from relvqa.evaluation.results import score_model
from relvqa.io.files import write_table

QUESTION_COUNTS = {"small": 60_586, "large": 214_354}  # the second is VQA v2's val
# These reproduce VQA v2's fraction of unanimous questions, and its long tail of answers.
UNANIMOUS_FRACTION, DISAGREEMENT_RATE, ZIPF_EXPONENT = 0.35, 0.4, 1.2
ANSWER_TEMPLATES = ["a{}", "b{}", "c{}", "two {}", "The t-{}."]
RUN_COUNT = 3


def run_benchmark(config: BenchmarkConfig) -> Iterator[Result]:
    question_count = QUESTION_COUNTS[config.size]
    with tempfile.TemporaryDirectory() as directory:
        files = [
            Path(directory, f"{kind}.json") for kind in ("annotations", "questions", "predictions")
        ]
        write_official_files(files, question_count, np.random.default_rng(config.seed))
        yield from measure_scoring_rates(config, files, Path(directory))


def measure_scoring_rates(
    config: BenchmarkConfig, files: list[Path], directory: Path
) -> Iterator[Result]:
    annotations, questions, predictions = files
    table, answers, result = (directory / name for name in ("table", "answers", "result"))
    read_vqa2(questions, table, annotations)
    ids, predicted = zip(*read_predictions(predictions), strict=True)
    answer_column = pa.table({"model": predicted}).to_struct_array()
    write_table(answers, pa.table({"question_id": ids, "answers": answer_column}), "answers")
    command = ["relvqa", "score", f"--annotations={annotations}", f"--predictions={predictions}"]

    def run_job() -> None:
        normalize_answer.cache_clear()  # a job starts with none
        score_model(table, [answers], result, "vqa2", [0], {})

    functions: dict[str, Callable[[], object]] = {
        "in the pipeline": run_job,
        "with `relvqa score`": lambda: subprocess.check_output(command),
    }
    official_rate = config.run_peer("scoring", *files)
    for mode, function in functions.items():
        rate = len(ids) / float(np.median([measure_seconds(function) for _ in range(RUN_COUNT)]))
        yield Result(
            f"Scoring {len(ids)} questions {mode}", rate, "questions/s", "official", official_rate
        )


def write_official_files(files: list[Path], question_count: int, rng: np.random.Generator) -> None:
    """Include every field of the real files, since parsing unused fields also takes time."""
    ranks = rng.zipf(ZIPF_EXPONENT, (question_count, 12))  # consensus, ten annotators, prediction
    is_independent = (rng.random(ranks.shape) < DISAGREEMENT_RATE) & (
        rng.random((question_count, 1)) > UNANIMOUS_FRACTION
    )
    annotations, questions, predictions = [], [], []
    for question_id, row in enumerate(np.where(is_independent, ranks, ranks[:, :1]).tolist()):
        consensus, *human_answers, predicted = (
            ANSWER_TEMPLATES[n % len(ANSWER_TEMPLATES)].format(n) for n in row
        )
        ids = {"question_id": question_id, "image_id": question_id // 5}
        types = {"question_type": f"type {question_id % 65}", "answer_type": "other"}
        answers = [
            {"answer": answer, "answer_confidence": "yes", "answer_id": answer_id}
            for answer_id, answer in enumerate(human_answers, 1)
        ]
        annotations.append(ids | types | {"multiple_choice_answer": consensus, "answers": answers})
        questions.append(ids | {"question": "What is on the small table?"})
        predictions.append({"question_id": question_id, "answer": predicted})
    metadata = dict.fromkeys(["info", "task_type", "data_type", "data_subtype", "license"], "")
    documents = (
        metadata | {"annotations": annotations},
        metadata | {"questions": questions},
        predictions,
    )
    for path, document in zip(files, documents, strict=True):
        path.write_text(json.dumps(document))
