"""A call of a public function that holds a traced array."""

from typing import Any

from .._compiler.nested import LEAF_CLASSES, leaves, map_leaves
from .._dispatch.convert import Handler
from .._dispatch.function import Function
from .batch_rules import call_on_batch
from .batches import spread
from .guards import Guard
from .mutable import Mutable, expose, read, read_all
from .primitives import duplicate
from .rules import Arguments, Rule, rule_for
from .shortcuts import shortcut_for
from .tape import Abstract, Batch, Batched, Tape, Traced, hashes_of, innermost, is_floating, newest

_IMMUTABLE = frozenset([type(None), bool, int, float, str, Traced])


def _call_public(function: Function, arguments: Arguments) -> Any:
    return function.public(**arguments)


def call_on_mutables(function: Function, arguments: Arguments, call: Handler = _call_public) -> Any:
    """`call` `function` on the present values of the user's arrays, and give its results as such arrays."""
    out = arguments.get("out")
    if out is None and function.kernel and (shortcut := shortcut_for(function)):
        if (result := shortcut(*map(arguments.__getitem__, function.arrays))) is not None:
            return result
    if rule_for(function).updates:
        return _update(function, arguments, call)
    is_traced = False
    for name, x in arguments.items():
        if type(x) is Mutable.kind:
            arguments[name] = x = x.read()
            is_traced = is_traced or (name != "out" and type(x) in (Traced, Batched))
        elif type(x) not in _IMMUTABLE and isinstance(x, (tuple, list)):
            arguments[name] = x = read_all(x)
            is_traced = is_traced or (name != "out" and newest(x) is not None)
    assigned = out is not None and all(y is None or isinstance(y, Mutable) for y in leaves(out))
    if assigned:
        arguments["out"] = None
    results = (record_call if is_traced and call is _call_public else call)(function, arguments)
    result, saved = results if function.keeps else (results, None)
    if assigned:
        result = _written(function.name, out, result)
    elif type(result) is tuple:
        result = tuple([_as_mutable(y, is_traced) for y in result])
    else:
        result = _as_mutable(result, is_traced)
    return (result, map_leaves(expose, saved)) if function.keeps else result


def _as_mutable(y: Any, is_traced: bool) -> Any:
    """Constant arrays that can be assigned to, such as ``zeros_like(x)``, give more of the same."""
    if isinstance(y, Abstract) or (not is_traced and is_floating(y) and y.shape):
        return Mutable.kind(y, not y.shape)
    return y


def _written(op: str, out: Any, result: Any) -> Any:
    if type(result) is tuple:
        if not isinstance(out, tuple | list) or len(out) != len(result):
            raise ValueError(f"{op}: out must be a tuple with one entry for each of {len(result)} results")
        pairs = list(zip(out, result))
    else:
        pairs = [(out, result)]
    for target, y in pairs:
        if target is not None and y is not None:
            if not isinstance(target, Mutable) or target.dtype != y.dtype:
                raise TypeError(f"{op}: out must be an array of the result's dtype, {y.dtype}")
            if target.shape != tuple(y.shape):
                raise ValueError(f"{op}: out has shape {target.shape}, but must have shape {y.shape}")
    for target, y in pairs:
        if target is not None and y is not None:
            target.write(Mutable.kind(y))
    delivered = tuple(expose(y) if target is None else target for target, y in pairs)
    return delivered if type(result) is tuple else delivered[0]


def _update(function: Function, arguments: Arguments, call: Handler) -> Any:
    """An op that works in place gets copies of the arrays that it updates, which are then written back."""
    copies: dict[int, tuple[Mutable, Any]] = {}

    def copied(x: Any) -> Any:
        if not isinstance(x, Mutable):
            return x
        return copies.setdefault(id(x), (x, duplicate(x.read())))[1]

    updates = rule_for(function).updates
    result = call(
        function, {k: map_leaves(copied if k in updates else read, x) for k, x in arguments.items()}
    )
    for target, value in copies.values():
        target.write(Mutable.kind(value))
    return next((target for target, value in copies.values() if value is result), expose(result))


def record_call(function: Function, arguments: Arguments) -> Any:
    """Run `function` on the values under the newest tape, and record the step there. Or run it on a batch."""
    rule = rule_for(function)
    tape, sources = _unwrap_plain(function, arguments)
    if tape is None:
        given = [x for name, x in arguments.items() if name in function.arrays or type(x) is Batched]
        if type(tape := newest(leaves(given) if rule.updates else given)) is not Tape:
            return function.public(**arguments) if tape is None else call_on_batch(tape, function, arguments)
        sources = _unwrap(tape, function, arguments)
        if len(given) > len(function.arrays):
            _batch_an_array(
                function, arguments, newest([arguments[k] for k in arguments.keys() - function.arrays])
            )
    if tape.recording and (rule.updates or arguments.get("out") is not None) and rule.writes(arguments):
        _check_writes(rule, arguments, sources)
    wanted = sources.keys() & rule.data
    if not (wanted and tape.recording) or rule.updates:
        return function.public(**arguments)
    if tape.constants is not None:
        tape.constants += hashes_of([x for name, x in arguments.items() if name not in sources])
    result, saved = rule.forward(arguments)
    guard = None
    for name, x in arguments.items():
        if type(x) not in _IMMUTABLE and type(sources.get(name)) is not int and name not in rule.unread:
            guard = guard or Guard(function.name)
            arguments[name] = guard.keep(name, x)
    kept = saved
    if function.keeps:
        guard = guard or Guard(function.name)
        kept = guard.keep("saved", saved)
    elif saved is not None and type(result) is tuple:
        kept = apart_from_integers(saved, result)

    def pullback(grad: Any) -> Any:
        rule.check(wanted)
        if guard is not None:
            guard.check()
        found = rule.backward(grad, arguments, kept, wanted)
        return (*found[0], *found[1:]) if of_tuple else found

    slots = list(map(sources.get, rule.gradients))
    of_tuple = type(sources.get("grad")) is tuple and bool(slots)  # the ``grad`` of several results
    result = tape.record(result, leaves(slots) if of_tuple else slots, pullback)
    return (result, saved) if function.keeps else result


def _batch_an_array(function: Function, arguments: Arguments, batch: Batch) -> None:
    """A public function looks for batches only among its arrays, and here an option has one."""
    if newest([arguments[name] for name in function.arrays]) is None:
        name = next(name for name in function.arrays if hasattr(arguments[name], "shape"))
        arguments[name] = Batched(spread(batch, arguments[name]), batch)


def apart_from_integers(saved: Any, results: tuple[Any, ...]) -> Any:
    """`saved`, copied if it is one of the integer `results`, which their user is free to edit."""
    return duplicate(saved) if any(y is saved and not is_floating(y) for y in results) else saved


def _check_writes(rule: Rule, arguments: Arguments, sources: dict[str, Any]) -> None:
    op = rule.function.name
    for name in rule.writes(arguments):
        if name == "out":
            raise TypeError(
                f"{op}: out is a plain array, which cannot hold a traced result. Leave out= out, or make "
                "the array with np.zeros_like(x)"
            )
        if name in sources:
            raise TypeError(f"{op}: {name} is traced, and this op has no gradient: use operators such as +=")
    if rule.function.key != "update_running_stats":  # running statistics are constants by definition
        traced = next(iter(sources))
        raise TypeError(
            f"{op}: {traced} is traced, and this op has no gradient: "
            f"use operators, or stop_gradient({traced})"
        )


def _unwrap_plain(function: Function, arguments: Arguments) -> tuple[Any, dict[str, Any]]:
    """The newest tape and `_unwrap`, for the usual call that has no batch or container. Else no tape."""
    tape: Any = None
    for name, x in arguments.items():
        if type(x) is Traced and name in function.arrays:
            tape = x.tape if tape is None or x.tape.level > tape.level else tape
        elif type(x) is Batched or (type(x) not in LEAF_CLASSES and name in function.arrays):
            return None, {}
    sources = {}
    for name in function.arrays:
        if type(x := arguments[name]) is Traced and x.tape is tape:
            arguments[name], sources[name] = x.value, x.slot
    return tape, sources


def _unwrap(tape: Tape, function: Function, arguments: Arguments) -> dict[str, Any]:
    """Replace the arguments that `tape` traces by their values. Gives their slots, by name."""
    sources: dict[str, Any] = {}
    for name, kind in function.arrays.items():
        x = arguments[name]
        if type(x) is Traced and x.tape is tape:
            arguments[name], sources[name] = x.value, x.slot
        elif kind.holds == "group" and innermost(leaves(x)) is tape:
            arguments[name], sources[name] = map_leaves(tape.unwrap, x), None
        elif isinstance(x, (tuple, list)) and innermost(x) is tape:
            if tape.recording and (
                not kind.several or innermost([y for y in x if isinstance(y, (tuple, list))])
            ):
                raise TypeError(
                    f"{function.name}: {name} is a sequence of traced arrays: join them with stack"
                )
            arguments[name], sources[name] = map_leaves(tape.unwrap, x), tuple(map(tape.slot_of, x))
    return sources
