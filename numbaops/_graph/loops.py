"""The launches of a loop on the host: the order of its axes, and further passes for sums left in parts."""

import dataclasses
import functools
from typing import Any

import numpy as np

from .._algorithms.elementwise.fused import ADJACENT, APART, REPEATED, Operand, fused_launch, tiling_for
from .._lang.expressions import Expression
from .._runtime.arrays import Shape
from .._runtime.placeholders import Launch
from .lowering import IDENTITY
from .steps import Loop, Step
from .views import View, allocate, dense_strides

Axis = tuple[int, tuple[int, ...]]
"""A length, and each operand's stride along it."""


@functools.lru_cache(maxsize=4096)
def _axes(shape: Shape, strides: tuple[Shape, ...], inputs: int) -> tuple[Axis, ...]:
    """At least two axes, in the order of memory, with neighbours merged wherever all operands allow."""
    axes = [(length, steps) for length, steps in zip(shape, zip(*strides)) if length != 1]
    full = [k for k in range(len(strides)) if all(steps[k] for _, steps in axes)]
    if full:
        leader = next((k for k in full if k >= inputs), full[0])
        axes.sort(key=lambda axis: -abs(axis[1][leader]))
    merged: list[Axis] = []
    for length, steps in axes:
        if merged and merged[-1][1] == tuple([step * length for step in steps]):
            merged[-1] = merged[-1][0] * length, steps
        else:
            merged.append((length, steps))
    # Only the last two axes are summed in the loop, so one of them must be a summed one.
    summed = [[i for i, (_, steps) in enumerate(merged) if not steps[k]] for k in range(inputs, len(strides))]
    last = next((found[-1] for found in summed if found), len(merged))
    if last < len(merged) - 2:
        merged.insert(-1, merged.pop(last))
    return *[(1, (0,) * len(strides))] * (2 - len(merged)), *merged


def _geometry(loop: Loop) -> tuple[Axis, ...]:
    return _axes(loop.shape, tuple([x.strides for x in (*loop.inputs, *loop.outputs)]), len(loop.inputs))


def _tiling(axes: tuple[Axis, ...], inputs: int) -> Any:
    (rows, down), (length, across) = axes[-2:]
    return tiling_for(
        length, rows, rows > 1 and any(b and not a for a, b in zip(down[inputs:], across[inputs:]))
    )


def with_sums_finished(steps: list[Step]) -> list[Step]:
    """Where a loop leaves several partial sums for one result, add the loops that sum those."""
    finished: list[Step] = []
    for step in steps:
        pending = [step]
        while pending:
            finished.append(step := pending.pop())
            if (
                type(step) is Loop
                and not step.outputs[0].memory.on_gpu
                and any(map(step.is_summed, step.outputs))
            ):
                finished[-1], *pending = _split(step) + pending
    return finished


def _split(loop: Loop) -> list[Step]:
    axes, inputs = _geometry(loop), len(loop.inputs)
    tiling = _tiling(axes, inputs)
    counts = [*(length for length, _ in axes[:-2]), tiling.blocks, tiling.chunks]
    partials, later = {}, []
    for k, y in enumerate(loop.outputs):
        steps = tuple([own[inputs + k] for _, own in axes])
        shape = tuple([length if step else count for (length, _), step, count in zip(axes, steps, counts)])
        if any(count > 1 and not step for step, count in zip(steps, counts)):
            partials[k] = allocate(shape, np.dtype(np.float64 if y.dtype.kind == "f" else np.int64), False)
            # The kernel scales only the terms that it sums itself.
            is_scaled = any(length > 1 and not own[inputs + k] for length, own in axes[-2:])
            target, scale = y._replace(shape=shape, strides=steps), 1.0 if is_scaled else loop.scales[k]
            later.append(Loop("sum", shape, IDENTITY, [partials[k]], [target], [scale]))
    return [dataclasses.replace(loop, partials=partials), *later]


def launch_of(loop: Loop) -> tuple[Launch, list[View]]:
    """The launch, and the views that it numbers."""
    views = [*loop.inputs, *loop.targets]
    partials = tuple([(k, y.shape) for k, y in loop.partials.items()])
    dtypes = tuple([x.dtype for x in views])
    return _launch(loop.expression, _geometry(loop), dtypes, partials, tuple(loop.scales)), views


@functools.lru_cache(maxsize=4096)
def _launch(
    expression: Expression, axes: tuple[Axis, ...], dtypes: Any, partials: Any, scales: Any
) -> Launch:
    inputs, (rows, _), (length, _) = expression.inputs, *axes[-2:]
    operands, strides = [], []
    for k, dtype in enumerate(dtypes):
        own = given = tuple([steps[k] for _, steps in axes])
        if k - inputs in dict(partials):
            own = dense_strides(dict(partials)[k - inputs], dtype.itemsize)
        if not given[-1] and (k < inputs or length > 1):
            spacing = REPEATED
        else:
            spacing = ADJACENT if own[-1] == dtype.itemsize or length == 1 else APART
        is_output = k >= inputs
        sums_rows, scaled = is_output and rows > 1 and not given[-2], is_output and scales[k - inputs] != 1
        operands.append(Operand(dtype.name, spacing, sums_rows, scaled))
        strides.append(own)
    outer = [length for length, _ in axes[:-2]]
    return fused_launch(expression, tuple(operands), _tiling(axes, inputs), outer, strides, scales)
