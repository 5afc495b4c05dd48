import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal

SEEDS = st.integers(0, 2**64 - 1)
STREAM = {"seed": SEEDS, "offset": SEEDS}
BAD_STREAMS = [
    ({"seed": -1}, ValueError, "seed is -1"),
    ({"offset": 2**64}, ValueError, "offset is 18446744073709551616"),
    ({"seed": 1.0}, TypeError, "seed must be an integer"),
    ({"seed": None}, TypeError, "seed must be an integer"),
]

CASES = [
    *(
        Case(
            name,
            st.fixed_dictionaries(
                {"shape": ns.shapes(min_dims=0), "dtype": st.sampled_from(["float32", "float64"]), **STREAM}
            ),
            {"shape": (3, 29), "seed": 2**64 - 5, "offset": 7},
            lambda: [{"shape": (37, 1001), "seed": 1}],
            empty=[{"shape": (0, 3), "seed": 1}],
            bad=[
                *BAD_STREAMS,
                ({"shape": (3, -29)}, ValueError, "negative"),
                ({"shape": 2.5}, TypeError, "shape must be an integer"),
                ({"dtype": np.int32}, TypeError, "float32 or float64, not int32"),
            ],
        )
        for name in ("uniform", "normal")
    ),
    Case(
        "dropout",
        st.fixed_dictionaries({"x": ns.arrays(ns.shapes(min_dims=0)), "p": st.floats(0, 1), **STREAM}),
        {"x": normal(3, 2, 19), "p": 0.3, "seed": 2**63, "offset": 7},
        lambda: [{"x": normal(37, 1001), "p": 0.4, "seed": 1}],
        empty=[{"x": normal(0, 3), "p": 0.5, "seed": 1}],
        bad=[*BAD_STREAMS, *(({"p": p}, ValueError, f"p is {p}") for p in (-0.1, 1.5, np.nan))],
        linear=("x",),
    ),
]
