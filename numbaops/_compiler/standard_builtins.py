"""Compiling while ``torch.export`` has replaced some of Python's functions, which Numba knows by identity."""

import builtins
import contextlib
import math
from collections.abc import Iterator

_STANDARD = (builtins, "max", max), (builtins, "min", min), (math, "pow", math.pow)


@contextlib.contextmanager
def standard_builtins() -> Iterator[None]:
    """Put Python's own ``max``, ``min`` and ``math.pow`` back for a while."""
    with contextlib.ExitStack() as stack:
        for module, name, standard in _STANDARD:
            if (found := getattr(module, name)) is not standard:
                stack.callback(setattr, module, name, found)
                setattr(module, name, standard)
        yield
