import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal, uniform

POSITIVE, ANY = (0.1, 5.0), (-5.0, 5.0)
UNARY = {
    **dict.fromkeys(["negative", "abs", "sign", "square", "exp", "expm1", "sin", "cos", "tanh", "erf"], ANY),
    **dict.fromkeys(["relu", "sigmoid", "log_sigmoid", "silu"], ANY),
    **dict.fromkeys(["relu6", "hardsigmoid", "hardswish", "mish"], (-8.0, 8.0)),
    **dict.fromkeys(["arctan", "sinh", "cosh", "arcsinh", "exp2", "erfc", "log_ndtr"], ANY),
    **dict.fromkeys(["floor", "ceil", "rint"], ANY),
    **dict.fromkeys(["sqrt", "rsqrt", "reciprocal", "log", "log2"], POSITIVE),
    **dict.fromkeys(["log10", "cbrt", "gammaln", "digamma"], POSITIVE),
    **dict.fromkeys(["arcsin", "arccos", "arctanh", "erfinv"], (-0.95, 0.95)),
    "log1p": (-0.9, 5.0),
    "tan": (-1.5, 1.5),
    "arccosh": (1.05, 5.0),
    "logit": (0.02, 0.98),
}
BINARY = {
    **dict.fromkeys(["add", "subtract", "multiply", "maximum", "minimum", "logaddexp"], (ANY, ANY)),
    **dict.fromkeys(["divide", "remainder", "xlogy"], (ANY, POSITIVE)),
    **dict.fromkeys(["arctan2", "hypot"], (POSITIVE, ANY)),
    "power": (POSITIVE, (-3.0, 3.0)),
}
TORCH_NAMES = {"log_sigmoid": "logsigmoid", "power": "pow", "rint": "round"}


def same_in_torch(name):
    def peer(torch, **arguments):
        spelled = TORCH_NAMES.get(name, name)
        if name == "cbrt":
            return arguments["x"] ** (1 / 3)
        if name == "hardsigmoid":  # PyTorch's own has a float32 sixth in its gradient
            return torch.nn.functional.relu6(arguments["x"] + 3) / 6
        arguments |= {"threshold": np.inf} if name == "softplus" else {}
        module = next(m for m in (torch.nn.functional, torch, torch.special) if hasattr(m, spelled))
        function = getattr(module, spelled)
        if name == "clip" and arguments["min"] is arguments["max"] is None:
            return arguments["x"] * 1
        return (
            function(arguments.pop("x"), **arguments) if "x" in arguments else function(*arguments.values())
        )

    return peer


def unary(name, domain=ANY, options=None, example=None, bad=()):
    low, high = domain
    return Case(
        name,
        st.fixed_dictionaries(
            {"x": ns.arrays(ns.shapes(min_dims=0, max_size=5000), low=low, high=high), **(options or {})}
        ),
        {"x": uniform(3, 7, low=low, high=high), **(example or {})},
        lambda: [{"x": uniform(100_003, low=low, high=high), **(example or {})}],
        empty=[{"x": np.zeros((2, 0))}],
        bad=list(bad),
        peer=same_in_torch(name),
        linear=("x",) * (name == "negative"),
    )


@st.composite
def pairs(draw, domains, with_condition):
    shapes = draw(ns.broadcast_pairs(ns.shapes(min_dims=0, max_size=5000)))
    arguments = {
        key: draw(ns.arrays(shape, np.float64, *domain)) for key, shape, domain in zip("ab", shapes, domains)
    }
    if with_condition:
        shape = draw(ns.broadcast_pairs(np.broadcast_shapes(*shapes)))[0]
        return {"condition": draw(ns.arrays(shape, bool)), **arguments}
    return arguments


def binary(name, domains=(ANY, ANY)):
    def arguments(*shapes):
        values = {
            key: uniform(*shape, low=low, high=high, seed=key)
            for key, shape, (low, high) in zip("ab", shapes, domains)
        }
        return {"condition": uniform(*shapes[0]) < 0.5, **values} if name == "where" else values

    return Case(
        name,
        pairs(domains, name == "where"),
        arguments((3, 2, 5), (3, 1, 5)),
        lambda: [
            arguments((70_001,), (70_001,)),
            arguments((4, 9, 2100), (4, 1, 1)),
            arguments((3, 1, 4, 1, 5, 1, 7), (6, 1, 2, 1, 3, 1)),
        ],
        empty=[arguments((0, 3), (1, 3))],
        bad=[({"b": np.ones(4)}, ValueError, r"\(3, 2, 5\) and \(4,\)")],
        peer=same_in_torch(name),
        linear={"divide": ("a",)}.get(name, ("a", "b") * (name in ("add", "subtract", "multiply", "where"))),
    )


BOUND = st.none() | st.floats(-4, 4)


@st.composite
def sloped(draw):
    x = draw(ns.arrays(ns.shapes(min_dims=0, max_size=5000)))
    return {"x": x, "weight": draw(ns.arrays(draw(st.sampled_from([(), (1,), x.shape[1:2]]))))}


CASES = [
    *(unary(name, domain) for name, domain in UNARY.items()),
    unary("leaky_relu", options={"negative_slope": st.floats(-2, 2)}, example={"negative_slope": 0.2}),
    unary(
        "elu",
        options={"alpha": st.floats(0.1, 2)},
        example={"alpha": 0.7},
        bad=[({"alpha": "1"}, TypeError, "alpha must be a real number")],
    ),
    unary(
        "softplus",
        options={"beta": st.sampled_from([1.0, 0.3, 2.5, -2.0])},
        example={"beta": 1.5},
        bad=[({"beta": 0.0}, ValueError, "beta is 0")],
    ),
    unary(
        "gelu",
        options={"approximate": st.sampled_from(["none", "tanh"])},
        example={"approximate": "tanh"},
        bad=[({"approximate": "fast"}, ValueError, "approximate must be one of")],
    ),
    unary(
        "clip",
        options={"min": BOUND, "max": BOUND},
        example={"min": -1.0, "max": 2.0},
        bad=[({"min": np.nan}, ValueError, "min is NaN"), ({"max": "1"}, TypeError, "max must be a real")],
    ),
    *(binary(name, domains) for name, domains in BINARY.items()),
    binary("where"),
    Case(
        "prelu",
        sloped(),
        {"x": normal(2, 3, 7), "weight": normal(3)},
        lambda: [{"x": normal(3, 11, 2101), "weight": normal(11)}],
        empty=[{"x": normal(0, 3), "weight": normal(3)}],
        bad=[({"weight": normal(2)}, ValueError, r"weight has shape \(2,\).* one slope, or 3")],
        peer=same_in_torch("prelu"),
        linear=("weight",),
    ),
]
