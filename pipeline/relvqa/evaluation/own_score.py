"""Accuracy on the user's own data: each accepted answer scores its stored credit."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from relvqa.evaluation.scorer import Scorer


class OwnScorer(Scorer):
    def __init__(self, questions: pa.Table) -> None:
        super().__init__(questions, np.ones(len(questions), bool))
        pairs = zip(
            self.get_scored_column("accepted"), self.get_scored_column("credits"), strict=True
        )
        self._credits = [dict(zip(*pair, strict=True)) for pair in pairs]

    def compute_scores(self, answers: Sequence[str]) -> np.ndarray:
        pairs = zip(answers, self._credits, strict=True)
        return np.array([credits.get(answer, 0) for answer, credits in pairs], float)
