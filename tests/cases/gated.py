from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal


@st.composite
def split_axes(draw):
    shape = list(draw(ns.shapes()))
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    shape[axis] *= 2
    return {"x": draw(ns.arrays(tuple(shape), low=-8, high=8)), "axis": axis}


@st.composite
def pairs(draw, **options):
    shapes = draw(ns.broadcast_pairs(ns.shapes()))
    arrays = {name: draw(ns.arrays(shape, low=-4, high=4)) for name, shape in zip(("gate", "up"), shapes)}
    return arrays | {name: draw(strategy) for name, strategy in options.items()}


def product_case(name, inputs, peer, variants):
    return Case(
        name,
        inputs,
        {"gate": normal(3, 19), "up": normal(3, 19, seed=1), **variants[-1]},
        lambda: [
            {"gate": normal(70, 1001), "up": normal(70, 1001, seed=1), **options} for options in variants
        ],
        empty=[{"gate": normal(0, 3), "up": normal(0, 3)}],
        bad=[({"up": normal(4)}, ValueError, "gate and up have shapes")],
        peer=peer,
        linear=("up",),
    )


CASES = [
    Case(
        "glu",
        split_axes(),
        {"x": normal(3, 38), "axis": -1},
        lambda: [{"x": normal(*shape), "axis": 1} for shape in [(70, 1002), (3, 6, 5001)]],
        empty=[{"x": normal(0, 4)}, {"x": normal(3, 0)}],
        bad=[({"axis": 0}, ValueError, "even length")],
        peer=lambda torch, x, axis: torch.nn.functional.glu(x, axis),
    ),
    product_case("swiglu", pairs(), lambda torch, gate, up: torch.nn.functional.silu(gate) * up, [{}]),
    product_case(
        "geglu",
        pairs(approximate=st.sampled_from(["none", "tanh"])),
        lambda torch, gate, up, approximate: torch.nn.functional.gelu(gate, approximate=approximate) * up,
        [{"approximate": "none"}, {"approximate": "tanh"}],
    ),
]
