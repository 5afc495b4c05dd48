"""Evaluating an expression on several vectors at once, with their instructions in turn.

A formula of several functions is one chain of dependent instructions, longer than a processor can look
ahead. It then waits for each result, unless the instructions of other vectors lie in between.
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

from ..._compiler.host import LANES, REGISTER_BYTES, REGISTERS
from .. import maths
from ..maths.powers import hypot_scale
from ..primitives import any_lane, select, when
from .graph import Expression, Primitive

RUN = REGISTERS // 4 * REGISTER_BYTES // (4 * LANES)
"""The vectors in a run. In float32 they fill a quarter of the registers."""

_MOST_PRIMITIVES = 500  # runs of more take the best part of a minute to compile

_SHORT = (
    *(maths.maximum, maths.minimum, maths.sign, maths.relu, maths.leaky_relu, hypot_scale),
    *(maths.floor, maths.ceil, maths.rint, maths.fmod, maths.remainder, maths.floor_divide),
)


def _is_long(primitive: Primitive) -> bool:
    return getattr(primitive, "__module__", "").startswith(maths.__name__) and primitive not in _SHORT


def is_long_chain(expression: Expression) -> bool:
    """Whether runs pay for their longer compile. One function alone overlaps with the next vector's."""
    primitives = [primitive for primitive, operands in expression.instructions if operands]
    functions = sum(map(_is_long, primitives))
    return functions > 0 and 4 * functions + len(primitives) >= 9 and len(primitives) <= _MOST_PRIMITIVES


def on_run(expression: Expression, run: Sequence[Sequence[Any]], model: Any = None) -> list[tuple[Any, ...]]:
    """The outputs for each set of `Value` arguments in `run`, with the same bits as one at a time."""
    model = run[0][0] if model is None else model
    sets = [list(args) for args in run]
    for primitive, operands in expression.instructions:
        given = [[values[i] for i in operands] or [model] for values in sets]
        for values, y in zip(sets, _in_turns(model.builder, primitive, given)):
            values.append(y)
    return [tuple([values[i] for i in expression.outputs]) for values in sets]


def _in_turns(builder: Any, primitive: Primitive, given: list[list[Any]]) -> Sequence[Any]:
    """Emit each copy of a primitive, and deal out their instructions. They share the branch of `rarely`."""
    code, marks, results = builder.block.instructions, [len(builder.block.instructions)], []
    cases: list[Any] = []
    builder.rare_cases = cases
    for operands in given:
        results.append(primitive(*operands))
        marks.append(len(code))
    del builder.rare_cases
    assert builder.block.instructions is code
    copies = [code[start:stop] for start, stop in itertools.pairwise(marks)]
    code[marks[0] :] = [instruction for turn in zip(*copies, strict=True) for instruction in turn]
    if not cases:
        return results
    assert all(y is usual for y, (_, _, usual) in zip(results, cases, strict=True))
    is_rare = any_lane(functools.reduce(operator.or_, [condition for condition, _, _ in cases]))
    return when(is_rare, lambda: [select(condition, slow(), y) for condition, slow, y in cases], results)
