"""A directed graph whose nodes are symbols: the storage format of scene graphs and parses."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import pyarrow as pa

from relvqa.datasets.scenes import Box
from relvqa.errors import InputError
from relvqa.io.files import write_table

MAX_NODE_COUNT = 2**15 - 1
NODE_INDEX_TYPE = pa.int16()
SYMBOLIC_GRAPH_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "symbols": pa.list_(pa.string()),
        "kinds": pa.list_(pa.uint8()),
        "sources": pa.list_(NODE_INDEX_TYPE),
        "targets": pa.list_(NODE_INDEX_TYPE),
        "boxes": pa.list_(pa.list_(pa.float32(), 4)),
        "regions": pa.list_(NODE_INDEX_TYPE),
    }
)
# Values of `kinds`. A scene graph's nodes are in this order. 0 is reserved for padding.
OBJECT, ATTRIBUTE, PREDICATE, WORD = 1, 2, 3, 4


class SymbolicGraph(msgspec.Struct):
    id: str  # an image's id, or a question's text
    symbols: list[str] = []
    kinds: list[int] = []
    sources: list[int] = []  # per edge
    targets: list[int] = []
    boxes: list[Box] = []  # per object, as fractions of the image's width and height
    regions: list[int] = []  # per object, its region index; empty for annotated graphs

    def add_node(self, symbol: str, kind: int) -> int:
        if len(self.symbols) == MAX_NODE_COUNT:
            raise InputError(f"The graph of {self.id} has more than {MAX_NODE_COUNT} nodes.")
        self.symbols.append(symbol)
        self.kinds.append(kind)
        return len(self.symbols) - 1

    def add_edge(self, source: int, target: int) -> None:
        self.sources.append(source)
        self.targets.append(target)


def write_symbolic_graphs(path: Path, graphs: Iterable[SymbolicGraph]) -> None:
    table = pa.Table.from_pylist(
        [msgspec.structs.asdict(graph) for graph in graphs], SYMBOLIC_GRAPH_SCHEMA
    )
    write_table(path, table.sort_by("id"), "symbolic_graphs")
