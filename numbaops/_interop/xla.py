"""JAX arrays in the public functions: a custom derivative around a callback that fills XLA's buffers."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from .._autodiff.libraries import Library
from .._autodiff.rules import Arguments, rule_for
from .._compiler.halves import is_float
from .._compiler.nested import leaves, map_leaves
from .._dispatch.convert import assign
from .._dispatch.function import Function
from .._dispatch.transfer import to_device
from .._graph.graph import Spec
from .._runtime.arrays import Shape
from .staging import (
    arrays_in,
    flatten,
    flatten_call,
    infer,
    is_array,
    obstacle,
    on_stream,
    options,
    stack_sequences,
    traced_option,
    unflatten,
    with_host_seeds,
)
from .xla_arrays import canonical, check_fits, concrete, finish_reading, is_traced, overflows, shared
from .xla_linear import is_moving, tangents_of, zero_for
from .xla_pairs import call_python


def handle(function: Function, arguments: Arguments) -> Any:
    """Take over a call that holds a JAX array."""
    if not is_traced(arguments):
        return _run(function, arguments)
    if reason := obstacle(function, arguments):
        raise TypeError(f"{function.name}: {reason}, so JAX cannot trace it: call it on concrete arrays")
    for name in options(function):
        if is_traced(arguments[name]):
            raise traced_option(function, name)
    arguments = arguments | stack_sequences(function, arguments, jax.Array, _stack)
    if any(overflows(x) for name in function.arrays for x in leaves(arguments[name])):
        # So large an index is most likely out of range. A trial raises that as it is, not as JAX's error.
        trial = map_leaves(lambda x: np.ones(x.shape, x.dtype) if is_traced(x) else x, arguments)
        function.public(**with_host_seeds(function, map_leaves(shared, trial)))
    # As Python integers these keep their 64 bits.
    arguments = map_leaves(lambda x: x.tolist() if overflows(x) else x, arguments)
    layout, arrays = flatten_call(function, arguments)
    constants = {i: np.array(x) for i, x in enumerate(arrays) if _would_round(x)}
    operands = [None if i in constants else _as_jax(x) for i, x in enumerate(arrays)]
    return _differentiable(function, layout, constants)(*operands)


def _as_jax(x: Any) -> Any:
    """`x`, or a copy if it is NumPy's: its owner may change it before the backward runs."""
    return x if isinstance(x, jax.Array) else jnp.array(x)


def _would_round(x: Any) -> bool:
    """Whether `x` is NumPy's float64, which JAX would round to float32."""
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f" and canonical(x.dtype) != x.dtype


def _stack(sequence: Any) -> Any:
    """Nested sequences of JAX and NumPy arrays as one JAX array, with the dtype that NumPy would give."""
    dtype = canonical(np.result_type(*(x.dtype for x in leaves(sequence))))
    if not is_float(dtype):
        check_fits("it", sequence)
    return jnp.array(sequence, dtype)


def _representable(function: Function, results: Any) -> Any:
    """Drop what was saved if JAX would narrow its 64-bit numbers. The backward then recomputes it."""
    if function.keeps and any(is_array(x) and canonical(x.dtype) != x.dtype for x in leaves(results[1])):
        return results[0], None
    return results


def _run(function: Function, arguments: Arguments) -> Any:
    """Call the kernels on the memory of concrete arrays."""

    written = rule_for(function).writes(arguments)
    for name in written:
        if any(isinstance(x, jax.Array) for x in leaves(arguments[name])):
            raise TypeError(f"{function.name}: {name} is written to, but a JAX array is immutable")
    views = map_leaves(shared, arguments)
    results = _representable(function, function.public(**with_host_seeds(function, views)))
    finish_reading(views)
    check_fits(f"{function.name}: its result", () if written else results)
    return results if written else map_leaves(lambda y: concrete(y) if is_array(y) else y, results)


def _stage(function: Function, arguments: Arguments) -> Any:
    """Add the call to the computation that JAX is tracing."""
    if not is_traced(arguments):
        return _run(function, arguments)
    layout, arrays = flatten(arguments)
    on_gpu = jax.default_backend() == "gpu"
    specs = tuple(Spec(x.shape, x.dtype) for x in arrays)
    full_layout, full_specs = infer(function.key, layout, specs, on_gpu)
    templates = unflatten(full_layout, [jax.ShapeDtypeStruct(*spec) for spec in full_specs])
    results_layout, templates = flatten(_representable(function, templates), merge=True)
    # Results go straight into XLA's buffers, unless they must be narrowed. Saved arrays are copied.
    direct = function.has_out and all(canonical(y.dtype) == y.dtype for y in templates)

    # JAX would round NumPy's float64 arrays, so the callback holds them. None is no operand to JAX.
    constants = {
        i: to_device(x) if on_gpu and x.ndim else shared(x)
        for i, x in enumerate(arrays)
        if isinstance(x, np.ndarray)
    }
    operands = [None if i in constants else x for i, x in enumerate(arrays)]

    def callback(context: Any, buffers: Any, *inputs: Any) -> None:
        view = functools.partial(on_stream, stream=context.stream) if on_gpu else np.asarray
        outputs, views = [view(y) for y in buffers], [None if x is None else view(x) for x in inputs]
        given = with_host_seeds(function, unflatten(layout, _merged(views, constants)))
        if direct:
            out = unflatten(results_layout, outputs)
            out, skipped = out[0] if function.keeps else out, given["out"]
            given["out"] = (
                out if skipped is None else tuple(y if s is None else s for y, s in zip(out, skipped))
            )
        results = arrays_in(function.public(**given), full_layout, full_specs, function.name)
        for output, y in zip(outputs, results):
            if y is not output:
                check_fits(f"{function.name}: its result", y)
                assign(output, y)

    shapes = [jax.ShapeDtypeStruct(y.shape, canonical(y.dtype)) for y in templates]
    return unflatten(results_layout, buffer_callback(callback, shapes, vmap_method="sequential")(*operands))


def _merged(operands: Sequence[Any], constants: dict[int, Any]) -> list[Any]:
    """A call's arrays: `operands`, with `constants` at the positions that hold None."""
    return [constants.get(i, x) for i, x in enumerate(operands)]


def _differentiable(function: Function, layout: str, constants: dict[int, Any]) -> Any:
    """The call as a function of its operands, with the backward of its `Rule`."""
    rule = rule_for(function)

    @jax.custom_jvp
    def call(*arrays: Any) -> Any:
        return _stage(function, unflatten(layout, _merged(arrays, constants)))

    def jvp(arrays: Any, tangents: Any) -> Any:
        positions = unflatten(layout, [np.array(k) for k in range(len(arrays))])
        places = [
            (name, item, int(k))
            for name in sorted(rule.data)
            for item, k in enumerate(leaves(positions[name]))
            if is_array(k) and is_moving(tangents[k])
        ]
        wanted = {name for name, _, _ in places}
        # Under a second derivative this is differentiated too, so it goes through the public functions.
        result, saved = rule.forward(unflatten(layout, _merged(arrays, constants)))
        saved = map_leaves(lambda x: jax.lax.stop_gradient(x) if is_array(x) else x, saved)
        form = map_leaves(lambda y: None if y is None else ..., result)

        def filled(values: Any) -> Any:
            remaining = iter(values)
            return map_leaves(lambda y: y and next(remaining), form)

        def backward(kept: Any, grads: Any) -> list[Any]:
            rule.check(wanted)
            found = rule.backward(
                filled(grads), unflatten(layout, _merged(kept[0], constants)), kept[1], wanted
            )
            by_name = dict(zip(rule.gradients, found))
            return [
                None if by_name[name] is None else leaves(by_name[name])[item] for name, item, _ in places
            ]

        results = [y for y in leaves(result) if y is not None]
        tangent = filled(tangents_of(results, [tangents[k] for _, _, k in places], (arrays, saved), backward))
        if function.keeps:
            return (result, saved), (tangent, map_leaves(lambda x: x if x is None else zero_for(x), saved))
        return result, tangent

    call.defjvp(jvp, symbolic_zeros=True)
    return call


class _Jax(Library):
    xp = jnp

    def full(self, shape: Shape, value: float, like: Any) -> Any:
        return jnp.full(shape, value, like.dtype)

    def detach(self, x: Any) -> Any:
        return jax.lax.stop_gradient(x)

    def is_constant(self, x: Any) -> bool:
        return not is_traced(x)

    def concatenate(self, arrays: Sequence[Any], axis: int) -> Any:
        if all(x.dtype.kind in "iub" for x in arrays):
            check_fits("concatenate: arrays", arrays)
        return jnp.concatenate(arrays, axis)

    def call_python(self, call: Any, values: Sequence[Any]) -> tuple[Any, ...]:
        return call_python(call, values)

    def duplicate(self, x: Any) -> Any:
        return x

    def overwrite(self, x: Any, key: tuple[Any, ...], values: Any) -> Any:
        return jnp.asarray(x).at[key].set(values)


LIBRARY = _Jax()
