"""Answer logits: a classifier, gated similarities to the attended regions, and a copy path.

I images, Q questions, T words, S distinct words, R regions, G glimpses, A answers, N an answer's
words, W projected width, K summary statistics, D width.
"""

import torch
from torch import Tensor, nn

from relvqa.datasets.vocabulary import Vocabulary
from relvqa.graphs.word_store import hash_word
from relvqa.models.similarity.layers import GLIMPSE_COUNT, Gate, multiply_per_image
from relvqa.models.similarity.space import ANSWER_SHARPNESS, SUMMARY_WIDTH, Similarities

ANSWER_WORD_COUNT = 4  # shorter answers repeat their words


class AnswerScorer(nn.Module):
    def __init__(self, vocabulary: Vocabulary, vector_width: int, width: int) -> None:
        super().__init__()
        tokenized = [vocabulary.split_words(answer) or [""] for answer in vocabulary.answers]
        hashes_AN = [
            [hash_word(words[index % len(words)]) for index in range(ANSWER_WORD_COUNT)]
            for words in tokenized
        ]
        self.hashes_AN = nn.Buffer(torch.tensor(hashes_AN), persistent=False)
        self.project, self.embed = nn.Linear(2 * width, width), nn.Linear(vector_width, width)
        self.residuals_AD = nn.Parameter(torch.zeros(len(tokenized), width))
        self.bias_A = nn.Parameter(torch.zeros(len(tokenized)))
        self.gates = Gate(2 * width, GLIMPSE_COUNT + SUMMARY_WIDTH, 0.2)
        self.reliability = Gate(vector_width, 1)
        self.copy_query, self.copy = Gate(2 * width, width), Gate(width, 2)

    def forward(
        self, hidden_QD: Tensor, attention_QGR: Tensor, answers_AW: Tensor, inputs: Similarities
    ) -> Tensor:
        answers_AD = self.embed(answers_AW) / 2 + self.residuals_AD
        logits_QA = self.project(hidden_QD) @ answers_AD.T + self.bias_A
        visual_QA = self._score_regions(hidden_QD, attention_QGR, inputs)
        return logits_QA + visual_QA * (1 + 0.3 * self.reliability(answers_AW).T)

    def score_copies(
        self,
        hidden_QD: Tensor,
        words_QTD: Tensor,
        answers_AW: Tensor,
        hashes_S: Tensor,
        inputs: Similarities,
    ) -> Tensor:
        """Score the answers that the question contains, and those similar to its words."""
        gates_QT2 = self.copy(words_QTD * (1 + self.copy_query(hidden_QD)[:, None]))
        exact_QS, similar_QS = (
            gate_QT.new_zeros(len(gate_QT), len(hashes_S)).scatter_add(
                1, inputs.indices_QT, gate_QT * inputs.is_real_QT
            )
            for gate_QT in gates_QT2.unbind(dim=2)
        )
        overlap_SA = (hashes_S[:, None, None] == self.hashes_AN).float().mean(dim=2)
        similar_QA = similar_QS @ inputs.vectors_SW @ answers_AW.T / answers_AW.shape[1]
        return 4 * exact_QS @ overlap_SA + 2 * similar_QA

    def _score_regions(
        self, hidden_QD: Tensor, attention_QGR: Tensor, inputs: Similarities
    ) -> Tensor:
        """A soft maximum finds an object in the attended area. A mean finds its attributes."""
        image_Q, answers_IRA, half = inputs.image_Q, inputs.answers_IRA, GLIMPSE_COUNT // 2
        gates_Q1G = self.gates(hidden_QD)[:, None]
        odds_IRA = (ANSWER_SHARPNESS * answers_IRA).exp()
        maxima_QGA = multiply_per_image(attention_QGR[:, :half], odds_IRA, image_Q).log()
        weights_Q1R = 2 * gates_Q1G[..., half:GLIMPSE_COUNT] @ attention_QGR[:, half:]
        summary_gates_Q1K = gates_Q1G[..., GLIMPSE_COUNT:]
        return (
            gates_Q1G[..., :half] @ maxima_QGA / ANSWER_SHARPNESS
            + multiply_per_image(weights_Q1R, answers_IRA, image_Q)
            + multiply_per_image(summary_gates_Q1K, inputs.answer_summaries_IKA, image_Q)
        )[:, 0]
