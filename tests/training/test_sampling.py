from collections import Counter

import numpy as np
import pytest

from relvqa.training.loader import permute_images
from relvqa.training.sampling import create_ordered_batches, create_shuffled_batches, split_batch


@pytest.mark.parametrize("seed", range(20))
def test_each_question_is_sampled_once_in_a_bounded_single_image_group(seed):
    rng = np.random.default_rng(seed)
    images, size, max_group_size = rng.integers(12, size=150), *rng.integers(1, 20, 2)
    batches = [
        split_batch(batch, 1, images % 3)[0]
        for batch in create_shuffled_batches(images, size, max_group_size, rng)
    ]
    assert sorted(np.concatenate(batches)[:, 0]) == list(range(150))
    assert {len(batch) for batch in batches[:-1]} == {size}
    group_count = 0
    for questions, group_indices in (batch.T for batch in batches):
        sizes = np.bincount(group_indices).tolist()
        assert group_indices.tolist() == sorted(group_indices)
        assert sizes == sorted(sizes)
        assert sizes[-1] <= max_group_size
        assert len({*zip(group_indices, images[questions], strict=True)}) == len(sizes)
        group_count += len(sizes)
    min_group_count = sum(-(-count // max_group_size) for count in Counter(images).values())
    assert (
        min_group_count <= group_count < min_group_count + len(batches)
    )  # a batch boundary may split a group


@pytest.mark.parametrize("seed", range(5))
def test_inference_order_groups_images_and_ignores_batch_size(seed):
    images = np.random.default_rng(seed).integers(12, size=150)
    small, large = (np.concatenate(create_ordered_batches(images, size)) for size in (7, 64))
    assert small.tolist() == large.tolist()
    assert sorted(small[:, 0]) == list(range(150))
    assert np.count_nonzero(np.diff(images[small[:, 0]])) == len({*images}) - 1


def test_batch_is_split_by_region_count():
    rng = np.random.default_rng(0)
    images = rng.integers(30, size=90)
    region_counts = rng.integers(10, 100, 30)[images]
    [batch] = create_shuffled_batches(images, 90, 6, rng)
    low, medium, high = (
        region_counts[micro_batch[:, 0]] for micro_batch in split_batch(batch, 3, region_counts)
    )
    assert len(low) == len(medium) == len(high) == 30
    assert low.max() <= medium.min() < medium.max() <= high.min()


def test_groups_differ_between_epochs():
    def sample_groups(epoch):
        batches = create_shuffled_batches(np.zeros(40), 4, 4, np.random.default_rng(epoch))
        return {frozenset(batch[:, 0]) for batch in batches}

    assert sample_groups(1) == sample_groups(1) != sample_groups(2)


def test_image_permutation_has_no_fixed_point():
    ids = list(map(str, range(50)))
    assert sorted(permute_images(ids)) == sorted(ids)
    assert all(a != b for a, b in zip(ids, permute_images(ids), strict=True))
