"""Generate scene layouts: colored shapes, some of which interact in pairs."""

import math
from dataclasses import dataclass
from random import Random

IMAGE_SIZE = 160
SHAPES = ["ball", "box", "cone", "diamond", "star", "cross"]
COLORS = {
    "red": (220, 40, 40),
    "green": (40, 170, 60),
    "blue": (45, 90, 230),
    "yellow": (240, 220, 50),
    "purple": (160, 60, 200),
    "cyan": (60, 215, 225),
    "white": (245, 245, 245),
    "orange": (245, 140, 25),
}
PREDICATES = ["sitting on", "hanging from", "holding", "covering"]
MIN_GAP = 14  # pixels between objects that do not interact


@dataclass(frozen=True)
class SceneObject:
    shape: str
    color: str
    x: int  # of the center
    y: int
    radius: int

    @property
    def box(self) -> tuple[int, int, int, int]:
        return (
            self.x - self.radius,
            self.y - self.radius,
            self.x + self.radius,
            self.y + self.radius,
        )

    @property
    def xywh(self) -> dict[str, int]:
        return {"x": self.box[0], "y": self.box[1], "w": 2 * self.radius, "h": 2 * self.radius}


@dataclass(frozen=True)
class Interaction:
    subject: SceneObject
    predicate: str
    object: SceneObject


@dataclass(frozen=True)
class Scene:
    objects: list[SceneObject]  # from back to front
    interactions: list[Interaction]


def generate_scene(rng: Random) -> Scene:
    """Sample up to two interacting pairs and two isolated objects, unique in (shape, color)."""
    appearances = rng.sample([(shape, color) for shape in SHAPES for color in COLORS], 6)
    objects: list[SceneObject] = []
    interactions = []
    for predicate in [*rng.sample(PREDICATES, 2), *[None] * rng.randint(1, 2)]:
        for _ in range(50):
            x, y = rng.randrange(IMAGE_SIZE), rng.randrange(IMAGE_SIZE)
            candidates = [SceneObject(*appearances[len(objects)], x, y, rng.randint(12, 15))]
            if predicate:
                candidates = _build_pair(
                    rng, candidates[0], predicate, appearances[len(objects) + 1]
                )
            if all(_is_valid_position(obj, objects) for obj in candidates):
                objects += candidates
                if predicate:
                    interactions.append(Interaction(candidates[1], predicate, candidates[0]))
                break
    return Scene(objects, interactions)


def _build_pair(
    rng: Random, target: SceneObject, predicate: str, appearance: tuple[str, str]
) -> list[SceneObject]:
    """Return the object and a subject, positioned so that `predicate` holds."""
    radius, jitter = rng.randint(12, 15), rng.randint(-3, 3)
    contact_distance = radius + target.radius
    if predicate == "sitting on":
        offset = jitter, -contact_distance
    elif predicate == "hanging from":
        offset = jitter, contact_distance + rng.randint(8, 12)
    elif predicate == "holding":  # the subject is larger, and is drawn with an arm
        target, radius = SceneObject(target.shape, target.color, target.x, target.y, 11), 17
        offset = rng.choice([-1, 1]) * rng.randint(33, 36), jitter
    else:
        angle = math.radians(rng.choice([45, 135]) + 3 * jitter)
        offset = (
            round(0.75 * contact_distance * math.cos(angle)),
            round(0.75 * contact_distance * math.sin(angle)),
        )
    return [target, SceneObject(*appearance, target.x + offset[0], target.y + offset[1], radius)]


def _is_valid_position(obj: SceneObject, others: list[SceneObject]) -> bool:
    return all(2 <= edge <= IMAGE_SIZE - 2 for edge in obj.box) and all(
        max(abs(obj.x - other.x), abs(obj.y - other.y)) >= obj.radius + other.radius + MIN_GAP
        for other in others
    )
