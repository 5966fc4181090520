"""Pads batches to a few static shapes, so that each CUDA graph serves many of them."""

from collections.abc import Sequence

from torch import Tensor

from relvqa.structures.batch import Batch, Hypergraphs, Regions, Symbols

# Sizes are rounded up to multiples of these. The papers' 36 regions and 14 words stay as they are.
IMAGE_MULTIPLE, REGION_MULTIPLE, WORD_MULTIPLE = 8, 12, 7


class BatchPadder:
    """Padding changes neither the logits nor the gradients, and no question is added.

    Hypergraphs vary along too many axes to have buckets for each. Those axes are padded to their
    running maximum instead, which stops growing after the first few batches.
    """

    def __init__(self) -> None:
        self._capacities: dict[str, int] = {}

    def pad_batch(self, batch: Batch) -> Batch:
        features_IRF, boxes_IR4, sizes_I2, is_real_IR = batch.regions
        image_count = _round_up(len(is_real_IR), IMAGE_MULTIPLE)
        shape = image_count, _round_up(is_real_IR.shape[1], REGION_MULTIPLE)
        padded_is_real_IR = _pad_tensor(is_real_IR, shape)
        if image_count > len(is_real_IR):  # a softmax over no region is NaN
            padded_is_real_IR[len(is_real_IR) :, 0] = True
        regions = Regions(
            _pad_tensor(features_IRF, shape),
            _pad_tensor(boxes_IR4, shape),
            _pad_tensor(sizes_I2, [image_count], fill=1),
            padded_is_real_IR,
        )
        edges_IRS, tokens_QT = batch.edges_IRS, batch.tokens_QT
        token_shape = len(tokens_QT), _round_up(tokens_QT.shape[1], WORD_MULTIPLE)
        return batch._replace(
            regions=regions,
            edges_IRS=None if edges_IRS is None else _pad_tensor(edges_IRS, (*shape, shape[1])),
            tokens_QT=_pad_tensor(tokens_QT, token_shape),
            symbols=batch.symbols and self._pad_symbols(batch.symbols, image_count),
        )

    def _pad_symbols(self, symbols: Symbols, image_count: int) -> Symbols:
        embeddings_SE, parses, scenes = symbols
        # Words have buckets, since one long question must not lengthen the GRU of all later steps.
        word_count = _round_up(parses.kinds_GN.shape[1] + 1, 2 * WORD_MULTIPLE)
        if scenes:
            node_count = self._reserve_capacity("scene nodes", scenes.kinds_GN.shape[1] + 1)
            scenes = self._pad_graphs("scene", scenes, image_count, node_count)
        return Symbols(
            _pad_tensor(embeddings_SE, [self._reserve_capacity("symbols", len(embeddings_SE))]),
            self._pad_graphs("parse", parses, len(parses.kinds_GN), word_count),
            scenes,
        )

    def _pad_graphs(
        self, name: str, graphs: Hypergraphs, graph_count: int, node_count: int
    ) -> Hypergraphs:
        """Padding edges are self-loops on the first graph's last node, which must be padding."""
        edge_count = self._reserve_capacity(f"{name} edges", graphs.edges_3L.shape[1])
        walk_count = self._reserve_capacity(f"{name} walks", graphs.walks_GMK.shape[1])
        object_count = self._reserve_capacity(f"{name} objects", graphs.boxes_GO4.shape[1])
        edges_3L = _pad_tensor(graphs.edges_3L, (3, edge_count), fill=node_count - 1)
        edges_3L[0, graphs.edges_3L.shape[1] :] = 0
        return Hypergraphs(
            _pad_tensor(graphs.symbols_GN, (graph_count, node_count)),
            _pad_tensor(graphs.kinds_GN, (graph_count, node_count)),
            edges_3L,
            _pad_tensor(graphs.walks_GMK, (graph_count, walk_count), fill=-1),
            _pad_tensor(graphs.counts_GM, (graph_count, walk_count)),
            _pad_tensor(graphs.boxes_GO4, (graph_count, object_count)),
            _pad_tensor(graphs.regions_GO, (graph_count, object_count), fill=-1),
        )

    def _reserve_capacity(self, axis: str, size: int) -> int:
        """Return the running maximum of `size`, rounded up by less than 8 or a quarter of it."""
        multiple = max(8, 2 ** size.bit_length() // 8)
        self._capacities[axis] = max(self._capacities.get(axis, 0), _round_up(size, multiple))
        return self._capacities[axis]


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple


def _pad_tensor(values: Tensor, sizes: Sequence[int], fill: int = 0) -> Tensor:
    """Extend the leading axes of `values` to `sizes`."""
    shape = *sizes, *values.shape[len(sizes) :]
    if shape == values.shape:
        return values
    padded = values.new_full(shape, fill)
    padded[tuple(map(slice, values.shape))] = values
    return padded
