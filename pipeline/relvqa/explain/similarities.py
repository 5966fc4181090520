"""The windows that a similarity model attended to, each labeled with its most similar answer.

R regions, M phrases, T words.
"""

import torch

from relvqa.explain.annotations import BoxAnnotation, Explanation, HyperedgePair
from relvqa.explain.members import Member, Weights
from relvqa.explain.regions import TOP_K, select_top_regions
from relvqa.models.similarity.network import SimilarityModel
from relvqa.models.similarity.relations import build_phrases
from relvqa.structures.batch import Batch, move_to_device

TITLES = {
    "question": "the question alone",
    "baseline": "no relations",
    "imp": "implicit relations",
    "spa": "spatial relations",
    "han": "question ↔ regions",
}


@torch.no_grad()
def explain_similarities(
    member: Member,
    batch: Batch,
    weights: Weights,
    regions: list[BoxAnnotation],
    symbol_names: list[str],
) -> Explanation:
    card, network, inputs = member
    if not regions:
        return Explanation(TITLES[card.variant.like])
    assert isinstance(network, SimilarityModel)
    similarities = network.space(move_to_device(batch, network.positions_R5.device))
    labels = [card.vocabulary.answers[a] for a in similarities.answers_IRA[0].argmax(dim=1)]
    [weights_R], pairs = weights["regions"], []
    shown = select_top_regions(weights_R)
    boxes = [BoxAnnotation(regions[r].box, labels[r], float(weights_R[r])) for r in shown]
    for weights_MR in weights.get("hyperedge_pairs", []):
        assert batch.words
        assert inputs.word_store
        hashes_T = batch.words.hashes_S[batch.words.indices_QT[0]]
        phrases_MT = build_phrases(batch.words.heads_QT, similarities.is_real_QT.cpu())[0]
        weights_M, region_M = weights_MR.max(dim=1)
        for phrase in weights_M.argsort(descending=True, stable=True)[:TOP_K]:
            if (region := int(region_M[phrase])) not in shown:
                shown.append(region)
                boxes.append(BoxAnnotation(regions[region].box, labels[region]))
            words = map(inputs.word_store.get_string, hashes_T[phrases_MT[phrase] > 0].tolist())
            image_words: list[str | int] = [shown.index(region), labels[region]]
            pairs.append(HyperedgePair(list(words), image_words, float(weights_M[phrase])))
    return Explanation(TITLES[card.variant.like], boxes, pairs=pairs)
