"""Losses, log-probabilities and slopes agree with mpmath in relative terms, however tiny they are.

Each op is written out in its textbook form, which 120 digits make exact, and differentiated numerically.
The upstream gradients are one-hot, so that what is compared is the Jacobian itself, entry by entry.
"""

from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from numbaops import reference

DIGITS, STEP = 120, mpmath.mpf(2) ** -130
DRAWS = 4

exp, log, tanh = (np.vectorize(f, otypes=[object]) for f in (mpmath.exp, mpmath.log, mpmath.tanh))
exact = np.vectorize(lambda x: mpmath.mpf(float(x)), otypes=[object])


def softmax(x, axis=-1):
    e = exp(x)
    return e / e.sum(axis, keepdims=True)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def entropy(p, axis):
    return -(p * log(p)).sum(axis)


def lstm_cell(gates, c):
    i, f, g, o = np.split(gates, 4, 1)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def lstm(x, h0, c0, w_ih, w_hh):
    h, c = lstm_cell(x[0] @ w_ih.T + h0 @ w_hh.T, c0)
    return h[None], h, c


def cross_entropy(logits, target, reduction, label_smoothing=0.0):
    classes, smoothing = logits.shape[1], mpmath.mpf(label_smoothing)
    t = exact(target if target.dtype.kind == "f" else np.moveaxis(np.eye(classes)[target], -1, 1))
    return -((t * (1 - smoothing) + smoothing / classes) * log(softmax(logits, 1))).sum(1)


def neural_cache_nll(logits, hidden, target, theta, mix):
    p, mix = softmax(logits)[np.arange(len(target)), target], mpmath.mpf(mix)
    for t in range(1, len(target)):
        votes = softmax(hidden[:t] @ hidden[t] * theta)
        p[t] = (1 - mix) * p[t] + mix * votes[target[:t] == target[t]].sum()
    return -log(p)


def angular_loss(anchors, positives):
    f = 4 * (anchors + positives) @ positives.T - 4 * (anchors * positives).sum(1, keepdims=True)
    np.fill_diagonal(f, mpmath.mpf(0))
    return log(exp(f).sum(1)).sum() / len(f)


def eighths(rng, low, high, shape):
    """Their sums are exact, so that no error comes from the conditioning of an exponential."""
    return rng.integers(8 * low, 8 * high, shape, endpoint=True) / 8


def confident(rng, shape, axis=-1, winner=None):
    """Scores in which one of each line is 0, and the others lie from 2 to 43 below it."""
    lines = list(shape)
    lines[axis] = 1
    x = -eighths(rng, 2, 40, lines) - eighths(rng, 0, 3, shape)
    np.put_along_axis(x, rng.integers(shape[axis], size=lines) if winner is None else winner, 0.0, axis)
    return x


def saturated(rng, shape):
    return eighths(rng, 1, 17, shape) * rng.choice([-1, 1], shape)


def labelled(rng, shape, soft=False, **options):
    logits = confident(rng, shape, 1)
    target = logits.argmax(1)
    if soft:  # far enough from the prediction that their difference does not cancel
        target = np.where(logits == 0, 1.0, np.float32(np.exp(logits) / 4)).astype(float)
    return {"logits": logits, "target": target, "reduction": "none", **options}


def mixture(rng):
    """The components agree on a class, with doubts that are orders of magnitude apart."""
    logits = -eighths(rng, 0, 2, (2, 2, 3)) - eighths(rng, 2, 25, (2, 1, 1)) - np.array([[0], [8]])
    logits[..., rng.integers(3)] = 0
    prior = np.array([[0.0, 0.5], [0.0, -eighths(rng, 2, 20, ())]])
    return {"logits": logits, "prior_logits": prior}


def projected(rng):
    x = confident(rng, (2, 3))
    return {"x": x, "weight": np.eye(3), "bias": None, "target": x.argmax(1), "reduction": "none"}


def cached(rng):
    """Two words, whose hidden states point in opposite directions."""
    target = np.array([0, 0, 1, 0, 1, 1])
    hidden = (1 - 2 * target[:, None]) * eighths(rng, 2, 4, (6, 1))
    logits = confident(rng, (6, 3), winner=target[:, None])
    return {"logits": logits, "hidden": hidden, "target": target, "theta": 1.0, "mix": 0.25}


def gates(rng):
    """The cell's two terms have one sign, so that they do not cancel."""
    x = saturated(rng, (2, 8))
    return {"gates": x, "c": np.sign(x[:, 4:6]) * eighths(rng, 1, 10, (2, 2))}


def layer(rng):
    """One step, whose inputs are its gates."""
    x, c = gates(rng).values()
    return {"x": x[None], "h0": np.zeros((2, 2)), "c0": c, "w_ih": np.eye(8), "w_hh": np.zeros((8, 2))}


class Tiny(NamedTuple):
    name: str
    draw: Callable
    formula: Callable
    gradients: dict
    """The differentiated arguments, each with its place among the backward's results, or None."""
    ulps: int = 8


def along(axis):
    return lambda rng: {"x": confident(rng, (2, 19) if axis else (3, 2), axis), "axis": axis}


LOGITS, X = {"logits": None}, {"x": None}
ROUNDED_LOGARITHM = 48
"""Where a logarithm down to -48 is rounded and then exponentiated, its error becomes a relative one."""

CASES = {
    **{
        f"{name}-{layout}": Tiny(name, along(axis), formula, X, ulps)
        for name, formula, ulps in [
            ("softmax", softmax, 8),
            ("log_softmax", lambda x, axis: log(softmax(x, axis)), ROUNDED_LOGARITHM),
            ("logsumexp", lambda x, axis: log(exp(x).sum(axis)), 8),
        ]
        for layout, axis in [("rows", 1), ("columns", 0)]
    },
    "cross_entropy-rows": Tiny("cross_entropy", lambda rng: labelled(rng, (2, 3)), cross_entropy, LOGITS),
    "cross_entropy-columns": Tiny(
        "cross_entropy", lambda rng: labelled(rng, (1, 3, 2)), cross_entropy, LOGITS
    ),
    "cross_entropy-smoothed": Tiny(
        "cross_entropy", lambda rng: labelled(rng, (2, 3), label_smoothing=2.0**-30), cross_entropy, LOGITS
    ),
    "cross_entropy-soft": Tiny(
        "cross_entropy", lambda rng: labelled(rng, (2, 3), True), cross_entropy, LOGITS
    ),
    "linear_cross_entropy": Tiny(
        "linear_cross_entropy",
        projected,
        lambda x, weight, bias, **rest: cross_entropy(x @ weight.T, **rest),
        {"x": 0},
    ),
    "mixture_log_softmax": Tiny(
        "mixture_log_softmax",
        mixture,
        lambda logits, prior_logits: log((softmax(prior_logits)[..., None] * softmax(logits)).sum(1)),
        {"logits": 0, "prior_logits": 1},
        ROUNDED_LOGARITHM,
    ),
    "neural_cache_nll": Tiny("neural_cache_nll", cached, neural_cache_nll, {}),
    "categorical_entropy": Tiny(
        "categorical_entropy",
        lambda rng: {"logits": confident(rng, (2, 3))},
        lambda logits: entropy(softmax(logits), 1),
        LOGITS,
    ),
    "bernoulli_entropy": Tiny(
        "bernoulli_entropy",
        lambda rng: {"logits": 3 * saturated(rng, 3)},
        lambda logits: entropy(sigmoid(np.stack([logits, -logits])), 0),
        LOGITS,
    ),
    "binary_cross_entropy_with_logits": Tiny(
        "binary_cross_entropy_with_logits",
        lambda rng: {"logits": (x := 3 * saturated(rng, 3)), "target": (x > 0) * 1, "reduction": "none"},
        lambda logits, target, reduction: -log(sigmoid(logits * (2 * target - 1))),
        LOGITS,
    ),
    "angular_loss": Tiny(
        "angular_loss",
        lambda rng: {"anchors": np.diag(eighths(rng, 2, 3, 2)), "positives": np.diag(eighths(rng, 2, 3, 2))},
        angular_loss,
        {"anchors": 0, "positives": 1},
        ROUNDED_LOGARITHM,
    ),
    "lstm_cell": Tiny("lstm_cell", gates, lstm_cell, {"gates": 0, "c": 1}, ROUNDED_LOGARITHM),
    "lstm": Tiny("lstm", layer, lstm, {"x": 0, "c0": 2}, ROUNDED_LOGARITHM),
}


def flat(results):
    return np.concatenate([np.ravel(y) for y in (results if isinstance(results, tuple) else [results])])


def is_real(value):
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def exact_problem(tiny, seed):
    """The arguments, the flat results, and by name the Jacobians, with a row for each result."""
    arguments, jacobians = tiny.draw(np.random.default_rng(seed)), {}
    with mpmath.workdps(DIGITS):
        point = {k: exact(v) if is_real(v) and k != "target" else v for k, v in arguments.items()}
        results = flat(tiny.formula(**point))
        for name in tiny.gradients:
            steps = np.eye(point[name].size, dtype=int).reshape(-1, *point[name].shape) * STEP
            moved = np.array([flat(tiny.formula(**{**point, name: point[name] + step})) for step in steps])
            jacobians[name] = ((moved - results) / STEP).T.astype(float)
    return arguments, results.astype(float), jacobians


@pytest.fixture(scope="module", params=CASES)
def problems(request):
    tiny = CASES[request.param]
    return tiny, [exact_problem(tiny, seed) for seed in range(DRAWS)]


def one_hot_gradients(results):
    parts = results if isinstance(results, tuple) else (results,)
    ends = np.cumsum([np.size(y) for y in parts])
    for row in np.eye(ends[-1], dtype=parts[0].dtype):
        grads = tuple(g.reshape(np.shape(y)) for g, y in zip(np.split(row, ends[:-1]), parts))
        yield grads if isinstance(results, tuple) else grads[0]


def assert_relatively_close(actual, expected, ulps):
    """Only what underflows is held to an absolute bound."""
    limits = np.finfo(actual.dtype)
    assert_allclose(actual, expected, rtol=ulps * limits.eps, atol=max(limits.smallest_normal, 1e-75))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_and_jacobians_are_accurate_entry_by_entry(ops, problems, dtype):
    tiny, drawn = problems
    for arguments, expected, jacobians in drawn:
        arguments = {k: v.astype(dtype) if is_real(v) else v for k, v in arguments.items()}
        results = getattr(ops, tiny.name)(**arguments)
        assert_relatively_close(flat(results), expected, tiny.ulps)
        for row, grad in enumerate(one_hot_gradients(results) if tiny.gradients else ()):
            gradients = getattr(ops, f"{tiny.name}_backward")(grad, **arguments)
            for name, place in tiny.gradients.items():
                gradient = gradients if place is None else gradients[place]
                assert_relatively_close(gradient.ravel(), jacobians[name][row], tiny.ulps)


def test_the_reference_is_accurate_entry_by_entry(problems):
    tiny, drawn = problems
    for arguments, expected, _ in drawn:
        assert_relatively_close(flat(getattr(reference, tiny.name)(**arguments)), expected, ROUNDED_LOGARITHM)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gradients_of_polar_coordinates_hold_where_the_squares_are_out_of_range(ops, dtype):
    info = np.finfo(dtype)
    sizes = [info.smallest_subnormal * 3, info.tiny, info.tiny**0.5 * 3, 0.3, info.max**0.5 * 0.7, info.max]
    a, b = (x.ravel() for x in np.meshgrid(np.array(sizes, dtype), -np.array(sizes, dtype)))
    square = exact(a) ** 2 + exact(b) ** 2
    for backward, truth in [
        (ops.hypot_backward, [exact(a) / square**0.5, exact(b) / square**0.5]),
        (ops.arctan2_backward, [exact(b) / square, -exact(a) / square]),
    ]:
        with np.errstate(over="ignore"):
            expected = np.array(truth, float).astype(dtype)
        assert_allclose(backward(np.ones_like(a), a, b), expected, 4 * info.eps, 4 * info.smallest_subnormal)
