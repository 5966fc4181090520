"""Normalized region-word similarities. Every statistic is fitted on training data.

I images, Q questions, T words, R regions, S strings, V vocabulary, A answers, E embedding width,
W projected width, K summary statistics.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from relvqa.datasets.vocabulary import UNKNOWN_INDEX
from relvqa.models.similarity.layers import multiply_per_image
from relvqa.structures.batch import Batch, Regions
from relvqa.structures.grid import GRID_REGION_COUNT, SCALE_REGION_COUNTS

MAX_PROJECTED_WIDTH = 256
SUMMARY_WIDTH = len(SCALE_REGION_COUNTS) + 1
COMPETITION_WEIGHT = 0.7
ANSWER_SHARPNESS = 1.5
MAX_SIMILARITY = 20  # in standard deviations; keeps exp() finite after a degenerate fit
EPSILON = 1e-3
STRING_CHUNK_SIZE = 512


class Similarities(NamedTuple):
    """The input of the trainable layers. S is the batch's distinct words."""

    is_real_QT: Tensor
    image_Q: Tensor
    indices_QT: Tensor  # into S
    vectors_SW: Tensor
    salience_QT2: Tensor  # rarity and variation between images: high for words of visible things
    dropout_QT: Tensor  # higher for words that occur with few training images
    words_QTR: Tensor
    word_summaries_QTK: Tensor  # standardized for each word
    word_peaks_QT: Tensor  # the finest scale's maximum, minus its mean over all words
    answers_IRA: Tensor
    answer_summaries_IKA: Tensor  # minus their means over all words


def center_vectors(vectors_E: Tensor, mean_E: Tensor) -> Tensor:
    return functional.normalize(functional.normalize(vectors_E, dim=-1) - mean_E, dim=-1)


def summarize_similarities(similarities_R: Tensor) -> Tensor:
    """Return the maximum at each scale, finest first, and the mean."""
    maxima = [scale.amax(dim=-1) for scale in similarities_R.split(SCALE_REGION_COUNTS, dim=-1)]
    return torch.stack([*reversed(maxima), similarities_R.mean(dim=-1)], dim=-1)


class SharedSpace(nn.Module):
    """Has no parameters. `fit_statistics` fills the buffers, which are saved with the model."""

    def __init__(
        self, word_count: int, answer_count: int, width: int, max_reference_count: int
    ) -> None:
        super().__init__()
        self.projected_width = min(width, MAX_PROJECTED_WIDTH)
        reference_shape = max_reference_count, GRID_REGION_COUNT, width
        # Training images, from which a word outside the vocabulary gets its statistics.
        self.reference_IRE = nn.Buffer(torch.zeros(reference_shape, dtype=torch.half))
        self.reference_count = nn.Buffer(torch.tensor(0))
        self.region_mean_RE = nn.Buffer(torch.zeros(GRID_REGION_COUNT, width))
        self.text_mean_E = nn.Buffer(torch.zeros(width))
        self.whitening_EE = nn.Buffer(torch.zeros(width, width))
        self.projection_EW = nn.Buffer(torch.zeros(width, self.projected_width))
        self.answers_AE = nn.Buffer(torch.zeros(answer_count, width))
        self.answers_AW = nn.Buffer(torch.zeros(answer_count, self.projected_width))
        self.deviation = nn.Buffer(torch.tensor(1.0))
        self.competition_mean = nn.Buffer(torch.tensor(0.0))
        self.reference_competition_I1R = nn.Buffer(
            torch.zeros(max_reference_count, 1, GRID_REGION_COUNT)
        )
        # The last axis but one holds the standard deviation, then the mean.
        self.statistics_V2K = nn.Buffer(torch.ones(word_count, 2, SUMMARY_WIDTH))
        self.summary_mean_K = nn.Buffer(torch.zeros(SUMMARY_WIDTH))
        self.spread_statistics_2 = nn.Buffer(torch.ones(2))
        self.frequency_V = nn.Buffer(torch.zeros(word_count))
        self.dropout_V = nn.Buffer(torch.zeros(word_count))

    @torch.no_grad()
    def fit_statistics(
        self,
        regions_IRE: Tensor,
        words_VE: Tensor,
        answers_AE: Tensor,
        frequency_V: Tensor,
        image_counts_V: Tensor,
    ) -> None:
        """`frequency_V` is occurrences per question. `regions_IRE` may hold no image."""
        self.frequency_V.copy_(frequency_V)
        self.dropout_V.copy_(7 / (10 + image_counts_V))
        known_SE = torch.cat([words_VE[frequency_V > 0], answers_AE]).unique(dim=0)
        self._fit_text(known_SE)
        self.answers_AE.copy_(self._whiten_text(answers_AE))
        self.answers_AW.copy_(self._project_text(answers_AE))
        if len(regions_IRE):
            self._fit_regions(regions_IRE)
        self.statistics_V2K.copy_(self._compute_word_statistics(words_VE))
        known_S2K = self._compute_word_statistics(known_SE)
        self.summary_mean_K.copy_(known_S2K[:, 1].mean(dim=0))
        spread_S = known_S2K[:, 0, 0].log()
        self.spread_statistics_2.copy_(torch.stack(torch.std_mean(spread_S, correction=0)))

    def forward(self, batch: Batch) -> Similarities:
        assert batch.words
        vectors_SE, indices_QT = batch.words.vectors_SE, batch.words.indices_QT
        tokens_QT, image_Q = batch.tokens_QT, batch.image_Q
        centered_IRE, is_present_I11 = self._center_regions(batch.regions)
        answers_IRA = centered_IRE @ self.answers_AE.T / self.deviation
        competition_IR1 = self._compute_competition(answers_IRA) - self.competition_mean
        competition_IR1 = COMPETITION_WEIGHT * competition_IR1 * is_present_I11
        answers_IRA = (answers_IRA - competition_IR1).clamp(-MAX_SIMILARITY, MAX_SIMILARITY)
        whitened_QTE = (self._whiten_text(vectors_SE) / self.deviation)[indices_QT]
        words_QTR = multiply_per_image(whitened_QTE, centered_IRE.mT, image_Q)
        words_QTR = words_QTR - competition_IR1.mT[image_Q]

        statistics_QT2K = self.statistics_V2K[tokens_QT]
        if (is_new_QT := tokens_QT == UNKNOWN_INDEX).any():
            new_indices, inverse = indices_QT[is_new_QT].unique(return_inverse=True)
            new_statistics = self._compute_word_statistics(vectors_SE[new_indices])
            statistics_QT2K[is_new_QT] = new_statistics[inverse]
        deviation_QTK, mean_QTK = statistics_QT2K.unbind(dim=2)
        summaries_QTK = summarize_similarities(words_QTR)
        standardized_QTK = (summaries_QTK - mean_QTK) / deviation_QTK * is_present_I11[image_Q]
        spread_deviation, spread_mean = self.spread_statistics_2
        spread_QT = (deviation_QTK[..., 0].log() - spread_mean) / (2 * spread_deviation + EPSILON)
        rarity_QT = -(self.frequency_V[tokens_QT] + 0.01).log() - 3.5
        index_T = torch.arange(tokens_QT.shape[1], device=tokens_QT.device)
        return Similarities(
            index_T < batch.lengths_Q[:, None],
            image_Q,
            indices_QT,
            self._project_text(vectors_SE),
            torch.stack([rarity_QT, spread_QT], dim=2),
            self.dropout_V[tokens_QT],
            words_QTR,
            standardized_QTK.clamp(-MAX_SIMILARITY, MAX_SIMILARITY),
            summaries_QTK[..., 0] - self.summary_mean_K[0],
            answers_IRA,
            (summarize_similarities(answers_IRA.mT) - self.summary_mean_K).mT,
        )

    def _fit_text(self, known_SE: Tensor) -> None:
        self.text_mean_E.copy_(functional.normalize(known_SE).mean(dim=0))
        centered_SE = center_vectors(known_SE, self.text_mean_E)
        variances_E, axes_EE = torch.linalg.eigh(centered_SE.T @ centered_SE / len(known_SE))
        # The ridge keeps a vocabulary with fewer than E strings from amplifying noise.
        gains_E = (variances_E + variances_E.mean().clamp(min=EPSILON**2)).rsqrt()
        self.whitening_EE.copy_(axes_EE * gains_E @ axes_EE.T)
        self.projection_EW.copy_((axes_EE * gains_E.sqrt())[:, -self.projected_width :])

    def _fit_regions(self, regions_IRE: Tensor) -> None:
        image_count, regions_IRE = len(regions_IRE), regions_IRE.float()
        mean_RE = functional.normalize(regions_IRE, dim=2).mean(dim=0)
        means = [scale.mean(dim=0).expand_as(scale) for scale in mean_RE.split(SCALE_REGION_COUNTS)]
        self.region_mean_RE.copy_(torch.cat(means))
        centered_IRE = center_vectors(regions_IRE, self.region_mean_RE)
        cosines_IRA = centered_IRE @ self.answers_AE.T
        self.deviation.copy_(cosines_IRA.std().clamp(min=EPSILON))
        competition_I1R = self._compute_competition(cosines_IRA / self.deviation).mT
        self.competition_mean.copy_(competition_I1R.mean())
        self.reference_count.fill_(image_count)
        self.reference_IRE[:image_count] = centered_IRE
        self.reference_competition_I1R[:image_count] = competition_I1R - self.competition_mean

    def _center_regions(self, regions: Regions) -> tuple[Tensor, Tensor]:
        """Return zeros for a missing image, so that all its similarities are 0."""
        is_present_I11 = (regions.is_real_IR.sum(dim=1) == GRID_REGION_COUNT)[:, None, None]
        if regions.is_real_IR.shape[1] != GRID_REGION_COUNT:  # all are missing, or none is read
            shape = len(is_present_I11), *self.region_mean_RE.shape
            return self.region_mean_RE.new_zeros(shape), is_present_I11
        centered_IRE = center_vectors(regions.features_IRF.float(), self.region_mean_RE)
        return centered_IRE * is_present_I11, is_present_I11

    def _whiten_text(self, text_SE: Tensor) -> Tensor:
        return functional.normalize(center_vectors(text_SE, self.text_mean_E) @ self.whitening_EE)

    def _project_text(self, text_SE: Tensor) -> Tensor:
        """Return unit-variance vectors for the question encoder and the classifier."""
        vectors_SW = center_vectors(text_SE, self.text_mean_E) @ self.projection_EW
        return functional.normalize(vectors_SW) * self.projected_width**0.5

    def _compute_competition(self, answers_IRA: Tensor) -> Tensor:
        """Return each region's soft maximum over the answers."""
        return (ANSWER_SHARPNESS * answers_IRA).logsumexp(dim=2, keepdim=True) / ANSWER_SHARPNESS

    def _compute_word_statistics(self, text_SE: Tensor) -> Tensor:
        """Return the deviation and mean of each string's summary over the reference images."""
        image_count = max(1, int(self.reference_count))
        reference_IER = self.reference_IRE[:image_count].float().mT / self.deviation
        competition_I1R = COMPETITION_WEIGHT * self.reference_competition_I1R[:image_count]
        chunks = []
        for whitened_SE in self._whiten_text(text_SE).split(STRING_CHUNK_SIZE):
            summaries_ISK = summarize_similarities(whitened_SE @ reference_IER - competition_I1R)
            deviation_SK, mean_SK = torch.std_mean(summaries_ISK, dim=0, correction=0)
            chunks.append(torch.stack([deviation_SK.clamp(min=EPSILON), mean_SK], dim=1))
        return torch.cat(chunks)
