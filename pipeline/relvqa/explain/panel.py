"""Draws boxes, arrows and their labels on an image.

C candidate positions, T occupied rectangles, N a label's anchors, P points of a curve.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from PIL import Image

from relvqa.explain.annotations import Arrow, BoxAnnotation, format_weight, get_color
from relvqa.explain.drawing import Canvas, load_font, truncate_text
from relvqa.explain.text import to_single_line

PANEL_WIDTH = 420
BACKGROUND_COLOR, TEXT_COLOR, ARROW_COLOR = "#e8eaee", "#16202c", "#ffd43b"
DIM_FACTOR = 0.62  # the brightness outside all boxes
LABEL_HEIGHT, LABEL_PADDING, LABEL_FONT_SIZE = 22, 6, 15
CURVE_COST, LABEL_COST = 1, 10  # per occluded pixel
GAP_COST = 50  # per pixel between a label and its anchor
MIN_ARROW_LENGTH = 70  # in pixels; shorter arrows are hard to read
ENDPOINTS_C2 = np.array(list(product([0.5, 0.2, 0.8], repeat=2)))  # in a box, the center first
DIRECTIONS_C2 = np.array([(0, -1), (0, 1), (1, 0), (-1, 0), (1, -1), (-1, -1), (1, 1), (-1, 1)])


def draw_panel(
    image: Image.Image,
    annotations: Sequence[BoxAnnotation],
    arrows: Sequence[Arrow],
    width: int = PANEL_WIDTH,
) -> Image.Image:
    """The panel's height is from `width / 2` to `width`."""
    size = width, int(np.clip(width * image.height / image.width, width / 2, width))
    scale = min(size[0] / image.width, size[1] / image.height)
    inner = np.maximum(1, np.round(scale * np.array(image.size))).astype(int)
    corner = (size - inner) // 2
    boxes = [
        np.sort(np.clip(annotation.box, 0, 1).reshape(2, 2) * inner + corner, axis=0).ravel()
        for annotation in annotations
    ]
    undimmed = Image.new("RGB", size, BACKGROUND_COLOR)
    undimmed.paste(image.convert("RGB").resize(tuple(inner)), tuple(corner))
    canvas = Canvas(undimmed.point(lambda value: DIM_FACTOR * value) if annotations else undimmed)
    for box in boxes:
        area = tuple(box.round().astype(int).tolist())  # Pillow refuses NumPy integers
        canvas.image.paste(undimmed.crop(area), area)
    for index, box in reversed(list(enumerate(boxes))):
        canvas.draw_box(
            box.tolist(), get_color(index), 2 if annotations[index].weight is None else 3
        )

    ends, labels = _choose_endpoints(boxes), _LabelLayout(canvas)
    curves = [_sample_curve(ends[arrow.subject], ends[arrow.target]) for arrow in arrows]
    for box in boxes:  # occluding a small box costs more per pixel
        labels.add_obstacles(box, 1000 / (1000 + np.prod(box[2:] - box[:2])))
    for points_P2 in curves:
        canvas.draw_arrow(points_P2, ARROW_COLOR, TEXT_COLOR)
        labels.add_obstacles(np.hstack([points_P2 - 5, points_P2 + 5]), CURVE_COST)
    for index in sorted({end for arrow in arrows for end in arrow[:2]}):
        canvas.draw_marker(ends[index], get_color(index))  # disambiguates nested boxes
    for arrow, points_P2 in zip(arrows, curves, strict=True):
        labels.label_curve(points_P2, arrow.label or format_weight(arrow.weight))
    for index, (annotation, box) in enumerate(zip(annotations, boxes, strict=True)):
        is_minor = annotation.weight is None and annotations[0].weight is not None
        name = (
            ""
            if is_minor
            else truncate_text(annotation.name, load_font(LABEL_FONT_SIZE), width / 3)
        )
        labels.label_box(
            box, to_single_line(f"{index + 1} {name} {format_weight(annotation.weight)}"), index
        )
    return canvas.image


def _choose_endpoints(boxes: list[np.ndarray]) -> dict[int, np.ndarray]:
    """Return a point in each box. If centers are close, the larger box's point moves."""
    ends: dict[int, np.ndarray] = {}
    for index in sorted(range(len(boxes)), key=lambda n: np.prod(boxes[n][2:] - boxes[n][:2])):
        candidates_C2 = boxes[index][:2] + ENDPOINTS_C2 * (boxes[index][2:] - boxes[index][:2])
        gaps = [np.hypot(*(candidates_C2 - end).T) for end in ends.values()]
        ends[index] = candidates_C2[
            np.min([np.full(len(candidates_C2), MIN_ARROW_LENGTH), *gaps], axis=0).argmax()
        ]
    return ends


def _sample_curve(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The curve bends, to avoid the reverse arrow, and stops just before `end`."""
    control = (start + end) / 2 + (end - start)[::-1] * [0.18, -0.18]
    along_P1 = np.linspace(0, 1 - 6 / max(30, np.hypot(*(end - start))), 21)[:, None]
    return (1 - along_P1) ** 2 * start + 2 * along_P1 * (1 - along_P1) * control + along_P1**2 * end


class _LabelLayout:
    """Positions each label inside the panel, minimizing occlusion and distance to its anchor."""

    def __init__(self, canvas: Canvas) -> None:
        self._canvas, self._occupied_T4, self._costs_T = canvas, np.empty((0, 4)), np.empty(0)

    def add_obstacles(self, boxes_T4: np.ndarray, cost: float) -> None:
        self._occupied_T4 = np.vstack([self._occupied_T4, boxes_T4])
        self._costs_T = np.append(self._costs_T, np.full(boxes_T4.size // 4, cost))

    def label_box(self, box: np.ndarray, text: str, index: int) -> None:
        (x1, y1, x2, y2), (width, height) = box, self._measure_label(text)
        outside = product([y1 - height, y2 + 1], [x1 - 1, x2 - width + 2])
        sides = product([y1 - 1, y2 - height + 2], [x2 + 1, x1 - width])
        inside = product([y1, y2 - height], [x1, x2 - width])
        corners_C2 = np.array([*outside, *sides, *inside])[:, ::-1]
        self._draw_label(corners_C2, box[None], text, get_color(index), "white")

    def label_curve(self, points_P2: np.ndarray, text: str) -> None:
        text = truncate_text(text, load_font(LABEL_FONT_SIZE), self._canvas.image.width / 2)
        size, middles = self._measure_label(text), points_P2[[10, 7, 13, 5, 15]]
        centers = [middle + side * (size / 2 + 6) for middle in middles for side in DIRECTIONS_C2]
        is_long = np.hypot(*(points_P2[-1] - points_P2[0])) > size[0] + MIN_ARROW_LENGTH
        corners_C2 = np.array(middles if is_long else centers) - size / 2
        self._draw_label(corners_C2, np.hstack([middles, middles]), text, ARROW_COLOR, TEXT_COLOR)

    def _measure_label(self, text: str) -> np.ndarray:
        return np.array(
            [load_font(LABEL_FONT_SIZE).getlength(text) + 2 * LABEL_PADDING, LABEL_HEIGHT]
        )

    def _draw_label(
        self, near_C2: np.ndarray, anchors_N4: np.ndarray, text: str, color: str, text_color: str
    ) -> None:
        """A label that is displaced gets a leader line to its nearest anchor."""
        size, occupied_T4 = self._measure_label(text), self._occupied_T4
        far = [near_C2[0] + DIRECTIONS_C2 * [size[0], steps * size[1]] for steps in range(1, 6)]
        low_C2 = np.vstack([near_C2, *far]).clip(0, self._canvas.image.size - size)
        low_CT2 = np.maximum(low_C2[:, None], occupied_T4[:, :2])
        overlap_CT = (
            (np.minimum(low_C2[:, None] + size, occupied_T4[:, 2:]) - low_CT2).clip(0).prod(2)
        )
        beyond_CN2 = anchors_N4[:, :2] - low_C2[:, None] - size, low_C2[:, None] - anchors_N4[:, 2:]
        gaps_CN = np.maximum(*beyond_CN2).clip(0).max(axis=2)
        gaps_C = gaps_CN.min(axis=1)
        best = (overlap_CT @ self._costs_T + GAP_COST * gaps_C).argmin()
        box, center = np.hstack([low_C2[best], low_C2[best] + size]), low_C2[best] + size / 2
        if gaps_C[best] > LABEL_PADDING + 2:
            anchor = anchors_N4[gaps_CN[best].argmin()]
            self._canvas.draw_line(
                center.tolist(), center.clip(anchor[:2], anchor[2:]).tolist(), color
            )
        self.add_obstacles(box, LABEL_COST)
        self._canvas.draw_rounded_rectangle(box.tolist(), color, radius=4)
        self._canvas.draw_text(
            box[0] + LABEL_PADDING, center[1], text, load_font(LABEL_FONT_SIZE), text_color
        )
