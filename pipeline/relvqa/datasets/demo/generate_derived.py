"""Derive a VQA-CP split and Visual Genome question pairs from the generated VQA v2 scenes."""

import json
from collections import defaultdict
from pathlib import Path
from random import Random
from typing import Any

from relvqa.datasets.demo.generate import get_coco_image_ids, get_vg_image_id
from relvqa.datasets.demo.questions import generate_questions
from relvqa.datasets.demo.scenes import generate_scene
from relvqa.datasets.partitioning import hash_to_unit_interval
from relvqa.settings.data import DemoSettings

# The fraction of an answer's questions that go to the split assigned to that answer.
ASSIGNED_SPLIT_FRACTION = 0.85
TEST_ANSWER_STRIDE = 3  # every third answer of a question type is assigned to test


def generate_vqacp2(
    questions: list[Path],
    annotations: list[Path],
    new_questions: list[Path],
    new_annotations: list[Path],
) -> None:
    """Resplit train and val, so that each question type's answer distribution shifts in test."""
    question_records = [
        row | {"coco_split": document["data_subtype"]}
        for document in (json.loads(path.read_text()) for path in questions)
        for row in document["questions"]
    ]
    annotation_records = [
        row for path in annotations for row in json.loads(path.read_text())["annotations"]
    ]
    answers = defaultdict(set)
    for row in annotation_records:
        answers[row["question_type"]].add(row["multiple_choice_answer"])
    test_answers = {
        question_type: sorted(values)[::TEST_ANSWER_STRIDE]
        for question_type, values in answers.items()
    }

    def is_test(row: dict[str, Any]) -> bool:
        is_in_assigned_split = (
            hash_to_unit_interval(str(row["question_id"]), "vqacp") < ASSIGNED_SPLIT_FRACTION
        )
        return is_in_assigned_split == (
            row["multiple_choice_answer"] in test_answers[row["question_type"]]
        )

    test_flags = list(map(is_test, annotation_records))
    for paths, rows in (new_questions, question_records), (new_annotations, annotation_records):
        for path, is_test_split in zip(paths, (False, True), strict=True):
            path.write_text(
                json.dumps(
                    [
                        row
                        for row, flag in zip(rows, test_flags, strict=True)
                        if flag == is_test_split
                    ]
                )
            )


def generate_vg_questions(pairs: Path, settings: DemoSettings) -> None:
    records = []
    for coco_id in (*get_coco_image_ids("train", settings), *get_coco_image_ids("val", settings)):
        scene = generate_scene(Random(f"{settings.seed}:{coco_id}"))
        qas = [
            {
                "qa_id": 10 * coco_id + index,
                "question": question.text,
                "answer": f"{question.answer.capitalize()}.",
            }
            for index, question in enumerate(
                generate_questions(scene, 2, Random(f"{settings.seed}:{coco_id}:vg"))
            )
        ]
        records.append({"id": get_vg_image_id(coco_id), "qas": qas})
    pairs.write_text(json.dumps(records))
