"""Initializes a similarity model from its training questions and their images.

I images, R regions, V vocabulary, A answers, E embedding width, N questions, W word occurrences.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from relvqa.datasets.partitioning import hash_to_unit_interval
from relvqa.datasets.vocabulary import SPECIAL_TOKENS
from relvqa.models.serialization import ModelCard
from relvqa.models.similarity.network import MAX_REFERENCE_COUNT, SimilarityModel
from relvqa.structures.grid import GRID_REGION_COUNT
from relvqa.training.inputs import InputStores


@torch.no_grad()
def fit_space(
    network: SimilarityModel, examples: pa.Table, card: ModelCard, inputs: InputStores
) -> None:
    """`examples` exclude the holdout, so that it is as unseen as a scored split."""
    assert inputs.word_store
    vocabulary, special_count = card.vocabulary, len(SPECIAL_TOKENS)
    word_count, images = len(vocabulary.words), examples["image_id"].combine_chunks()
    images = images.dictionary_encode()
    tokens_NT = vocabulary.encode(examples["question"].to_pylist(), card.variant.model.max_words)
    is_word_NT = tokens_NT >= special_count
    tokens_W = tokens_NT[is_word_NT]
    image_W = images.indices.to_numpy().astype(np.int64).repeat(is_word_NT.sum(axis=1))
    distinct_pairs = np.unique(image_W * word_count + tokens_W)
    strings = [""] * special_count + vocabulary.words[special_count:]
    network.space.fit_statistics(
        _read_reference_regions(inputs, images.dictionary.to_pylist()),
        inputs.word_store.get_vectors(strings),
        inputs.word_store.get_vectors(vocabulary.answers),
        torch.tensor(np.bincount(tokens_W, minlength=word_count) / len(examples)),
        torch.tensor(np.bincount(distinct_pairs % word_count, minlength=word_count)),
    )
    answers, scores = (
        pc.list_flatten(examples[name]).to_numpy() for name in ("target_answers", "target_scores")
    )
    counts_A = np.bincount(answers, scores, len(vocabulary.answers))
    network.scorer.bias_A.copy_(torch.tensor(np.log1p(counts_A) / 2))


def _read_reference_regions(inputs: InputStores, image_ids: list[str]) -> torch.Tensor:
    """Return the features of a sample of the readable images; none if the model reads no image."""
    is_present_I = inputs.get_region_counts(image_ids) == GRID_REGION_COUNT
    present_ids = [image_ids[index] for index in is_present_I.nonzero()[0]]
    present_ids.sort(key=lambda image_id: hash_to_unit_interval(image_id, "reference"))
    if not present_ids:
        return torch.empty(0)
    return inputs.read_regions(present_ids[:MAX_REFERENCE_COUNT]).features_IRF
