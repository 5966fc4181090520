from pathlib import Path

import pyarrow as pa
from tests.builders import write_json

from relvqa.datasets.scenes import Relation, Scene, read_scenes
from relvqa.datasets.vg_questions import read_vg_questions
from relvqa.datasets.visual_genome import (
    list_evaluated_images,
    read_aliases,
    read_objects,
    read_relations,
)
from relvqa.io.files import read_table, write_table

BOX = {"x": 1, "y": 2, "w": 3, "h": 4}
TABLE, EVALUATED = Path("table.parquet"), Path("evaluated.parquet")


def write_image_data():
    """Image 2 is also COCO's image 42, which is evaluated, and GQA evaluates image 4."""
    for name, image_id in ("coco", "42"), ("gqa", "4"):
        write_table(Path(name), pa.table({"image_id": [image_id]}), "questions")
    images = [{"id": 1, "coco_id": None}, {"image_id": 2, "coco_id": 42}, {"id": 4}]
    path = write_json("image_data.json", images)
    list_evaluated_images([Path("coco")], [Path("gqa")], EVALUATED, path)
    return path


def test_objects_are_cleaned_and_evaluation_images_excluded():
    objects = [
        BOX | {"name": " Red  Car.", "attributes": ["Shiny ", "", "shiny"]},
        BOX | {"names": ["tree", "plant"]},
        BOX | {"object_names": ["Clock"], "attributes": ["tall"]},
        BOX | {"names": []},
        BOX | {"name": "line", "w": 0},
    ]
    path = write_json(
        "a.json", [{"image_id": image_id, "attributes": objects} for image_id in (1, 2, 3, 4)]
    )
    read_objects(write_image_data(), path, EVALUATED, TABLE)
    assert read_table(TABLE, "objects").to_pylist() == [
        {"image_id": "1", "name": "red car", "box": [1, 2, 4, 6], "attributes": ["shiny"]},
        {"image_id": "1", "name": "tree", "box": [1, 2, 4, 6], "attributes": []},
        {"image_id": "1", "name": "clock", "box": [1, 2, 4, 6], "attributes": ["tall"]},
    ]


def test_relations_are_cleaned_and_evaluation_images_excluded():
    endpoints = {"subject": BOX | {"name": "a"}, "object": BOX | {"names": ["b"], "x": 5}}
    relationships = [{"predicate": predicate, **endpoints} for predicate in ("ON.", " ", "on")]
    path = write_json(
        "r.json", [{"image_id": image_id, "relationships": relationships} for image_id in (1, 2, 4)]
    )
    read_relations(write_image_data(), path, EVALUATED, TABLE)
    boxes = [(1, 2, 4, 6), (5, 2, 8, 6)]
    scene = Scene("1", None, ["a", "b"], boxes, [[], []], [Relation(0, "on", 1)])
    assert list(read_scenes(TABLE)) == [scene]


def test_aliases_resolve_transitively():
    Path("aliases.txt").write_bytes(b"\xef\xbb\xbfholding,holds\r\n\r\nHolds , holds a,\r\n")
    synonyms = ["holding", "holds", "holds a"]
    assert read_aliases(Path("aliases.txt")) == dict.fromkeys(synonyms, "holding")


def test_aliases_accept_quotes_other_delimiters_and_nfd():
    Path("aliases.txt").write_text('"cafe\u0301";"bar"\nbar\tpub\n', "utf-8")
    assert read_aliases(Path("aliases.txt")) == dict.fromkeys(["café", "bar", "pub"], "café")


def test_official_visual_genome_files_are_read(real_data):
    raw = real_data / "vg-raw"
    list_evaluated_images([], [], EVALUATED)
    read_relations(raw / "image_data.json", raw / "relationships.json", EVALUATED, TABLE)
    scene = next(read_scenes(TABLE))
    assert (scene.image_id, scene.relations[0]) == ("1", Relation(0, "on", 1))
    assert scene.boxes[:2] == [(119, 338, 393, 530), (78, 308, 800, 598)]

    read_objects(raw / "image_data.json", raw / "objects.json", EVALUATED, TABLE)
    expected = {"image_id": "1", "name": "trees", "box": [0, 0, 799, 557], "attributes": []}
    assert read_table(TABLE, "objects").to_pylist()[0] == expected

    write_table(Path("coco"), pa.table({"image_id": ["9"]}), "questions")
    image_data = write_json("image_data.json", [{"image_id": 4, "coco_id": 9}])
    read_vg_questions(raw / "question_answers.json", image_data, [Path("coco")], TABLE)
    assert read_table(TABLE, "questions")["answer"].to_pylist()[:2] == ["sailboats", "in room"]
