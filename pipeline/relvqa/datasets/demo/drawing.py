"""Render a scene to an image."""

import math
from random import Random

from PIL import Image, ImageDraw

from relvqa.datasets.demo.scenes import COLORS, IMAGE_SIZE, Scene, SceneObject

OVERSAMPLING = 2
JPEG_QUALITY = 92
ROPE_COLOR = (190, 170, 130)


def _build_polygon(
    radii: list[float], vertex_count: int, start_degrees: float = -90
) -> list[tuple[float, float]]:
    angles = [
        math.radians(start_degrees + 360 * index / vertex_count) for index in range(vertex_count)
    ]
    return [
        (radii[index % len(radii)] * math.cos(angle), radii[index % len(radii)] * math.sin(angle))
        for index, angle in enumerate(angles)
    ]


_CROSS_ARM = [(-0.35, -1.0), (0.35, -1.0), (0.35, -0.35)]
# Outlines in a square from -1 to 1.
OUTLINES = {
    "ball": _build_polygon([1], 32),
    "box": _build_polygon([math.sqrt(2)], 4, start_degrees=45),
    "cone": [(0.0, -1.0), (1.0, 1.0), (-1.0, 1.0)],
    "diamond": _build_polygon([1], 4),
    "star": [(x, y + 0.1) for x, y in _build_polygon([1.1, 0.48], 10)],
    "cross": [
        *_CROSS_ARM,
        *[(-y, x) for x, y in _CROSS_ARM],
        *[(-x, -y) for x, y in _CROSS_ARM],
        *[(y, -x) for x, y in _CROSS_ARM],
    ],
}


def render_scene(scene: Scene, rng: Random) -> Image.Image:
    background = tuple(rng.randint(35, 80) for _ in range(3))
    image = Image.new("RGB", (IMAGE_SIZE * OVERSAMPLING,) * 2, background)
    draw = ImageDraw.Draw(image)
    for interaction in scene.interactions:
        endpoints = [
            _map_to_pixels(interaction.subject, 0, 0),
            _map_to_pixels(interaction.object, 0, 0),
        ]
        if interaction.predicate == "hanging from":
            draw.line(endpoints, ROPE_COLOR, 2 * OVERSAMPLING)
        elif interaction.predicate == "holding":
            draw.line(endpoints, COLORS[interaction.subject.color], 4 * OVERSAMPLING)
    for obj in scene.objects:
        fill_color = tuple(value + rng.randint(-10, 10) for value in COLORS[obj.color])
        draw.polygon(
            [_map_to_pixels(obj, x, y) for x, y in OUTLINES[obj.shape]], fill_color, "black"
        )
    return image.reduce(OVERSAMPLING)


def _map_to_pixels(obj: SceneObject, x: float, y: float) -> tuple[float, float]:
    return (obj.x + x * obj.radius) * OVERSAMPLING, (obj.y + y * obj.radius) * OVERSAMPLING
