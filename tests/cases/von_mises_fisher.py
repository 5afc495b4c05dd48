import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal, uniform
from .bessel import SHAPES, concentrations
from .random import BAD_STREAMS, STREAM


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@st.composite
def distributions(draw, *vectors):
    rows = draw(ns.broadcast_pairs(ns.shapes(min_dims=0, max_dims=2, max_size=20)))
    dim = draw(st.sampled_from([2, 3, 4, 17, 64]))
    arguments = {name: unit(draw(ns.arrays((*draw(st.sampled_from(rows)), dim)))) for name in vectors}
    return {**arguments, "kappa": draw(concentrations(st.sampled_from(rows)))}


def batch(rows, dim, *vectors):
    arguments = {name: unit(normal(rows, dim, seed=seed)) for seed, name in enumerate(vectors)}
    return {**arguments, "kappa": uniform(rows, high=40)}


NEGATIVE = {"kappa": np.array([1.0, -2.0, 3.0])}, ValueError, r"kappa holds -2(\.0)?,"
BAD = [
    NEGATIVE,
    ({"kappa": uniform(4)}, ValueError, "loc and kappa .* do not broadcast"),
    ({"loc": np.ones((3, 1))}, ValueError, "D at least 2"),
]

CASES = [
    *(
        Case(
            name,
            st.fixed_dictionaries(
                {"kappa": concentrations(SHAPES), "dim": st.integers(2, 60) | st.integers(2, 1200)}
            ),
            {"kappa": uniform(3, 19, high=30), "dim": 5},
            lambda: [{"kappa": uniform(701, high=100), "dim": 2}],
            empty=[{"kappa": uniform(0, 3), "dim": 3}],
            bad=[NEGATIVE, ({"dim": 1}, ValueError, "dim is 1")],
        )
        for name in ("vmf_entropy", "vmf_kl")
    ),
    Case(
        "vmf_log_prob",
        distributions("x", "loc"),
        batch(3, 19, "x", "loc"),
        lambda: [batch(401, 83, "x", "loc")],
        empty=[batch(0, 3, "x", "loc")],
        bad=[*BAD, ({"x": normal(3, 1)}, ValueError, "last axis must match")],
        linear=("x", "loc"),
    ),
    Case(
        "vmf_sample",
        st.builds(dict.__or__, distributions("loc"), st.fixed_dictionaries(STREAM)),
        {**batch(3, 19, "loc"), "seed": 3, "offset": 2**63},
        lambda: [{**batch(67, 501, "loc"), "seed": 1}],
        empty=[{**batch(0, 3, "loc"), "seed": 1}],
        bad=[*BAD, *BAD_STREAMS],
    ),
]
