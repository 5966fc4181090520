"""Read Visual Genome's annotations, excluding the images of the evaluation splits."""

from collections.abc import Iterator
from itertools import batched, chain
from pathlib import Path

import msgspec
import pyarrow as pa

from relvqa.datasets.labels import normalize_label, normalize_labels, read_synonyms
from relvqa.datasets.scenes import Box, Relation, Scene, write_scenes
from relvqa.errors import InputError
from relvqa.io.files import (
    CHUNK_ROWS,
    read_image_ids,
    read_json,
    stream_list,
    write_batches,
    write_table,
)

OBJECT_SCHEMA = pa.schema(
    {
        "image_id": pa.string(),
        "name": pa.string(),
        "box": pa.list_(pa.float32(), 4),
        "attributes": pa.list_(pa.string()),
    }
)


class ObjectAnnotation(msgspec.Struct, gc=False):
    x: float
    y: float
    w: float
    h: float
    name: str | None = None  # which name field is present varies, even within a file
    names: tuple[str, ...] = ()
    object_names: tuple[str, ...] = ()  # in version 1.0's attributes.json
    attributes: tuple[str, ...] | None = None

    @property
    def label(self) -> str:
        return normalize_label(self.name or next(iter(self.names + self.object_names), ""))

    @property
    def box(self) -> Box:
        return self.x, self.y, self.x + self.w, self.y + self.h

    @property
    def has_area(self) -> bool:
        return self.w > 0 and self.h > 0


class Relationship(msgspec.Struct, gc=False):
    predicate: str
    subject: ObjectAnnotation
    object: ObjectAnnotation


class Record(msgspec.Struct, kw_only=True):
    image_id: int | None = None
    id: int | None = None  # replaces image_id in version 1.0

    def __post_init__(self) -> None:
        if self.image_id is None and self.id is None:
            raise ValueError("Object missing required field `image_id`")

    @property
    def image_key(self) -> str:
        return str(self.id if self.image_id is None else self.image_id)


class ImageRecord(Record):
    coco_id: int | None = None


class ObjectRecord(Record):
    attributes: list[ObjectAnnotation] = []  # the key of the objects in attributes.json
    objects: list[ObjectAnnotation] = []


class RelationshipRecord(Record):
    relationships: list[Relationship]


def read_objects(image_data: Path, objects: Path, evaluated_images: Path, table: Path) -> None:
    """Write one row for each object, excluding the evaluated images."""
    usable_ids = _list_usable_image_ids(image_data, evaluated_images)
    rows = (
        (record.image_key, label, obj.box, normalize_labels(obj.attributes or ()))
        for record in stream_list(objects, ObjectRecord)
        if record.image_key in usable_ids
        for obj in record.attributes + record.objects
        if (label := obj.label) and obj.has_area
    )
    chunks = (
        pa.table(list(map(list, zip(*batch, strict=True))), schema=OBJECT_SCHEMA)
        for batch in batched(_require_nonempty(rows, objects), CHUNK_ROWS)
    )
    write_batches(table, chunks, "objects")


def read_relations(
    image_data: Path, relationships: Path, evaluated_images: Path, scenes: Path
) -> None:
    """Write a scene for each image that has relations, excluding the evaluated images."""
    usable_ids = _list_usable_image_ids(image_data, evaluated_images)
    records = stream_list(relationships, RelationshipRecord)
    nonempty_scenes = (
        scene
        for record in records
        if record.image_key in usable_ids and (scene := _build_scene(record)).relations
    )
    write_scenes(scenes, _require_nonempty(nonempty_scenes, relationships))


def read_aliases(path: Path) -> dict[str, str]:
    """Map each synonym to the first one on its line. Earlier lines take precedence."""
    aliases: dict[str, str] = {}
    for synonyms in read_synonyms(path):
        for synonym in synonyms:
            aliases.setdefault(synonym, aliases.get(synonyms[0], synonyms[0]))
    return aliases


def _build_scene(record: RelationshipRecord) -> Scene:
    """The objects are the relations' endpoints, since Visual Genome's other files lack some."""
    indices: dict[tuple[str, Box], int] = {}
    relations = []
    for relationship in record.relationships:
        endpoints = relationship.subject, relationship.object
        if (predicate := normalize_label(relationship.predicate)) and all(
            endpoint.has_area for endpoint in endpoints
        ):
            subject_index, object_index = (
                indices.setdefault((endpoint.label, endpoint.box), len(indices))
                for endpoint in endpoints
            )
            relations.append(Relation(subject_index, predicate, object_index))
    names, boxes = [name for name, _ in indices], [box for _, box in indices]
    return Scene(
        record.image_key, None, names, boxes, [[]] * len(names), [*dict.fromkeys(relations)]
    )


def _list_usable_image_ids(image_data: Path, evaluated: Path) -> set[str]:
    image_ids = {image.image_key for image in read_json(image_data, list[ImageRecord])}
    return image_ids - read_image_ids(evaluated)


def _require_nonempty[T](items: Iterator[T], source: Path) -> Iterator[T]:
    if (first := next(items, None)) is None:
        raise InputError(f"{source} has no annotations for the usable images in image_data.json.")
    return chain([first], items)


def list_evaluated_images(
    coco: list[Path], gqa: list[Path], table: Path, image_data: Path | None = None
) -> None:
    """GQA uses Visual Genome's ids; `image_data` maps those ids to COCO's."""
    coco_ids, evaluated_ids = read_image_ids(*coco), read_image_ids(*gqa)
    for image in read_json(image_data, list[ImageRecord]) if image_data else []:
        if str(image.coco_id) in coco_ids:
            evaluated_ids.add(image.image_key)
    write_table(
        table, pa.table({"image_id": pa.array(sorted(evaluated_ids), pa.string())}), "images"
    )
