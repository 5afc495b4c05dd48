from hypothesis import strategies as st
from numpy.exceptions import AxisError

from numbaops.testing import strategies as ns

from . import Case, normal
from .softmax import along_an_axis

CASES = [
    Case(
        "categorical_entropy",
        along_an_axis().map(lambda drawn: {"logits": drawn["x"], "axis": drawn["axis"]}),
        {"logits": normal(3, 19), "axis": -1},
        lambda: [{"logits": normal(17, 1001), "axis": 1}, {"logits": normal(3, 21, 301), "axis": 1}],
        empty=[{"logits": normal(0, 3)}, {"logits": normal(3, 0)}, {"logits": normal(2, 0, 3), "axis": 1}],
        bad=[({"axis": 2}, AxisError, "axis 2")],
        peer=lambda torch, logits, axis: torch.distributions.Categorical(
            logits=logits.movedim(axis, -1)
        ).entropy(),
    ),
    Case(
        "bernoulli_entropy",
        st.fixed_dictionaries({"logits": ns.arrays(ns.shapes(min_dims=0), low=-12, high=12)}),
        {"logits": normal(3, 19)},
        lambda: [{"logits": normal(37, 1001)}],
        empty=[{"logits": normal(0, 3)}],
        peer=lambda torch, logits: torch.distributions.Bernoulli(logits=logits).entropy(),
    ),
]
