"""The data types of an explanation, shared by figures and the report."""

from collections.abc import Sequence
from typing import NamedTuple

# Each is dark enough for white text.
COLORS = ["#c2410c", "#0369a1", "#047857", "#a21caf", "#854d0e", "#4338ca", "#be123c", "#475569"]
MIN_WEIGHT = 0.005  # smaller weights round to 0.00


class BoxAnnotation(NamedTuple):
    """A named bounding box."""

    box: Sequence[float]  # x1, y1, x2, y2 as fractions of the image's width and height
    name: str
    weight: float | None = None


class Arrow(NamedTuple):
    """Reads "subject <label> target", where both are indices into the boxes."""

    subject: int
    target: int
    label: str
    weight: float | None = None


class HyperedgePair(NamedTuple):
    """A question's hyperedge and the image's, each as the words of its nodes."""

    question_words: list[str]
    image_words: list[str | int]  # an integer is the box index of the next word's object
    weight: float


class CaptionLine(NamedTuple):
    parts: Sequence[str | int]  # an integer is a box index
    weight: str


class Explanation(NamedTuple):
    title: str
    boxes: Sequence[BoxAnnotation] = ()
    arrows: Sequence[Arrow] = ()
    pairs: Sequence[HyperedgePair] = ()

    def format_lines(self) -> list[CaptionLine]:
        """Describe the boxes, arrows and pairs as caption lines."""
        lines = [
            CaptionLine([index, box.name], format_weight(box.weight))
            for index, box in enumerate(self.boxes)
            if box.weight is not None
        ]
        for subject, target, label, weight in self.arrows:
            if weight is not None:
                start, end = self.boxes[subject].name, self.boxes[target].name
                lines.append(
                    CaptionLine([subject, start, label or "→", target, end], format_weight(weight))
                )
        for question_words, image_words, weight in self.pairs:
            lines.append(
                CaptionLine(
                    [f"“{' '.join(question_words)}” ↔", *image_words], format_weight(weight)
                )
            )
        return lines or [CaptionLine(["It attended to nothing in the image."], "")]


def format_weight(weight: float | None) -> str:
    return "" if weight is None else "<0.01" if weight < MIN_WEIGHT else f"{weight:.2f}"


def get_color(index: int) -> str:
    return COLORS[index % len(COLORS)]
