"""A `differentiable` pair on JAX's arrays: a custom derivative around its traced code, or a callback."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from .._autodiff.flat_calls import FlatCall, Values
from .._dispatch.convert import assign
from .._graph.graph import Spec
from .._graph.routines import from_python
from .host_calls import HostCall, preferring
from .staging import is_array, on_stream
from .xla_arrays import canonical, check_fits, concrete, finish_reading, is_traced, shared
from .xla_linear import is_moving, tangents_of


def call_python(call: FlatCall, values: Values) -> tuple[Any, ...]:
    host = HostCall(call, values, jax.Array)
    operands = [values[k] for k in host.positions]
    if not is_traced(operands):
        return _run(host, operands)
    if call.has_rule:
        return _differentiable(host)(*operands)
    try:  # JAX can differentiate a backward that it can trace
        return host.on_own(operands)
    except Exception:  # each library has its own error for a tracer. A real fault is raised again
        return _differentiable(host)(*operands)


def _run(host: HostCall, operands: Values) -> tuple[Any, ...]:
    views = list(map(shared, operands))
    outputs = preferring(lambda: host.on_plain(views), lambda: host.on_own(operands))
    finish_reading(views)
    check_fits(f"{host.call.name}: its result", outputs)
    return tuple([concrete(y, True) if is_array(y) and not isinstance(y, jax.Array) else y for y in outputs])


def _stage(host: HostCall, operands: Values) -> tuple[Any, ...]:
    if not is_traced(operands):
        return _run(host, operands)
    try:
        return host.on_own(operands)
    except Exception:
        return _callback(host, operands)


def _callback(host: HostCall, operands: Values) -> tuple[Any, ...]:
    name, on_gpu = host.call.name, jax.default_backend() == "gpu"
    specs = host.specs([Spec(x.shape, x.dtype) for x in operands], on_gpu)

    def callback(context: Any, buffers: Any, *inputs: Any) -> None:
        view = functools.partial(on_stream, stream=context.stream) if on_gpu else np.asarray
        outputs = from_python(host.on_plain(list(map(view, inputs))))
        if [y.shape for y in outputs] != [spec.shape for spec in specs]:
            raise ValueError(
                f"{name}: the size of its result depends on the values, so it cannot be compiled"
            )
        check_fits(f"{name}: its result", outputs)
        for buffer, y in zip(buffers, outputs):
            assign(view(buffer), y)

    shapes = [jax.ShapeDtypeStruct(shape, canonical(dtype)) for shape, dtype in specs]
    return tuple(buffer_callback(callback, shapes, vmap_method="sequential")(*operands))


def _differentiable(host: HostCall) -> Any:
    @jax.custom_jvp
    def call(*operands: Any) -> Any:
        return tuple(map(jnp.asarray, _stage(host, operands)))

    def jvp(operands: Any, tangents: Any) -> Any:
        wanted = [k for k, tangent in enumerate(tangents) if is_moving(tangent)]
        outputs = call(*operands)  # under a second derivative this is differentiated too

        def backward(kept: Any, grads: Values) -> list[Any]:
            found = host.gradients(grads, kept[0], kept[1], wanted)
            return [found[k] for k in wanted]

        kept = operands, host.call.needed(outputs)
        return outputs, tuple(tangents_of(outputs, [tangents[k] for k in wanted], kept, backward))

    call.defjvp(jvp, symbolic_zeros=True)
    return call
