import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, integers, normal, uniform

RATES, BETAS, STEPS = st.floats(0, 0.5), st.floats(0, 0.99), st.integers(1, 1000)
MOMENTS = {"step": STEPS, "lr": RATES, "beta1": BETAS, "beta2": BETAS, "weight_decay": RATES}
POSITIVE = "v", "gain", "lr_scale"


def arrays(names, shape, seed=0):
    def make(k, name):
        sides = (1,) if name == "lr_scale" else shape
        return (
            uniform(*sides, low=0.5, high=2, seed=seed + k)
            if name in POSITIVE
            else normal(*sides, seed=seed + k)
        )

    return {name: make(k, name) for k, name in enumerate(names)}


def sparse(names, shape, count, seed=0):
    rows = integers(count, high=shape[0], seed=seed)
    return {**arrays(names, shape, seed), "grad": normal(count, *shape[1:], seed=seed - 1), "rows": rows}


def listed(*groups):
    names = dict.fromkeys(name for group in groups for name in group)
    return {name: [group.get(name) for group in groups] for name in names}


@st.composite
def steps(draw, names, options, takes_rows):
    def group():
        shape, seed = draw(ns.shapes(min_dims=0, max_size=2**14)), draw(st.integers(0, 1000))
        if takes_rows and shape and draw(st.booleans()):
            return sparse(names, shape, draw(st.integers(0, 9)), seed)
        return arrays(names, shape, seed)

    groups = [group() for _ in range(draw(st.integers(1, 3)))]
    return {**(listed(*groups) if draw(st.booleans()) else groups[0]), **draw(st.fixed_dictionaries(options))}


def optimizer(name, names, options, typical, bad, takes_rows=True):
    def large():
        dense = listed(*(arrays(names, shape) for shape in [(3,), (301, 257), (0, 2), (4096,), ()]))
        return [{**dense, **typical}] + [{**sparse(names, (301, 257), 400), **typical}] * takes_rows

    example = sparse(names, (3, 19), 5) if takes_rows else arrays(names, (3, 19))
    if "grad" in names:
        bad = [
            *bad,
            ({"lr": -1.0}, ValueError, "lr is -1"),
            ({"grad": normal(3, 18)}, ValueError, r"grad has shape \(3, 18\)"),
            ({names[2]: normal(19, 3)}, ValueError, rf"{names[2]} has shape \(19, 3\)"),
            ({names[2]: integers(3, 19, high=2)}, TypeError, f"{names[2]} has dtype int64"),
        ]
    if takes_rows:
        bad += [({"rows": np.array([0, 1, row, 1, 2])}, IndexError, f"rows holds {row}") for row in (3, -1)]
        bad += [({"rows": np.zeros(5)}, TypeError, "rows must hold integers")]
    return Case(
        name,
        steps(names, options, takes_rows),
        {**example, **typical},
        large,
        empty=[{**arrays(names, (0, 3)), **typical}],
        bad=[*bad, ({names[0]: integers(3, 19, high=2)}, TypeError, "must hold floats")],
        updates=tuple(name for name in names if name != "grad"),
    )


BAD_MOMENTS = [
    ({"step": 0}, ValueError, "step is 0"),
    ({"beta1": 1.0}, ValueError, "beta1 is 1"),
    ({"beta2": -0.1}, ValueError, "beta2 is -0.1"),
    ({"eps": np.nan}, ValueError, "eps is nan"),
]
TYPICAL_MOMENTS = {"step": 3, "lr": 0.1, "weight_decay": 0.01}

CASES = [
    optimizer(
        "sgd_step",
        ("param", "grad", "velocity"),
        {"lr": RATES, "momentum": BETAS, "weight_decay": RATES, "nesterov": st.booleans()},
        {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01},
        [({"velocity": None}, ValueError, "velocity must be given")],
    ),
    optimizer("adam_step", ("param", "grad", "m", "v"), MOMENTS, TYPICAL_MOMENTS, BAD_MOMENTS),
    optimizer(
        "lamb_step",
        ("param", "grad", "m", "v"),
        {**MOMENTS, "bias_correction": st.booleans(), "adapt": st.booleans()},
        TYPICAL_MOMENTS,
        BAD_MOMENTS,
    ),
    optimizer(
        "egdd_step",
        ("param", "grad", "velocity", "grad_mean", "gain", "lr_scale"),
        {
            "step": STEPS,
            "lr": RATES,
            "momentum": BETAS,
            "beta": st.floats(0, 0.9),
            "gain_lr": RATES,
            "scale_lr": st.floats(0, 0.05),
            "gain_range": st.sampled_from([(0.01, 100.0), (0.8, 1.2)]),
            "scale_range": st.sampled_from([(0.1, 10.0), (0.8, 1.2)]),
            "use_directions": st.booleans(),
            "use_signs": st.booleans(),
        },
        {"step": 3, "lr": 0.1, "scale_lr": 0.5},
        [
            ({"step": 0}, ValueError, "step is 0"),
            ({"beta": 1.0}, ValueError, "beta is 1"),
            ({"gain_range": (2.0, 1.0)}, ValueError, "gain_range must be"),
            ({"scale_range": 1.0}, ValueError, "scale_range must be"),
            ({"lr_scale": np.ones(2)}, ValueError, "one element"),
        ],
        takes_rows=False,
    ),
    optimizer(
        "clip_grad_norm",
        ("grads",),
        {"max_norm": st.floats(0, 20)},
        {"max_norm": 1.0},
        [({"max_norm": -1.0}, ValueError, "max_norm is -1")],
        takes_rows=False,
    ),
]
