"""Running steps from Python: all those on a GPU, and on the host those that compiled code cannot run."""

import functools
from typing import Any

import numpy as np

from .._algorithms.elementwise import map_elements
from .._dispatch.convert import assign, uninterceptedly
from .._lang.expressions import Expression, Symbol, as_formula, capture
from .._lang.expressions.graph import Cast
from .._runtime.arrays import empty, gpu
from .._runtime.device_array import DeviceArray
from .evaluation import invoke
from .fronts import with_outs
from .graph import Routine, instances
from .steps import Loop

ARRAYS: Any = np.ndarray | np.generic | DeviceArray


def run_call(routine: Routine, arguments: tuple[Any, ...], targets: Any) -> None:
    """Run `routine`, and leave its results in `targets`."""
    if routine.op is not None and routine.op.has_out:
        arguments = *arguments[:-1], with_outs(arguments[-1], targets[0] if routine.op.keeps else targets)
    results = uninterceptedly(invoke, routine, arguments)
    found, expected = instances(ARRAYS, (results,)), instances(ARRAYS, (targets,))
    if [(y.shape, y.dtype) for y in found] != [(y.shape, y.dtype) for y in expected]:
        raise ValueError(
            f"{routine.name}: the size of its result depends on the values, so jit cannot run it"
        )
    for y, target in zip(found, expected):
        if y is not target:
            assign(target, y if isinstance(y, DeviceArray) else np.asarray(y))


def beside(x: np.ndarray, like: DeviceArray) -> DeviceArray:
    """A host array on the GPU. One number travels as a kernel's argument, since it may change often."""
    if (number := _without_repeats(x)).size != 1:
        return gpu().constant(x, like)
    y = gpu().allocate(x.shape, x.dtype, like)
    gpu().fill(y, number.reshape(()))
    return y


def run_on_gpu(loop: Loop, inputs: list[Any], outputs: list[DeviceArray]) -> None:
    """A loop as one launch of the elementwise kernel. Inputs on the host are single numbers."""
    inputs, outputs = list(map(_without_repeats, inputs)), list(map(_without_repeats, outputs))
    arrays = [k for k, x in enumerate(inputs) if type(x) is DeviceArray]
    if len(inputs) == len(outputs) == 1 and _is_move(loop):
        return gpu().assign(outputs[0], inputs[0] if arrays else beside(inputs[0], outputs[0]))
    numbers = tuple([x.reshape(())[()] for x in inputs if type(x) is not DeviceArray])
    sources = tuple([gpu().astype(inputs[k], inputs[k].dtype) for k in arrays])
    targets = tuple([y if y.flags.c_contiguous else empty(y.shape, y) for y in outputs])
    function = _formula(loop.expression, tuple([x.dtype.name for x in inputs]), tuple(arrays))
    map_elements(function, loop.shape, sources or (empty((), outputs[0], np.bool_),), numbers, targets)
    for y, target in zip(outputs, targets):
        if y is not target:
            gpu().assign(y, target)


def _is_move(loop: Loop) -> bool:
    """Whether it only copies or converts. A formula could not convert between float32 and float64."""
    is_plain = all(type(primitive) is Cast for primitive, _ in loop.expression.instructions)
    return is_plain and len(loop.expression.instructions) <= 1 and not loop.is_summed(loop.outputs[0])


def _without_repeats(x: Any) -> Any:
    return x[(*(slice(None if stride else 1) for stride in x.strides), ...)]


@functools.cache
def _formula(expression: Expression, dtypes: tuple[str, ...], arrays: tuple[int, ...]) -> Any:
    """`expression` with its arrays first, of which the kernel needs at least one."""
    symbols = [Symbol(dtype) for dtype in dtypes]
    first = [symbols[k] for k in arrays] or [Symbol("bool")]
    ordered = first + [x for k, x in enumerate(symbols) if k not in arrays]
    return as_formula(capture(ordered, expression(*symbols, model=Symbol())), "fused")
