"""Building a graph: a node for each call of an op, and for each move of elements."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._autodiff.guards import COPIED_BYTES, EVERY_BYTE, checksum
from .._compiler.errors import fail
from .._compiler.halves import is_real
from .._dispatch.convert import as_array
from .._lang.expressions import Expression, Symbol, capture
from .._runtime.arrays import Shape, gpu
from .._runtime.device_array import DeviceArray
from . import views
from .evaluation import Layout, result_specs
from .graph import (
    ARRAY,
    COPY,
    FULL,
    MAP,
    VIEW,
    Graph,
    Held,
    Node,
    Routine,
    Spec,
    Variable,
    instances,
    replaced,
)


def fingerprint(array: np.ndarray) -> int:
    held = (array,)
    return checksum.entry(id(held), EVERY_BYTE)


class _Capture:
    """A plain array that the graph reads, and what it held when it was first read."""

    def __init__(self, array: Any, variable: Variable, held: Held) -> None:
        self.array, self.variable, self.held = array, variable, held
        on_host = type(array) is np.ndarray
        self.fingerprint = fingerprint(array) if on_host else None
        self.snapshot = array.copy() if on_host and array.nbytes <= COPIED_BYTES else None

    def settle(self) -> bool:
        """Whether the array is as it was. If the traced function has changed it, keep its earlier values."""
        if self.fingerprint is None or self.fingerprint == fingerprint(self.array):
            return True
        if not self.held.is_frozen:
            if self.snapshot is None:
                raise RuntimeError(
                    f"jit: a plain array of shape {self.array.shape} was changed in place after an op had "
                    "read it. Make it with np.zeros_like(x) or np.zeros(shape, like=x), or change a copy"
                )
            self.held.array, self.held.is_frozen = self.snapshot, True
        return False


class Recorder:
    def __init__(self, freeze: bool = False) -> None:
        self.graph, self.freeze, self.is_open = Graph(), freeze, True
        self._captures: dict[Any, _Capture] = {}

    def close(self) -> None:
        self.is_open = False

    def check_open(self, *variables: Variable) -> None:
        if not self.is_open or any(x.recorder is not self for x in variables):
            raise TypeError("a traced array was kept after its jitted function returned: return it instead")

    def finish(self) -> Graph:
        for captured in self._captures.values():
            captured.settle()
        return self.graph

    def reads(self, array: np.ndarray) -> bool:
        """Whether the graph reads some of this plain array."""
        held = [captured.array for captured in self._captures.values()]
        return any(type(x) is np.ndarray and np.may_share_memory(x, array) for x in held)

    def input(self, shape: Shape, dtype: Any, on_gpu: bool = False, is_weak: bool = False) -> Variable:
        self.graph.inputs.append(x := Variable(shape, dtype, on_gpu, self))
        x.is_weak = is_weak
        return x

    def add(self, op: Routine | str, arguments: tuple[Any, ...], specs: Any, on_gpu: bool) -> list[Variable]:
        self.check_open(*instances(Variable, arguments))
        results = [Variable(shape, dtype, on_gpu, self) for shape, dtype in specs]
        self.graph.nodes.append(Node(op, arguments, results))
        return results

    # Constants

    def full(self, shape: Shape, number: Any, dtype: Any, on_gpu: bool = False) -> Variable:
        with np.errstate(over="ignore"):
            return self.add(FULL, (np.array(number).astype(dtype)[()],), [Spec(shape, dtype)], on_gpu)[0]

    def lift(self, x: Any, name: str = "an operand") -> Variable:
        """`x` as a variable. A plain array is read at every call, unless we `freeze` it."""
        if type(x) is Variable:
            self.check_open(x)
            return x
        array: Any = as_array(name, x)
        if type(array) is np.ndarray and not isinstance(x, np.ndarray) and not array.ndim:
            y = self.full((), array, array.dtype)
            y.is_weak = type(x) in (bool, int, float)
            return y
        on_gpu = type(array) is DeviceArray
        key = array.address if on_gpu else array.ctypes.data, array.shape, array.strides, array.dtype
        if key not in self._captures or not self._captures[key].settle():
            is_own = self.freeze or isinstance(x, list | tuple | range)
            if not is_own and not (array.dtype.isnative and array.flags.aligned):
                fail(
                    TypeError,
                    "{} is unaligned or byte-swapped: pass it to the jitted function as an argument",
                    name,
                )
            held = Held(_copied(array) if is_own and not _is_sealed(array) else array, is_own)
            (y,) = self.add(ARRAY, (held,), [Spec(array.shape, held.array.dtype)], on_gpu)
            self._captures[key] = _Capture(array, y, held)
        return self._captures[key].variable

    def constant(self, array: np.ndarray) -> Variable:
        """An array that nothing else will change."""
        return self.add(ARRAY, (Held(array, True),), [Spec(array.shape, array.dtype)], False)[0]

    def on_gpu(self, x: Variable, wanted: bool) -> Variable:
        """`x`, which may be an index or a constant that we made, on a GPU if that is `wanted`."""
        if x.on_gpu or not wanted:
            return x
        if x.node is not None and x.node.op == ARRAY:
            held = Held(gpu().upload(x.node.arguments[0].array, None), True)
            return self.add(ARRAY, (held,), [Spec(x.shape, x.dtype)], True)[0]
        device_of("jit", [x, self.full((), 0, x.dtype, True)])
        return self.add(
            MAP, ("upload", _cast(x.dtype.name, x.dtype.name), x), [Spec(x.shape, x.dtype)], True
        )[0]

    # Moves and maps

    def copy(self, x: Variable) -> Variable:
        (y,) = self.add(COPY, (x,), [Spec(x.shape, x.dtype)], x.on_gpu)
        y.is_weak = x.is_weak
        return y

    def view(self, x: Variable, name: str, option: Any) -> Variable:
        shape = views.shape_after(x.shape, name, option)
        return self.add(VIEW, (x, name, option), [Spec(shape, x.dtype)], x.on_gpu)[0]

    def map(
        self, label: str, expression: Expression, inputs: Sequence[Variable], specs: Any
    ) -> list[Variable]:
        return self.add(MAP, (label, expression, *inputs), specs, device_of(label, inputs))

    def astype(self, x: Variable, dtype: Any) -> Variable:
        dtype = np.dtype(dtype)
        if x.dtype == dtype:
            return x
        if not is_real(dtype) or not dtype.isnative:
            raise TypeError(f"astype: jit works with real numbers of up to 64 bits, not {dtype}")
        if x.node is not None and x.node.op == FULL:
            return self.full(x.shape, x.node.arguments[0], dtype, x.on_gpu)
        return self.map("astype", _cast(x.dtype.name, dtype.name), [x], [Spec(x.shape, dtype)])[0]

    def call(self, routine: Routine, *arguments: Any) -> tuple[Any, list[Variable]]:
        """The routine's results, and the new value of each array that it updates."""
        on_gpu = device_of(routine.name, instances(Variable, arguments))
        specs = result_specs(
            routine, replaced(Variable, lambda x: Layout(x.shape, x.dtype), arguments), on_gpu
        )
        distinct = {id(y): y for y in instances(Spec, (specs,))}
        updated = instances(Variable, tuple([arguments[position] for position in routine.updates]))
        found = self.add(
            routine, arguments, [*distinct.values(), *[(x.shape, x.dtype) for x in updated]], on_gpu
        )
        variables = dict(zip(distinct, found))
        return replaced(Spec, lambda y: variables[id(y)], specs), found[len(distinct) :]


def device_of(name: str, inputs: Sequence[Variable]) -> bool:
    """Whether a node with these inputs runs on a GPU. Single numbers may come from the host."""
    on_gpu = any(x.on_gpu for x in inputs)
    if on_gpu and any(x.shape and not x.on_gpu for x in inputs):
        raise TypeError(f"{name}: an argument is on the host, but another is on a GPU: see to_device")
    return on_gpu


def _is_sealed(array: Any) -> bool:
    """Whether `array` is read-only down to the array that owns its memory, as a packed weight's is."""
    if type(array) is not np.ndarray or not (array.flags.c_contiguous and array.dtype == np.uint8):
        return False
    owner = array if array.base is None else array.base
    return (
        type(owner) is np.ndarray
        and owner.flags.owndata
        and not (owner.flags.writeable or array.flags.writeable)
    )


def _copied(array: Any) -> Any:
    if type(array) is DeviceArray:
        return gpu().duplicate(array)
    return np.array(array, array.dtype.newbyteorder("="), order="C")


@functools.cache
def _cast(source: str, target: str) -> Expression:
    x = Symbol(source)
    return capture([x], [x.astype(target)])
