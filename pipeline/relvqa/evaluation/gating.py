"""Ensemble weights that depend on the question: a softmax regression on its words.

This is a mixture of frozen experts. It is fitted on each member's top answers to each holdout
question, so its memory does not grow with the number of answers.

Q questions, M members, A answers, F features (a constant, then the words), T a member's top
answers, K the candidates of all members together.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relvqa.datasets.vocabulary import (
    TOKENIZER_VERSION,
    TokenizerVersion,
    sort_by_frequency,
    split_texts,
)
from relvqa.settings.section import Section

if TYPE_CHECKING:  # SciPy is slow to import, and `ask` checks its arguments first
    from scipy.sparse import csr_array

MAX_WORD_COUNT = 256
MIN_OCCURRENCES = 20
TOP_ANSWER_COUNT = 3
PRIOR_STD = 0.3  # of the Gaussian prior on each parameter, which shrinks the weights toward equal
# Of the power mean. At 1, one high probability dominates the mean; near 0, one low probability.
EXPONENT = 0.25
SHARPNESS = 10  # of the softmax that replaces the ensemble's argmax in the loss
SCORE_SMOOTHING = 0.01  # bounds the loss of a question that no weights can answer


class Gate(Section):
    """A question's weights are softmax(biases + the offsets of its distinct words)."""

    biases: list[float]  # in the order of the members, like each word's offsets
    offsets: dict[str, list[float]]
    tokenizer_version: TokenizerVersion

    def compute_weights(self, questions: pa.Array) -> np.ndarray:
        features_QF = encode_questions(questions, list(self.offsets), self.tokenizer_version)
        return _compute_softmax(features_QF @ np.array([self.biases, *self.offsets.values()]))


class Candidates(NamedTuple):
    """Each member's top answers, with their scores and every member's probability of them."""

    answers_QMT: np.ndarray
    scores_QMT: np.ndarray
    probabilities_QMTM: np.ndarray

    def select_members(self, subset: list[int]) -> Candidates:
        answers, scores, probabilities = (array[:, subset] for array in self)
        return Candidates(answers, scores, probabilities[..., subset])


def find_candidates(probabilities_MQA: np.ndarray, targets_QA: np.ndarray) -> Candidates:
    remaining_MQA, ranked = probabilities_MQA.copy(), []
    for _ in range(TOP_ANSWER_COUNT):  # several times faster than argpartition
        ranked.append(remaining_MQA.argmax(axis=2, keepdims=True))
        np.put_along_axis(remaining_MQA, ranked[-1], -1, axis=2)
    answers_QMT = np.concatenate(ranked, axis=2).swapaxes(0, 1)
    index = np.arange(len(targets_QA))[:, None, None], answers_QMT
    return Candidates(answers_QMT, targets_QA[index], probabilities_MQA.transpose(1, 2, 0)[index])


def select_words(questions: pa.Array) -> list[str]:
    """Return the most frequent words. In a small holdout, few occur `MIN_OCCURRENCES` times."""
    _, tokens = split_texts(questions)
    return sort_by_frequency(tokens.to_pylist(), MIN_OCCURRENCES)[:MAX_WORD_COUNT]


def encode_questions(
    questions: pa.Array, words: list[str], version: TokenizerVersion = TOKENIZER_VERSION
) -> csr_array:
    """Return binary features: a constant, then whether the question contains each of `words`."""
    from scipy.sparse import csr_array

    rows, tokens = split_texts(questions, version)
    columns = pc.index_in(tokens, pa.array(words, pa.string())).fill_null(-1).to_numpy() + 1
    # Other words map to the constant's column, which is set for every question anyway.
    rows = np.append(rows, np.arange(len(questions)))
    columns = np.append(columns, np.zeros(len(questions), int))
    shape = len(questions), 1 + len(words)
    return csr_array((np.ones(len(rows)), (rows, columns)), shape).sign()


def fit_gate(features_QF: csr_array, words: list[str], candidates: Candidates) -> Gate:
    """Maximize the log prior plus the sum over questions of the log of the smoothed score."""
    from scipy.optimize import minimize

    question_count, member_count, _ = candidates.answers_QMT.shape
    answers_QK = candidates.answers_QMT.reshape(question_count, -1)
    scores_QK = candidates.scores_QMT.reshape(answers_QK.shape)
    logits_QKM = (
        SHARPNESS * candidates.probabilities_QMTM.reshape(*answers_QK.shape, -1) ** EXPONENT
    )
    is_repeated_QK = np.tril(answers_QK[:, :, None] == answers_QK[:, None], -1).any(axis=2)
    mask_QK = np.where(is_repeated_QK, -np.inf, 0)

    def compute_loss(standardized: np.ndarray) -> tuple[float, np.ndarray]:
        parameters_FM = PRIOR_STD * standardized.reshape(-1, member_count)
        weights_QM = _compute_softmax(features_QF @ parameters_FM)
        choices_QK = _compute_softmax(np.einsum("qkm,qm->qk", logits_QKM, weights_QM) + mask_QK)
        smoothed_Q1 = np.vecdot(choices_QK, scores_QK)[:, None] + SCORE_SMOOTHING
        loss = standardized @ standardized / 2 - np.log(smoothed_Q1).sum()
        # Backpropagate through the two softmaxes.
        gradient_QK = choices_QK * (1 - (scores_QK + SCORE_SMOOTHING) / smoothed_Q1)
        gradient_QM = np.einsum("qk,qkm->qm", gradient_QK, logits_QKM)
        gradient_QM = weights_QM * (gradient_QM - np.vecdot(weights_QM, gradient_QM)[:, None])
        return loss, PRIOR_STD * (features_QF.T @ gradient_QM).ravel() + standardized

    start = np.zeros(features_QF.shape[1] * member_count)
    solution = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-5})
    biases, *offsets = (PRIOR_STD * solution.x.reshape(-1, member_count)).round(3).tolist()
    offsets_by_word = dict(zip(words, offsets, strict=True))
    return Gate(biases=biases, offsets=offsets_by_word, tokenizer_version=TOKENIZER_VERSION)


def _compute_softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)
