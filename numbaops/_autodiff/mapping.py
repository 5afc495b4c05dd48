"""`vmap`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._compiler.nested import children, leaves, map_leaves, rebuilt
from .._dispatch.packed import holds_packed_weight
from .batches import spread, varies
from .callables import Transformed
from .mutable import Mutable, as_constant, expose, read, staged, tracing
from .numba_source import as_python
from .primitives import duplicate, transpose
from .pullbacks import AnyFunction, as_data
from .tape import Batch, Batched


def vmap(f: AnyFunction, in_axes: Any = 0, out_axes: Any = 0) -> AnyFunction:
    """Make a function that applies `f` to each sample of a batch, and stacks the results.

    `in_axes` is the axis of the samples: one for all positional arguments, or a tuple with an entry for each.
    None shares an argument among the samples. An entry may also follow its argument's containers. Keyword
    arguments are mapped along axis 0. `out_axes` places the samples in the results, in the same way.

    Examples
    --------
    >>> loss = lambda w, x: (w @ x) ** 2
    >>> vmap(numbaops.grad(loss), in_axes=(None, 0))(np.ones(2), np.array([[1.0, 0.0], [1.0, 2.0]]))
    array([[ 2.,  0.],
           [ 6., 12.]])
    """
    return Transformed(_vmap, f, in_axes, out_axes)


def _vmap(f: AnyFunction, in_axes: Any, out_axes: Any, /, *args: Any, **kwargs: Any) -> Any:
    batch = Batch(-1)
    given: list[Mutable] = []

    def mapped(x: Any, axis: Any) -> Any:
        if axis is None or x is None:
            return x
        value = as_data(read(staged(as_constant(x))))
        if not len(getattr(value, "shape", ())):
            found = "a number" if np.isscalar(value) or hasattr(value, "shape") else f"a {type(x).__name__}"
            raise ValueError(
                f"vmap: {found} has no axis to map: pass an array, or share it with in_axes=None"
            )
        axis = normalize_axis_index(axis, len(value.shape), "vmap: in_axes")
        if batch.size not in (-1, value.shape[axis]):
            raise ValueError(f"vmap: the mapped axes have lengths {batch.size} and {value.shape[axis]}")
        batch.size = value.shape[axis]
        given.append(expose(Batched(_moved(value, axis, 0), batch)))
        return given[-1]

    def stacked(y: Any, axis: Any) -> Any:
        value = np.asarray(y) if type(y) in (bool, int) else as_data(read(y))
        if axis is None and varies(batch, value):
            raise ValueError("vmap: out_axes is None for a result that differs between samples")
        if axis is None or y is None:
            return y
        if not hasattr(value, "shape"):
            raise TypeError(f"vmap: f must return arrays, or containers of them, not a {type(y).__name__}")
        stack = spread(
            batch, read(staged(np.asarray(value))) if isinstance(value, np.generic | np.ndarray) else value
        )
        stack = _moved(stack, 0, normalize_axis_index(axis, len(stack.shape), "vmap: out_axes"))
        is_fresh = varies(batch, value) and not _is_borrowed(stack, (args, kwargs))
        return expose(stack if is_fresh else duplicate(stack))

    arguments, keywords = _with_axes(mapped, args, in_axes, "in_axes"), _with_axes(mapped, kwargs, 0, "")
    if not given:
        raise ValueError("vmap: no argument is mapped")
    shared = [(x, x.storage.version) for x in leaves(arguments) if isinstance(x, Mutable)]
    result = as_python(f)(*arguments, **keywords)
    if any(x.storage.version != version and not any(x is y for y in given) for x, version in shared):
        raise TypeError("vmap: f writes to an argument that the samples share: write to a copy of it")
    return _with_axes(stacked, result, out_axes, "out_axes")


def _is_borrowed(y: Any, arguments: Any) -> bool:
    """Whether a result is read-only, or may be a view of an argument."""
    if type(y) is not np.ndarray or tracing():
        return False
    arrays = [x for x in leaves(arguments) if isinstance(x, np.ndarray)]
    return not y.flags.writeable or any(np.may_share_memory(x, y) for x in arrays)


def _moved(x: Any, source: int, destination: int) -> Any:
    order = [axis for axis in range(len(x.shape)) if axis != source]
    order.insert(destination, source)
    return x if source == destination else transpose(x, tuple(order))


def _with_axes(function: Callable[[Any, Any], Any], tree: Any, axes: Any, name: str) -> Any:
    """``function(leaf, axis)`` over `tree`. `axes` follows its containers, as far as it has any."""
    entries, parts = children(axes), children(tree)
    if entries is None:
        if axes is not None and holds_packed_weight(tree):
            raise TypeError("vmap: a PackedWeight has no axis to map: give it None in in_axes")
        return map_leaves(lambda x: function(x, axes), tree)
    if isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() == tree.keys():
        entries = [axes[key] for key in tree]
    elif parts is None or len(parts) != len(entries) or isinstance(axes, dict) or isinstance(tree, dict):
        found = f"a {type(tree).__name__}" + f" of {len(parts or ())}" * (parts is not None)
        raise ValueError(f"vmap: {name} has {axes!r} in the place of {found}")
    return rebuilt(tree, [_with_axes(function, *pair, name) for pair in zip(parts or (), entries)])
