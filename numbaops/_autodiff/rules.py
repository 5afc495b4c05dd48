"""How a call of a public function is differentiated, for the tape and the bridges alike."""

import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from .._dispatch.function import Function
from .._runtime.arrays import SKIP
from . import derivatives

Arguments = dict[str, Any]


class Rule(NamedTuple):
    function: Function
    gradients: tuple[str, ...]
    """The parameters that have gradients."""
    saving: Function | None
    """What to call in place of `function`, for ``(result, saved)``."""
    backward: Callable[[Any, Arguments, Any, Collection[str]], tuple[Any, ...]]
    """From ``(grad, arguments, saved, wanted)``, a gradient or None for each of `gradients`."""
    data: frozenset[str]
    """The parameters whose values the result varies with smoothly, with or without a gradient."""
    updates: tuple[str, ...] = ()
    """The parameters that are updated in place."""
    unread: tuple[str, ...] = ()
    """The parameters of which the backward needs the shape, but not the values."""

    def forward(self, arguments: Arguments) -> tuple[Any, Any]:
        """``(result, saved)``."""
        if self.saving is None:
            return self.function.public(**arguments), None
        return self.saving.public(**arguments)

    def check(self, wanted: Collection[str]) -> None:
        """Raise unless each of these parameters has a gradient. This waits until one is really needed."""
        for name in wanted:
            if name not in self.gradients:
                op, is_backward, _ = self.function.name.partition("_backward")
                if is_backward:
                    raise NotImplementedError(f"{op}: there is no second derivative with respect to {name}")
                raise TypeError(f"{op}: there is no gradient for {name}; pass stop_gradient({name})")

    def writes(self, arguments: Arguments) -> list[str]:
        """The names of the arguments that this call writes to."""
        out = arguments.get("out")
        given = any(x is not None and x is not SKIP for x in (out if type(out) is tuple else (out,)))
        return [name for name in self.updates if arguments[name] is not None] + ["out"] * given


@functools.cache
def rule_for(function: Function) -> Rule:
    data = frozenset(
        name
        for name, kind in function.arrays.items()
        if kind.holds in ("floats", "targets") or kind.dtype == "float64"
    )
    if (record := function.record) is not None and record.backward is not None:
        inputs = derivatives.inputs_with_gradients(record)
        if function is not record.backward:
            first = derivatives.first if inputs == record.gradients else derivatives.first_of_all
            backward = functools.partial(first, record)
            unread = record.gradients if record.key in derivatives.LINEAR else ()
            return Rule(function, inputs, record.saving, backward, data, unread=unread)
        if derivatives.second_rule(record):
            backward = functools.partial(derivatives.second, record)
            return Rule(function, ("grad", *inputs), None, backward, data)
    updates = tuple(
        name
        for name, kind in function.arrays.items()
        if kind.in_place or (kind.holds == "group" and name not in ("grad", "rows"))
    )
    return Rule(function, (), function if function.keeps else None, lambda *_: (), data, updates)
