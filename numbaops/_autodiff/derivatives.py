"""An op's first derivative, which is its backward kernel, and its second: the backward of that.

A rule for the second takes ``(record, seeds, grad, arguments, wanted)``. `seeds` holds, by input, the
gradient that arrived for that input's gradient. It gives gradients by name, ``"grad"`` among them.
Rules are made of ops, so they serve every kind of array, and higher derivatives too.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from .._compiler.nested import leaves, map_leaves
from .._dispatch.records import FUNCTIONS, Op
from .._lang import backward_expression
from .._ops.elementwise.define import derived_op
from .._runtime.arrays import SKIP
from . import bessel_formulas, formulas, layer_formulas, loss_formulas, scan_formulas
from .pullbacks import tree_vjp
from .tape import full, ops, upload

Named = dict[str, Any]


def first(record: Op, grad: Any, arguments: Named, saved: Any, wanted: Collection[str]) -> Any:
    """Call an op's backward, which leaves out the gradients that are not `wanted` if it can."""
    backward: Any = record.backward
    extra = {} if saved is None else {"saved": saved}
    if record.skips and len(wanted) < len(record.gradients):
        extra["out"] = tuple([None if name in wanted else SKIP for name in record.gradients])
    gradients = backward.public(grad, **(arguments | extra))
    return gradients if type(gradients) is tuple else (gradients,)


def inputs_with_gradients(record: Op) -> tuple[str, ...]:
    return (*record.gradients, *BY_DEFINITION.get(record.key, ()))


def first_of_all(record: Op, grad: Any, arguments: Named, saved: Any, wanted: Collection[str]) -> Any:
    """`first`, followed by the gradients that are `BY_DEFINITION`."""
    found: Named = {}
    if own := [name for name in wanted if name in record.gradients]:
        found.update(zip(record.gradients, first(record, grad, arguments, saved, own)))
    if others := [name for name in wanted if name not in record.gradients]:
        given = _as_arrays(record.forward, arguments, grad)
        _, pullback = tree_vjp(
            lambda traced: _DEFINITIONS[record.key](**(given | traced)),
            {name: given[name] for name in others},
        )
        found |= pullback(grad)
    return tuple(map(found.get, inputs_with_gradients(record)))


def second(record: Op, upstream: Any, arguments: Named, saved: None, wanted: Collection[str]) -> Any:
    """The gradients of an op's backward: for ``grad``, then for the op's own inputs."""
    given = zip(record.gradients, upstream if type(upstream) is tuple else (upstream,))
    seeds = {name: seed for name, seed in given if seed is not None}
    inputs = _as_arrays(record.backward, arguments, next(iter(seeds.values())))
    rule: Any = second_rule(record)
    gradients = rule(record, seeds, inputs.pop("grad"), inputs, wanted)
    return tuple(gradients.get(name) for name in ("grad", *inputs_with_gradients(record)))


def _as_arrays(function: Any, arguments: Named, like: Any) -> Named:
    """The inputs and options of a call, with arrays for those that were given as numbers or lists."""
    inputs = {name: x for name, x in arguments.items() if name not in ("out", "saved")}

    def as_array(x: Any) -> Any:
        if type(x) in (bool, int, float):
            return full((), x, like)
        return np.asarray(x) if isinstance(x, list | tuple | range) else x

    for name, kind in function.arrays.items():
        if type(inputs[name]) is int and kind.holds != "floats":
            inputs[name] = np.asarray(inputs[name])
        inputs[name] = tuple(map(as_array, inputs[name])) if kind.several else as_array(inputs[name])
    return inputs


def second_rule(record: Op) -> Callable[..., Named] | None:
    return SECOND.get(record.key) or (_by_expression if record.derivative else None)


@functools.cache
def _second_op(record: Op, seeded: tuple[str, ...]) -> Callable[..., Any]:
    """The op from the seeds of the `seeded` gradients, and the backward's inputs, to their gradients."""
    derivative: Any = record.derivative
    chosen = tuple([derivative.outputs[record.gradients.index(name)] for name in seeded])
    expression = backward_expression(dataclasses.replace(derivative, outputs=chosen))
    names = [f"x{i}" for i in range(expression.inputs)]
    return derived_op(f"{record.name}_second", names, None, expression).forward.public


def _by_expression(record: Op, seeds: Named, grad: Any, arguments: Named, wanted: Collection[str]) -> Named:
    """Differentiate the expression of an elementwise op's backward."""
    like = next(iter(seeds.values()))
    inputs = {"grad": map_leaves(lambda x: full((), 0, like) if x is None else x, grad)}
    inputs |= {name: arguments[name] for name in record.gradients}
    found = iter(_second_op(record, tuple(seeds))(*seeds.values(), *leaves(inputs)))

    def summed(name: str, x: Any) -> Any:
        y = next(found)
        return None if name not in wanted else y if y.shape == x.shape else ops.sum_to(y, x.shape)

    return {name: map_leaves(functools.partial(summed, name), x) for name, x in inputs.items()}


def _linear(record: Op, seeds: Named, grad: Any, arguments: Named, wanted: Collection[str]) -> Named:
    """The backward is the transpose of the op, and so has the op as its own backward."""
    if "grad" not in wanted:
        return {}
    zeros = {name: full(arguments[name].shape, 0, grad) for name in record.gradients if name not in seeds}
    return {"grad": record.forward.public(**(arguments | zeros | seeds))}


def _piecewise(record: Op, seeds: Named, grad: Any, arguments: Named, wanted: Collection[str]) -> Named:
    """``dx = grad * slope``, with a slope that is constant in pieces: this is its own transpose."""
    if "grad" not in wanted:
        return {}
    return {"grad": first(record, seeds["x"], arguments, None, ["x"])[0]}


def _bilinear(record: Op, seeds: Named, grad: Any, arguments: Named, wanted: Collection[str]) -> Named:
    """``y = u ∘ v + bias``. The gradient of ``u`` is linear in ``v``, and that of ``v`` in ``u``."""
    u, v, *bias = record.gradients
    gradients = {}
    if crossed := [name for name, other in ((u, v), (v, u)) if name in wanted and other in seeds]:
        both = dict(zip((u, v), first(record, grad, arguments | seeds, None, crossed)))
        gradients = {name: both[name] for name in crossed}
    if "grad" in wanted:
        factors = [{name: seeds[name]} for name in (u, v) if name in seeds]
        lead, *rest = factors or [{u: full(arguments[u].shape, 0, grad)}]
        total = record.forward.public(**(arguments | lead | {name: seeds.get(name) for name in bias}))
        for other in rest:
            total = ops.add(total, record.forward.public(**(arguments | other | dict.fromkeys(bias))))
        gradients["grad"] = total
    return gradients


def _packed_linear(record: Op, seeds: Named, grad: Any, arguments: Named, wanted: Collection[str]) -> Named:
    """`_linear`, with the weight as it is. An integer one would round the seed, which no backward does."""
    if "grad" not in wanted:
        return {}
    options = {name: arguments[name] for name in ("format", "shape")}
    weight = FUNCTIONS["unpack"].packed.public(arguments["weight"], **options)  # type: ignore[union-attr]
    x = seeds["x"] if "x" in seeds else full(arguments["x"].shape, 0, grad)
    return {"grad": ops.linear(x, weight, seeds.get("bias"))}


def _embedding(record: Op, seeds: Named, grad: Any, arguments: Named, wanted: Collection[str]) -> Named:
    """`_linear`, but the backward leaves the padding's row at zero."""
    table, row = seeds["table"], arguments["padding_idx"]
    if row is not None:
        numbers = upload(np.arange(table.shape[0])[:, None], table)
        table = ops.where(ops.remainder(ops.subtract(numbers, row), table.shape[0]), table, 0.0)
    return _linear(record, {"table": table}, grad, arguments, wanted)


def _by_formula(
    formula: Callable[..., Named], record: Op, seeds: Named, grad: Any, arguments: Named, wanted: Any
) -> Named:
    """Differentiate ``formula(grad, **arguments)``, which gives the gradients by name, on a tape."""
    given = arguments | {"grad": grad}

    def seeded(inputs: Named) -> Named:
        gradients = formula(**(given | inputs))
        return {name: gradients[name] for name in seeds}

    return tree_vjp(seeded, {name: given[name] for name in wanted})[1](seeds)


def _by_definition(definition: Callable[..., Any], record: Op, seeds: Named, *context: Any) -> Named:
    """`_by_formula`, with the formula that a tape derives from ``definition(**arguments)``."""

    def formula(grad: Any, **arguments: Any) -> Named:
        inputs = {name: arguments[name] for name in seeds}
        return tree_vjp(lambda traced: definition(**(arguments | traced)), inputs)[1](grad)

    return _by_formula(formula, record, seeds, *context)


_RANKS = "1d", "2d", "3d"
_CONVOLUTIONS = [name + rank for name in ("conv", "conv_transpose") for rank in _RANKS]

SHAPES_ALONE = frozenset(
    "negative add subtract sum mean sum_to cumsum resize dropout affine_grid unfold fold pixel_shuffle \
    pixel_unshuffle".split()
    + [name + rank for name in ("avg_pool", "adaptive_avg_pool") for rank in _RANKS]
)
"""The ops whose backward reads no values of their arguments."""

LINEAR = SHAPES_ALONE | {"where", "take_along_axis", "rotary_embedding", "nll_loss"}

BY_DEFINITION = {
    "cross_entropy": ("target",),
    "binary_cross_entropy_with_logits": ("target",),
    "sigmoid_focal_loss": ("target",),
    "embedding_bag": ("per_sample_weights",),
    "clip@arrays": ("min", "max"),
}
"""The inputs that an op's backward leaves out. Their gradients are those of its definition in simpler ops."""

_BACKWARDS = formulas.BACKWARDS | bessel_formulas.BACKWARDS | scan_formulas.BACKWARDS
_DEFINITIONS = (
    formulas.DEFINITIONS | layer_formulas.DEFINITIONS | loss_formulas.DEFINITIONS | scan_formulas.DEFINITIONS
)

SECOND: dict[str, Callable[..., Named]] = {
    **dict.fromkeys(LINEAR, _linear),
    **dict.fromkeys(["abs", "sign", "relu", "leaky_relu", "clip"], _piecewise),
    **dict.fromkeys(["multiply", "matmul", "linear", *_CONVOLUTIONS], _bilinear),
    "embedding": _embedding,
    "linear@packed": _packed_linear,
    **{name: functools.partial(_by_formula, formula) for name, formula in _BACKWARDS.items()},
    **{name: functools.partial(_by_definition, formula) for name, formula in _DEFINITIONS.items()},
}
