"""A call of a public function that holds a traced array."""

from typing import Any

from .._compiler.nested import map_leaves
from .._dispatch.function import Function
from .rules import Arguments, rule_for
from .tape import Tape, Traced, innermost


def record_call(function: Function, arguments: Arguments) -> Any:
    """Run `function` on the values under the innermost tape, and record the step there."""
    rule = rule_for(function)
    tape: Any = innermost([arguments[name] for name in function.arrays])
    sources = _unwrap(tape, function, arguments)
    if rule.updates or arguments.get("out") is not None:
        for name in rule.writes(arguments) if tape.recording else ():
            if name in sources or name == "out":
                raise TypeError(f"{function.name}: {name} cannot be written to in a call that is traced")
    result, saved = rule.forward(arguments)
    wanted = sources.keys() & rule.data

    def pullback(grad: Any) -> Any:
        rule.check(wanted)
        return rule.backward(grad, arguments, saved, wanted)

    if wanted:
        result = tape.record(result, [sources.get(name) for name in rule.gradients], pullback)
    return (result, saved) if function.keeps else result


def _unwrap(tape: Tape, function: Function, arguments: Arguments) -> dict[str, int | None]:
    """Replace the arguments that `tape` traces by their values. Gives their slots, by name."""
    sources: dict[str, int | None] = {}
    for name, kind in function.arrays.items():
        x = arguments[name]
        if isinstance(x, Traced) and x.tape is tape:
            arguments[name], sources[name] = x.value, x.slot
        elif type(x) in (tuple, list) and innermost(x) is tape:
            if not kind.several and kind.holds != "group":
                raise TypeError(
                    f"{function.name}: {name} is a sequence of traced arrays: join them with stack"
                )
            arguments[name], sources[name] = map_leaves(tape.unwrap, x), None
    return sources
