import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, integers, normal

CLASSES = st.sampled_from([1, 2, 5, 16, 37])


def projection(rows, features, classes, **options):
    return {
        "x": normal(rows, features),
        "weight": normal(classes, features, seed=1),
        "bias": normal(classes),
        "target": integers(rows, high=max(classes, 1)),
        **options,
    }


@st.composite
def projections(draw):
    shape, features, classes = draw(ns.shapes(0, 2, max_size=70)), draw(st.integers(1, 6)), draw(CLASSES)
    target = draw(ns.arrays(shape, np.int64, 0, classes))
    ignore_index = draw(st.sampled_from([-100, 255, 0]))
    target[draw(ns.arrays(shape, low=0, high=1)) < 0.2] = ignore_index
    return {
        "x": draw(ns.arrays((*shape, features), low=-1, high=1)),
        "weight": draw(ns.arrays((classes, features), low=-1, high=1)),
        "bias": draw(st.none() | ns.arrays(classes, low=-1, high=1)),
        "target": target,
        "ignore_index": ignore_index,
        "reduction": draw(st.sampled_from(["mean", "sum", "none"])),
    }


def torch_projection(torch, x, weight, bias, target, ignore_index, reduction):
    functional = torch.nn.functional
    if reduction == "mean" and (target == ignore_index).all():
        reduction = "sum"  # PyTorch's mean of nothing is NaN
    logits = functional.linear(x, weight, bias).reshape(-1, len(weight))
    loss = functional.cross_entropy(logits, target.ravel(), ignore_index=ignore_index, reduction=reduction)
    return loss.reshape(target.shape) if reduction == "none" else loss


@st.composite
def mixtures(draw):
    shape = (
        draw(st.integers(1, 3)),
        draw(st.sampled_from([1, 2, 3, 18])),
        draw(CLASSES.filter(lambda v: v > 1)),
    )
    return {"logits": draw(ns.arrays(shape)), "prior_logits": draw(ns.arrays(shape[:2]))}


def stream(steps, classes, features, past=None, seed=0, **options):
    history = {}
    if past is not None:
        history = {
            "past_hidden": normal(past, features, seed=seed + 2),
            "past_target": integers(past, high=min(classes, 9), seed=seed + 1),
        }
    return {
        "logits": normal(steps, classes, seed=seed),
        "hidden": normal(steps, features, seed=seed + 1),
        "target": integers(steps, high=min(classes, 9), seed=seed),
        **history,
        **options,
    }


streams = st.builds(
    stream,
    st.integers(1, 20),
    CLASSES.filter(lambda v: v > 1),
    st.integers(1, 6),
    st.none() | st.integers(0, 25),
    st.integers(0, 99),
    window=st.sampled_from([0, 1, 3, 17, 500]),
    theta=st.sampled_from([0.3, 0.0, -1.0]),
    mix=st.sampled_from([0.1, 0.0, 0.7]),
)

CASES = [
    Case(
        "linear_cross_entropy",
        projections(),
        projection(6, 5, 19, target=np.array([3, 18, 255, 0, 3, 7]), ignore_index=255, reduction="mean"),
        lambda: [
            projection(260, 2, 4100, ignore_index=7),
            projection(70, 33, 301, reduction="none"),
            projection(301, 230, 3, ignore_index=1, reduction="none"),
        ],
        empty=[projection(0, 3, 4), projection(2, 0, 4), projection(2, 3, 0, ignore_index=0)],
        bad=[
            ({"target": np.full(6, 19)}, IndexError, "target holds 19"),
            ({"target": np.full(6, -1)}, IndexError, "target holds -1"),
            ({"x": normal(6, 4)}, ValueError, "weight has 5 features"),
            ({"bias": normal(5)}, ValueError, "bias has shape"),
            ({"reduction": "average"}, ValueError, "reduction must be one of"),
        ],
        peer=torch_projection,
    ),
    Case(
        "mixture_log_softmax",
        mixtures(),
        {"logits": normal(2, 3, 19), "prior_logits": normal(2, 3)},
        lambda: [{"logits": normal(7, 5, 501), "prior_logits": normal(7, 5)}],
        empty=[{"logits": normal(n, 2, v), "prior_logits": normal(n, 2)} for n, v in [(0, 3), (3, 0)]],
        bad=[({"prior_logits": normal(2, 4)}, ValueError, "prior_logits has shape")],
        peer=lambda torch, logits, prior_logits: (
            prior_logits.log_softmax(1)[..., None] + logits.log_softmax(2)
        ).logsumexp(1),
    ),
    Case(
        "neural_cache_nll",
        streams,
        stream(7, 19, 4, past=5, window=6, theta=0.5, mix=0.2),
        lambda: [stream(301, 201, 9, past=70, window=150)],
        empty=[stream(0, 3, 2, past=2), stream(3, 3, 0, past=0)],
        bad=[
            ({"target": np.full(7, 19)}, IndexError, "target holds 19"),
            ({"past_target": np.full(5, -1)}, IndexError, "past_target holds -1"),
            ({"past_target": None}, ValueError, "must be given together"),
            ({"window": -1}, ValueError, "window is -1"),
            ({"mix": 1.5}, ValueError, "mix is 1.5"),
            ({"theta": np.nan}, ValueError, "theta is nan"),
        ],
    ),
]
