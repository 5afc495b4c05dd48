"""Turn a row into the call that one library makes, for the runner and for asv."""

import importlib.util
import inspect
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from .lazy import jax, jnp, nb, torch
from .rows import LIBRARIES, Op, Row, UserOp

Call = Callable[[], Any]
Convert = Callable[[np.ndarray], Any]


def package_of(library: str) -> str:
    """Return the name of the package that a library's calls need."""
    return library.removesuffix("_compile")


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    """Return ``function(*args)``, from a process that has imported and compiled nothing."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *args).result()


def available_libraries() -> list[str]:
    """Return the installed libraries, narrowed by the comma-separated ``NUMBAOPS_BENCH_LIBRARIES``."""
    wanted = os.environ.get("NUMBAOPS_BENCH_LIBRARIES", "").replace(",", " ").split() or LIBRARIES
    if unknown := set(wanted) - set(LIBRARIES):
        raise ValueError(f"NUMBAOPS_BENCH_LIBRARIES holds {sorted(unknown)}; choose from {LIBRARIES}")
    return [
        name
        for name in LIBRARIES
        if name in wanted and (name == "numbaops" or importlib.util.find_spec(package_of(name)))
    ]


def leaves(tree: Any) -> list[Any]:
    """Flatten nested tuples and lists, dropping None."""
    if isinstance(tree, tuple | list):
        return [leaf for item in tree for leaf in leaves(item)]
    return [] if tree is None else [tree]


def call_of(spelled: Op, inputs: list[Any]) -> tuple[Any, list[Any], dict[str, Any]]:
    """Return one of our ops, and its arguments by position and by name."""
    function, args, kwargs = getattr(nb, spelled.name), [*inputs, *spelled.args], dict(spelled.kwargs)
    for position, name in enumerate(inspect.signature(function).parameters):
        if name in kwargs and position < len(args):  # an option that stands between two arrays
            args.insert(position, kwargs.pop(name))
    return function, args, kwargs


def prepare(row: Row, library: str, placed: Convert | None = None) -> Call:
    """Make and convert the inputs, and return the call to time. `placed` takes an array to a GPU."""
    rng = np.random.default_rng(0)
    inputs = [make(rng) for make in row.inputs]
    floating = [i for i, x in enumerate(inputs) if np.asarray(leaves(x)[0]).dtype.kind == "f"]
    wrt = tuple(floating if row.wrt is None else row.wrt)
    is_torch = package_of(library) == "torch"
    convert = placed or (torch.from_numpy if is_torch else jnp.array if library == "jax" else np.asarray)
    inputs = map_arrays(inputs, convert)
    function, kwargs = getattr(row, library), {}
    if isinstance(function, UserOp):
        function = nb.elementwise(function.formula)
    elif isinstance(function, Op):
        function, inputs, kwargs = call_of(function, inputs)

    if row.mode == "step":
        return function(*inputs)
    if row.mode == "forward":
        return _jitted(function, *inputs) if library == "jax" else partial(function, *inputs, **kwargs)
    if is_torch:
        return _torch_both_ways(function, inputs, wrt, convert)
    if library == "jax":
        return _jax_both_ways(function, inputs, wrt)
    vjp = (
        partial(nb.vjp, function, *inputs, **kwargs) if library == "numbaops" else partial(function, *inputs)
    )
    grad = map_arrays(_upstream(vjp()[0]), convert)

    def call() -> Any:
        result, pullback = vjp()
        return result, pullback(grad)

    return call


def full_beside(x: Any, value: float = 0.0, shape: tuple[int, ...] | None = None) -> Any:
    """Return `numpy.full_like`, on the device of `x`."""
    host = np.full(x.shape if shape is None else shape, value, x.dtype)
    return host if isinstance(x, np.ndarray) else nb.to_device(host)


def flat_model(initial: list[Any]) -> tuple[list[Any], list[Any], tuple[Any, ...]]:
    """Return views for the parameters and their gradients, and the four arrays that `adam_step` takes."""
    (flat, params), (flat_grad, grads) = (
        nb.flat_views([x.shape for x in initial], initial[0].dtype, initial[0]) for _ in range(2)
    )
    for param, array in zip(params, initial):
        nb.multiply(array, 1.0, out=param)
    return params, grads, (flat, flat_grad, full_beside(flat), full_beside(flat))


def jax_step(update: Callable[..., Any], state: Any, *constants: Any) -> Call:
    """Return a step that runs ``state, result = update(state, *constants)`` on donated buffers."""
    jitted = jax.jit(update, donate_argnums=0)

    def step() -> Any:
        nonlocal state
        state, result = jax.block_until_ready(jitted(state, *constants))
        return state[0], result

    return step


def asv_suite(rows: Sequence[Row]) -> type:
    """Return the asv benchmark of these rows, with the row and the library as parameters."""
    by_name = {row.name: row for row in rows}
    libraries = [name for name in available_libraries() if any(getattr(row, name) for row in rows)]

    class Suite:
        params = (list(by_name), libraries)
        param_names = ("row", "library")
        timeout = 600

        def setup(self, name: str, library: str) -> None:
            if getattr(by_name[name], library) is None:
                raise NotImplementedError  # asv's way to skip
            self.call = prepare(by_name[name], library)
            self.call()

        def time_call(self, name: str, library: str) -> None:
            self.call()

    return Suite


def map_arrays(tree: Any, convert: Convert) -> Any:
    """Convert each array in nested tuples and lists."""
    if isinstance(tree, tuple | list):
        return type(tree)(map_arrays(item, convert) for item in tree)
    return convert(tree) if isinstance(tree, np.ndarray) else tree


def _upstream(result: Any) -> Any:
    """Return the same random gradient for every library, with None for integer results."""
    rng = np.random.default_rng(1)
    grads = tuple(
        np.asarray(rng.standard_normal(tuple(y.shape)), str(y.dtype).removeprefix("torch."))
        if "float" in str(y.dtype)
        else None
        for y in leaves(result)
    )
    return grads if isinstance(result, tuple | list) else grads[0]


def _jitted(function: Callable[..., Any], *inputs: Any) -> Call:
    jitted = jax.jit(function)
    return lambda: jax.block_until_ready(jitted(*inputs))


def _torch_both_ways(
    function: Callable[..., Any], inputs: list[Any], wrt: tuple[int, ...], convert: Convert
) -> Call:
    sources = [x.requires_grad_() for x in leaves([inputs[i] for i in wrt])]
    upstream = _upstream(function(*inputs))
    grads = map_arrays(leaves(upstream), convert)
    kept = [i for i, grad in enumerate(upstream) if grad is not None] if isinstance(upstream, tuple) else None
    differentiate = torch.autograd.grad

    def call() -> Any:
        result = function(*inputs)
        return result, differentiate(result if kept is None else [result[i] for i in kept], sources, grads)

    return call


def _jax_both_ways(function: Callable[..., Any], inputs: list[Any], wrt: tuple[int, ...]) -> Call:
    def both_ways(grads: list[Any], *values: Any) -> Any:
        def forward(*sources: Any) -> Any:
            replaced = dict(zip(wrt, sources))
            result = function(*(replaced.get(i, value) for i, value in enumerate(values)))
            return [y for y in leaves(result) if "float" in str(y.dtype)], result

        _, pullback, result = jax.vjp(forward, *(values[i] for i in wrt), has_aux=True)
        return result, pullback(grads)

    grads = map_arrays(leaves(_upstream(jax.eval_shape(function, *inputs))), jnp.array)
    return _jitted(both_ways, grads, *inputs)
