"""Batch sampling that groups questions by image.

A batch is an array of (question index, group index) rows; a group's questions share one image.
Groups that reach a model are numbered in ascending size, the fastest order for `apply_grouped`.
"""

import numpy as np


def create_shuffled_batches(
    image_N: np.ndarray, batch_size: int, group_size: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Batch every question once, in random groups of at most `group_size`."""
    questions_N = rng.permutation(len(image_N))
    questions_N = questions_N[image_N[questions_N].argsort(kind="stable")]
    sorted_images_N = image_N[questions_N]
    rank_N = np.arange(len(image_N)) - sorted_images_N.searchsorted(sorted_images_N)
    group_N = rng.permutation(len(image_N))[(rank_N % group_size == 0).cumsum() - 1]
    rows_N2 = np.stack([questions_N, group_N], axis=1)[group_N.argsort(kind="stable")]
    return _slice_batches(rows_N2, batch_size)


def create_ordered_batches(image_N: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Batch every question once, grouped by image, in an order independent of `batch_size`."""
    return _slice_batches(
        _sort_by_group_size(np.stack([np.arange(len(image_N)), image_N], axis=1)), batch_size
    )


def split_batch(
    rows_Q2: np.ndarray, micro_batch_count: int, region_counts_N: np.ndarray
) -> list[np.ndarray]:
    """Split into micro-batches of similar region counts, which minimizes padding."""
    rows_Q2 = rows_Q2[region_counts_N[rows_Q2[:, 0]].argsort(kind="stable")]
    return [
        _sort_by_group_size(micro_batch_Q2)
        for micro_batch_Q2 in np.array_split(rows_Q2, micro_batch_count)
    ]


def _sort_by_group_size(rows_N2: np.ndarray) -> np.ndarray:
    _, group_N, group_sizes = np.unique(rows_N2[:, 1], return_inverse=True, return_counts=True)
    group_N = group_sizes.argsort(kind="stable").argsort()[group_N]
    return np.stack([rows_N2[:, 0], group_N], axis=1)[group_N.argsort(kind="stable")]


def _slice_batches(rows_N2: np.ndarray, batch_size: int) -> list[np.ndarray]:
    return [rows_N2[start : start + batch_size] for start in range(0, len(rows_N2), batch_size)]
