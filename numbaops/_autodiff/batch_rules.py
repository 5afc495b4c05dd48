"""An op inside `vmap`. A rule makes one large call of it, or of its backward. Any other runs in a loop.

A rule gives None where it does not apply. It need not check arguments nor shape its results: the op first
runs on one sample, which raises the usual errors and shows the shapes.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._compiler.nested import leaves, map_leaves
from .._dispatch.function import Function
from .._runtime.arrays import SKIP
from .batches import aligned, looped, sample, spread, varies
from .primitives import astype, broadcast_to, reshape, transpose
from .rules import Arguments, rule_for
from .shapes import without_gradient
from .tape import Batch, Batched, full, ops

Results = tuple[Any, ...] | None


class _Call:
    def __init__(self, batch: Batch, function: Function, arguments: Arguments) -> None:
        self.batch, self.function = batch, function
        self.is_backward = function is function.record.backward
        self.arguments = arguments | ({"saved": None} if "saved" in arguments else {})
        self.arrays = [name for name in function.arrays if arguments[name] is not None]
        for name in self.arrays:
            if isinstance(arguments[name], list | tuple | range) and not function.arrays[name].several:
                self.arguments[name] = np.asarray(arguments[name])
        gradients = function.record.gradients if self.is_backward else ()
        self.wanted = [
            name
            for name, y in zip(gradients, arguments.get("out") or [None] * len(gradients))
            if y is not SKIP and name in self.arrays
        ]
        """The inputs whose gradients it computes. Each sample needs its own, even of a shared input."""

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def varies(self, name: str) -> bool:
        return name in self.wanted or any(varies(self.batch, x) for x in leaves(self[name]))

    def spread(self, name: str, rank: int = 0) -> Any:
        def stack(x: Any) -> Any:
            if x is not None and not hasattr(x, "shape"):
                x = full((), x, next(y for y in leaves(self.arguments) if varies(self.batch, y)))
            return x if x is None else spread(self.batch, x, rank)

        return map_leaves(stack, self[name])

    def run(self, **stacks: Any) -> tuple[Any, ...]:
        """The results, as batches, with these arguments in place of those given."""
        results = _as_tuple(self.function.public(**(self.arguments | stacks)))
        size = self.batch.size
        return tuple(
            [
                y if y is None else Batched(reshape(y, (size, math.prod(y.shape) // size)), self.batch)
                for y in results
            ]
        )


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if type(results) is tuple else (results,)


def call_on_batch(batch: Batch, function: Function, arguments: Arguments) -> Any:
    """Call `function` with arguments of which `batch` is the newest wrapper."""
    if written := rule_for(function).writes(arguments):
        raise TypeError(
            f"{function.name}: under vmap it cannot write to {written[0]}: use operators such as +="
        )
    if function.keeps:  # the backward recomputes what was not saved
        return call_on_batch(batch, function.record.forward, arguments), None
    varying = {name for name, x in arguments.items() if any(varies(batch, y) for y in leaves(x))}
    rule = _rule_for(function) if batch.size and varying <= function.arrays.keys() else None
    if rule is not None:
        model = function.public(**map_leaves(lambda x: without_gradient(sample(batch, x, 0)), arguments))
        if (results := rule(_Call(batch, function, arguments))) is not None:
            found = tuple(map(_shaped_like, results, _as_tuple(model)))
            return found if type(model) is tuple else found[0]
    return looped(batch, lambda one: function.public(**one), arguments)


def _shaped_like(y: Any, model: Any) -> Any:
    if model is None:
        return None
    y = y if tuple(y.shape) == tuple(model.shape) else reshape(y, tuple(model.shape))
    return y if y.dtype == model.dtype else astype(y, model.dtype)


@functools.cache
def _rule_for(function: Function) -> Callable[[_Call], Results] | None:
    record = function.record
    if record is None or function not in (record.forward, record.backward):
        return None
    return _elementwise if record.forward.formula else RULES.get(record.key)


def _rank(call: _Call) -> int:
    return max(len(getattr(x, "shape", ())) for name in call.arrays for x in leaves(call[name]))


def _elementwise(call: _Call) -> Results:
    rank = _rank(call)
    return call.run(
        **{
            name: call.spread(name, rank)
            if name == "grad" or name in call.wanted
            else aligned(call.batch, call[name], rank)
            for name in call.arrays
        }
    )


def _along_axes(call: _Call) -> Results:
    """For an op whose arrays all have the axes of the first, but for those that it reduces."""
    first = next(name for name in call.arrays if name != "grad")
    rank, axis = len(getattr(call[first], "shape", ())), call["axis"]
    if not rank and "keepdims" not in call.arguments:
        return None
    if any(len(getattr(call[name], "shape", ())) != rank for name in call.arrays if name != "grad"):
        return None
    stacks = {name: call.spread(name) for name in call.arrays}
    if axis is None or not rank:
        size = call.batch.size
        flat = {
            name: reshape(x, (size,) if name == "grad" else (size, math.prod(x.shape[1:])))
            for name, x in stacks.items()
        }
        return call.run(**flat, axis=1, keepdims=False)
    shifted = tuple([int(k) % rank + 1 for k in axis]) if np.ndim(axis) else int(axis) % rank + 1
    return call.run(**stacks, axis=shifted)


def _take_along_axis(call: _Call) -> Results:
    """Its arrays broadcast, so that one which is shared need not be repeated."""
    if call["axis"] is None:
        return None
    stacks = {
        name: call.spread(name)
        if name == "grad" or call.varies(name)
        else reshape(call[name], (1, *call[name].shape))
        for name in call.arrays
    }
    return call.run(**stacks, axis=int(call["axis"]) % len(call["x"].shape) + 1)


def _sum_to(call: _Call) -> Results:
    shape = np.broadcast_shapes(call["shape"])
    rank = len(call["x"].shape)
    kept = (call.batch.size, *(1,) * (rank - len(shape)), *shape)
    return call.run(**{name: call.spread(name, rank) for name in call.arrays}, shape=kept)


def _items(*names: str, merged: bool = False) -> Callable[[_Call], Results]:
    """For an op that treats the items along the leading axes of these arrays alike, and apart.

    If it takes only one such axis, the batch is `merged` into that.
    """

    def rule(call: _Call) -> Results:
        own = [name for name in call.arrays if name in (*names, "grad")]
        if any(call.varies(name) for name in call.arrays if name not in own):
            return None
        stacks = {name: call.spread(name) for name in own}
        return call.run(
            **(map_leaves(lambda x: x if x is None else _merged(x), stacks) if merged else stacks)
        )

    return rule


def _spatial(rank: int) -> Callable[[_Call], Results]:
    """`_items`, for an `x` with so many axes after its channels, which may lack a batch axis of its own."""
    return lambda call: _items("x", merged=len(call["x"].shape) == rank + 2)(call)


def _merged(x: Any) -> Any:
    return reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:]))


def _embedding(call: _Call) -> Results:
    if not call.is_backward:
        return _items("ids")(call)
    if call["padding_idx"] is not None:
        return None
    table, count = call["table"], math.prod(call["ids"].shape)
    grad, ids = reshape(call["grad"], (count, table.shape[1])), reshape(call["ids"], (count, 1))
    return (ops.take_along_axis_backward(grad, table, ids, 0),)


# Products. These rules are written for one sample, in ops that come back here.


def _transposed(x: Any) -> Any:
    rank = len(x.shape)
    return transpose(x, (*range(rank - 2), rank - 1, rank - 2))


def _as_rows(x: Any) -> Any:
    return reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _matmul(call: _Call) -> Results:
    batch, a, b = call.batch, call["a"], call["b"]
    a = reshape(a, (1, *a.shape)) if len(a.shape) == 1 else a
    b = reshape(b, (*b.shape, 1)) if len(b.shape) == 1 else b
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    if call.is_backward:
        grad = reshape(call["grad"], (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), rows, columns))
        products = {"a": (a, grad, _transposed(b)), "b": (b, _transposed(a), grad)}
        return tuple(
            [
                _summed_to(ops.matmul(*factors), x) if name in call.wanted else None
                for name, (x, *factors) in products.items()
            ]
        )
    if inner == 1:  # an outer product, as most gradients of one sample are. A loop can fuse it
        return (ops.multiply(a, b),)
    if not varies(batch, b) and len(b.shape) == 2:
        return call.run(a=_as_rows(a.value), b=b)
    if not varies(batch, a) and len(a.shape) == 2 and columns == 1:
        return call.run(a=_as_rows(_transposed(b.value)), b=_transposed(a))
    if rows == columns == 1:
        return (ops.sum(ops.multiply(a, _transposed(b)), -1),)
    rank = max(len(a.shape), len(b.shape))
    return call.run(a=aligned(batch, a, rank), b=aligned(batch, b, rank))


def _summed_to(y: Any, x: Any) -> Any:
    return y if math.prod(y.shape) == math.prod(x.shape) else ops.sum_to(y, tuple(x.shape))


def _linear(call: _Call) -> Results:
    if (results := _items("x")(call)) is not None:
        return results
    x, weight, bias = _as_rows(call["x"]), call["weight"], call["bias"]
    if not call.is_backward:
        y = ops.matmul(x, _transposed(weight))
        return (y if bias is None else ops.add(y, bias),)
    grad = _as_rows(call["grad"])
    return (
        ops.matmul(grad, weight) if "x" in call.wanted else None,
        ops.matmul(_transposed(grad), x) if "weight" in call.wanted else None,
        _summed_to(grad, bias) if "bias" in call.wanted else None,
    )


# Losses. One call gives the terms of all samples, and each sample's are then reduced.


def _loss(call: _Call, stacks: Arguments, shape: tuple[int, ...], count: Callable[[], Any]) -> Results:
    """`shape` is that of all the terms, and `count` gives what a sample's mean divides by."""
    reduction, size = call["reduction"], call.batch.size
    if not call.is_backward:
        (terms,) = call.run(**stacks, reduction="none")
        total = terms if reduction == "none" else ops.sum(terms)
        return (ops.divide(total, count()) if reduction == "mean" else total,)
    grad = (
        spread(call.batch, ops.divide(call["grad"], count())) if reduction == "mean" else call.spread("grad")
    )
    if reduction != "none":
        grad = broadcast_to(reshape(grad, (size, 1)), (size, math.prod(shape) // size))
    return call.run(**stacks, grad=reshape(grad, shape), reduction="none")


def _elementwise_loss(call: _Call) -> Results:
    if call.arguments.get("ignore_index") is not None:
        return None
    inputs = [name for name in call.arrays if name != "grad"]
    rank = max(len(getattr(call[name], "shape", ())) for name in inputs)
    stacks = {name: call.spread(name, rank) for name in inputs}
    shape = np.broadcast_shapes(*[x.shape for x in stacks.values()])
    return _loss(call, stacks, shape, lambda: max(math.prod(shape[1:]), 1))


def _class_loss(call: _Call) -> Results:
    if "weight" in call.arrays and call.varies("weight"):
        return None
    name = "logits" if "logits" in call.arrays else "log_probs"
    scores, target = call.spread(name), call.spread("target")
    if len(scores.shape) > 2:
        scores, target = _merged(scores), _merged(target)
    shape = scores.shape[0], *scores.shape[2:]

    def count() -> Any:
        if len(target.shape) == len(scores.shape):
            return max(math.prod(shape) // call.batch.size, 1)
        minus_one = full(tuple(scores.shape), -1, scores)
        weights = ops.nll_loss(minus_one, target, call["weight"], call["ignore_index"], "none")
        total = ops.sum(Batched(reshape(weights, (call.batch.size, -1)), call.batch))
        return ops.where(total, total, math.inf)  # the mean of nothing is 0

    return _loss(call, {name: scores, "target": target}, shape, count)


_ALONG_AXES = (
    "sum mean max min argmax argmin logsumexp squared_norm norm var std average prod cumsum cumprod \
    logcumsumexp softmax log_softmax normalize categorical_entropy glu sort argsort topk scatter_reduce"
)
_SLIDING = "conv conv_transpose max_pool avg_pool adaptive_avg_pool"
_ELEMENTWISE_LOSSES = (
    "mse_loss l1_loss smooth_l1_loss binary_cross_entropy_with_logits gaussian_nll gaussian_kl \
    huber_loss sigmoid_focal_loss"
)

RULES: dict[str, Callable[[_Call], Results]] = {
    **dict.fromkeys(_ALONG_AXES.split(), _along_axes),
    **{f"{name}{rank}d": _spatial(rank) for name in _SLIDING.split() for rank in (1, 2, 3)},
    **dict.fromkeys(["adaptive_max_pool2d", "unfold"], _spatial(2)),
    "fold": _spatial(1),
    **dict.fromkeys(["resize", "group_norm", "instance_norm"], _items("x", merged=True)),
    **dict.fromkeys(
        ["layer_norm", "rms_norm", "linear@packed", "pixel_shuffle", "pixel_unshuffle"], _items("x")
    ),
    **dict.fromkeys(_ELEMENTWISE_LOSSES.split(), _elementwise_loss),
    **dict.fromkeys(["cross_entropy", "nll_loss"], _class_loss),
    "take_along_axis": _take_along_axis,
    "sum_to": _sum_to,
    "one_hot": _items("indices"),
    "lstm_cell": _items("gates", "c", merged=True),
    "embedding": _embedding,
    "matmul": _matmul,
    "linear": _linear,
}
