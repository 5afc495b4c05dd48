"""A call of a public function inside a formula, where its arrays are symbols."""

from typing import Any

from .._lang.expressions import Symbol
from .convert import register_foreign
from .function import Function


def apply_formula(function: Function, arguments: dict[str, Any]) -> tuple[Symbol, ...]:
    """The symbol of each result, given symbols for the arrays. Options are checked as the op would."""
    assert function.formula is not None
    operands: list[Any] = []
    for name, kind in function.kinds.items():
        x = arguments[name]
        if x is None and kind.optional:
            operands.append(None)
        elif name in function.arrays:
            operands.append(
                tuple([Symbol.of(0 if g is None else g) for g in x]) if kind.several else Symbol.of(x)
            )
        elif name != "out":
            operands.append(x if isinstance(x, Symbol) else kind.convert(name, x))
    results = function.formula(*operands)
    return results if isinstance(results, tuple) else (results,)


def call_on_symbols(function: Function, arguments: dict[str, Any]) -> Any:
    if function.formula is None or arguments["out"] is not None:
        used = function.name if function.formula is None else "out="
        raise TypeError(f"a formula works on one element, so it cannot use {used}")
    results = apply_formula(function, arguments)
    return results if len(results) > 1 else results[0]


register_foreign(lambda cls: cls is Symbol, call_on_symbols)
