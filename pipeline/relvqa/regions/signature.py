"""Distinguishes extractors of imported features by the statistics of their feature channels.

Feature files do not identify their extractor, but a channel's mean activation varies little between
image sets and is uncorrelated between networks. C sampled channels, R regions, F feature width.
"""

import base64
from typing import Self

import numpy as np

SEPARATOR = ":"  # in a fingerprint, between the digest and the optional signature
MAX_CHANNEL_COUNT = 256
MIN_IMAGE_COUNT = 12  # in both sets together; fewer give no usable variance
# Distances are in units of the variance between images. Bottom-up features of Visual Genome and of
# GQA are 0.02 apart, and over 0.6 once the channels of one are permuted.
MAX_DISTANCE = 0.2
SAMPLING_MARGIN = 4  # times the distance that sampling alone is expected to cause
MAX_CHANNEL_DISTANCE = 25  # limits the influence of a channel that is almost always zero
STATISTICS_MISMATCH = (
    "the statistics of their feature channels differ; if one extractor did make both, "
    "set detector.imported.compare_statistics to false"
)


class FeatureSignature:
    """The running mean and variance, over images, of each sampled channel's activation."""

    def __init__(self, feature_width: int) -> None:
        self._channels = slice(None, None, -(-feature_width // MAX_CHANNEL_COUNT))
        self.image_count = 0  # of the images that have regions
        self._mean_C, self._square_sums_C = np.zeros((2, len(range(feature_width)[self._channels])))

    def add_image(self, features_RF: np.ndarray) -> None:
        if not len(features_RF):
            return
        means_C = features_RF[:, self._channels].mean(axis=0, dtype=float)
        activations_C = np.sign(means_C) * np.sqrt(np.abs(means_C))  # activations are heavy-tailed
        self.image_count += 1
        deviations_C = activations_C - self._mean_C
        self._mean_C += deviations_C / self.image_count
        self._square_sums_C += deviations_C * (activations_C - self._mean_C)  # Welford's algorithm

    def matches(self, other: Self) -> bool:
        """Return False only if the channel means differ by more than image sampling explains."""
        counts = self.image_count, other.image_count
        if not all(counts) or sum(counts) < MIN_IMAGE_COUNT:
            return True
        variances_C = (self._square_sums_C + other._square_sums_C) / (sum(counts) - 2)
        rounding_C = 1e-6 * self._mean_C**2 + 1e-30  # tolerate float16 rounding
        distances_C = (self._mean_C - other._mean_C) ** 2 / (variances_C + rounding_C)
        limit = MAX_DISTANCE + SAMPLING_MARGIN * (1 / counts[0] + 1 / counts[1])
        return bool(distances_C.clip(max=MAX_CHANNEL_DISTANCE).mean() <= limit)

    def encode(self) -> str:
        values = np.concatenate([[self.image_count], self._mean_C, self._square_sums_C])
        return base64.b64encode(values.astype("<f4").tobytes()).decode()

    @classmethod
    def decode(cls, text: str) -> Self:
        values = np.frombuffer(base64.b64decode(text), "<f4").astype(float)
        signature = cls(len(values) // 2)
        signature.image_count = int(values[0])
        signature._mean_C, signature._square_sums_C = values[1:].reshape(2, -1)
        return signature


def describe_mismatch(fingerprint: str, other_fingerprint: str) -> str | None:
    """Return why two extractors' features are incompatible, or None if they are compatible."""
    digest, _, signature = fingerprint.partition(SEPARATOR)
    other_digest, _, other_signature = other_fingerprint.partition(SEPARATOR)
    if digest != other_digest:
        return f"{digest[:12]}, not {other_digest[:12]}"
    if not signature or not other_signature:
        return None
    is_match = FeatureSignature.decode(signature).matches(FeatureSignature.decode(other_signature))
    return None if is_match else STATISTICS_MISMATCH
