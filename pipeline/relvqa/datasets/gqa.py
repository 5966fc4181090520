"""Read GQA's questions and scene graphs. Its ids are strings, and most fields are optional."""

import sys
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Annotated

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from relvqa.datasets.labels import normalize_label, normalize_labels
from relvqa.datasets.question_ids import Id
from relvqa.datasets.scenes import Relation, Scene, write_scenes
from relvqa.errors import InputError
from relvqa.io.files import CHUNK_ROWS, read_json, read_table, stream_records, write_batches

UNKNOWN_TYPE = "unknown"
ImageSide = Annotated[float, msgspec.Meta(gt=0)]
STRING_LIST = pa.list_(pa.string())


class QuestionTypes(msgspec.Struct, frozen=True, gc=False):
    structural: str | None = None
    detailed: str | None = None


class QuestionGroups(msgspec.Struct, gc=False):
    name: str | msgspec.UnsetType | None = msgspec.field(name="global", default=msgspec.UNSET)

    @property
    def names(self) -> list[str] | None:
        """The official evaluator treats "" as a group, and only null as no group."""
        if self.name is msgspec.UNSET:
            return None
        return [] if self.name is None else [self.name]


class UnlabeledQuestion(msgspec.Struct, rename="camel", gc=False):
    image_id: Id
    question: str


class Question(UnlabeledQuestion, rename="camel", gc=False):
    answer: str
    is_balanced: bool = True
    types: QuestionTypes | None = None
    groups: QuestionGroups | None = None
    entailed: list[Id] | None = None


class Prediction(msgspec.Struct, rename="camel", gc=False):
    question_id: Id
    prediction: str


class Choices(msgspec.Struct, gc=False):
    valid: tuple[str, ...]
    plausible: tuple[str, ...]


class RelationAnnotation(msgspec.Struct, gc=False):
    name: str
    object: Id


class ObjectAnnotation(msgspec.Struct, gc=False):
    name: str
    x: float
    y: float
    w: float
    h: float
    attributes: list[str] = []
    # The official schema and its example use different containers.
    relations: list[RelationAnnotation] | dict[str, RelationAnnotation] = []


class SceneGraph(msgspec.Struct):
    width: ImageSide
    height: ImageSide
    objects: dict[str, ObjectAnnotation]


def read_gqa(questions: list[Path], table: Path, is_answered: bool = True) -> None:
    """`questions` is a list because GQA's `all` training subset spans several files."""
    read_chunks = _read_labeled_chunks if is_answered else _read_unlabeled_chunks
    write_batches(table, (chunk for path in questions for chunk in read_chunks(path)), "questions")
    if len(questions) > 1:
        ids = read_table(table, "questions", ["question_id"])["question_id"].sort()
        if duplicate_ids := ids[1:].filter(pc.equal(ids[1:], ids[:-1])):
            raise InputError(
                f"Question {duplicate_ids[0]} is in several files next to {questions[0]}."
            )


def read_question_table(path: Path) -> pa.Table:
    """Read labeled questions. Missing fields are null; `groups` has at most one element."""
    return pa.concat_tables(_read_labeled_chunks(path))


def _read_unlabeled_chunks(path: Path) -> Iterator[pa.Table]:
    records = None
    for records in batched(stream_records(path, UnlabeledQuestion), CHUNK_ROWS):
        yield pa.table(_build_question_columns(dict(records)))
    if not records:
        raise InputError(f"{path} contains no questions.")


def _read_labeled_chunks(path: Path) -> Iterator[pa.Table]:
    has_balanced = False
    for records in batched(stream_records(path, Question), CHUNK_ROWS):
        has_balanced |= any(row.is_balanced for _, row in records)
        yield _build_labeled_table(dict(records))
    if not has_balanced:
        raise InputError(f"{path} contains no balanced questions.")


def _build_question_columns(records: Mapping[str, UnlabeledQuestion]) -> dict[str, list[str]]:
    return {
        "question_id": list(records),
        "image_id": [str(row.image_id) for row in records.values()],
        "question": [row.question for row in records.values()],
    }


def _build_labeled_table(records: Mapping[str, Question]) -> pa.Table:
    rows = list(records.values())
    types = [row.types or QuestionTypes() for row in rows]
    groups = [(row.groups or QuestionGroups()).names for row in rows]
    entailed = [row.entailed and list(map(str, row.entailed)) for row in rows]
    answer_types = {None: UNKNOWN_TYPE, "query": "open"}
    return pa.table(
        {
            **_build_question_columns(records),
            "answer": [row.answer for row in rows],
            "accepted": [[row.answer] for row in rows],
            "credits": pa.array([[1]] * len(rows), pa.list_(pa.float32())),
            "answer_type": [
                answer_types.get(row_types.structural, "binary") for row_types in types
            ],
            "question_type": [row_types.structural or UNKNOWN_TYPE for row_types in types],
            "detailed_type": pa.array([row_types.detailed for row_types in types], pa.string()),
            "groups": pa.array(groups, STRING_LIST),
            "entailed": pa.array(entailed, STRING_LIST),
            "is_balanced": [row.is_balanced for row in rows],
        }
    )


def read_predictions(path: Path) -> list[tuple[str, str]]:
    """Return (question id, answer) pairs from a file in the test server's format."""
    return [(str(row.question_id), row.prediction) for row in read_json(path, list[Prediction])]


def read_choices(path: Path) -> dict[str, Choices]:
    """Read each question's choices, interning the many equal tuples and answers."""
    intern_answers = cache(lambda answers: tuple(map(sys.intern, answers)))
    return {
        question_id: Choices(intern_answers(choices.valid), intern_answers(choices.plausible))
        for question_id, choices in stream_records(path, Choices)
    }


def read_scene_graphs(scene_graphs: Path, scenes: Path) -> None:
    graphs = stream_records(scene_graphs, SceneGraph, is_sorted=True)
    write_scenes(scenes, (_build_scene(*entry, scene_graphs) for entry in graphs))


def _build_scene(image_id: str, graph: SceneGraph, path: Path) -> Scene:
    # Sort by id, so that the result is independent of the file's key order.
    objects = dict(sorted(graph.objects.items()))
    indices = {object_id: index for index, object_id in enumerate(objects)}
    relations = []
    for index, obj in enumerate(objects.values()):
        object_relations = obj.relations
        for relation in (
            object_relations
            if isinstance(object_relations, list)
            else [object_relations[key] for key in sorted(object_relations)]
        ):
            if str(relation.object) not in indices:
                raise InputError(f"{path}: image {image_id} has no object {relation.object}.")
            relations.append(
                Relation(index, normalize_label(relation.name), indices[str(relation.object)])
            )
    return Scene(
        image_id,
        (graph.width, graph.height),
        [normalize_label(obj.name) for obj in objects.values()],
        [(obj.x, obj.y, obj.x + obj.w, obj.y + obj.h) for obj in objects.values()],
        [normalize_labels(obj.attributes) for obj in objects.values()],
        list(dict.fromkeys(relations)),
    )
