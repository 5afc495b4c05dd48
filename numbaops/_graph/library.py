"""What the tape and NumPy's functions need from variables, as nodes of their graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._autodiff.flat_calls import merged
from .._autodiff.libraries import Key, Library
from .._compiler.halves import working
from .._compiler.nested import leaves
from .._runtime.arrays import Shape
from . import arithmetic, indexing, routines, views
from .graph import JOIN, OVERWRITE, Routine, Spec, Variable
from .recorder import device_of


def _recorder(values: Any) -> Any:
    return next(x.recorder for x in leaves(values) if type(x) is Variable)


def _has_arrays(key: Key) -> bool:
    return any(isinstance(item, np.ndarray) and item.ndim for item in key)


def _plain_key(key: Key) -> Key:
    return views.hashable(
        tuple([int(item) if isinstance(item, np.ndarray | np.integer) else item for item in key])
    )


class GraphLibrary(Library):
    def full(self, shape: Shape, value: float, like: Any) -> Any:
        return like.recorder.full(tuple(shape), value, like.dtype, like.on_gpu)

    def upload(self, host: np.ndarray, like: Any) -> Any:
        return like.recorder.on_gpu(like.recorder.lift(host), like.on_gpu)

    def astype(self, x: Any, dtype: Any) -> Any:
        y = x.recorder.copy(x.recorder.astype(x, dtype))
        y.is_weak = False
        return y

    def reshape(self, x: Any, shape: Any) -> Any:
        return x.recorder.view(x, "reshape", tuple(shape) if np.iterable(shape) else (shape,))

    def transpose(self, x: Any, axes: tuple[int, ...]) -> Any:
        return x.recorder.view(x, "transpose", tuple(axes))

    def flip(self, x: Any, axes: tuple[int, ...]) -> Any:
        return x.recorder.view(x, "flip", tuple(axes))

    def broadcast_to(self, x: Any, shape: Shape) -> Any:
        return x.recorder.view(x, "broadcast_to", tuple(shape))

    def concatenate(self, arrays: Sequence[Any], axis: int) -> Any:
        recorder = _recorder(arrays)
        parts = [recorder.lift(x) for x in arrays]
        dtype, shape = np.result_type(*[x.dtype for x in parts]), list(parts[0].shape)
        shape[axis] = sum(x.shape[axis] for x in parts)
        parts = [recorder.astype(x, dtype) for x in parts]
        on_gpu = any(x.on_gpu for x in parts)
        parts = [recorder.on_gpu(x, on_gpu) for x in parts]
        return recorder.add(JOIN, (axis, *parts), [Spec(tuple(shape), dtype)], on_gpu)[0]

    def index(self, x: Any, key: Key) -> Any:
        if not _has_arrays(key):
            return x.recorder.view(x, "index", _plain_key(key))
        positions = self.upload(np.asarray(np.ravel_multi_index(key, x.shape)), x)
        return self.reshape(
            indexing.take_rows(x.recorder, self.reshape(x, (-1, 1)), positions), positions.shape
        )

    def duplicate(self, x: Any) -> Any:
        return x.recorder.copy(x)

    def overwrite(self, x: Any, key: Key, values: Any) -> Any:
        recorder = _recorder((x, values))
        x, values = recorder.lift(x), recorder.lift(values)
        on_gpu = device_of("assignment", (x, values))
        if not _has_arrays(key):
            return recorder.add(OVERWRITE, (x, _plain_key(key), values), [Spec(x.shape, x.dtype)], on_gpu)[0]
        positions = self.upload(np.asarray(np.ravel_multi_index(key, x.shape)), x)
        rows = self.reshape(self.broadcast_to(recorder.on_gpu(values, on_gpu), positions.shape), (-1, 1))
        wide = working(x.dtype)
        target, rows = recorder.astype(self.reshape(x, (-1, 1)), wide), recorder.astype(rows, wide)
        _, (whole,) = recorder.call(routines.PUT_ROWS, target, positions, rows)
        return self.reshape(recorder.astype(whole, x.dtype), x.shape)

    def compute(self, function: Any, operands: tuple[Any, ...], as_python: bool = False) -> Any:
        return (
            arithmetic.compute(_recorder(operands), function, operands, as_python)
            if arithmetic.supports(function)
            else NotImplemented
        )

    def concrete(self, x: Any, use: str) -> Any:
        return x.recorder.concrete(x, use)

    def call_python(self, call: Any, values: Sequence[Any]) -> tuple[Any, ...]:
        """Code that is made of ops is traced. Any other becomes a step that the interpreter runs."""
        try:
            return call.run(values)
        except Exception:  # each library has its own error for a traced array. A real fault is raised again
            recorder: Any = _recorder(values)
            recorder.substitution.check_replayable(call.name, call.function)
            positions = [k for k, x in enumerate(values) if type(x) in (Variable, np.ndarray)]
            arrays = [recorder.lift(values[k]) for k in positions]
            others, weak = merged(values, positions, [None] * len(arrays)), [x.is_weak for x in arrays]

            def run(*given: Any) -> Any:
                copies = list(map(routines.for_python, given, weak))
                return routines.from_python(call.run(merged(others, positions, copies)))

            return recorder.call(Routine(call.name, run, in_python=True), *arrays)[0]


LIBRARY = GraphLibrary()
