"""``python -m numbaops check``: each op against its reference, on the user's own device."""

import functools
import json
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import numbaops

from . import reference
from ._compiler.nested import leaves, map_leaves
from ._dispatch.records import OPS
from .testing.checkers import judge_backward
from .testing.comparison import assert_close, on_host

EXAMPLES = Path(__file__).with_name("examples.json")
"""Small arguments for each op, which ``make generate`` takes from the tests."""


@functools.cache
def _examples() -> dict[str, dict[str, Any]]:
    return json.loads(EXAMPLES.read_text("utf-8"))


def example(name: str, dtype: str) -> dict[Any, Any]:
    def decoded(x: Any) -> Any:
        if isinstance(x, dict):
            return np.array(x["values"], dtype if x["dtype"] == "float" else x["dtype"]).reshape(x["shape"])
        return tuple(map(decoded, x)) if isinstance(x, list) else x

    return {key: decoded(x) for key, x in _examples()[name].items()}


def _with_arrays(convert: Callable[[np.ndarray], Any], tree: Any) -> Any:
    return map_leaves(lambda x: convert(x) if isinstance(x, np.ndarray) else x, tree)


def _outcome(function: Any, arguments: dict[str, Any]) -> list[Any]:
    """The results, and then the arrays as the call leaves them."""
    results = leaves(function(**arguments))
    return [on_host(x) for x in results + [x for x in leaves(arguments) if hasattr(x, "shape")]]


def check_op(name: str, dtype: str, on_gpu: bool) -> str:
    """What is wrong with the op or its backward, or ""."""
    op: Any = getattr(numbaops, name)
    record, arguments, expected = OPS[op], example(name, dtype), getattr(reference, name)
    place = numbaops.to_device if on_gpu else np.copy
    beside = {"like": place(np.zeros(1, dtype))} if on_gpu and "like" in record.forward.kinds else {}

    def backward(*args: Any, **keywords: Any) -> Any:
        args, keywords = _with_arrays(place, (args, keywords))
        return map_leaves(on_host, op.backward(*args, **keywords))

    functools.update_wrapper(backward, getattr(op, "backward", op))
    try:
        wide = _with_arrays(lambda x: x.astype(np.float64 if x.dtype.kind == "f" else x.dtype), arguments)
        found = _outcome(functools.partial(op, **beside), _with_arrays(place, arguments))
        assert_close(found, _outcome(expected, wide), name=name)
        if record.backward:
            judge_backward(expected, backward, arguments, record.gradients)
    except Exception as error:  # one op's fault must not hide another's
        return f"{name} in {dtype}: {type(error).__name__}: {error}"
    return ""


def check(names: list[str], dtypes: list[str], on_gpu: bool) -> list[str]:
    """The faults. Compiling takes most of the time, so there is a process for each thread."""
    jobs = [(name, dtype, on_gpu) for name in names for dtype in dtypes]
    workers, faults = min(numbaops.get_num_threads(), len(jobs), 8), []
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for done, fault in enumerate(pool.map(check_op, *zip(*jobs)), 1):
            faults += [fault] * bool(fault)
            print(f"\r{done}/{len(jobs)}", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    return faults
