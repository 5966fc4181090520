import re
from collections import Counter
from pathlib import Path
from random import Random

from relvqa.datasets.demo.drawing import render_scene
from relvqa.datasets.demo.generate import generate_vqa2
from relvqa.datasets.demo.questions import generate_questions
from relvqa.datasets.demo.scenes import COLORS, generate_scene
from relvqa.io.digests import digest_path
from relvqa.settings.data import DemoSettings

SCENES = [generate_scene(Random(seed)) for seed in range(400)]
QUESTIONS = [
    (scene, question)
    for seed, scene in enumerate(SCENES)
    for question in generate_questions(scene, 6, Random(seed))
]


def find_object(phrase, scene):
    words = set(phrase.split()) - {"thing", "object"}
    [obj] = [obj for obj in scene.objects if words <= {obj.color, obj.shape}]
    return obj


def test_output_is_determined_by_the_seed():
    def generate_digest(name, seed):
        Path(name).mkdir()
        questions, images, annotations = (Path(name) / filename for filename in "qia")
        generate_vqa2(questions, images, "val", DemoSettings(seed=seed, val_images=5), annotations)
        return digest_path(Path(name))

    assert generate_digest("a", 1) == generate_digest("b", 1) != generate_digest("c", 2)


def test_every_object_is_rendered_in_its_color():
    for scene in SCENES[:30]:
        image = render_scene(scene, Random(0))
        for obj in scene.objects:
            pixel = image.getpixel((obj.x, obj.y - 2))
            assert all(abs(a - b) <= 12 for a, b in zip(pixel, COLORS[obj.color], strict=True))


def test_most_questions_need_a_relation():
    type_counts = Counter(question.question_type for _, question in QUESTIONS)
    assert min(type_counts["spatial"], type_counts["semantic"]) > 0.25 * len(QUESTIONS)
    assert len({question.text for _, question in QUESTIONS}) > 0.5 * len(QUESTIONS)


def test_spatial_answers_follow_from_the_text_and_the_boxes():
    pattern = r".* (color|shape) .* (left|right|above|higher|below|lower).* the (.+)\?"
    checked_count = 0
    for scene, question in QUESTIONS:
        if match := re.fullmatch(pattern, question.text):
            anchor, axis = (
                find_object(match[3], scene),
                "x" if match[2] in ("left", "right") else "y",
            )
            sign = -1 if match[2] in ("left", "above", "higher") else 1
            [obj] = [
                obj
                for obj in scene.objects
                if sign * getattr(obj, axis) > sign * getattr(anchor, axis)
            ]
            assert question.answer == (obj.color if match[1] == "color" else obj.shape)
            checked_count += 1
    assert checked_count > 300


def test_semantic_answers_follow_from_the_text_and_the_interactions():
    checked_count = 0
    for scene, question in QUESTIONS:
        if match := re.fullmatch(r".* that the (.+) is (.+)\?", question.text):
            [interaction] = [
                candidate
                for candidate in scene.interactions
                if candidate.subject == find_object(match[1], scene)
            ]
            assert interaction.predicate == match[2]
            assert question.answer in (interaction.object.color, interaction.object.shape)
            checked_count += 1
    assert checked_count > 200


def test_questions_are_unique_by_scene_type_and_answer():
    keys = [(id(scene), question.question_type, question.answer) for scene, question in QUESTIONS]
    assert len(set(keys)) == len(keys)
