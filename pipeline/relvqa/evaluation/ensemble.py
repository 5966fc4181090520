"""Writes and reads the answers of an ensemble, and of every subset of its members.

M members, Q questions, A answers, S subsets.
"""

from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from relvqa.datasets.predictions import ROWS_PER_READ, read_answer_vocabulary
from relvqa.evaluation.mixture import find_best_answers, read_probabilities
from relvqa.evaluation.weighting import fit_weightings
from relvqa.io.files import read_table, write_batches
from relvqa.settings.params import WeightRule

ROWS_PER_CHUNK = 128 * ROWS_PER_READ  # a multiple, so that no batch spans two chunks


def combine_models(
    predictions: list[Path],
    answers: Path,
    members: list[str],
    weights: WeightRule,
    holdout: Path | None = None,
    holdout_predictions: list[Path] | None = None,
    questions: Path | None = None,
) -> None:
    """Each subset has a column named like "imp+sem". Only a gate reads `questions`."""
    indices = range(len(members))
    subsets = [list(subset) for size in indices for subset in combinations(indices, size + 1)]
    names = ["+".join(members[index] for index in subset) for subset in subsets]
    vocabulary = pa.array(read_answer_vocabulary(predictions))
    weightings = fit_weightings(weights, members, subsets, holdout, holdout_predictions)
    full_weighting = weightings[-1]  # its exponent is that of every subset with several members
    question_ids = read_table(predictions[0], "predictions", ["question_id"])["question_id"]
    if full_weighting.gate:
        assert questions
        table = read_table(questions, "questions", ["question_id", "question"])
        texts = table["question"].take(pc.index_in(question_ids, table["question_id"]))
    else:
        texts = pa.chunked_array([pa.nulls(len(question_ids))])
    batches = read_probabilities(predictions, members)

    def answer_chunk(start: int) -> pa.Table:
        chunk = texts.slice(start, ROWS_PER_CHUNK).combine_chunks()
        weights_SQM = np.zeros((len(subsets), len(chunk), len(members)), "f4")
        for weights_QM, subset, weighting in zip(weights_SQM, subsets, weightings, strict=True):
            weights_QM[:, subset] = weighting.compute_weights(chunk)
        best_SQ, row = np.zeros(weights_SQM.shape[:2], int), 0
        while row < len(chunk):
            batch_ids, probabilities_MQA = next(batches)
            rows = slice(row, row := row + len(batch_ids))
            best_SQ[:, rows] = find_best_answers(
                weights_SQM[:, rows], probabilities_MQA, full_weighting.exponent
            )
        subset_answers = pa.StructArray.from_arrays(list(map(vocabulary.take, best_SQ)), names)
        return pa.table(
            {"question_id": question_ids.slice(start, ROWS_PER_CHUNK), "answers": subset_answers}
        )

    # A split may be empty, and still needs one chunk for its schema.
    chunks = map(answer_chunk, range(0, max(1, len(texts)), ROWS_PER_CHUNK))
    method = "fixed" if isinstance(weights, dict) else weights
    write_batches(answers, chunks, "answers", weighting=method, **full_weighting.model_dump())


def read_subset_names(answers: Path) -> list[str]:
    """The full ensemble is last."""
    return pq.read_schema(answers).field("answers").type.names


def read_subset(answers: Path, name: str) -> pa.ChunkedArray:
    [column] = read_table(answers, "answers", [f"answers.{name}"])["answers"].flatten()
    return column
