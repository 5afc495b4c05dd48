import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, integers, normal, uniform


def tokens(draw):
    return tuple(draw(st.integers(1, 3)) for _ in range(3))


def positions_for(draw, samples, count, high):
    shape = draw(st.sampled_from([(count,), (samples, count)]))
    return integers(*shape, high=high, seed=draw(st.integers(0, 99)))


@st.composite
def rotations(draw):
    shape, pairs = tokens(draw), draw(st.sampled_from([1, 2, 7, 8, 17, 32]))
    spare = draw(st.sampled_from([0, 0, 1, 5]))
    return {
        "x": draw(ns.arrays((*shape, 2 * pairs + spare))),
        "positions": positions_for(draw, shape[0], shape[2], 5000),
        "theta": draw(st.sampled_from([10000.0, 500000.0, 3.0])),
        "interleaved": draw(st.booleans()),
        "rotary_dim": 2 * pairs if spare else None,
        "frequencies": draw(st.none() | ns.arrays(pairs, low=0, high=1)),
    }


@st.composite
def writes(draw):
    (samples, heads, count), capacity, features = (
        tokens(draw),
        draw(st.integers(1, 6)),
        draw(st.integers(1, 20)),
    )
    return {
        "cache": draw(ns.arrays((samples, heads, capacity, features))),
        "values": draw(ns.arrays((samples, heads, count, features))),
        "positions": positions_for(draw, samples, count, capacity),
    }


CASES = [
    Case(
        "rotary_embedding",
        rotations(),
        {
            "x": normal(2, 2, 3, 8),
            "positions": integers(2, 3, high=50),
            "rotary_dim": 6,
            "frequencies": uniform(3),
        },
        lambda: [
            {
                "x": normal(2, 150, 5, 70).swapaxes(1, 2),
                "positions": 800 * np.arange(150),
                "interleaved": flag,
            }
            for flag in (False, True)
        ],
        empty=[{"x": normal(2, 2, t, d), "positions": np.arange(t)} for t, d in [(0, 4), (3, 0)]],
        bad=[
            ({"x": normal(2, 3, 8)}, ValueError, r"\(N, H, T, D\)"),
            ({"positions": np.arange(4)}, ValueError, "positions has shape"),
            ({"positions": np.full(3, 2**31)}, IndexError, "positions holds"),
            ({"rotary_dim": 5}, ValueError, "rotary_dim is 5"),
            ({"rotary_dim": 4}, ValueError, "frequencies has shape"),
            ({"theta": 0.0}, ValueError, "theta is 0"),
        ],
        linear=("x",),
    ),
    Case(
        "update_cache",
        writes(),
        {"cache": normal(2, 2, 5, 3), "values": normal(2, 2, 2, 3), "positions": np.array([[4, 0], [1, 1]])},
        lambda: [
            {
                "cache": normal(3, 4, 300, 70),
                "values": normal(3, 4, 200, 70),
                "positions": integers(3, 200, high=300),
            }
        ],
        empty=[{"cache": normal(1, 2, 5, 3), "values": normal(1, 2, 0, 3), "positions": np.arange(0)}],
        bad=[
            ({"positions": np.array([0, 5])}, IndexError, "positions holds 5"),
            ({"positions": np.array([0, -1])}, IndexError, "positions holds -1"),
            ({"values": normal(2, 1, 2, 3)}, ValueError, "values has shape"),
            ({"cache": normal(2, 5, 3)}, ValueError, "cache must have shape"),
        ],
        updates=("cache",),
    ),
]
