"""Soft matching between a question's words and a scene's entities (objects and attributes).

Q questions, T words, N entities, E embedding width, K key width, C channels.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.models.gru import deduplicate_tokens
from relvqa.structures.batch import SPELLING_WIDTH

SIMILARITY_COUNT = 4
# Each fixed channel's initial similarity weights, and the weighted sum at which it outputs 0.5.
FIXED_CHANNELS = [
    ([0.0, 1.2, 0.0, 0.0], 0.75),  # similar spelling
    ([1.2, 0.0, 0.0, 0.0], 0.85),  # synonyms
    ([0.7, 0.0, 0.0, 0.0], 0.4),  # related meaning
    ([0.0, 0.0, 0.6, 0.6], 0.95),  # two-word name
]
LEARNED_CHANNEL_COUNT = 2
CHANNEL_COUNT = len(FIXED_CHANNELS) + LEARNED_CHANNEL_COUNT
LOGIT_SCALE = 10
LEARNED_BIAS = -2  # most words match no entity


def compute_cosine_similarity(first_AE: Tensor, second_BE: Tensor) -> list[Tensor]:
    """Return two (A, B) cosine matrices: of the word vectors, and of the spelling vectors."""
    components = (x.tensor_split([x.shape[-1] - SPELLING_WIDTH], -1) for x in (first_AE, second_BE))
    return [first @ second.mT for first, second in zip(*components, strict=True)]


def compute_word_similarity(
    embeddings_SE: Tensor, words_QT: Tensor, is_word_QT: Tensor, entities_QN: Tensor
) -> Tensor:
    """Return (Q, T, N, 4) unigram and bigram similarities; a name may be "fire hydrant"."""
    distinct_words_W, rows = deduplicate_tokens(words_QT.flatten())
    word_rows_QT = rows.view(words_QT.shape)
    table_WS2 = torch.stack(
        compute_cosine_similarity(embeddings_SE[distinct_words_W], embeddings_SE), dim=2
    )
    unigram_QTN2 = (
        table_WS2[word_rows_QT[:, :, None], entities_QN[:, None]] * is_word_QT[:, :, None, None]
    )
    bigram_QTN2 = unigram_QTN2 + functional.pad(unigram_QTN2[:, 1:], (0, 0, 0, 0, 0, 1))
    # The norm of a sum of two unit vectors.
    adjacent_cosine_QT2 = table_WS2[word_rows_QT, words_QT.roll(-1, 1)]
    has_next_QT1 = functional.pad(is_word_QT[:, 1:], (0, 1))[:, :, None]
    norms_QT2 = ((2 + 2 * adjacent_cosine_QT2) * has_next_QT1).clamp(min=1).sqrt()
    return torch.cat([unigram_QTN2, bigram_QTN2 / norms_QT2[:, :, None]], dim=3)


class Matching(nn.Module):
    """Learned channels can match what similarity does not, such as "furniture" and "chair"."""

    def __init__(self, width: int) -> None:
        super().__init__()
        weights, thresholds = map(torch.tensor, zip(*FIXED_CHANNELS, strict=True))
        self.weights_C4, self.halves_C = nn.Parameter(weights), nn.Parameter(thresholds)
        self.word_keys, self.thing_keys = (nn.Linear(width, width) for _ in range(2))

    def forward(
        self, similarity_QTN4: Tensor, embedded_SD: Tensor, words_QT: Tensor, entities_QN: Tensor
    ) -> Tensor:
        """Return match scores in [0, 1], (Q, T, N, C)."""
        word_keys_QCTK, entity_keys_QCNK = (
            functional.embedding(symbols, keys(embedded_SD))
            .unflatten(2, (LEARNED_CHANNEL_COUNT, -1))
            .transpose(1, 2)
            for symbols, keys in ((words_QT, self.word_keys), (entities_QN, self.thing_keys))
        )
        learned_QCTN = word_keys_QCTK @ entity_keys_QCNK.mT / word_keys_QCTK.shape[3] ** 0.5
        fixed_QTNC = LOGIT_SCALE * functional.linear(
            similarity_QTN4, self.weights_C4, -self.halves_C
        )
        return torch.cat([fixed_QTNC, learned_QCTN.movedim(1, 3) + LEARNED_BIAS], dim=3).sigmoid()
