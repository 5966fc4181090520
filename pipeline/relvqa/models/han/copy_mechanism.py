"""A copy mechanism: entities and words raise the logits of answers with similar embeddings.

Q questions, V copy sources, S symbols, A answers, E embedding width, D width, H context width.
"""

import torch
from torch import Tensor, nn

from relvqa.models.han.matching import LOGIT_SCALE, compute_cosine_similarity
from relvqa.models.packing import Packing

INITIAL_COPY_LOGIT = 3  # positive, so that the model learns to copy before it memorizes
LOG_EPSILON = 1e-20


class CopyScorer(nn.Module):
    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        self.brief = nn.Linear(context_width, width)
        self.vote = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))

    def initialize_prior(self, logit: float) -> None:
        nn.init.constant_(self.vote.get_parameter("2.bias"), (logit - INITIAL_COPY_LOGIT) / 2)

    def forward(self, sources_XD: Tensor, sources: Packing, context_QH: Tensor) -> Tensor:
        """Return each source's copy logit, (Q, V)."""
        logits_X = self.vote(sources_XD + sources.broadcast(self.brief(context_QH)))[:, 0]
        return sources.unpack(2 * logits_X + INITIAL_COPY_LOGIT, -torch.inf)


class CopyLogitAggregator(nn.Module):
    answers_AE: Tensor

    def __init__(self, answers_AE: Tensor) -> None:
        super().__init__()
        self.register_buffer("answers_AE", answers_AE.clone())
        self.strictness_2 = nn.Parameter(torch.tensor([1.0, 0.5]))

    def forward(self, logits_QV: Tensor, symbols_QV: Tensor, embeddings_SE: Tensor) -> Tensor:
        """Return, per answer, the logsumexp over sources of (logit - distance to the answer)."""
        logits_QV = logits_QV.to(embeddings_SE)
        semantic_SA, spelling_SA = (
            x.to(logits_QV) for x in compute_cosine_similarity(embeddings_SE, self.answers_AE)
        )
        max_logit_Q1 = logits_QV.detach().amax(dim=1, keepdim=True)
        scores_QS = logits_QV.new_zeros(len(logits_QV), len(embeddings_SE))
        scores_QS = scores_QS.scatter_add(1, symbols_QV, (logits_QV - max_logit_Q1).exp())
        with torch.autocast(logits_QV.device.type, enabled=False):
            weights_2 = LOGIT_SCALE * self.strictness_2.abs()
            logits_SA = torch.addcmul(-weights_2.sum(), semantic_SA, weights_2[0])
            affinity_SA = logits_SA.addcmul_(spelling_SA, weights_2[1]).exp_()
            return (scores_QS @ affinity_SA + LOG_EPSILON).log() + max_logit_Q1
