"""Running a function of immutable values on a new tape, and the gradients of its inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._compiler.nested import children, map_leaves
from .._dispatch.convert import is_masked
from .._runtime.arrays import gpu
from .._runtime.device_array import DeviceArray
from .libraries import CUDA, NUMPY, library_of
from .mutable import read_all
from .sweep import Totals, accumulate, as_value, sweep
from .tape import Abstract, Tape, full, is_floating

AnyFunction = Callable[..., Any]


def as_data(x: Any) -> Any:
    """A leaf of an input or a gradient as an array, if it is data at all."""
    if type(x) is np.ndarray or isinstance(x, (Abstract, np.generic)) or is_masked(type(x)):
        return x
    if type(x) is float:
        return np.float64(x)
    if library_of(x) is CUDA and not hasattr(x, "__cuda_array_interface__"):  # it has only DLPack
        return gpu().export(DeviceArray.wrap(x))
    return np.asarray(x) if library_of(x) is NUMPY and hasattr(x, "__array__") else x


def is_fixed(y: Any) -> bool:
    """Whether `y` needs no copy to be safe from a later write."""
    return isinstance(y, Abstract | np.generic) or not is_floating(y)


def run(f: AnyFunction, inputs: Any) -> tuple[Tape, Any, Any]:
    """Call ``f(inputs)`` on a new tape. Gives the tape, the traced inputs and the traced result."""
    tape = Tape()
    traced = map_leaves(lambda x: tape.trace(as_data(x)), inputs)
    try:
        return tape, traced, read_all(f(traced))
    finally:
        tape.recording = False


def gradients(tape: Tape, traced: Any, totals: Totals, keep: bool) -> Any:
    """Sweep from `totals`, and give a tree like the `traced` inputs."""

    def gradient_of(x: Any) -> Any:
        if (slot := tape.slot_of(x)) is None:
            return None
        if (gradient := as_value(totals.get(slot))) is None:
            gradient = full(x.shape, 0, x)
        if x.shape or not isinstance(gradient, np.ndarray | np.generic):
            return gradient
        if isinstance(x.value, np.generic):
            return np.asarray(gradient)[()]
        return np.asarray(gradient) if type(x.value) is np.ndarray else gradient

    sweep(tape, totals, keep)
    return map_leaves(gradient_of, traced)


def paired(tree: Any, other: Any, name: str = "pullback: grad", owner: str = "the result") -> list[Any]:
    """Each leaf of `tree` with what `other` holds in its place, unless that is None. Errors use the names."""
    if other is None:
        return []
    if isinstance(tree, dict):
        if not isinstance(other, dict) or other.keys() != tree.keys():
            raise ValueError(f"{name} must be a dict with {owner}'s keys, {list(tree)}")
        return [pair for key in tree for pair in paired(tree[key], other[key], name, owner)]
    if isinstance(tree, list | tuple):
        if not isinstance(other, list | tuple) or len(other) != len(tree):
            raise ValueError(f"{name} must have one entry for each of the {len(tree)} parts of {owner}")
        return [pair for parts in zip(tree, other) for pair in paired(*parts, name, owner)]
    if (fields := children(tree)) is not None:
        if type(other) is not type(tree):
            raise ValueError(f"{name} must be a {type(tree).__name__}, as {owner} is")
        return paired(fields, children(other), name, owner)
    return [(tree, other)]


def tree_vjp(f: AnyFunction, inputs: Any) -> tuple[Any, AnyFunction]:
    """`vjp` of a function of one tree. The pullback gives a tree like it."""
    tape, traced, result = run(f, inputs)

    def pullback(grad: Any) -> Any:
        totals: Totals = {}
        for y, upstream in paired(result, grad):
            if (slot := tape.slot_of(y)) is not None:
                if type(upstream) in (int, float):
                    upstream = full((), upstream, y)
                upstream = np.asarray(upstream) if isinstance(upstream, list | tuple) else as_data(upstream)
                if upstream.shape != y.shape:
                    raise ValueError(
                        f"pullback: grad has shape {upstream.shape}, but the result has {y.shape}"
                    )
                accumulate(tape, totals, slot, upstream)
        return gradients(tape, traced, totals, keep=True)

    return map_leaves(tape.unwrap, result), pullback


def pushforward(result: Any, pullback: AnyFunction) -> AnyFunction:
    """From tangents of the inputs to those of the `result`: a `pullback` is linear, and this is its own."""

    def seed(y: Any) -> Any:
        if not is_floating(y := as_data(y)):
            return None
        return y.dtype.type(1) if isinstance(y, np.generic) else full(tuple(y.shape), 1, y)

    return tree_vjp(pullback, map_leaves(seed, result))[1]
