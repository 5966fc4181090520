"""Write scenes and their annotations in GQA's format."""

import json
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from random import Random
from typing import Any

from relvqa.datasets.demo.drawing import JPEG_QUALITY, render_scene
from relvqa.datasets.demo.questions import PHRASES, Question, generate_questions, is_in_direction
from relvqa.datasets.demo.scenes import (
    COLORS,
    IMAGE_SIZE,
    PREDICATES,
    SHAPES,
    Scene,
    generate_scene,
)
from relvqa.settings.data import DemoSettings

FIRST_IMAGE_ID = {"train": 400_000, "val": 500_000, "testdev": 600_000}
# The answers that a question of each group can have.
ANSWERS_BY_GROUP = {
    "color": list(COLORS),
    "shape": SHAPES,
    "activity": [predicate.split()[0] for predicate in PREDICATES],
    "number": [str(count) for count in range(7)],
    "hposition": ["left", "right"],
    "vposition": ["above", "below"],
    None: ["yes", "no"],
}


def generate_gqa(
    questions: Path, scene_graphs: Path, choices: Path, split: str, settings: DemoSettings
) -> None:
    question_records, graphs, choice_records = {}, {}, {}
    for image_id, scene, rng in _generate_scenes(split, settings):
        graphs[image_id] = _build_scene_graph(scene)
        for index, question in enumerate(
            generate_questions(scene, settings.questions_per_image, rng)
        ):
            question_id = f"0{image_id.lstrip('n')}{index:02}"
            group = next(
                name for name, answers in ANSWERS_BY_GROUP.items() if question.answer in answers
            )
            question_records[question_id] = _build_question_record(image_id, question, group)
            choice_records[question_id] = {
                "valid": ANSWERS_BY_GROUP[group],
                "plausible": ANSWERS_BY_GROUP[group],
            }
    for path, records in (
        (questions, question_records),
        (scene_graphs, graphs),
        (choices, choice_records),
    ):
        path.write_text(json.dumps(records))


def generate_gqa_submission(annotated_questions: list[Path], questions: Path) -> None:
    records = {
        question_id: {key: record[key] for key in ("imageId", "question", "isBalanced")}
        for path in annotated_questions
        for question_id, record in json.loads(path.read_text()).items()
    }
    questions.write_text(json.dumps(records))


def generate_gqa_images(images: Path, settings: DemoSettings) -> None:
    images.mkdir()
    for split in FIRST_IMAGE_ID:
        for image_id, scene, rng in _generate_scenes(split, settings):
            render_scene(scene, rng).save(images / f"{image_id}.jpg", quality=JPEG_QUALITY)


def _generate_scenes(split: str, settings: DemoSettings) -> Iterator[tuple[str, Scene, Random]]:
    count = settings.train_images if split == "train" else settings.val_images
    for image_number in range(FIRST_IMAGE_ID[split], FIRST_IMAGE_ID[split] + count):
        rng = Random(f"{settings.seed}:{image_number}")
        yield (
            f"n{image_number}" if split == "testdev" else str(image_number),
            generate_scene(rng),
            rng,
        )


def _build_question_record(image_id: str, question: Question, group: str | None) -> dict[str, Any]:
    structural = "verify" if group is None else "choose" if "position" in group else "query"
    return {
        "imageId": image_id,
        "question": question.text,
        "answer": question.answer,
        "isBalanced": True,
        "types": {"structural": structural, "detailed": question.question_type},
        "groups": {"global": group},
        "entailed": [],
    }


def _build_scene_graph(scene: Scene) -> dict[str, Any]:
    ids = {obj: str(index) for index, obj in enumerate(scene.objects)}
    relations = [
        (interaction.subject, interaction.predicate, interaction.object)
        for interaction in scene.interactions
    ]
    relations += [
        (obj, PHRASES[direction][1], other)
        for obj, other in permutations(scene.objects, 2)
        for direction in ("left", "right")
        if is_in_direction(obj, direction, other)
    ]
    objects = {
        object_id: {
            "name": obj.shape,
            **obj.xywh,
            "attributes": [obj.color],
            "relations": [
                {"name": predicate, "object": ids[target]}
                for subject, predicate, target in relations
                if subject == obj
            ],
        }
        for obj, object_id in ids.items()
    }
    return {"width": IMAGE_SIZE, "height": IMAGE_SIZE, "objects": objects}
