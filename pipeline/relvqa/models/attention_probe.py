"""Captures a network's attention weights, with no overhead while no capture is active."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from torch import Tensor, nn

# Q questions, G glimpses, H heads, T words, R regions, S regions as neighbors, M and P hyperedges.
AttentionKind = Literal[
    "regions",  # Q, G, R; or with BAN Q, G, T, R
    "neighbours",  # Q, H, R, S
    "edges",  # Q, H, R, 2 * S: outgoing edges, with the self-loop on the diagonal, then incoming
    "hyperedge_pairs",  # Q, G, M, P: with the scene's hyperedges first, then with the regions
]


class AttentionProbe(nn.Identity):
    """An identity layer through which attention weights pass, for `capture_attention` to hook."""

    def __init__(self, kind: AttentionKind) -> None:
        super().__init__()
        self.kind = kind


@contextmanager
def capture_attention(network: nn.Module) -> Iterator[dict[AttentionKind, list[Tensor]]]:
    """Collect the attention weights by kind, in the order in which `network` computes them."""
    captured_weights: dict[AttentionKind, list[Tensor]] = defaultdict(list)

    def record_weights(layer: AttentionProbe, _: object, weights: Tensor) -> None:
        if layer.kind in ("neighbours", "edges"):  # grouped by image; see `apply_grouped`
            weights = weights.transpose(1, 2).flatten(0, 1)
        captured_weights[layer.kind].append(weights)

    with ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, AttentionProbe):
                hooks.enter_context(layer.register_forward_hook(record_weights))
        yield captured_weights
