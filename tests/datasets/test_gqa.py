from pathlib import Path

import pytest
from tests.builders import write_json

from relvqa.datasets.gqa import read_gqa, read_question_table, read_scene_graphs
from relvqa.datasets.scenes import Relation, Scene, read_scenes
from relvqa.errors import InputError

QUESTION = {"imageId": "n07", "question": "Which?", "answer": "t-shirt"}
BOX = {"x": 1, "y": 2, "w": 3, "h": 4}


def test_ids_and_answers_are_preserved_and_missing_fields_are_null():
    complete_record = QUESTION | {
        "isBalanced": False,
        "types": {"structural": "query", "detailed": "relO"},
        "groups": {"global": None},
        "entailed": [],
    }
    table = read_question_table(
        write_json("q.json", {"007": QUESTION, "7": complete_record})
    ).to_pydict()
    assert (table["question_id"], table["image_id"]) == (["007", "7"], ["n07", "n07"])
    assert table["accepted"] == [["t-shirt"]] * 2
    assert (table["is_balanced"], table["answer_type"]) == ([True, False], ["unknown", "open"])
    assert (table["groups"], table["entailed"]) == ([None, []], [None, []])


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ({}, "no balanced question"),
        ({"1": QUESTION, "2": {"imageId": "1"}}, "record 2: .*`question`"),
        ([QUESTION], "Expected `object`"),
    ],
)
def test_invalid_file_is_rejected(records, message):
    with pytest.raises(InputError, match=message):
        read_question_table(write_json("q.json", records))


def load_scenes(relations):
    objects = {
        "9": BOX | {"name": "Cup", "attributes": ["red", "red"], "relations": relations},
        "10": BOX | {"name": "table"},
    }
    path = write_json("g.json", {"n1": {"width": 8, "height": 6, "objects": objects}})
    read_scene_graphs(path, Path("scenes"))
    return list(read_scenes(Path("scenes")))


@pytest.mark.parametrize("wrap", [lambda relation: [relation], lambda relation: {"5": relation}])
def test_relations_may_be_a_list_or_a_dictionary(wrap):
    boxes, relations = [(1, 2, 4, 6)] * 2, [Relation(1, "on", 0)]
    expected = Scene("n1", (8, 6), ["table", "cup"], boxes, [[], ["red"]], relations)
    assert load_scenes(wrap({"name": "on", "object": "10"})) == [expected]


def test_relation_to_missing_object_is_reported():
    with pytest.raises(InputError, match="image n1 has no object 3"):
        load_scenes([{"name": "on", "object": "3"}])


def test_duplicate_question_within_or_across_files_is_reported():
    record = '{"imageId": "1", "question": "{Which?", "answer": "a"}'
    Path("a.json").write_text(f'{{"7": {record}, "{{8": {record}}}')
    read_gqa([Path("a.json")], Path("table"))
    with pytest.raises(InputError, match="Question 7 is in several files"):
        read_gqa([Path("a.json")] * 2, Path("table"))
    Path("a.json").write_text(f'{{"7": {record}, "8": {record}, "7": {record}}}')
    with pytest.raises(InputError, match="record 7 appears more than once"):
        read_gqa([Path("a.json")], Path("table"))
