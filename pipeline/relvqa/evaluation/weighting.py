"""Fits an ensemble's weights. Results, exports and `ask` all use them.

M members, Q questions, A answers, G points of the grid.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from relvqa.evaluation.gating import (
    EXPONENT,
    Candidates,
    Gate,
    encode_questions,
    find_candidates,
    fit_gate,
    select_words,
)
from relvqa.evaluation.mixture import find_best_answers, read_with_targets
from relvqa.io.files import read_table
from relvqa.settings.params import WeightRule

GRID_STEP_COUNT = 10
Batches = Iterable[tuple[pa.Table, np.ndarray, np.ndarray]]  # from `read_with_targets`

# It is also a directory name in an export. The variants of the papers' tables contain a dot.
MemberName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]*$")]


class Weighting(BaseModel, frozen=True):
    weights: dict[MemberName, float]  # with a gate, only a summary: its mean over the holdout
    gate: Gate | None = None
    exponent: float = 1  # of the power mean of the members' probabilities

    def compute_weights(self, questions: pa.Array) -> np.ndarray:
        """Return a row of member weights for each question. Each row sums to 1."""
        if self.gate:
            return self.gate.compute_weights(questions)
        return np.tile(list(self.weights.values()), (len(questions), 1))


def fit_weightings(
    rule: WeightRule,
    members: list[str],
    subsets: list[list[int]],
    holdout: Path | None,
    holdout_predictions: list[Path] | None,
) -> list[Weighting]:
    """Fit one weighting for each subset of indices into `members`. Fixed ones need no holdout."""
    if isinstance(rule, dict):
        return [
            _normalize_weights({members[i]: rule[members[i]] for i in subset}) for subset in subsets
        ]
    assert holdout
    assert holdout_predictions
    batches = read_with_targets(holdout_predictions, members, read_table(holdout, "examples"))
    return list({"gated": _fit_gates, "paper": _search_grid}[rule](batches, members, subsets))


def _normalize_weights(weights: dict[str, float]) -> Weighting:
    total = sum(weights.values())
    return Weighting(weights={member: weight / total for member, weight in weights.items()})


def _fit_gates(
    batches: Batches, members: list[str], subsets: list[list[int]]
) -> Iterator[Weighting]:
    texts, batch_candidates = [], []
    for examples, probabilities_MQA, targets_QA in batches:
        texts += examples["question"].chunks
        batch_candidates.append(find_candidates(probabilities_MQA, targets_QA))
    questions = pa.concat_arrays(texts)
    candidates = Candidates(*map(np.concatenate, zip(*batch_candidates, strict=True)))
    words = select_words(questions)
    features_QF = encode_questions(questions, words)
    for subset in subsets:
        names = [members[index] for index in subset]
        if len(names) == 1:
            yield _normalize_weights({names[0]: 1})
            continue
        gate = fit_gate(features_QF, words, candidates.select_members(subset))
        means = dict(zip(names, gate.compute_weights(questions).mean(axis=0), strict=True))
        yield Weighting(weights=means, gate=gate, exponent=EXPONENT)


def _search_grid(
    batches: Batches, members: list[str], subsets: list[list[int]]
) -> Iterator[Weighting]:
    """Yield each subset's best constant weights on the grid. Ties go to the lowest variance."""
    steps = product(range(GRID_STEP_COUNT + 1), repeat=len(members))
    grid = sorted((row for row in steps if sum(row) == GRID_STEP_COUNT), key=np.var)
    grid_GM, totals_G = np.array(grid) / GRID_STEP_COUNT, np.zeros(len(grid))
    for _, probabilities_MQA, targets_QA in batches:
        best_GQ = find_best_answers(grid_GM, probabilities_MQA)
        totals_G += targets_QA[np.arange(len(targets_QA)), best_GQ].sum(axis=1, dtype=float)
    for subset in subsets:
        uses_others_G = np.delete(grid_GM, subset, axis=1).any(axis=1)
        best_M = grid_GM[np.where(uses_others_G, -1, totals_G.round(3)).argmax()]
        yield Weighting(weights={members[index]: best_M[index] for index in subset})
