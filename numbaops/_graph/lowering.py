"""From a graph of immutable variables to steps that read and write views of memory."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from .._compiler.halves import HALVES, is_half
from .._lang.expressions import Expression, Symbol, capture
from .._runtime.arrays import Shape
from .._runtime.placeholders import Placeholder
from .elements import Elements, can_split
from .evaluation import Layout, on_placeholders, result_specs
from .graph import Graph, Held, Node, Routine, Spec, Variable, instances, replaced
from .steps import Call, Loop, Step
from .views import Memory, View, allocate, derive, expanded, index, view_of

IDENTITY = Expression(1, (), (0,))
_SMALL = 1 << 12  # elements: a sum of so few is quicker in a loop than by the op's own kernels


class Uniform(NamedTuple):
    """An array with one known number in every element. It takes no memory."""

    number: Any
    shape: Shape
    on_gpu: bool

    @property
    def dtype(self) -> Any:
        return self.number.dtype


class Patched:
    """An array with parts overwritten. It is assembled only if something reads across those parts."""

    def __init__(self, base: Any, shape: Shape, dtype: Any, on_gpu: bool) -> None:
        self.base, self.whole = base, allocate(shape, dtype, on_gpu)
        self.parts: dict[View, Any] = {}
        """By the view of `whole` that each goes to. They never overlap."""
        self.written = np.zeros(shape, bool)


class Lowered(NamedTuple):
    steps: list[Step]
    inputs: list[View]
    outputs: list[View]


def lower(graph: Graph) -> Lowered:
    """The inputs take the first slots, and the outputs the next."""
    lowering = _Lowering(graph)
    inputs = [allocate(x.shape, x.dtype, x.on_gpu) for x in graph.inputs]
    for slot, (x, view) in enumerate(zip(graph.inputs, inputs)):
        lowering.values[x], view.memory.slot = view, slot
    for node in graph.nodes:
        lowering.add(node)
    outputs = [lowering.result(y, slot) for slot, y in enumerate(graph.outputs, len(inputs))]
    finals = {slot: lowering.apart(x, graph.updates) for slot, x in graph.updates.items()}
    for slot, value in finals.items():
        target = allocate(inputs[slot].shape, inputs[slot].dtype, inputs[slot].memory.on_gpu)
        target.memory.inside = inputs[slot].memory
        lowering.copy(value, target, is_final=True)
    return Lowered(lowering.steps, inputs, outputs)


class _Lowering:
    def __init__(self, graph: Graph) -> None:
        self.steps: list[Step] = []
        self.values: dict[Variable, Any] = {}
        """Each is a `View`, a `Uniform`, a `Patched` or `Elements`."""
        self.gathered: dict[Variable, View | Uniform] = {}
        """The arrays that were made of `Elements`, for a step that cannot take those."""
        self.dense_copies: dict[Any, View] = {}
        self.from_loops: dict[Memory, Loop] = {}
        self.uses = dict.fromkeys([*graph.outputs, *graph.updates.values()], 1)
        """How many readers of each variable are still to come."""
        for node in graph.nodes:
            for x in node.inputs:
                self.uses[x] = self.uses.get(x, 0) + 1

    def add(self, node: Node) -> None:
        for x in node.inputs:
            self.uses[x] -= 1
        if isinstance(node.op, Routine):
            found = self.call(node.op, node.arguments, node.results[0].on_gpu)
        else:
            found = getattr(self, f"lower_{node.op}")(node.results, *node.arguments)
        self.values.update(zip(node.results, found, strict=True))

    # Reading values

    def value(self, x: Variable) -> View | Uniform:
        if type(self.values[x]) is Patched:
            self.values[x] = self.assembled(self.values[x])
        if type(self.values[x]) is not Elements:
            return self.values[x]
        if x not in self.gathered:
            self.gathered[x] = whole = allocate(x.shape, x.dtype, False)
            for place, scalar in zip(np.ndindex(x.shape), self.values[x].listed(x.shape)):
                self.copy(scalar, derive(whole, "index", place))
        return self.gathered[x]

    def elements(self, x: Variable) -> Elements:
        if type(self.values[x]) is Elements:
            return self.values[x]
        whole = self.value(x)
        return Elements.of([self.view(whole, "index", place) for place in np.ndindex(x.shape)], x.shape)

    def dense(self, value: View | Uniform) -> View:
        """`value` in C order."""
        if type(value) is View and value.is_contiguous:
            return value
        key = value if type(value) is View else (repr(value.number), *value[1:])  # type: ignore[union-attr]
        if key not in self.dense_copies:
            self.dense_copies[key] = self.in_c_order(value, _on_gpu(value))
        return self.dense_copies[key]

    def in_c_order(self, value: View | Uniform, on_gpu: bool) -> View:
        """A copy. A transposed outer product, or the like, is computed again: that reads far less."""
        target = allocate(value.shape, value.dtype, on_gpu)
        source = self.from_loops.get(value.memory) if type(value) is View and not on_gpu else None
        if source and (again := _transposed(source, value, target)):
            self.steps.append(again)
            return target
        return self.copy(value, target)

    def result(self, y: Variable, slot: int) -> View:
        view: Any = self.value(y)
        is_own = (
            type(view) is View and view.is_whole and view.memory.slot is None and view.memory.held is None
        )
        if not is_own:
            view = self.in_c_order(view, y.on_gpu)
        view.memory.slot = slot
        return view

    def apart(self, x: Variable, updated: Any) -> View | Uniform:
        """The value of `x`, outside the arguments that are about to be overwritten."""
        value = self.value(x)
        if type(value) is View and value.memory.slot in updated:
            return self.copy(value, allocate(x.shape, x.dtype, x.on_gpu))
        return value

    # Loops

    def copy(self, value: View | Uniform, target: View, **flags: Any) -> View:
        if not target.size:
            return target
        expression, inputs = _bound(IDENTITY, [_as_bits(value)])
        inputs = [expanded(x, target.shape) for x in inputs]
        self.steps.append(Loop("copy", target.shape, expression, inputs, [_as_bits(target)], [1.0], **flags))
        return target

    def lower_map(
        self, results: list[Variable], label: str, expression: Expression, *inputs: Variable
    ) -> Any:
        shape = np.broadcast_shapes(*[x.shape for x in (*inputs, *results)])
        is_split = any(type(self.values[x]) is Elements for x in inputs)
        if not (is_split and can_split(*inputs, *results) and all(y.shape == shape for y in results)):
            return self.loop(label, expression, [self.value(x) for x in inputs], shape, results)
        scalars = [Variable((), y.dtype) for y in results]
        operands = zip(*[self.elements(x).listed(shape) for x in inputs])
        found = [self.loop(label, expression, values, (), scalars) for values in operands]
        return [Elements.of(list(column), shape) for column in zip(*found)]

    def loop(
        self, label: str, expression: Expression, values: Any, shape: Shape, results: Any, scale: float = 1.0
    ) -> Any:
        expression, inputs = _bound(expression, values)
        inputs = [expanded(x, shape) for x in inputs]
        order = None if results[0].on_gpu else _common_order(inputs)
        found: list[Any] = []
        computed, outputs = [], []
        for y, position in zip(results, expression.outputs):
            is_summed = y.size != math.prod(shape)
            primitive = (
                expression.instructions[position - len(inputs)][0] if position >= len(inputs) else None
            )
            if not math.prod(shape):
                found.append(Uniform(y.dtype.type(0), y.shape, y.on_gpu))
            elif hasattr(primitive, "number") and not is_summed:
                found.append(Uniform(y.dtype.type(primitive.number), y.shape, y.on_gpu))  # type: ignore[union-attr]
            elif primitive is None and not is_summed and inputs[position].memory.on_gpu == y.on_gpu:
                found.append(derive(inputs[position], "reshape", y.shape))
            else:
                found.append(allocate(y.shape, y.dtype, y.on_gpu, order if y.shape == shape else None))
                computed.append(position)
                outputs.append(expanded(found[-1], shape))
        if outputs:
            expression = dataclasses.replace(expression, outputs=tuple(computed))
            self.steps.append(step := Loop(label, shape, expression, inputs, outputs, [scale] * len(outputs)))
            self.from_loops.update(dict.fromkeys(step.writes, step))
        return found

    def reduce(self, name: str, x: Variable, option: Any, result: Spec) -> Any:
        """`sum`, `mean` or `sum_to` as a loop, if it can then be fused or read in place. Else None."""
        value = self.value(x)
        in_loop = type(value) is not View or value.memory in self.from_loops or not value.is_contiguous
        if x.on_gpu or not x.size or not (in_loop or x.size <= _SMALL):
            return None
        kept = _kept_shape(name, x.shape, option)
        scale = math.prod(kept) / x.size if name == "mean" else 1.0
        (y,) = self.loop(name, IDENTITY, [value], x.shape, [Variable(kept, x.dtype)], scale)
        return [self.view(y, "reshape", result.shape)]

    def broadcast_back(self, name: str, grad: Variable, x: Variable, option: Any) -> Any:
        """The backward of a `reduce`, which is a view of a small array."""
        kept = _kept_shape(name, x.shape, option)
        value = self.view(self.value(grad), "reshape", kept)
        if name == "mean" and x.size:
            term = Symbol(x.dtype.name)
            expression = capture([term], [term * (math.prod(kept) / x.size)])
            (value,) = self.loop(
                "mean_backward", expression, [value], kept, [Variable(kept, x.dtype, x.on_gpu)]
            )
        return [self.view(value, "broadcast_to", x.shape)]

    # Views and constants

    def view(self, value: View | Uniform, name: str, option: Any) -> View | Uniform:
        if isinstance(value, Uniform):
            return value._replace(shape=derive(allocate(value.shape, value.dtype, False), name, option).shape)
        try:
            return derive(value, name, option)
        except ValueError:  # a reshape that must copy
            return derive(self.dense(value), name, option)

    def lower_view(self, results: list[Variable], x: Variable, name: str, option: Any) -> Any:
        patched = self.values[x]
        if type(patched) is Elements and can_split(*results):
            found = patched.view(name, option)
            if results[0].size > 1:
                return [found]
            return [self.view(found.listed(found.grid.shape)[0], "reshape", results[0].shape)]
        if type(patched) is Patched and name == "index":
            place = derive(patched.whole, name, option)
            if place in patched.parts and _on_gpu(patched.parts[place]) == x.on_gpu:
                return [self.view(patched.parts[place], "broadcast_to", place.shape)]
            if not index(patched.written, option).any():
                return [self.view(patched.base, name, option)]
        return [self.view(self.value(x), name, option)]

    def lower_copy(self, results: list[Variable], x: Variable) -> Any:
        return [self.value(x)]

    def lower_full(self, results: list[Variable], number: Any) -> Any:
        return [Uniform(number, results[0].shape, results[0].on_gpu)]

    def lower_array(self, results: list[Variable], held: Held) -> Any:
        return [view_of(Memory(held.array.nbytes, results[0].on_gpu, held=held), 0, held.array)]

    # Writes

    def lower_join(self, results: list[Variable], axis: int, *parts: Variable) -> Any:
        (y,), start = results, 0
        if can_split(y, *parts) and all(x.dtype == y.dtype for x in parts):
            return [functools.reduce(lambda a, b: a.joined(b, axis), map(self.elements, parts))]
        values = [self.value(x) for x in parts]
        order = None if y.on_gpu else _common_order([x for x in values if type(x) is View])
        whole = allocate(y.shape, y.dtype, y.on_gpu, order)
        for value in values:
            key = ((None, None, None),) * axis + ((start, start := start + value.shape[axis], None),)
            self.copy(value, derive(whole, "index", key))
        return [whole]

    def lower_overwrite(self, results: list[Variable], x: Variable, key: Any, values: Variable) -> Any:
        if x.shape and can_split(x, values) and values.dtype == x.dtype:
            return [self.elements(x).overwritten(key, self.elements(values))]
        new, patched = self.value(values), self.values[x]
        whole = allocate(x.shape, x.dtype, x.on_gpu)
        if derive(whole, "index", key) == whole and _on_gpu(new) == x.on_gpu and new.dtype == x.dtype:
            return [self.view(new, "broadcast_to", x.shape)]
        extends = type(patched) is Patched and not self.uses[x]
        if extends and derive(patched.whole, "index", key) not in patched.parts:
            extends = not index(patched.written, key).any()
        if not extends:
            patched = Patched(self.value(x), x.shape, x.dtype, x.on_gpu)
        patched.parts[derive(patched.whole, "index", key)] = new
        index(patched.written, key)[...] = True
        return [patched]

    def assembled(self, patched: Patched) -> View:
        parts, base = dict(patched.parts), patched.base
        if not patched.written.all():
            for place, value in parts.items():  # so that nothing reads the base once it has been taken over
                if type(value) is View and type(base) is View and value.memory is base.memory:
                    parts[place] = self.copy(value, allocate(value.shape, value.dtype, value.memory.on_gpu))
            self.copy(base, patched.whole, initializes=True)
        for place, value in parts.items():
            self.copy(value, place)
        return patched.whole

    # Calls

    def call(self, routine: Routine, arguments: tuple[Any, ...], on_gpu: bool) -> list[Any]:
        name = routine.op.key if routine.op else ""
        if name in ("sum_backward", "mean_backward", "sum_to_backward"):
            return self.broadcast_back(name.removesuffix("_backward"), *arguments[:3])
        specs = result_specs(
            routine, replaced(Variable, lambda x: Layout(x.shape, x.dtype), arguments), on_gpu
        )
        if name in ("sum", "mean", "sum_to") and (
            found := self.reduce(name, arguments[0], arguments[1], specs)
        ):
            return found
        given = [self.argument(routine, position, x) for position, x in enumerate(arguments)]
        for position in routine.updates:
            given[position] = replaced(View | Uniform, self.taken_over, given[position])
        step = call_step(routine, tuple(given), specs, on_gpu)
        self.steps.append(step)
        distinct = dict(zip(map(id, instances(Spec, (specs,))), instances(View, (step.results,))))
        return [
            *distinct.values(),
            *instances(View, tuple([given[position] for position in routine.updates])),
        ]

    def argument(self, routine: Routine, position: int, given: Any) -> Any:
        def array(x: Variable) -> Any:
            value = self.value(x)
            keeps_strides = position in routine.strided and type(value) is View
            return value if keeps_strides or position in routine.updates else self.dense(value)

        return replaced(Variable, array, given)

    def taken_over(self, value: View | Uniform) -> View:
        """Memory that holds `value`, for a step to update."""
        return self.copy(value, allocate(value.shape, value.dtype, _on_gpu(value)), initializes=True)


def call_step(routine: Routine, arguments: tuple[Any, ...], specs: Any, on_gpu: bool) -> Call:
    """The step with new memory for the results, and with the launches if they can be known."""
    layouts = replaced(View, lambda x: Layout(x.shape, x.dtype, x.numpy_strides), arguments)
    recorded = None if on_gpu else on_placeholders(routine, layouts)
    if recorded is None:
        views = {id(y): allocate(y.shape, y.dtype, on_gpu) for y in instances(Spec, (specs,))}
        return Call(routine, arguments, replaced(Spec, lambda y: views[id(y)], specs))
    recording, results = recorded
    operands = instances(View, arguments)
    operands += [allocate((size,), np.dtype(np.uint8), False) for size in recording.sizes[len(operands) :]]

    def located(y: Placeholder) -> View:
        return view_of(operands[y.operand].memory, operands[y.operand].offset + y.offset, y)

    return Call(routine, arguments, replaced(Placeholder, located, results), operands, recording.launches)


def _transposed(loop: Loop, value: Any, target: View) -> Loop | None:
    """The loop that writes `value` to `target`, if that permutes the axes of a loop of smaller inputs."""
    y, *others = loop.outputs
    own, wanted = (list(zip(x.shape, x.strides)) for x in (y, value))
    if others or loop.is_summed(y) or y.memory.on_gpu or y.offset != value.offset:
        return None
    if {*own, (1, 0)} != {*wanted, (1, 0)} or y.size != value.size:
        return None
    if not all(map(loop.is_summed, loop.inputs)):  # as an output would be: each repeats along some axis
        return None

    def permuted(x: View) -> View:
        strides = [x.strides[own.index(axis)] if axis[1] else 0 for axis in wanted]
        return x._replace(shape=value.shape, strides=tuple(strides))

    inputs = list(map(permuted, loop.inputs))
    return dataclasses.replace(loop, shape=value.shape, inputs=inputs, outputs=[target])


def _as_bits(value: Any) -> Any:
    """`value` in a dtype that a loop can copy on either device, which half precision is not."""
    if not is_half(value.dtype):
        return value
    if type(value) is Uniform:
        return value._replace(number=value.number.view(np.uint16))
    return value._replace(dtype=np.dtype(np.uint16))


def _on_gpu(value: View | Uniform) -> bool:
    return value.memory.on_gpu if isinstance(value, View) else value.on_gpu


def _kept_shape(name: str, shape: Shape, option: Any) -> Shape:
    """The shape of a reduction's result, with the axes that it reduces kept at length 1."""
    if name == "sum_to":
        return (1,) * (len(shape) - len(option)) + option
    axes = range(len(shape)) if option is None else [axis % max(len(shape), 1) for axis in option]
    return tuple([1 if axis in axes else length for axis, length in enumerate(shape)])


def _common_order(inputs: list[View]) -> tuple[int, ...] | None:
    """The order in memory of the first input that does not repeat, as NumPy gives a ufunc's result."""
    for x in inputs:
        if all(stride or length == 1 for stride, length in zip(x.strides, x.shape)):
            return None if x.is_contiguous else x.order
    return None


def _bound(expression: Expression, values: Any) -> tuple[Expression, list[View]]:
    """`expression` with each `Uniform` among its inputs as a constant, and the views that it still reads."""
    views = list(dict.fromkeys([x for x in values if type(x) is View]))
    pattern = [views.index(x) if type(x) is View else (repr(x.number.item()), x.dtype.name) for x in values]
    bound, used = _with_constants(expression, tuple(pattern), tuple([x.dtype.name for x in views]))
    return bound, [views[position] for position in used]


@functools.lru_cache(maxsize=4096)
def _with_constants(expression: Expression, pattern: Any, dtypes: Any) -> tuple[Expression, list[int]]:
    symbols = [Symbol(dtype) for dtype in dtypes]
    given = [symbols[x] if type(x) is int else _constant(*x) for x in pattern]
    results = expression(*given, model=Symbol())
    used = capture(symbols, results).used_inputs
    return capture([symbols[position] for position in used], results), used


def _constant(text: str, dtype: str) -> Symbol:
    if dtype in HALVES:
        return Symbol.constant(float(text), "float32").astype(dtype)
    number = float(text) if dtype.startswith("float") else text == "True" if dtype == "bool" else int(text)
    return Symbol.constant(number, dtype)
