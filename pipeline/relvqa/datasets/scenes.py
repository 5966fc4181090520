"""Annotated or predicted scenes (objects, attributes and relations) and their Parquet format."""

from collections.abc import Iterable, Iterator
from itertools import batched, islice
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from relvqa.io.files import attach_header, read_batches

Box = tuple[float, float, float, float]  # x1, y1, x2, y2 in pixels
SCENES_PER_ROW_GROUP = 1024


class Relation(msgspec.Struct, frozen=True, gc=False):
    subject: int  # an index into the scene's lists
    predicate: str
    object: int


class Scene(msgspec.Struct):
    image_id: str
    size: tuple[float, float] | None  # width, height
    names: list[str]
    boxes: list[Box]
    attributes: list[list[str]]
    relations: list[Relation]


SCENE_SCHEMA = pa.schema(
    {
        "image_id": pa.string(),
        "size": pa.list_(pa.float32()),
        "names": pa.list_(pa.string()),
        "boxes": pa.list_(pa.list_(pa.float32(), 4)),
        "attributes": pa.list_(pa.list_(pa.string())),
        "relations": pa.list_(
            pa.struct({"subject": pa.int32(), "predicate": pa.string(), "object": pa.int32()})
        ),
    }
)


def write_scenes(path: Path, scenes: Iterable[Scene]) -> None:
    schema = attach_header(SCENE_SCHEMA, "scenes")
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for group in batched(scenes, SCENES_PER_ROW_GROUP):
            writer.write_table(pa.Table.from_pylist(msgspec.to_builtins(group), schema))


def read_scenes(path: Path) -> Iterator[Scene]:
    for group in read_batches(path, "scenes", batch_size=SCENES_PER_ROW_GROUP):
        # Arrow converts flat columns to Python objects much faster than structs.
        fields = group["relations"].flatten().flatten()
        relations = map(Relation, *(field.to_pylist() for field in fields))
        counts = group["relations"].value_lengths().to_pylist()
        for row, count in zip(group.drop_columns("relations").to_pylist(), counts, strict=True):
            yield msgspec.convert(row | {"relations": list(islice(relations, count))}, Scene)
