"""Geometric constraints that a predicate places on its subject's and object's boxes.

Directions compare box centers, with y pointing down. Equal centers satisfy neither direction.
"""

import re
from enum import IntFlag, auto

import numpy as np


class Constraint(IntFlag):
    """The subject's position relative to the object."""

    LEFT = auto()
    RIGHT = auto()
    ABOVE = auto()
    BELOW = auto()
    INSIDE = auto()
    CONTAINS = auto()
    NOT_INSIDE = auto()
    INTERSECTS = auto()


# "left of" and "on the left side" are positions. "left arm of" and "right next to" are not.
SIDE_PATTERN = (
    r"(?<!facing )(?<!turning )(?<!looking )(?<!pointing )"
    r"{}( ?hand(?= side))?( ?(side|edge|corner|end|part|half))?( (of|from|to|in front of|and)|$)"
)
# "on top" and "bottom of" are positions. "in a tank top" and "bottom has" are not.
END_PATTERN = r"(on|at|in|to|near|^) ?(the |front |very )?{0}( left| right|$)|{0} \w* ?(of|if|fo)"
# Visual Genome's predicates are free text, so the patterns include its common misspellings.
PATTERNS = {
    Constraint.LEFT: SIDE_PATTERN.format("left"),
    Constraint.RIGHT: SIDE_PATTERN.format("right"),
    Constraint.ABOVE: END_PATTERN.format("tope?")
    + r"|above|atop|on ?top|(?<!all )over|overtop|overhang(s|ing)?|higher th[ae]n|^(tops|topping)",
    Constraint.BELOW: END_PATTERN.format("bottom")
    + r"|bell?ow|benea?th|under(nea?th|side)?|lower th[ae]n|topped (with|by)",
    Constraint.INSIDE: r"(?<!not )(in ?side|insidie|within|(contained|enclosed) (in|by))",
    Constraint.CONTAINS: r"contain(s|ing)?|enclos(es?|ing)",
    Constraint.NOT_INSIDE: r"out ?side( of|$)|not inside",
    Constraint.INTERSECTS: r"touch(es|ing)?|overlap(s|ping)?",
}
CONVERSE_PAIRS = [
    (Constraint.LEFT, Constraint.RIGHT),
    (Constraint.ABOVE, Constraint.BELOW),
    (Constraint.INSIDE, Constraint.CONTAINS),
]
CONVERSES = dict(CONVERSE_PAIRS) | {second: first for first, second in CONVERSE_PAIRS}


def parse_constraints(predicate: str) -> Constraint:
    """Return no flags if boxes do not constrain `predicate`, as for "on", "in" or "wearing"."""
    text = " ".join(re.findall(r"[^\W_]+", predicate.lower()))
    text = re.sub(r"( (a|an|the|are|is))+$", "", text)
    flags = [flag for flag, pattern in PATTERNS.items() if re.search(rf"\b({pattern})\b", text)]
    if re.match(r"(has|have|having)\b", text):  # "has on top" gives the object's position
        flags = [CONVERSES.get(flag, flag) for flag in flags]
    return Constraint(sum(flags))


def compute_satisfied_constraints(subjects_P4: np.ndarray, objects_P4: np.ndarray) -> np.ndarray:
    """Return, for each of P pairs of xyxy boxes, the bit mask of its satisfied `Constraint`s."""
    difference_P4 = subjects_P4 - objects_P4
    offset_x_P, offset_y_P = (difference_P4[:, :2] + difference_P4[:, 2:]).T
    margins_P4 = difference_P4 * [1, 1, -1, -1]
    is_inside_P = (margins_P4 >= 0).all(axis=1)
    conditions = {
        Constraint.LEFT: offset_x_P < 0,
        Constraint.RIGHT: offset_x_P > 0,
        Constraint.ABOVE: offset_y_P < 0,
        Constraint.BELOW: offset_y_P > 0,
        Constraint.INSIDE: is_inside_P,
        Constraint.CONTAINS: (margins_P4 <= 0).all(axis=1),
        Constraint.NOT_INSIDE: ~is_inside_P,
        Constraint.INTERSECTS: boxes_intersect(subjects_P4, objects_P4),
    }
    return np.sum(
        [flag.value * is_satisfied_P for flag, is_satisfied_P in conditions.items()], axis=0
    )


def boxes_intersect(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    overlaps_in_x = (first[..., 0] <= second[..., 2]) & (second[..., 0] <= first[..., 2])
    return overlaps_in_x & (first[..., 1] <= second[..., 3]) & (second[..., 1] <= first[..., 3])
