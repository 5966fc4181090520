"""Hyperedges as random walks (HAN, section 3.2), for many graphs at once.

The paper's weights, normalized: a walk starts at a node in proportion to its outgoing edges plus
`start_epsilon`. It steps to each of d neighbors with weight (1 - epsilon) / d, and to each other
node with weight epsilon. At a node with no outgoing edge it ends.

G graphs, N all their nodes, E all their edges, C a graph's walks, W all walks, K a walk's nodes.
"""

import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from relvqa.graphs.symbolic import MAX_NODE_COUNT
from relvqa.io.files import attach_header, read_table
from relvqa.settings.han import WalkSettings

END_OF_WALK = -1
WALK_CHUNK_SIZE = 50_000  # walks per chunk, so that the arrays fit in the CPU cache
NODE_BITS = MAX_NODE_COUNT.bit_length()


def sample_hyperedges(graphs: Path, hypergraphs: Path, settings: WalkSettings) -> None:
    """Write each graph with its distinct walks and their sample counts."""
    table = append_walks(read_table(graphs, "symbolic_graphs"), settings)
    table = table.cast(attach_header(table.schema, "symbolic_graphs", steps=settings.steps))
    # Dictionary encoding saves no space here, and would take a third of the write time.
    pq.write_table(table, hypergraphs, compression="zstd", use_dictionary=False)


def append_walks(graphs: pa.Table, settings: WalkSettings) -> pa.Table:
    """Append the "walks" and "counts" columns. A graph without nodes has no walks."""
    node_counts_G, edge_counts_G = (
        pc.list_value_length(graphs[c]).to_numpy() for c in ("symbols", "sources")
    )
    sources_E, targets_E = (pc.list_flatten(graphs[c]).to_numpy() for c in ("sources", "targets"))
    edge_offsets_G, rng = np.append(0, edge_counts_G.cumsum()), _HashRng(graphs, settings)
    nonempty_indices, chunk_size = np.flatnonzero(node_counts_G), WALK_CHUNK_SIZE // settings.count
    walks, counts = [np.empty(0, np.int16)], [np.empty(0, np.int16)]
    distinct_counts_G = np.zeros(len(graphs), int)
    for start in range(0, len(nonempty_indices), chunk_size):
        chunk = nonempty_indices[start : start + chunk_size]
        span = slice(edge_offsets_G[chunk[0]], edge_offsets_G[chunk[-1] + 1])
        edges = _EdgeIndex(
            node_counts_G[chunk].astype(int), edge_counts_G[chunk], sources_E[span], targets_E[span]
        )
        walks_WK, counts_W, distinct_counts_G[chunk] = _deduplicate_walks(
            edges.sample_walks(rng.draw(chunk), settings)
        )
        walks.append(walks_WK.ravel())
        counts.append(counts_W)
    offsets_G = pa.array(np.append(0, distinct_counts_G.cumsum()), pa.int32())
    nodes = pa.FixedSizeListArray.from_arrays(np.concatenate(walks), settings.steps + 1)
    for name, values in ("walks", nodes), ("counts", np.concatenate(counts)):
        graphs = graphs.append_column(name, pa.ListArray.from_arrays(offsets_G, values))
    return graphs


class _HashRng:
    """Random numbers that are a hash of the seed and a graph's symbols.

    Walks thus depend on `settings.seed` and the graph, not on `image_id` or the shard. Seeding a
    generator per graph would cost more than sampling its walks.
    """

    def __init__(self, graphs: pa.Table, settings: WalkSettings) -> None:
        texts = pc.binary_join(graphs["symbols"], "\n").cast(pa.binary()).to_pylist()
        self._keys_G = np.fromiter(map(zlib.crc32, texts), np.uint32)
        shape = settings.steps + 1, 1, settings.count
        self._keys_K1C = np.random.default_rng(settings.seed).integers(0, 2**32, shape, np.uint32)

    def draw(self, graphs_G: np.ndarray) -> np.ndarray:
        """Return uint32 values indexed by step, graph and walk."""
        draws_KGC = self._keys_K1C + self._keys_G[graphs_G, None]
        for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):  # MurmurHash3's finalizer
            draws_KGC ^= draws_KGC >> shift
            draws_KGC *= factor
        return draws_KGC


class _EdgeIndex:
    """Edges sorted by source. Sources index all N nodes; targets are local to their graph."""

    def __init__(
        self,
        node_counts_G: np.ndarray,
        edge_counts_G: np.ndarray,
        sources_E: np.ndarray,
        targets_E: np.ndarray,
    ) -> None:
        self._node_counts_G, self._first_nodes_G = (
            node_counts_G,
            node_counts_G.cumsum() - node_counts_G,
        )
        keys_E = np.sort(
            (self._first_nodes_G.repeat(edge_counts_G) + sources_E) << NODE_BITS | targets_E
        )
        keys_E = keys_E[_mark_first_occurrences(keys_E)]
        self._sources_E, self._targets_E = keys_E >> NODE_BITS, keys_E & MAX_NODE_COUNT
        self._degree_N = np.bincount(self._sources_E, minlength=node_counts_G.sum())
        self._non_neighbor_counts_N = node_counts_G.repeat(node_counts_G) - self._degree_N
        self._offsets_N = np.append(0, self._degree_N.cumsum())
        # Per edge: its source, and the number of that node's non-neighbors below its target.
        self._rank_keys_E = keys_E - np.arange(len(keys_E)) + self._offsets_N[self._sources_E]

    def sample_walks(self, draws_KGC: np.ndarray, settings: WalkSettings) -> np.ndarray:
        """Return a graph-local node index, or END_OF_WALK, for each draw."""
        draws_KW = draws_KGC.reshape(len(draws_KGC), -1)
        walks_KW, has_out_edge_N = (
            np.full(draws_KW.shape, END_OF_WALK, np.int16),
            self._degree_N > 0,
        )
        current_W = self._sample_starts(draws_KGC[0] * 2.0**-32, settings.start_epsilon).ravel()
        first_nodes_W, active_W = (
            self._first_nodes_G.repeat(settings.count),
            np.arange(len(current_W)),
        )
        walks_KW[0] = current_W - first_nodes_W
        for draws_W, nodes_W in zip(draws_KW[1:], walks_KW[1:], strict=True):
            continuing = np.flatnonzero(has_out_edge_N.take(current_W))
            active_W = active_W[continuing]
            next_W = self._sample_steps(
                current_W[continuing], draws_W[active_W] * 2.0**-32, settings.epsilon
            )
            nodes_W[active_W] = next_W.astype(np.int16)
            current_W = next_W + first_nodes_W[active_W]
        return walks_KW.reshape(draws_KGC.shape)

    def _sample_starts(self, draws_GC: np.ndarray, epsilon: float) -> np.ndarray:
        """Sample the source of a random edge, or a random node. Return indices into all N nodes."""
        first_nodes_G1, node_counts_G1 = self._first_nodes_G[:, None], self._node_counts_G[:, None]
        offsets_G1, total_edge_count = self._offsets_N[first_nodes_G1], len(self._sources_E)
        edge_counts_G1 = self._offsets_N[first_nodes_G1 + node_counts_G1] - offsets_G1
        points_GC = draws_GC * (edge_counts_G1 + epsilon * node_counts_G1)
        excess_GC = points_GC - edge_counts_G1.astype(float)
        nodes_GC = first_nodes_G1 + (excess_GC.clip(min=0) / epsilon).astype(int)
        if not total_edge_count:
            return nodes_GC
        sources_GC = self._sources_E.take(offsets_G1 + points_GC.astype(int), mode="clip")
        return nodes_GC + (excess_GC < 0) * (sources_GC - nodes_GC)  # np.where is slower

    def _sample_steps(
        self, current_W: np.ndarray, draws_W: np.ndarray, epsilon: float
    ) -> np.ndarray:
        """Sample a neighbor or non-neighbor of each of `current_W`, as a graph-local index."""
        odds, offset_W = epsilon / (1 - epsilon), self._offsets_N[current_W]
        points_W = draws_W * (1 + odds * self._non_neighbor_counts_N[current_W])
        edges_W = offset_W + (points_W * self._degree_N[current_W]).astype(int)
        nodes_W = self._targets_E.take(edges_W, mode="clip")
        jumps = np.flatnonzero(points_W >= 1)
        rank = ((points_W[jumps] - 1) / odds).astype(int)
        edge_positions = self._rank_keys_E.searchsorted(
            current_W[jumps] << NODE_BITS | rank, "right"
        )
        nodes_W[jumps] = rank + edge_positions - offset_W[jumps]
        return nodes_W


def _deduplicate_walks(walks_KGC: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct walks, their sample counts, and the number of them in each graph."""
    length, graph_count, walk_count = walks_KGC.shape
    node_bits, index_bits = (
        (int(walks_KGC.max()) + 1).bit_length(),
        (graph_count * walk_count).bit_length(),
    )
    # Each walk is packed into one sort key: graph index, nodes, then walk index.
    keys_GC = np.arange(graph_count)[:, None]
    for nodes_GC in walks_KGC:
        if keys_GC.max() >> (63 - node_bits - index_bits):  # ranks keep the order in fewer bits
            keys_GC = np.unique(keys_GC, return_inverse=True)[1]
        keys_GC = keys_GC << node_bits | (nodes_GC - END_OF_WALK)
    keys_W = np.sort(
        keys_GC << index_bits | np.arange(graph_count * walk_count).reshape(graph_count, -1)
    ).ravel()
    first_indices = np.flatnonzero(_mark_first_occurrences(keys_W >> index_bits))
    walks_WK = np.stack(list(walks_KGC.reshape(length, -1)), axis=1)
    return (
        walks_WK.take(keys_W[first_indices] & (2**index_bits - 1), axis=0),
        np.diff(first_indices, append=len(keys_W)).astype(np.int16),
        np.diff(first_indices.searchsorted(walk_count * np.arange(graph_count + 1))),
    )


def _mark_first_occurrences(sorted_values: np.ndarray) -> np.ndarray:
    is_first = np.ones(len(sorted_values), bool)
    is_first[1:] = sorted_values[1:] != sorted_values[:-1]
    return is_first
