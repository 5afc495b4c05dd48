"""What `jit` costs: a call, the first result, a user's compiled loop and memory. Also a loop of sines."""

import importlib
import math
import os
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .bench_growth import peak_bytes
from .calls import available_libraries, in_new_process, leaves
from .dialects import Jax, Ours
from .jitted import program
from .lazy import jax, jnp, nb
from .models import dense
from .rows import all_rows

Cost = dict[str, Any]
Timed = tuple[float, Any]
"""Seconds, and the result that was computed in them."""

NODES = 300, 3000
STATES = "cold", "cached"


def _cost(name: str, ours: float, other: str, theirs: float | None, unit: str = "seconds") -> Cost:
    return {"name": name, "unit": unit, "ours": ours, "other": other, "theirs": theirs}


def _compared(name: str, other: str, ours: list[Timed], theirs: list[Timed]) -> Cost:
    """The median time of each side, if they computed the same."""
    for (_, a), (_, b) in zip(ours, theirs):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-5, equal_nan=False, err_msg=name)
    medians = [statistics.median(seconds for seconds, _ in side) if side else None for side in (ours, theirs)]
    return _cost(name, medians[0], other, medians[1])


def _in_turns(sides: list[Callable[[], Timed]], rounds: int) -> list[list[Timed]]:
    """Run the sides in turn, each time in a new process. A side that is absent gets no times."""
    turns = [[in_new_process(side) for side in sides] for _ in range(rounds)]
    return [[turn[k] for turn in turns if k < len(turn)] for k in range(2)]


def _with_cache(folder: str, side: Callable[[], Timed]) -> Timed:
    os.environ["NUMBA_CACHE_DIR"] = os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    return side()


def _cold_and_cached(name: str, other: str, sides: list[Callable[[], Timed]], rounds: int) -> Iterator[Cost]:
    """Each side starts with an empty cache on disk, once, and then with what that run left."""
    with tempfile.TemporaryDirectory() as root:
        sides = [partial(_with_cache, os.path.join(root, str(k)), side) for k, side in enumerate(sides)]
        for state, count in zip(STATES, (1, rounds)):
            yield _compared(f"{name}, {state}", other, *_in_turns(sides, count))


def _steady(call: Callable[[], Any], number: int) -> Timed:
    result = np.array(call())
    return statistics.median(timeit.repeat(call, number=number, repeat=15)) / number, result


def small_call(library: str) -> Timed:
    x = np.linspace(-1, 1, 8, dtype=np.float32)
    if library == "jax":
        function, x = jax.jit(jax.nn.sigmoid), jnp.array(x)
        return _steady(lambda: function(x).block_until_ready(), 1000)
    function = nb.jit(nb.sigmoid)
    return _steady(lambda: function(x), 1000)


def first_result(library: str, nodes: int) -> Timed:
    """Time a chain of `nodes` calls of ops, from `jit` to its result."""
    rng = np.random.default_rng(0)
    inputs = [*dense(32, 32)(rng), rng.standard_normal((16, 32), np.float32)]
    inputs[0] /= 4  # so that the chain contracts, and rounding errors do not grow
    module, ops = importlib.import_module(library), Jax if library == "jax" else Ours
    if library == "jax":
        inputs = jax.block_until_ready(jax.device_put(inputs))

    def chain(weight: Any, bias: Any, x: Any) -> Any:
        h = x
        for _ in range(nodes // 3):
            h = ops.tanh(ops.linear(h, weight, bias)) + x
        return h

    start = time.perf_counter()
    result = np.asarray(module.jit(chain)(*inputs))
    return time.perf_counter() - start, result


def training_loop(is_hand_chained: bool) -> Timed:
    """Time a user's ``@njit`` loop of three Adam steps on a 4-64-64-2 network, with all that it compiles."""
    import numba

    import numbaops as nb  # Numba needs the module itself

    rng = np.random.default_rng(0)
    params = tuple(leaves([dense(n, m)(rng) for n, m in pairwise((4, 64, 64, 2))]))
    m, v = (tuple(map(np.zeros_like, params)) for _ in range(2))
    inputs = params, m, v, rng.standard_normal((32, 4), np.float32), rng.integers(0, 2, 32)

    def loss_of(params: Any, x: Any, target: Any) -> Any:
        w1, b1, w2, b2, w3, b3 = params
        hidden = nb.tanh(nb.linear(nb.tanh(nb.linear(x, w1, b1)), w2, b2))
        return nb.cross_entropy(nb.linear(hidden, w3, b3), target)

    def taped(params: Any, m: Any, v: Any, x: Any, target: Any, step: int) -> Any:
        loss, grads = nb.value_and_grad(loss_of)(params, x, target)
        nb.adam_step(params, grads, m, v, step)
        return loss

    def hand_chained(params: Any, m: Any, v: Any, x: Any, target: Any, step: int) -> Any:
        w1, b1, w2, b2, w3, b3 = params
        z1 = nb.linear(x, w1, b1)
        h1 = nb.tanh(z1)
        z2 = nb.linear(h1, w2, b2)
        h2 = nb.tanh(z2)
        logits = nb.linear(h2, w3, b3)
        loss = nb.cross_entropy(logits, target)
        grad, dw3, db3 = nb.linear_backward(nb.cross_entropy_backward(1.0, logits, target), h2, w3, b3)
        grad, dw2, db2 = nb.linear_backward(nb.tanh_backward(grad, z2), h1, w2, b2)
        _, dw1, db1 = nb.linear_backward(nb.tanh_backward(grad, z1), x, w1, b1)
        nb.adam_step(w1, dw1, m[0], v[0], step)
        nb.adam_step(b1, db1, m[1], v[1], step)
        nb.adam_step(w2, dw2, m[2], v[2], step)
        nb.adam_step(b2, db2, m[3], v[3], step)
        nb.adam_step(w3, dw3, m[4], v[4], step)
        nb.adam_step(b3, db3, m[5], v[5], step)
        return loss

    start = time.perf_counter()
    train = numba.njit(hand_chained) if is_hand_chained else nb.jit(taped).compile(*inputs, 1)

    @numba.njit
    def loop(params: Any, m: Any, v: Any, x: Any, target: Any) -> float:
        total = 0.0
        for step in range(1, 4):
            total += train(params, m, v, x, target, step)
        return total

    total = loop(*inputs)
    return time.perf_counter() - start, total


def scalar_loops(name: str, rounds: int) -> list[Cost]:
    """Time a value in a user's loop over `numbaops.scalar`, in our op, and in a loop over `math`."""
    import numba

    from numbaops import scalar

    def loop_over(function: Any) -> Callable[[], Any]:
        @numba.njit
        def loop(x: Any, out: Any) -> Any:
            for i in range(x.size):
                out[i] = function(x[i])
            return out

        return partial(loop, x, out)

    nb.set_num_threads(1)
    x = np.random.default_rng(0).standard_normal(2**15, np.float32)
    out = np.empty_like(x)
    calls = (
        loop_over(getattr(scalar, name)),
        partial(getattr(nb, name), x, out=out),
        loop_over(getattr(math, name)),
    )
    turns = [[_steady(call, 10) for call in calls] for _ in range(rounds)]
    loop, *others = ([(seconds / x.size, y) for seconds, y in side] for side in zip(*turns))
    title = f"a value of `scalar.{name}` in an `@njit` loop"
    return [
        _compared(f"{title}, against {short}", other, loop, side)
        for short, other, side in zip(("the op", "`math`"), (f"`nb.{name}`", f"`math.{name}`"), others)
    ]


def peaks(name: str) -> tuple[int, int]:
    """Return the peak memory of one call of a program, and that of its function without `jit`."""
    jitted, arguments = program(name)
    return peak_bytes(partial(jitted, *arguments)), peak_bytes(partial(jitted.__wrapped__, *arguments))


def measure(rounds: int, is_wanted: Callable[[str], bool]) -> Iterator[Cost]:
    """Yield the costs whose name `is_wanted`. Peak memory needs Linux and glibc."""

    def starts(name: str) -> bool:
        if wanted := is_wanted(name):
            print(name, file=sys.stderr, flush=True)
        return wanted

    libraries = ["numbaops", *{"jax"} & set(available_libraries())]
    if starts(name := "a call of a jitted `sigmoid` of 8 values"):
        yield _compared(name, "JAX", *_in_turns([partial(small_call, each) for each in libraries], rounds))
    for nodes in NODES:
        if starts(name := f"`jit` to the first result, {nodes} nodes"):
            sides = [partial(first_result, each, nodes) for each in libraries]
            yield from _cold_and_cached(name, "JAX", sides, min(rounds, 3))
    if starts(name := "compiling an `@njit` loop around a compiled step"):
        sides = [partial(training_loop, is_hand_chained) for is_hand_chained in (False, True)]
        yield from _cold_and_cached(name, "the hand-chained loop", sides, min(rounds, 3))
    for function in "sin", "cos":
        if starts(f"a value of `scalar.{function}`"):
            yield from in_new_process(scalar_loops, function, rounds)
    for row in all_rows().values():
        if row.group == "programs" and starts(name := f"peak memory: {row.name}"):
            jitted, plain = in_new_process(peaks, row.name)
            yield _cost(name, jitted, "without `jit`", plain, "bytes")
