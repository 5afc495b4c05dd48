"""Filling the compile cache ahead of time.

An op's docstring example says what its arguments look like. Compiling its front for those types,
as a user's ``@njit`` function would, compiles every kernel that any size of input can reach.
"""

import doctest
import itertools
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any

import numba
import numpy as np
from numba import types

import numbaops

from ._dispatch import from_compiled
from ._dispatch.kinds import ArrayKind
from ._dispatch.records import OPS, Op

_BAR = 30


def precompile(names: list[str], dtypes: list[str]) -> None:
    """Compile these ops and their backwards, with one process for each thread, and show progress."""
    jobs = list(itertools.product(names, dtypes))
    workers = min(numbaops.get_num_threads(), len(jobs))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for done, job in enumerate(as_completed(pool.submit(compile_op, *job) for job in jobs), 1):
            bar = "#" * (_BAR * done // len(jobs))
            print(
                f"\r[{bar:<{_BAR}}] {done}/{len(jobs)} {job.result():<34}",
                end="",
                file=sys.stderr,
                flush=True,
            )
    print(file=sys.stderr)


def compile_op(name: str, dtype: str) -> str:
    record = OPS[getattr(numbaops, name)]
    for arguments in _variants(record, _example(record), np.dtype(dtype)):
        given = {key: _type(record.forward.kinds[key], value) for key, value in arguments.items()}
        returned = _compile(record.forward, given)
        if record.saving:
            _compile(record.saving, given)
        if record.backward:
            _compile(record.backward, {"grad": _gradient_type(returned), **given})
    return name


def _example(record: Op) -> dict[str, Any]:
    """The arguments of the first call in the op's docstring."""
    calls = []
    public = record.forward.public

    class Found(Exception):
        pass

    def spy(*args: Any, **keywords: Any) -> None:
        calls.append(dict(zip(record.forward.kinds, args), **keywords))
        raise Found

    scope = {**vars(numbaops), "np": np, "numbaops": numbaops, record.name: spy}
    try:
        for example in doctest.DocTestParser().get_examples(public.__doc__ or ""):
            exec(example.source, scope)
    except Found:
        return calls[0]
    raise LookupError(f"the docstring of {record.name} has no example that calls it")


def _variants(record: Op, example: dict[str, Any], dtype: Any) -> Iterator[dict[str, Any]]:
    """The example in `dtype`, with its optional arrays and without them."""
    arguments = dict(example)
    for key, kind in record.forward.arrays.items():
        if example.get(key) is not None:
            array = np.array(
                example[key][0]
                if getattr(kind, "listed", False) and isinstance(example[key], list)
                else example[key]
            )
            arguments[key] = (
                array.astype(dtype) if kind.holds == "floats" or array.dtype.kind == "f" else array
            )
    if "dtype" in record.forward.kinds:
        arguments["dtype"] = dtype
    yield arguments
    optional = [key for key in arguments if getattr(record.forward.arrays.get(key), "optional", False)]
    if optional:
        yield {**arguments, **dict.fromkeys(optional)}


def _type(kind: Any, value: Any) -> Any:
    if isinstance(kind, ArrayKind) or value is None:
        return numba.typeof(value)
    return types.Omitted(tuple(value) if isinstance(value, list) else value)  # a compile-time constant


def _gradient_type(returned: Any) -> Any:
    if isinstance(returned, types.BaseTuple):
        return types.Tuple([_gradient_type(item) for item in returned])
    return returned if isinstance(getattr(returned, "dtype", returned), types.Float) else types.none


def _compile(function: Any, given: dict[str, Any]) -> Any:
    listed = (given.get(key) or types.Omitted(p.default) for key, p in function.parameters.items())
    resolved = from_compiled.resolve(function, *listed)
    assert resolved is not None
    return resolved[0]
