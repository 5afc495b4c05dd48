"""JAX arrays in the public functions: a custom VJP around a callback that writes into XLA's buffers."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.experimental.buffer_callback import buffer_callback

from .._autodiff.libraries import Library
from .._autodiff.rules import Arguments, rule_for
from .._compiler.nested import leaves, map_leaves
from .._dispatch.convert import assign
from .._dispatch.function import Function
from .._dispatch.records import FUNCTIONS
from .._dispatch.transfer import to_numpy
from .._runtime.arrays import Shape
from .staging import (
    Spec,
    arrays_in,
    flatten,
    flatten_call,
    infer,
    is_array,
    obstacle,
    on_stream,
    seeds,
    unflatten,
)


def handle(function: Function, arguments: Arguments) -> Any:
    """Take over a call that holds a JAX array."""
    if not _is_traced(arguments):
        return _run(function, arguments)
    if reason := obstacle(function, arguments):
        raise TypeError(f"{function.name}: {reason}, so JAX cannot trace it: call it on concrete arrays")
    layout, arrays = flatten_call(function, arguments)
    return _differentiable(function.name, layout)(*map(jnp.asarray, arrays))


def _is_traced(tree: Any) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in leaves(tree))


def _canonical(dtype: Any) -> Any:
    return jax.dtypes.canonicalize_dtype(dtype)


def _representable(function: Function, results: Any) -> Any:
    """Drop what was saved if JAX would narrow its 64-bit numbers. The backward then recomputes it."""
    if function.keeps and any(is_array(x) and _canonical(x.dtype) != x.dtype for x in leaves(results[1])):
        return results[0], None
    return results


def _run(function: Function, arguments: Arguments) -> Any:
    """Call the kernels on the memory of concrete arrays."""

    def shared(x: Any) -> Any:
        if not isinstance(x, jax.Array):
            return x
        return on_stream(x.block_until_ready(), 0) if _on_gpu(x) else np.asarray(x)

    written = rule_for(function).writes(arguments)
    for name in written:
        if any(isinstance(x, jax.Array) for x in leaves(arguments[name])):
            raise TypeError(f"{function.name}: {name} is written to, but a JAX array is immutable")
    results = _representable(function, function.public(**map_leaves(shared, arguments)))
    return results if written else map_leaves(lambda y: jnp.asarray(y) if is_array(y) else y, results)


def _on_gpu(x: Any) -> bool:
    return any(device.platform == "gpu" for device in x.devices())


def _stage(function: Function, arguments: Arguments) -> Any:
    """Add the call to the computation that JAX is tracing."""
    if not _is_traced(arguments):
        return _run(function, arguments)
    layout, arrays = flatten(arguments)
    on_gpu = jax.default_backend() == "gpu"
    specs = tuple(Spec(x.shape, x.dtype) for x in arrays)
    full_layout, full_specs = infer(function.name, layout, specs, on_gpu)
    templates = unflatten(full_layout, [jax.ShapeDtypeStruct(*spec) for spec in full_specs])
    results_layout, templates = flatten(_representable(function, templates), merge=True)
    # Results go straight into XLA's buffers, unless they must be narrowed. Saved arrays are copied.
    direct = function.has_out and all(_canonical(y.dtype) == y.dtype for y in templates)

    def callback(context: Any, buffers: Any, *inputs: Any) -> None:
        view = functools.partial(on_stream, stream=context.stream) if on_gpu else np.asarray
        outputs, given = [view(y) for y in buffers], unflatten(layout, [view(x) for x in inputs])
        given |= {name: to_numpy(given[name]) for name in seeds(function) if is_array(given[name])}
        if direct:
            out = unflatten(results_layout, outputs)
            out, skipped = out[0] if function.keeps else out, given["out"]
            given["out"] = (
                out if skipped is None else tuple(y if s is None else s for y, s in zip(out, skipped))
            )
        results = arrays_in(function.public(**given), full_layout, full_specs, function.name)
        for output, y in zip(outputs, results):
            if y is not output:
                assign(output, y)

    shapes = [jax.ShapeDtypeStruct(y.shape, _canonical(y.dtype)) for y in templates]
    return unflatten(results_layout, buffer_callback(callback, shapes, vmap_method="sequential")(*arrays))


@functools.lru_cache(maxsize=1024)
def _differentiable(name: str, layout: str) -> Any:
    """The call as a function of its arrays, with the backward of its `Rule`."""
    function = FUNCTIONS[name]
    rule = rule_for(function)

    @jax.custom_vjp
    def call(*arrays: Any) -> Any:
        return _stage(function, unflatten(layout, arrays))

    def forward(*primals: Any) -> Any:
        arrays = [primal.value for primal in primals]
        arguments = unflatten(layout, arrays)
        marks = unflatten(layout, [primal.perturbed for primal in primals])
        wanted = [key for key in rule.data if _holds_array(arguments[key]) and any(leaves(marks[key]))]
        # Under a second derivative this is differentiated too, so it goes through the public functions.
        result, saved = rule.forward(arguments)
        saved = map_leaves(lambda x: jax.lax.stop_gradient(x) if is_array(x) else x, saved)
        residuals = arrays, saved, dict.fromkeys(wanted)  # a dict's keys are static
        return ((result, saved) if function.keeps else result), residuals

    def backward(residuals: Any, upstream: Any) -> tuple[Any, ...]:
        arrays, saved, wanted = residuals
        grad = map_leaves(_unless_zero, upstream[0] if function.keeps else upstream)
        gradients: list[Any] = [None] * len(arrays)
        if wanted and any(g is not None for g in leaves(grad)):
            rule.check(wanted)
            positions = unflatten(layout, range(len(arrays)))
            found = rule.backward(grad, unflatten(layout, arrays), saved, wanted)
            for key, gradient in zip(rule.gradients, found):
                if key in wanted and gradient is not None:
                    gradients[positions[key]] = gradient.astype(arrays[positions[key]].dtype)
        return tuple(gradients)

    call.defvjp(forward, backward, symbolic_zeros=True)
    return call


def _holds_array(tree: Any) -> bool:
    return any(map(is_array, leaves(tree)))


def _unless_zero(grad: Any) -> Any:
    return None if grad is None or isinstance(grad, SymbolicZero) or grad.dtype == jax.dtypes.float0 else grad


class _Jax(Library):
    xp = jnp

    def full(self, shape: Shape, value: float, like: Any) -> Any:
        return jnp.full(shape, value, like.dtype)

    def detach(self, x: Any) -> Any:
        return jax.lax.stop_gradient(x)

    def duplicate(self, x: Any) -> Any:
        return x

    def overwrite(self, x: Any, key: tuple[Any, ...], values: Any) -> Any:
        return jnp.asarray(x).at[key].set(values)


LIBRARY = _Jax()
