"""Drawing a class from logits."""

import numpy as np

from ..._algorithms.indices import first_outside
from ..._dispatch.front import (
    Floats,
    Indices,
    Out,
    Seed,
    backends,
    check_fraction,
    check_magnitude,
    copy,
    empty,
    fail,
    host,
    inline,
    op,
    padded,
    product,
    result,
)
from ..._lang import stream
from .rows import HAS_NAN, Filters

__all__ = ["categorical_sample"]

device = backends(__name__)


@inline
def _filters(
    classes: int, temperature: float, top_k: int | None, top_p: float | None, min_p: float | None
) -> Filters:
    check_magnitude("temperature", temperature)
    if top_k is not None and top_k < 1:
        fail(ValueError, "top_k is {}, but must be at least 1", top_k)
    mass, least = 1.0 if top_p is None else top_p, 0.0 if min_p is None else min_p
    check_fraction("top_p", mass)
    check_fraction("min_p", least)
    count = classes if top_k is None else min(top_k, classes)
    return Filters(temperature, 1 if temperature == 0 else count, mass, least)


@op
def categorical_sample(
    logits: Floats,
    seed: Seed,
    offset: Seed = 0,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
    *,
    out: Out = None,
) -> Indices:
    """Draw one class along the last axis of `logits`, from ``softmax(logits / temperature)``.

    A `temperature` of 0 gives `argmax`. Three filters then apply in turn, each to what the last one left:

    - `top_k` keeps that many of the likeliest classes.
    - `top_p` keeps the fewest of them whose share of the probability reaches it.
    - `min_p` keeps those that are at least that fraction as likely as the likeliest.

    Of equal classes, the first are kept. Row ``n`` takes the class at which the kept probabilities, summed in
    order, pass ``uniform(rows, seed, offset)[n]``. A class at ``-inf`` is never drawn. A row with no other
    class, or with a NaN, is an error; on a GPU that check synchronises.

    Examples
    --------
    >>> categorical_sample([[0.0, 9.0, 8.0], [5.0, -np.inf, 0.0]], seed=0, top_k=1)
    array([1, 0])
    """
    if logits.ndim == 0:
        fail(ValueError, "logits must have shape (..., classes), not {}", logits.shape)
    rows, classes = product(logits.shape, 0, logits.ndim - 1), padded(logits.shape, (1,))[-1]
    filters = _filters(classes, temperature, top_k, top_p, min_p)
    y, drawn = result(out, logits.shape[:-1], logits, np.int64), empty((rows,), logits, np.int64)
    device(logits).sample(logits.reshape((rows, classes)), filters, stream(seed, offset), drawn)
    bad = first_outside(drawn, 0, classes)
    if bad < rows:
        if host(drawn[bad : bad + 1])[0] == HAS_NAN:
            fail(ValueError, "logits holds a NaN in row {}", bad)
        fail(ValueError, "logits has no class above -inf in row {}", bad)
    copy(drawn, y.reshape(rows))
    return y
