"""A quick way to see that a call has the same key as an earlier one.

Building and hashing a key takes longer than a small program runs. So the arguments of the earlier call are
written as straight-line code, which unpacks the same containers and compares each leaf.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Matcher = Callable[[tuple[Any, ...]], list[Any] | None]
"""Gives the run-time values in positional arguments, as `trees.flatten` does, or None if it is not sure."""

MOST_PARTS = 2048


def never(args: tuple[Any, ...]) -> None:
    return None


def matcher_for(args: tuple[Any, ...]) -> Matcher:
    """It is `never` unless `args` hold only NumPy's arrays, Python's own containers and its simple values."""
    scope: dict[str, Any] = {"ndarray": np.ndarray}
    pending: list[tuple[str, Any]] = [("x0", args)]
    lines, leaves, count = [], [], 1

    def constant(value: Any) -> str:
        scope[name := f"c{len(scope)}"] = value
        return name

    while pending:
        name, x = pending.pop()
        cls, parts = type(x), ()
        if cls is np.ndarray:
            differs = f"{name}.shape != {x.shape} or {name}.dtype is not {constant(x.dtype)}"
        elif cls in (list, tuple):
            differs, parts = f"len({name}) != {len(x)}", x
        elif cls is dict and all(type(key) is str for key in x):
            differs, parts = f"[*{name}] != {constant([*x])}", x.values()
        elif cls is float or (cls is int and -(2**63) <= x < 2**63):
            differs = "False" if cls is float else f"not {-(2**63)} <= {name} < {2**63}"
        elif x is None or cls in (bool, str):
            differs = f"{name} != {constant(x)}"
        else:
            return never
        lines.append(f"if type({name}) is not {constant(cls)} or {differs}: return None")
        leaves += [name] * (cls in (np.ndarray, float, int))
        names = [f"x{count + k}" for k in range(len(parts))]
        lines.append(f"[{', '.join(names)}] = {name}{'.values()' * (cls is dict)}" * bool(names))
        pending += reversed(list(zip(names, parts)))
        if (count := count + len(names)) > MOST_PARTS:
            return never
    source = "\n    ".join(["def match(x0):", *lines, f"return [{', '.join(leaves)}]"])
    exec(compile(source, "<numbaops matcher>", "exec"), scope)
    return scope.pop("match")
