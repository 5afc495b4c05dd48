import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal


@st.composite
def draws(draw):
    logits = draw(ns.arrays(ns.shapes(max_size=100), low=-5, high=5))
    return {
        "logits": logits.round() if draw(st.booleans()) else logits,  # with many ties
        "seed": draw(st.integers(0, 2**64 - 1)),
        "offset": draw(st.integers(0, 9)),
        "temperature": draw(st.sampled_from([0.0, 0.5, 1.0, 3.0])),
        "top_k": draw(st.none() | st.integers(1, 12)),
        "top_p": draw(st.sampled_from([None, 0.0, 0.371, 0.913, 1.0])),
        "min_p": draw(st.sampled_from([None, 0.05, 0.3, 1.0])),
    }


CASES = [
    Case(
        "categorical_sample",
        draws(),
        {
            "logits": normal(3, 19),
            "seed": 1,
            "offset": 2,
            "temperature": 0.7,
            "top_k": 9,
            "top_p": 0.8,
            "min_p": 0.1,
        },
        lambda: [
            {"logits": 4 * normal(70, 3001), "seed": 5, **options}
            for options in [{}, {"top_k": 40}, {"top_p": 0.9}, {"temperature": 0.0}]
        ],
        empty=[{"logits": normal(0, 3), "seed": 0}],
        bad=[
            ({"logits": np.where(np.eye(3, 19), np.nan, 0)}, ValueError, "NaN in row 0"),
            ({"logits": np.full((3, 19), -np.inf)}, ValueError, "no class above -inf in row 0"),
            ({"logits": normal(3, 0)}, ValueError, "no class"),
            ({"temperature": -1.0}, ValueError, "temperature is -1"),
            ({"top_k": 0}, ValueError, "top_k is 0"),
            ({"top_p": 1.5}, ValueError, "top_p is 1.5"),
        ],
    )
]
