import math

import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, integers, normal

ROWS, DIMENSIONS = st.integers(1, 20), st.integers(1, 35)


@st.composite
def proxy_inputs(draw):
    n, classes, dimensions = draw(ROWS), draw(st.integers(2, 35)), draw(DIMENSIONS)
    return {
        "x": draw(ns.arrays((n, dimensions))),
        "proxies": draw(ns.arrays((classes, dimensions))),
        "labels": draw(ns.arrays(n, np.int64, 0, classes)),
    }


@st.composite
def angular_inputs(draw):
    points = ns.arrays((draw(ROWS), draw(DIMENSIONS)), low=-0.5, high=0.5)
    return {
        "anchors": draw(points),
        "positives": draw(points),
        "alpha": draw(st.sampled_from([45.0, 0.0, 36.0])),
    }


def proxy_peer(torch, x, proxies, labels):
    d = (x[:, None] - torch.nn.functional.normalize(proxies)).square().sum(2)
    rivals = (-d).scatter(1, labels[:, None], -math.inf)
    return (d.gather(1, labels[:, None])[:, 0] + rivals.logsumexp(1)).mean()


def angular_peer(torch, anchors, positives, alpha):
    t = math.tan(math.radians(alpha)) ** 2
    f = 4 * t * (anchors + positives) @ positives.T - 2 * (1 + t) * (anchors * positives).sum(1, keepdim=True)
    return (f * (1 - torch.eye(len(f)))).logsumexp(1).mean()


def labelled(n, classes, dimensions):
    proxies = normal(classes, dimensions, seed=1)
    return {"x": normal(n, dimensions), "proxies": proxies, "labels": integers(n, high=classes)}


def pairs(*shape):
    return {"anchors": normal(*shape) / 4, "positives": normal(*shape, seed=1) / 4}


CASES = [
    Case(
        "proxy_nca_loss",
        proxy_inputs(),
        labelled(4, 5, 19),
        lambda: [labelled(101, 203, 9)],
        empty=[labelled(0, 3, 2), labelled(2, 3, 0)],
        bad=[
            ({"labels": np.array([0, 5, 1, 1])}, IndexError, "labels holds 5"),
            ({"labels": np.array([0, 1])}, ValueError, "labels has shape"),
            ({"proxies": normal(5, 18)}, ValueError, "proxies has shape"),
            ({"proxies": normal(1, 19)}, ValueError, "at least two classes"),
            ({"x": normal(19)}, ValueError, "x must have shape"),
        ],
        peer=proxy_peer,
        # A unit proxy of one element is constant: its gradient is only rounding, divided by the norm.
        defeats_differences=lambda arguments: arguments["proxies"].shape[1] == 1,
    ),
    Case(
        "angular_loss",
        angular_inputs(),
        {**pairs(4, 19), "alpha": 40.0},
        lambda: [pairs(151, 17)],
        empty=[pairs(0, 3), pairs(3, 0)],
        bad=[
            ({"positives": normal(3, 19)}, ValueError, "positives has shape"),
            ({"anchors": normal(19)}, ValueError, "anchors must have shape"),
            ({"alpha": 90.0}, ValueError, "alpha is 90"),
        ],
        peer=angular_peer,
    ),
]
