import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, uniform


def concentrations(shape):
    """From 0.05 to 400, where SciPy makes a good reference. The tests against mpmath cover the rest."""
    return ns.arrays(shape, low=-3, high=6).map(lambda exponent: np.asarray(np.exp(exponent)))


SHAPES = ns.shapes(min_dims=0, max_size=300)

CASES = [
    Case(
        name,
        st.fixed_dictionaries({"order": st.floats(0, 40) | st.integers(0, 600), "x": concentrations(SHAPES)}),
        {"order": 2.5, "x": uniform(3, 19, high=30)},
        lambda: [{"order": 0.0, "x": uniform(701, high=100)}],
        empty=[{"order": 1.0, "x": uniform(0, 3)}],
        bad=[
            ({"order": -0.5}, ValueError, "order is -0.5"),
            ({"order": np.nan}, ValueError, "order is nan"),
            ({"order": uniform(3)}, TypeError, "order must be a real number"),
            ({"x": np.array([1.0, -2.0])}, ValueError, r"x holds -2(\.0)?,"),
        ],
    )
    for name in ("log_bessel_ive", "bessel_ratio")
]
