"""Reads hypergraph shards into padded batches.

G graphs, N nodes, M hyperedges, K a hyperedge's nodes, S symbols, E vector width.
"""

import hashlib
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from torch import Tensor
from torch.nn import functional

from relvqa.datasets.vocabulary import TOKENIZER_VERSION, TokenizerVersion, split_words
from relvqa.errors import InputError
from relvqa.graphs.symbolic import OBJECT, WORD
from relvqa.graphs.walks import END_OF_WALK
from relvqa.io.files import read_table, read_table_header
from relvqa.structures.batch import SPELLING_WIDTH, Hypergraphs, Symbols


class Lexicon:
    def __init__(self, path: Path) -> None:
        table = read_table(path, "lexicon").combine_chunks()
        header = read_table_header(path, "lexicon")
        self.source: str = header["source"]
        self.symbols = table["symbol"].chunk(0)
        vectors = pc.list_flatten(table["vector"]).to_numpy().reshape(len(table), -1)
        spellings = embed_spellings(self.symbols.to_pylist(), header.get("tokenizer_version", 1))
        self.embeddings_SE = torch.cat([torch.tensor(vectors), spellings], dim=1)

    def get_indices(self, symbols: pa.Array | pa.ChunkedArray) -> np.ndarray:
        return np.array(pc.index_in(symbols, self.symbols))


def embed_spellings(symbols: list[str], version: TokenizerVersion = TOKENIZER_VERSION) -> Tensor:
    """Return unit vectors of hashed character trigrams, so "bikes" is near "bike"."""
    counts_SH = np.zeros((len(symbols), SPELLING_WIDTH), np.float32)
    for counts_H, symbol in zip(counts_SH, symbols, strict=True):
        for hash_value in _hash_symbol(symbol, version):
            counts_H[hash_value % SPELLING_WIDTH] += 1 if hash_value >> 31 else -1
    return functional.normalize(torch.from_numpy(counts_SH), dim=1)


def _hash_symbol(symbol: str, version: TokenizerVersion) -> Iterator[int]:
    """Yield a 32-bit hash of each character trigram."""
    if version == 1:
        words = re.findall(r"\w+", symbol.lower())
    else:
        words = split_words(symbol.replace("'", " "))
    for word in words:
        if version > 1 and len(word) == 1 and not word.isascii():
            # With one trigram each, thousands of Han characters would share a few hundred vectors.
            yield from struct.unpack("<4I", hashlib.blake2b(word.encode(), digest_size=16).digest())
        else:
            for start in range(len(word)):
                yield zlib.crc32(f"<{word}>"[start : start + 3].encode())


class _RaggedColumn:
    """A list column, converted shard by shard so that only its flat values stay in memory."""

    def __init__(
        self, shards: Iterable[pa.ChunkedArray], convert: Callable[[pa.ChunkedArray], np.ndarray]
    ) -> None:
        chunks = [(pc.list_value_length(s).to_numpy(), convert(pc.list_flatten(s))) for s in shards]
        self.lengths, self._values = map(np.concatenate, zip(*chunks, strict=True))
        self._starts = self.lengths.cumsum() - self.lengths

    def read_padded(self, rows_G: np.ndarray, fill: int) -> Tensor:
        """Return `rows_G`, padded with `fill` to a width of at least 1."""
        is_real = np.arange(max(1, self.lengths[rows_G].max())) < self.lengths[rows_G, None]
        result = np.full((*is_real.shape, *self._values.shape[1:]), fill, self._values.dtype)
        graph_indices, positions = is_real.nonzero()
        result[graph_indices, positions] = self._values[
            self._starts[rows_G][graph_indices] + positions
        ]
        return torch.from_numpy(result)


def _convert_to_numpy(values: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_fixed_size_list(values.type):
        return pc.list_flatten(values).to_numpy().reshape(-1, values.type.list_size)
    return values.to_numpy()


class HypergraphStore:
    """If the shards have no walks, each node is a singleton hyperedge."""

    def __init__(self, paths: Sequence[Path], lexicon: Lexicon, first_kind: int) -> None:
        def read_column_shards(name: str) -> Iterator[pa.ChunkedArray]:
            return (read_table(path, "symbolic_graphs", [name])[name] for path in paths)

        ids = (name for shard in read_column_shards("id") for name in shard.to_pylist())
        self._rows = {name: row for row, name in enumerate(ids)}
        self._symbols = _RaggedColumn(read_column_shards("symbols"), lexicon.get_indices)
        numeric_columns = set(pq.read_schema(paths[0]).names) - {"id", "symbols"}
        self._columns = {
            name: _RaggedColumn(read_column_shards(name), _convert_to_numpy)
            for name in sorted(numeric_columns)
        }
        self._first_kind = first_kind

    def read(self, ids: Sequence[str]) -> Hypergraphs:
        """Return a padded batch. An empty graph gets one node with the padding symbol."""
        if missing := [name for name in ids if name not in self._rows]:
            raise InputError(f"There is no graph for {missing[0]!r}.")
        rows_G = np.array([self._rows[name] for name in ids])

        def read_column(name: str, fill: int) -> Tensor:
            return self._columns[name].read_padded(rows_G, fill)

        kinds_GN = read_column("kinds", 0).long()
        kinds_GN[:, 0] = self._first_kind
        if "walks" in self._columns:
            walks_GMK, counts_GM = (
                read_column("walks", END_OF_WALK).long(),
                read_column("counts", 0).float(),
            )
            walks_GMK[:, 0, 0].clamp_(min=0)
            counts_GM[:, 0].clamp_(min=1)
        else:
            nodes_GN = torch.arange(kinds_GN.shape[1]).where(kinds_GN > 0, END_OF_WALK)
            walks_GMK, counts_GM = nodes_GN[:, :, None], (kinds_GN > 0).float()
        sources_GL, targets_GL = (
            read_column("sources", -1).long(),
            read_column("targets", -1).long(),
        )
        is_edge_GL = sources_GL >= 0
        edges = is_edge_GL.nonzero()[:, 0], sources_GL[is_edge_GL], targets_GL[is_edge_GL]
        boxes_GO4, regions_GO = read_column("boxes", 0), read_column("regions", -1).long()
        return Hypergraphs(
            self._symbols.read_padded(rows_G, 0).long(),
            kinds_GN,
            torch.stack(edges),
            walks_GMK,
            counts_GM,
            boxes_GO4,
            regions_GO.expand(boxes_GO4.shape[:2]).contiguous(),
        )


class SymbolStore:
    def __init__(self, lexicon: Path, parses: Sequence[Path], scenes: Sequence[Path]) -> None:
        self.lexicon = Lexicon(lexicon)
        self._parses = HypergraphStore(parses, self.lexicon, WORD)
        self._scenes = HypergraphStore(scenes, self.lexicon, OBJECT) if scenes else None

    def read(self, questions: Sequence[str], image_ids: Sequence[str]) -> Symbols:
        """Return a batch with only the symbols that it uses, so that each is projected once."""
        graphs, used_S = self._read_graphs(questions, image_ids)
        parses, *scenes = (
            graph._replace(symbols_GN=torch.searchsorted(used_S, graph.symbols_GN))
            for graph in graphs
        )
        return Symbols(self.lexicon.embeddings_SE[used_S], parses, scenes[0] if scenes else None)

    def read_names(self, questions: Sequence[str], image_ids: Sequence[str]) -> list[str]:
        """Return the symbol of each row of the embeddings that `read` returns."""
        return self.lexicon.symbols.take(
            self._read_graphs(questions, image_ids)[1].numpy()
        ).to_pylist()

    def _read_graphs(
        self, questions: Sequence[str], image_ids: Sequence[str]
    ) -> tuple[list[Hypergraphs], Tensor]:
        graphs = [self._parses.read(questions)]
        graphs += [self._scenes.read(image_ids)] if self._scenes else []
        return graphs, torch.cat([graph.symbols_GN.flatten() for graph in graphs]).unique()
