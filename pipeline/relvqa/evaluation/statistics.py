"""Confidence intervals and significance tests for scores and their differences.

N seeds, S scored questions, I images.
"""

import numpy as np
from scipy.stats import bootstrap, sem, t, ttest_ind_from_stats

from relvqa.evaluation.scorer import to_percent

RESAMPLE_COUNT = 2000


def compute_confidence_interval(
    scores_NS: np.ndarray, image_ids: list[str], minimum: float = 0
) -> list[float] | None:
    """Return the mean's 95% interval in percentage points. Scores range from `minimum` to 1.

    An image's questions are not independent, so the bootstrap resamples images. With several seeds,
    the half-width of Student's interval over their means is added to each side in quadrature.
    """
    _, image_indices_S = np.unique(image_ids, return_inverse=True)
    totals_I, counts_I = (
        np.bincount(image_indices_S, scores_NS.mean(axis=0)),
        np.bincount(image_indices_S),
    )
    if len(counts_I) < 2:
        return None
    resampled = bootstrap(
        (totals_I, counts_I),
        lambda totals, counts, axis: totals.sum(axis) / counts.sum(axis),
        paired=True,
        n_resamples=RESAMPLE_COUNT,
        batch=100,
        method="percentile",
        rng=0,
    )
    low, high = resampled.confidence_interval
    if len(means_N := scores_NS.mean(axis=1)) > 1:
        mean, seed_margin = means_N.mean(), t.ppf(0.975, len(means_N) - 1) * sem(means_N)
        low = max(minimum, mean - np.hypot(mean - low, seed_margin))
        high = min(1, mean + np.hypot(high - mean, seed_margin))
    return [to_percent(low), to_percent(high)]


def compute_seed_deviation(scores_NS: np.ndarray) -> float | None:
    """Return the sample standard deviation of the seeds' accuracies, in percentage points."""
    return to_percent(scores_NS.mean(axis=1).std(ddof=1)) if len(scores_NS) > 1 else None


def compute_p_value(scores_NS: np.ndarray, others_NS: np.ndarray) -> float | None:
    """Welch's two-sided t-test between two models' seeds. None if neither has any variance."""
    samples = [scores.mean(axis=1) for scores in (scores_NS, others_NS)]
    if not any(np.ptp(sample) for sample in samples):
        return None
    moments = [value for s in samples for value in (s.mean(), s.std(ddof=1), len(s))]
    return float(f"{ttest_ind_from_stats(*moments, equal_var=False).pvalue:.2g}")


def compare_scores(scores_NS: np.ndarray, others_NS: np.ndarray, image_ids: list[str]) -> dict:
    """Return the first model's gain over the second, on the same questions."""
    gains_NS = scores_NS - others_NS
    return {
        "gain": to_percent(gains_NS),
        "interval": compute_confidence_interval(gains_NS, image_ids, minimum=-1),
        "p": compute_p_value(scores_NS, others_NS),
    }
