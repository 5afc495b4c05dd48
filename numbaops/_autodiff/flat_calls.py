"""A call of users' Python code as a function from a list of arrays to a tuple of them, with its backward.

In that form the tape, `jit` and the bridges each need one way to run it, for derivatives of any order.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .guards import SAMPLED, Guard
from .libraries import library_among
from .primitives import duplicate
from .pullbacks import is_fixed, tree_vjp
from .tape import Tape, Traced, innermost

Values = Sequence[Any]


class FlatCall:
    """Unless it `has_rule`, it is differentiated through the ops that it calls."""

    has_rule = False

    def __init__(self, name: str, run: Callable[[Values], tuple[Any, ...]], function: Any = None) -> None:
        self.name, self.run = name, run
        self.function = function
        """The user's function that `run` calls."""

    def check(self, wanted: Sequence[int]) -> None:
        """Raise unless the backward can give gradients for the values at these positions."""

    def needed(self, outputs: Values) -> list[Any]:
        """`outputs`, with None for those that `gradients` does not read."""
        return [None] * len(outputs)

    def on_stacks(self, stacks: Values, are_shared: Sequence[bool]) -> Values | None:
        """The outputs for many samples at once, along a first axis, if there is a better way than a loop."""
        return None

    def gradients(self, grads: Values, values: Values, outputs: Values, wanted: Sequence[int]) -> Values:
        """The gradient of each `wanted` value, given those of the outputs. None in `grads` means zeros."""

        def backward(operands: Values) -> tuple[Any, ...]:
            grads, values = tuple(operands[: len(outputs)]), operands[len(outputs) :]
            _, pullback = tree_vjp(
                lambda chosen: self.run(merged(values, wanted, chosen)), tuple([values[k] for k in wanted])
            )
            return pullback(grads)

        return apply(FlatCall(self.name, backward), [*grads, *values])


def merged(values: Values, positions: Sequence[int], others: Values) -> list[Any]:
    """`values`, with `others` at these positions."""
    replacements = dict(zip(positions, others, strict=True))
    return [replacements.get(k, x) for k, x in enumerate(values)]


def apply(call: FlatCall, values: Values) -> tuple[Any, ...]:
    """The outputs of `call`, recorded by each tape, graph and framework that the immutable `values` use."""
    if (tape := innermost(values)) is not None:
        return _on_tape(tape, call, values) if call.has_rule else call.run(values)
    return library_among(values).call_python(call, values)


def _on_tape(tape: Tape, call: FlatCall, given: Values) -> tuple[Any, ...]:
    sources, values = [tape.slot_of(x) for x in given], [tape.unwrap(x) for x in given]
    wanted = [k for k, slot in enumerate(sources) if slot is not None]
    guard, sampled = Guard(call.name), Guard(call.name, SAMPLED)
    # The user's code may write to its arguments, and reuse the memory of its results.
    handed = merged(values, wanted, [sampled.keep("an argument", values[k]) for k in wanted])
    kept = [guard.keep("an argument", x) if slot is None else x for slot, x in zip(sources, values)]
    outputs = sampled.keep("its result", apply(call, handed))
    call.check(wanted)
    if any(isinstance(y, Traced) and y.tape.level >= tape.level for y in outputs):
        raise TypeError(f"{call.name} uses a traced array that is not one of its arguments")

    def pullback(grads: Values) -> list[Any]:
        guard.check()
        sampled.check()
        return [y if is_fixed(y) else duplicate(y) for y in call.gradients(grads, kept, outputs, wanted)]

    return tape.record(outputs, [sources[k] for k in wanted], pullback)
