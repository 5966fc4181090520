"""The regions that a ReGAT attended to, and the relations among them: its paper's Figure 5.

R regions, S regions as neighbours, E a region's possible edges (S out, then S in).
"""

from collections.abc import Iterable, Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional

from relvqa.explain.annotations import MIN_WEIGHT, Arrow, BoxAnnotation, Explanation
from relvqa.explain.members import Member, Weights
from relvqa.models.regat.explicit import compute_edge_types
from relvqa.regions.store import RegionStore
from relvqa.settings.families import get_relations
from relvqa.structures.batch import Batch

TOP_K = 3  # as in both papers
MIN_OUTSIDE_WEIGHT = 0.05
MAX_OUTSIDE_ARROWS, MAX_ARROWS = 2, 4


def build_region_annotations(store: RegionStore, image_id: str) -> list[BoxAnnotation]:
    """Name each region by its detected attribute and label. Imported features may have no names."""
    metadata, names = store.read_metadata(image_id), store.extractor

    def format_name(attribute: int, label: int) -> str:
        lookups = (names.attribute_names, attribute), (names.label_names, label)
        return " ".join(words[index] for words, index in lookups if 0 <= index < len(words))

    boxes_R4 = metadata["boxes"] / np.tile(store.get_image_size(image_id), 2)
    region_names = map(format_name, metadata["attributes"], metadata["labels"], strict=True)
    return list(map(BoxAnnotation, boxes_R4.tolist(), region_names, strict=True))


def select_top_regions(weights_R: Tensor) -> list[int]:
    best = weights_R.argsort(descending=True, stable=True)[:TOP_K]
    return best[weights_R[best] >= MIN_WEIGHT].tolist() or best[:1].tolist()


def build_implicit_arrows(region: int, weights_RS: Tensor) -> list[Arrow]:
    """Return arrows to `region` from the neighbors that it attends to most."""
    weights_S = weights_RS[region]
    others = [s for s in weights_S.argsort(descending=True, stable=True).tolist() if s != region]
    arrows = [Arrow(other, region, "", float(weights_S[other])) for other in others[:TOP_K]]
    return [arrow for arrow in arrows if weights_S[arrow.subject] >= MIN_WEIGHT]


def build_explicit_arrows(
    weights_R: Tensor,
    weights_RE: Tensor,
    edges_RS: Tensor,
    label_names: list[str],
    has_opposites: bool,
) -> list[Arrow]:
    """Return the edges between the top regions, then the highest-weighted other edges.

    An edge's weight is the attention that each of its ends gives it, times that end's own weight.
    An edge and its opposite, such as "above" and "below", count as one.
    """
    out_RS, in_RS = (weights_R[:, None] * weights_RE).chunk(2, dim=1)
    flow_RS, is_edge_RS = out_RS + in_RS.T, edges_RS > 0
    if has_opposites:
        rank_R = weights_R.argsort(descending=True, stable=True).argsort()
        flow_RS, is_edge_RS = flow_RS + flow_RS.T, is_edge_RS & (rank_R[:, None] < rank_R)
    ranked = is_edge_RS.nonzero()[flow_RS[is_edge_RS].argsort(descending=True, stable=True)]
    top, pairs = {*select_top_regions(weights_R)}, ranked.tolist()
    between = [(r, s) for r, s in pairs if {r, s} <= top]
    strongest = [
        (r, s) for r, s in pairs[:MAX_OUTSIDE_ARROWS] if flow_RS[r, s] >= MIN_OUTSIDE_WEIGHT
    ]
    return [
        Arrow(r, s, label_names[edges_RS[r, s]], float(flow_RS[r, s]))
        for r, s in [*dict.fromkeys(between + strongest)][:MAX_ARROWS]
    ]


def select_annotations(
    boxes: Sequence[BoxAnnotation], first: Iterable[int], arrows: Sequence[Arrow]
) -> tuple[list[BoxAnnotation], list[Arrow]]:
    """Keep the boxes in `first` and those at the arrows' ends, and reindex the arrows."""
    kept = [*dict.fromkeys([*first, *(end for arrow in arrows for end in arrow[:2])])]
    renumbered = [
        arrow._replace(subject=kept.index(arrow.subject), target=kept.index(arrow.target))
        for arrow in arrows
    ]
    return [boxes[index] for index in kept], renumbered


def explain_regat(
    member: Member,
    batch: Batch,
    weights: Weights,
    regions: list[BoxAnnotation],
    symbol_names: list[str],
) -> Explanation:
    relation = get_relations()[member.card.variant.like]
    title = "no relations" if relation == "none" else f"{relation} relations"
    if not regions or "regions" not in weights:
        return Explanation(title)
    weights_R = weights["regions"][-1].reshape(-1, len(regions)).sum(dim=0)  # over BAN's words
    top = select_top_regions(weights_R)
    for region in top:
        regions[region] = regions[region]._replace(weight=float(weights_R[region]))
    arrows: list[Arrow] = []
    if batch.edges_IRS is not None:
        labels, edges_IRS = member.card.inputs.edge_labels, batch.edges_IRS.long()
        # A graph convolution gives all of a region's edges one weight.
        uniform_RE = functional.normalize(
            compute_edge_types(edges_IRS, len(labels))[0].sign().float(), p=1
        )
        weights_RE = weights.get("edges", [uniform_RE])[-1]
        arrows = build_explicit_arrows(
            weights_R, weights_RE, edges_IRS[0], labels, relation == "spatial"
        )
    elif "neighbours" in weights:
        arrows = build_implicit_arrows(top[0], weights["neighbours"][-1])
    return Explanation(title, *select_annotations(regions, top, arrows))
