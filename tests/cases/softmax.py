from hypothesis import strategies as st
from numpy.exceptions import AxisError

from numbaops.testing import strategies as ns

from . import Case, normal


@st.composite
def along_an_axis(draw):
    x = draw(ns.arrays(ns.shapes(), low=-8, high=8))
    return {"x": x, "axis": draw(st.integers(-x.ndim, x.ndim - 1))}


CASES = [
    Case(
        name,
        along_an_axis(),
        {"x": normal(3, 19), "axis": -1},
        lambda: [
            {"x": normal(*shape), "axis": 1}
            for shape in [(37, 2501), (3, 21, 1001), (7001, 3), (1, 601, 77), (2, 5001, 3)]
        ],
        empty=[{"x": normal(0, 3)}, {"x": normal(3, 0)}, {"x": normal(2, 0, 3), "axis": 1}],
        bad=[({"axis": 2}, AxisError, "axis 2"), ({"axis": 1.0}, TypeError, "axis must be an integer")],
        peer=lambda torch, x, axis, name=name: getattr(torch, name)(x, axis),
    )
    for name in ("softmax", "log_softmax")
]
