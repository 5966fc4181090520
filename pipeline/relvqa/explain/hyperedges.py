"""The pairs of hyperedges that a HAN attended to: its paper's Figure 3.

M a question's hyperedges, P the image's, N nodes.
"""

from collections.abc import Iterator

from torch import Tensor

from relvqa.explain.annotations import Arrow, BoxAnnotation, Explanation, HyperedgePair
from relvqa.explain.members import Member, Weights
from relvqa.explain.regions import TOP_K, select_annotations
from relvqa.graphs.symbolic import OBJECT, PREDICATE
from relvqa.structures.batch import Batch, Hypergraphs, Symbols

Annotations = tuple[list[BoxAnnotation], list[Arrow], list[HyperedgePair]]


class HyperedgeExplainer:
    """One question's parse and its image's scene graph, with their symbols' names."""

    def __init__(self, symbols: Symbols, names: list[str]) -> None:
        self._parse, self._scene, self._names = symbols.parses, symbols.scenes, names

    def explain_scene(self, weights_MP: Tensor) -> Annotations:
        """A hyperedge selects its objects, and the owners of its attributes and predicates."""
        scene = self._scene
        assert scene
        words, kinds_N = self._get_words(scene), scene.kinds_GN[0].tolist()
        if not scene.boxes_GO4.any():  # the blank node of an empty graph
            return [], [], []
        _, sources, targets = scene.edges_3L.tolist()
        owner = dict(zip(targets, sources, strict=True))  # of attributes and predicates
        target = dict(zip(sources, targets, strict=True))  # of predicates
        top = [
            (query, _get_walk(scene, index), w)
            for query, index, w in self._select_top_pairs(weights_MP)
        ]
        nodes = [*dict.fromkeys(node for _, walk, _ in top for node in walk)]
        objects = [*dict.fromkeys(n if kinds_N[n] == OBJECT else owner[n] for n in nodes)]
        arrows = [Arrow(owner[n], target[n], words[n]) for n in nodes if kinds_N[n] == PREDICATE]

        def describe_walk(walk: list[int]) -> Iterator[str | int]:
            if kinds_N[walk[0]] != OBJECT:
                yield objects.index(owner[walk[0]])
            for node in walk:
                yield from [objects.index(node)] if kinds_N[node] == OBJECT else []
                yield words[node]

        pairs = [
            HyperedgePair(query, [*describe_walk(walk)], weight) for query, walk, weight in top
        ]
        boxes = list(map(BoxAnnotation, scene.boxes_GO4[0].tolist(), words, strict=False))
        return *select_annotations(boxes, objects, arrows), pairs

    def explain_regions(self, weights_MP: Tensor, regions: list[BoxAnnotation]) -> Annotations:
        """Each region is a hyperedge of its own."""
        top = list(self._select_top_pairs(weights_MP)) if regions else []
        indices = [*dict.fromkeys(index for _, index, _ in top)]
        pairs = [
            HyperedgePair(query, [indices.index(n), regions[n].name], w) for query, n, w in top
        ]
        return [regions[index] for index in indices], [], pairs

    def _select_top_pairs(self, weights_MP: Tensor) -> Iterator[tuple[list[str], int, float]]:
        """Yield the question's words, the image's hyperedge and their weight."""
        words = self._get_words(self._parse)
        weights, indices = weights_MP.flatten().topk(min(TOP_K, weights_MP.numel()))
        for weight, index in zip(weights.tolist(), indices.tolist(), strict=True):
            query, image_index = divmod(index, weights_MP.shape[1])
            yield [words[node] for node in _get_walk(self._parse, query)], image_index, weight

    def _get_words(self, graph: Hypergraphs) -> list[str]:
        return [self._names[symbol] for symbol in graph.symbols_GN[0].tolist()]


def _get_walk(graph: Hypergraphs, index: int) -> list[int]:
    return [node for node in graph.walks_GMK[0, index].tolist() if node >= 0]


def explain_han(
    member: Member,
    batch: Batch,
    weights: Weights,
    regions: list[BoxAnnotation],
    symbol_names: list[str],
) -> Explanation:
    assert batch.symbols
    explainer, maps = (
        HyperedgeExplainer(batch.symbols, symbol_names),
        weights["hyperedge_pairs"],
    )
    if batch.symbols.scenes:
        boxes, arrows, pairs = explainer.explain_scene(maps[0])
        if boxes or not regions:
            return Explanation("question ↔ scene graph", boxes, arrows, pairs)
    return Explanation("question ↔ regions", *explainer.explain_regions(maps[-1], regions))
