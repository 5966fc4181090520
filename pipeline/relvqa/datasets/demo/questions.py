"""Generate questions about a scene. A sampler returns None if its question is ambiguous."""

import math
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from relvqa.datasets.demo.scenes import COLORS, IMAGE_SIZE, SHAPES, Scene, SceneObject

# Unit vectors in pixels, where y grows downwards.
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "above": (0, -1), "below": (0, 1)}
PHRASES = {
    "left": ["left of", "to the left of"],
    "right": ["right of", "to the right of"],
    "above": ["above", "higher than"],
    "below": ["below", "lower than"],
}
MAX_NEIGHBOR_DISTANCE = 0.65 * IMAGE_SIZE

QuestionAnswer = tuple[str, str] | None


class Question(NamedTuple):
    text: str
    answer: str
    question_type: str


def generate_questions(scene: Scene, count: int, rng: Random) -> list[Question]:
    """Return up to `count` questions, unique by type and answer to exclude paraphrases."""
    questions: dict[tuple[str, str], Question] = {}
    for question_type, sampler, _ in rng.choices(
        SAMPLERS, [weight for *_, weight in SAMPLERS], k=3 * count
    ):
        # Most neighbor questions are ambiguous, so they would be rare without retries.
        sample = next(filter(None, (sampler(scene, rng) for _ in range(40))), None)
        if sample:
            questions.setdefault((question_type, sample[1]), Question(*sample, question_type))
        if len(questions) == count:
            break
    return list(questions.values())


def _describe_object(obj: SceneObject, scene: Scene, rng: Random) -> str:
    """Return a noun phrase that uniquely identifies `obj`."""
    others = [other for other in scene.objects if other != obj]
    names = [f"{obj.color} {obj.shape}"]
    if all(other.shape != obj.shape for other in others):
        names.append(obj.shape)
    if all(other.color != obj.color for other in others):
        names.append(f"{obj.color} {rng.choice(['thing', 'object'])}")
    return f"the {rng.choice(names)}"


def _sample_appearance_question(obj: SceneObject, description: str, rng: Random) -> QuestionAnswer:
    """Ask for the color or shape of `obj`, referring to it by `description`."""
    noun = rng.choice(["thing", "object"])
    return rng.choice(
        [
            (f"What color is the {noun} {description}?", obj.color),
            (f"Which color has the {noun} {description}?", obj.color),
            (f"What shape is the {noun} {description}?", obj.shape),
            (f"Which shape has the {noun} {description}?", obj.shape),
        ]
    )


def _compute_angle(obj: SceneObject, anchor: SceneObject, direction: str) -> float:
    """Return the angle in degrees between `direction` and the vector from `anchor` to `obj`."""
    (x, y), (dx, dy) = (obj.x - anchor.x, obj.y - anchor.y), DIRECTIONS[direction]
    return abs(math.degrees(math.atan2(x * dy - y * dx, x * dx + y * dy)))


def is_in_direction(obj: SceneObject, direction: str, anchor: SceneObject) -> bool:
    is_near = math.dist((obj.x, obj.y), (anchor.x, anchor.y)) < MAX_NEIGHBOR_DISTANCE
    return is_near and _compute_angle(obj, anchor, direction) < 60


def _sample_attribute_question(scene: Scene, rng: Random) -> QuestionAnswer:
    obj = rng.choice(scene.objects)
    if rng.random() < 0.5:
        is_unique = sum(other.shape == obj.shape for other in scene.objects) == 1
        text = rng.choice(["What color is the {}?", "Which color has the {}?"])
        return (text.format(obj.shape), obj.color) if is_unique else None
    is_unique = sum(other.color == obj.color for other in scene.objects) == 1
    text = rng.choice(["What shape is the {} thing?", "Which shape has the {} object?"])
    return (text.format(obj.color), obj.shape) if is_unique else None


def _sample_noun_phrase(scene: Scene, rng: Random) -> tuple[str, int]:
    """Return a noun phrase and the number of objects that match it."""
    if rng.random() < 0.5:
        shape = rng.choice(SHAPES)
        return shape, sum(obj.shape == shape for obj in scene.objects)
    color = rng.choice(list(COLORS))
    return f"{color} thing", sum(obj.color == color for obj in scene.objects)


def _sample_presence_question(scene: Scene, rng: Random) -> QuestionAnswer:
    noun, count = _sample_noun_phrase(scene, rng)
    text = rng.choice(["Is there any {}?", "Can you see any {} in the picture?"])
    return text.format(noun), "yes" if count else "no"


def _sample_count_question(scene: Scene, rng: Random) -> QuestionAnswer:
    noun, count = _sample_noun_phrase(scene, rng)
    return f"How many {noun}{'es' if noun[-1] in 'sx' else 's'} are there?", str(count)


def _sample_neighbor_question(scene: Scene, rng: Random) -> QuestionAnswer:
    anchor, direction = rng.choice(scene.objects), rng.choice(list(DIRECTIONS))
    candidates = [
        obj
        for obj in scene.objects
        if obj != anchor and _compute_angle(obj, anchor, direction) < 90
    ]
    if len(candidates) != 1 or not is_in_direction(candidates[0], direction, anchor):
        return None
    phrase = rng.choice(PHRASES[direction])
    return _sample_appearance_question(
        candidates[0], f"{phrase} {_describe_object(anchor, scene, rng)}", rng
    )


def _sample_direction_question(scene: Scene, rng: Random) -> QuestionAnswer:
    obj, anchor = rng.sample(scene.objects, 2)
    choices = rng.choice([("left", "right"), ("above", "below")])
    answers = [direction for direction in choices if is_in_direction(obj, direction, anchor)]
    alternatives = f"{choices[0]} or {PHRASES[choices[1]][0]}"
    subject = _describe_object(obj, scene, rng)
    text = f"Is {subject} {alternatives} {_describe_object(anchor, scene, rng)}?"
    return (text, answers[0]) if answers else None


def _sample_interaction_question(scene: Scene, rng: Random) -> QuestionAnswer:
    interaction = rng.choice(scene.interactions)
    if rng.random() < 0.5:
        target = _describe_object(interaction.object, scene, rng)
        return _sample_appearance_question(
            interaction.subject, f"{interaction.predicate} {target}", rng
        )
    subject = _describe_object(interaction.subject, scene, rng)
    return _sample_appearance_question(
        interaction.object, f"that {subject} is {interaction.predicate}", rng
    )


def _sample_action_question(scene: Scene, rng: Random) -> QuestionAnswer:
    interaction = rng.choice(scene.interactions)
    text = rng.choice(["What is {} doing?", "What does {} do?"])
    return text.format(
        _describe_object(interaction.subject, scene, rng)
    ), interaction.predicate.split()[0]


# (question type, sampler, sampling weight)
SAMPLERS: list[tuple[str, Callable[[Scene, Random], QuestionAnswer], int]] = [
    ("attribute", _sample_attribute_question, 16),
    ("presence", _sample_presence_question, 8),
    ("count", _sample_count_question, 3),
    ("spatial", _sample_neighbor_question, 34),
    ("spatial", _sample_direction_question, 8),
    ("semantic", _sample_interaction_question, 25),
    ("semantic", _sample_action_question, 4),
]
