import numpy as np
import pytest

from relvqa.graphs.predicates import Constraint, compute_satisfied_constraints, parse_constraints

SPELLINGS = {
    Constraint.LEFT: "to the left of,left of,on left side of,to left are,parked left of,LEFT_OF,"
    "left,on the left-hand side of,on the left in front of",
    Constraint.RIGHT: "to the right of,right of,on right of a,are on right,standing right of",
    Constraint.ABOVE: "above,over,on top of,on  top,ontop of,atop,sitting on top of,at the top of,"
    "higher than,hanging over,flying above a,on tope of,top,top of,right above,has under it",
    Constraint.BELOW: "below,under,underneath,beneath,on the bottom of,at bottom of,on bottom,"
    "standing under,flying lower than,on underside of,topped with,has on top",
    Constraint.INSIDE: "inside,inside of,sitting inside,within,in side of,contained in",
    Constraint.CONTAINS: "contain,contains,containing,enclosing,has inside",
    Constraint.NOT_INSIDE: "outside,outside of,parked outside a,not inside",
    Constraint.INTERSECTS: "touching,overlapping",
    Constraint.ABOVE | Constraint.LEFT: "on top left of,above and to the left of",
    Constraint(0): "on,in,near,behind,in front of,wearing,covering,on laptop,stopped at,bright,"
    "right next to,left arm of,left hand holding,facing left,left by,all over,overlooking,"
    "in a tank top,on the side of,beside,outside next to,undercarriage of,",
}


@pytest.mark.parametrize("expected", SPELLINGS, ids=repr)
def test_spellings_map_to_their_constraints(expected):
    spellings = SPELLINGS[expected].split(",")
    assert {text: parse_constraints(text) for text in spellings} == dict.fromkeys(
        spellings, expected
    )


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ((0, 0, 5, 5), "LEFT ABOVE NOT_INSIDE"),
        ((20, 20, 30, 30), "RIGHT BELOW NOT_INSIDE INTERSECTS"),
        ((10, 16, 12, 20), "LEFT BELOW INSIDE INTERSECTS"),
        ((0, 0, 40, 30), "RIGHT CONTAINS NOT_INSIDE INTERSECTS"),
        ((10, 10, 20, 20), "INSIDE CONTAINS INTERSECTS"),
    ],
)
def test_boxes_satisfy_the_expected_constraints(subject, expected):
    [mask] = compute_satisfied_constraints(np.array([subject]), np.array([(10, 10, 20, 20)]))
    assert {flag.name for flag in Constraint(int(mask))} == set(expected.split())
