"""Connectionist temporal classification."""

import numpy as np

from ..._algorithms.elementwise import map_elements
from ..._algorithms.indices import check_indices
from ..._algorithms.items import each, first_where
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    Reduction,
    Saved,
    Shape,
    backends,
    backward_of,
    check_saved,
    empty,
    fail,
    forward_of,
    inline,
    length_of,
    op,
    product,
    result,
)
from .._shared.reduction_option import check_loss_grad, loss_result, reduction_scale
from .formulas import NO_LABEL, Lattice, list_labels, overruns, read_loss, scaled

__all__ = ["ctc_loss", "ctc_loss_backward", "ctc_loss_forward"]

device = backends(__name__)


@inline(memoize=True)
def _sizes(log_probs: Shape, targets: Shape, lengths: tuple[Shape, Shape], blank: int) -> tuple[Shape, int]:
    """``(T, N, C)``, and the most labels that a sample may have."""
    if len(log_probs) != 3 and len(log_probs) != 2:
        fail(ValueError, "log_probs must have shape (T, N, C) or (T, C), not {}", log_probs)
    steps, batch = length_of(log_probs, 0), product(log_probs, 1, len(log_probs) - 1)
    classes = length_of(log_probs, len(log_probs) - 1)
    if len(targets) != 1 and (len(targets) != 2 or length_of(targets, 0) != batch):
        fail(ValueError, "targets has shape {}, but must be ({}, S), or all of them joined", targets, batch)
    _check_one_each("input_lengths", lengths[0], batch)
    _check_one_each("target_lengths", lengths[1], batch)
    if not 0 <= blank < classes:
        fail(ValueError, "blank is {}, but there are {} classes", blank, classes)
    return (steps, batch, classes), length_of(targets, len(targets) - 1)


@inline
def _check_one_each(name: str, shape: Shape, batch: int) -> None:
    if len(shape) > 1 or product(shape, 0, len(shape)) != batch:
        fail(ValueError, "{} has shape {}, but must have shape ({},)", name, shape, batch)


@inline
def _lattice(
    log_probs: Array, targets: Array, input_lengths: Array, target_lengths: Array, blank: int
) -> Lattice:
    shape, most = _sizes(log_probs.shape, targets.shape, (input_lengths.shape, target_lengths.shape), blank)
    steps, counts = input_lengths.reshape(shape[1]), target_lengths.reshape(shape[1])
    check_indices("input_lengths", steps, 0, shape[0] + 1)
    check_indices("target_lengths", counts, 0, most + 1)
    if targets.ndim == 1 and first_where(overruns, min(shape[1], 1), (counts, most)) < min(shape[1], 1):
        fail(ValueError, "target_lengths add up to more than the {} joined targets", most)
    # One label more than there are steps is as impossible as any larger number.
    labels, stride = (
        empty((shape[1], min(most, shape[0] + 1) + 2), log_probs, np.int64),
        most if targets.ndim == 2 else -1,
    )
    each(
        list_labels,
        shape[1],
        4 * labels.shape[1] + shape[1],
        (targets.reshape(targets.size), stride, counts, labels),
    )
    check_indices("targets", labels, 0, shape[2], NO_LABEL)
    return Lattice(log_probs.reshape(shape), labels, steps, counts, blank)


@inline
def _paths_shape(lattice: Lattice) -> Shape:
    return len(lattice.labels), len(lattice.log_probs) + 1, 2, lattice.labels.shape[1]


@inline
def _paths(lattice: Lattice) -> Array:
    paths = empty(_paths_shape(lattice), lattice.log_probs, np.float64)
    device(paths).sum_paths(lattice, paths)
    return paths


@inline
def _per_sample(x: Array, lattice: Lattice, reduction: Reduction, y: Array) -> None:
    """``y = x`` times each sample's weight in the result. Either may be one number."""
    terms = lattice.counts.shape
    map_elements(
        scaled,
        terms,
        (x, lattice.counts),
        (bool(reduction == "mean"), reduction_scale(reduction, terms)),
        (y,),
    )


@op(saves=True)
def ctc_loss(
    log_probs: Floats,
    targets: Indices,
    input_lengths: Indices,
    target_lengths: Indices,
    blank: int = 0,
    reduction: Reduction = "mean",
    zero_infinity: bool = False,
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """Minus the log-probability of all the alignments of each target with its ``(T, N, C)`` steps.

    An alignment has a class for each step, and gives the target once repeats are merged and `blank` removed.
    With ``b[s]`` and ``a[s]`` the probabilities of having reached the blank before label s, and that label::

        b'[s] = (b[s] + a[s - 1]) p(blank)
        a'[s] = (a[s] + b[s] + a[s - 1] if the two labels differ) p(label s)

    These are summed as float64 logarithms. `targets` is ``(N, S)``, with anything past each length, or all
    of them joined. The mean divides each loss by its target's length first. A target with no alignment has
    an infinite loss, or 0 with `zero_infinity`.

    Examples
    --------
    >>> np.exp(ctc_loss(np.log(np.full((2, 1, 3), 1 / 3)), [[1]], [2], [1])).round(9)
    np.float64(3.0)
    """
    lattice = _lattice(log_probs, targets, input_lengths, target_lengths, blank)
    loss, terms = (
        loss_result(out, reduction, log_probs.shape[1:-1], log_probs),
        empty(lattice.counts.shape, log_probs),
    )
    paths = _paths(lattice)
    each(read_loss, terms.size, 64, (paths, lattice.steps, lattice.counts, zero_infinity, terms))
    _per_sample(terms, lattice, reduction, loss.reshape(loss.size))
    return loss, paths


@backward_of(ctc_loss, "log_probs")
def ctc_loss_backward(
    grad: Floats,
    log_probs: Floats,
    targets: Indices,
    input_lengths: Indices,
    target_lengths: Indices,
    blank: int = 0,
    reduction: Reduction = "mean",
    zero_infinity: bool = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `ctc_loss`, whether or not the rows of `log_probs` are normalised.

    An alignment's probability is a product, so its slope in one logarithm is itself. The same
    recursion, run from the end, gives the probability β of finishing from each state. With α that of
    reaching it::

        dlog_probs[t, c] = -grad * sum(α[t, s] β[t, s]) / total,  over the states s of class c

    An infinite loss has a NaN gradient, or zeros with `zero_infinity`.
    """
    lattice = _lattice(log_probs, targets, input_lengths, target_lengths, blank)
    check_loss_grad(grad, reduction, log_probs.shape[1:-1])
    dlog_probs, weights = result(out, log_probs.shape, log_probs), empty(lattice.counts.shape, log_probs)
    paths = _paths(lattice) if saved is None else saved
    check_saved(paths, _paths_shape(lattice), log_probs, np.float64)
    _per_sample(grad.reshape(grad.size), lattice, reduction, weights)
    device(paths).share_out(
        lattice, paths, weights, zero_infinity, dlog_probs.reshape(lattice.log_probs.shape)
    )
    return dlog_probs


ctc_loss_forward = forward_of(ctc_loss)
