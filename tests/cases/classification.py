import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, integers, normal, uniform

REDUCTIONS = st.sampled_from(["mean", "sum", "none"])


@st.composite
def labelled(draw, name):
    """Scores, and labels of which some may be ignored. The first is not: PyTorch's mean would be NaN."""
    x = draw(ns.arrays(ns.shapes(), low=-4, high=4))
    axis = min(1, x.ndim - 1)
    target = draw(ns.arrays(x.shape[:axis] + x.shape[axis + 1 :], np.int64, 0, x.shape[axis]))
    ignore_index = draw(st.sampled_from([-100, 255, 1]))
    target[draw(ns.arrays(target.shape, bool)) & draw(st.booleans())] = ignore_index
    target.flat[0] = 0 if target.flat[0] == ignore_index else target.flat[0]
    return {name: x, "target": target, "ignore_index": ignore_index}, x.shape[axis]


@st.composite
def loss_inputs(draw, name):
    arguments, classes = draw(labelled(name))
    weight = draw(st.none() | ns.arrays(classes, low=0.2, high=2))
    return {**arguments, "weight": weight, "reduction": draw(REDUCTIONS)}


@st.composite
def cross_entropy_inputs(draw):
    arguments = draw(loss_inputs("logits"))
    if draw(st.booleans()):
        arguments.update(target=draw(ns.arrays(arguments["logits"].shape, low=0, high=1)), ignore_index=-100)
    return {**arguments, "label_smoothing": draw(st.sampled_from([0.0, 0.0, 0.1, 1.0]))}


@st.composite
def accuracy_inputs(draw):
    arguments, classes = draw(labelled("scores"))
    return {**arguments, "scores": arguments["scores"].round(), "k": draw(st.integers(1, classes))}


def example(name, **more):
    return {name: normal(4, 19), "target": np.array([3, 18, -100, 0]), "ignore_index": -100, **more}


def large(name, **more):
    return [
        {name: normal(37, 2501), "target": integers(37, high=2501), **more},
        {name: normal(3, 21, 1101), "target": integers(3, 1101, high=21), "ignore_index": 2, **more},
    ]


def empty(name):
    return [
        {name: normal(0, 3), "target": integers(0, high=3)},
        {name: normal(2, 3, 0), "target": integers(2, 0, high=3)},
    ]


def bad(name):
    return [
        ({"target": np.array([3, 19, 20, 0])}, IndexError, "target holds 19"),
        ({"target": np.array([3, -1, 0, 0])}, IndexError, "target holds -1"),
        ({"target": np.array([3, 1])}, ValueError, r"target.* has shape \(2,\)"),
        ({name: np.array(1.0)}, ValueError, f"{name} must have shape"),
    ]


def bad_loss(name):
    return [
        *bad(name),
        ({"weight": uniform(4)}, ValueError, "weight has shape"),
        ({"reduction": "average"}, ValueError, "reduction must be one of"),
    ]


WEIGHT = uniform(19, low=0.2)

CASES = [
    Case(
        "cross_entropy",
        cross_entropy_inputs(),
        example("logits", weight=WEIGHT, label_smoothing=0.1),
        lambda: [
            *large("logits"),
            {
                "logits": normal(9001, 3),
                "target": integers(9001, high=3),
                "weight": uniform(3),
                "ignore_index": 1,
            },
            {"logits": normal(1501, 19), "target": uniform(1501, 19), "reduction": "none"},
            {"logits": normal(2, 19, 1101), "target": uniform(2, 19, 1101), "reduction": "none"},
        ],
        empty=[*empty("logits"), {"logits": normal(2, 0), "target": normal(2, 0)}],
        bad=[
            *bad_loss("logits"),
            ({"target": uniform(4)}, ValueError, "probabilities has shape"),
            ({"label_smoothing": 1.5}, ValueError, "label_smoothing is 1.5"),
        ],
        peer=lambda torch, logits, **rest: torch.nn.functional.cross_entropy(logits, **rest),
    ),
    Case(
        "nll_loss",
        loss_inputs("log_probs"),
        example("log_probs", weight=WEIGHT),
        lambda: large("log_probs", reduction="none"),
        empty=empty("log_probs"),
        bad=[*bad_loss("log_probs"), ({"target": uniform(4)}, TypeError, "target must hold integers")],
        peer=lambda torch, log_probs, **rest: torch.nn.functional.nll_loss(log_probs, **rest),
        linear=("log_probs",),
    ),
    Case(
        "accuracy",
        accuracy_inputs(),
        example("scores", k=9),
        lambda: large("scores", k=15),
        empty=empty("scores"),
        bad=[*bad("scores"), ({"k": 0}, ValueError, "k is 0"), ({"k": 20}, ValueError, "k is 20")],
    ),
]
