"""Beta calibration (Kull et al., 2017): maps an answer's probability to its expected score.

Temperature scaling would keep the sum at 1, but a question may have several accepted answers, or
none in the answer vocabulary.

M members, Q questions, A answers, T a question's top answers.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa

from relvqa.evaluation.mixture import mix_probabilities, read_with_targets
from relvqa.evaluation.weighting import Weighting
from relvqa.inference.manifest import Calibration

CALIBRATION_TOP_K = 5
IDENTITY_PARAMETERS = np.array([1.0, 1.0, 0.0])
# Stored predictions are float16, which cannot resolve values outside this range.
MIN_PROBABILITY, MAX_PROBABILITY = 1e-6, 1 - 5e-4


def compute_confidences(probabilities: np.ndarray, calibration: Calibration | None) -> np.ndarray:
    if calibration is None:
        return probabilities
    return _compute_sigmoid(
        _build_features(probabilities) @ [calibration.a, calibration.b, calibration.c]
    )


def collect_top_answers(
    predictions: list[Path], weighting: Weighting, examples: pa.Table
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ensemble's probabilities of each question's top answers, and their scores."""
    probabilities, scores = [], []
    members = list(weighting.weights)
    for batch, probabilities_MQA, targets_QA in read_with_targets(predictions, members, examples):
        weights_QM = weighting.compute_weights(batch["question"].combine_chunks())
        mixed_QA = mix_probabilities(weights_QM, probabilities_MQA, weighting.exponent)
        top_QT = (-mixed_QA).argsort(axis=1)[:, :CALIBRATION_TOP_K]
        probabilities.append(np.take_along_axis(mixed_QA, top_QT, axis=1))
        scores.append(np.take_along_axis(targets_QA, top_QT, axis=1))
    return np.concatenate(probabilities), np.concatenate(scores)


def fit_calibration(probabilities_QT: np.ndarray, scores_QT: np.ndarray) -> Calibration:
    """Minimize cross-entropy. A unit Gaussian prior prevents overconfidence on a small holdout."""
    from scipy.optimize import minimize  # slow to import, and not needed for inference

    features, scores = _build_features(probabilities_QT.ravel()), scores_QT.ravel()

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits, shift = features @ parameters, parameters - IDENTITY_PARAMETERS
        loss = (np.logaddexp(0, logits) - scores * logits).sum() + shift @ shift / 2
        return loss, (_compute_sigmoid(logits) - scores) @ features + shift

    # Nonnegative a and b keep the mapping monotonic.
    bounds = [(0, None), (0, None), (None, None)]
    a, b, c = minimize(compute_loss, IDENTITY_PARAMETERS, jac=True, bounds=bounds).x
    return Calibration(a=a, b=b, c=c, questions=len(scores_QT))


def _build_features(probabilities: np.ndarray) -> np.ndarray:
    clipped = probabilities.astype(float).clip(MIN_PROBABILITY, MAX_PROBABILITY)
    return np.stack([np.log(clipped), -np.log1p(-clipped), np.ones_like(clipped)], axis=-1)


def _compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
