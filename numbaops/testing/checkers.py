"""Check a kernel against its reference, and a backward against finite differences."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compiler.halves import is_float
from .._dispatch.dtypes import common_dtype
from .._dispatch.transfer import to_device
from .._runtime.device_array import is_on_gpu
from .calls import Key, by_key, call, call_guarded, is_floating, items_of, name_of, parameter_keys, widened
from .comparison import assert_close, coarseness, index_of, on_host, root_mean_square
from .differences import Coverage, Differences

# Relative tolerance by the item size of a gradient.
GRADIENT_TOLERANCE = {2: 5e-3, 4: 2e-4, 8: 1e-6}


def check_against(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    /,
    *args: Any,
    rtol: float | None = None,
    atol: float | None = None,
    **kwargs: Any,
) -> None:
    """Assert that ``kernel(*args, **kwargs)`` equals the reference and leaves its inputs alone.

    The reference gets host copies of the arguments, floating ones as float64. A floating result
    must have the widest dtype among the floating arguments (or `dtype`, if that is passed); any
    other result must have the reference's dtype.

    Parameters
    ----------
    kernel, reference : callable
        They return an array, None, or a tuple of those.
    rtol, atol : float, optional
        As in `assert_close`: by default they follow the dtype of each result.

    Raises
    ------
    AssertionError
        With the worst element, its index and both values.

    Examples
    --------
    >>> check_against(lambda x: x * x, np.square, np.float32([1, 2, 3]))
    """
    name = name_of(kernel)
    arguments = by_key(args, kwargs)
    with np.errstate(all="ignore"):
        expected = call(reference, widened(arguments))
    actual = call_guarded(kernel, arguments)
    assert_close(actual, expected, rtol, atol, name)

    given = [np.asarray(value).dtype for value in map(on_host, arguments.values()) if is_floating(value)]
    sizes = {dtype.itemsize for dtype in given}
    if kwargs.get("dtype") is not None:
        sizes = {np.dtype(kwargs["dtype"]).itemsize}
    for got, want in zip(items_of(actual), items_of(expected)):
        if got is None or isinstance(got, tuple | list):
            continue
        dtype, wanted = np.asarray(on_host(got)).dtype, np.asarray(want).dtype
        if is_float(dtype) and is_float(wanted):
            if not sizes or dtype.itemsize == max(sizes):
                continue
            wanted = np.dtype(f"f{max(sizes)}")
        if dtype.newbyteorder("=") != wanted.newbyteorder("="):
            raise AssertionError(f"{name}: got dtype {dtype}, expected {wanted}")


def check_backward(
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    /,
    *args: Any,
    wrt: Key | Sequence[Key] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    check_seed: int = 0,
    **kwargs: Any,
) -> None:
    """Assert that ``backward(grad, *args, **kwargs)`` gives the gradients of `forward`.

    `forward` is differenced centrally, on float64 host copies. `backward` gets the arguments as
    they are and a random `grad`, which is a tuple for several results, with None for integer ones.
    A small input is checked element by element. A large one is checked at sampled elements and
    along random directions, and a direction that disagrees is bisected down to one element.

    At a kink, any value between the one-sided differences passes. An element is not judged where
    `forward` jumps or leaves its domain within a relative step of 1e-7.

    Parameters
    ----------
    forward, backward : callable
        `backward` returns one gradient or a tuple, with None for absent inputs. Each has the shape
        and dtype of its input, or the promoted dtype of all inputs.
    wrt : name or position, or a sequence of them, optional
        The input of each gradient. By default the floating arrays in order, as many as there are
        gradients.
    rtol : float, optional
        By default 5e-3, 2e-4 or 1e-6 for a float16, float32 or float64 gradient, and 4e-2 for bfloat16.
    atol : float, optional
        By default `rtol` times the gradient's root mean square, plus the rounding error of `grad`.
    check_seed : int
        Seeds `grad` and the sampling. Every other keyword, `seed` included, goes to both functions.

    Raises
    ------
    AssertionError
        With the input, the worst element found, its index and both values.

    Warns
    -----
    UserWarning
        If no element of an input could be judged, so that any gradient would have passed.

    Examples
    --------
    >>> check_backward(np.sin, lambda grad, x: grad * np.cos(x), np.linspace(-3, 3, 1000))
    """
    coverage = judge_backward(forward, backward, by_key(args, kwargs), wrt, rtol, atol, check_seed)
    for label, (judged, examined) in coverage.items():
        if examined and not judged:
            warnings.warn(
                f"{name_of(backward)}: the gradient of {label} was not checked, because the forward jumps "
                f"or leaves its domain at each of the {examined} elements examined",
                stacklevel=2,
            )


def judge_backward(
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    arguments: dict[Key, Any],
    wrt: Key | Sequence[Key] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
) -> dict[Key, Coverage]:
    """Assert what `check_backward` does, and return how much of each input could be judged, by name."""
    # A child stream, so that `grad` is unrelated to inputs that were drawn from the same seed.
    rng = np.random.default_rng(seed).spawn(1)[0]
    wide = widened(arguments)
    dtype = common_dtype([np.asarray(x).dtype for x in map(on_host, arguments.values()) if is_floating(x)])
    on_device = any(is_on_gpu(value) for value in arguments.values())

    with np.errstate(all="ignore"):
        result = call_guarded(forward, wide)
    y = _flattened(result)
    upstream = (rng.uniform(0.5, 1.5, y.size) * rng.choice((-1, 1), y.size)).astype(dtype).astype(np.float64)

    def gradients_for(flat: np.ndarray) -> Sequence[Any]:
        grad = _shaped_like(result, flat.astype(dtype), on_device)
        return [on_host(item) for item in items_of(call_guarded(backward, arguments, grad))]

    def check_input(position: int, key: Key, name: str) -> Coverage:
        x, gradient = np.asarray(wide[key], np.float64), np.asarray(gradients[position])
        given = np.asarray(on_host(arguments[key])).dtype
        if gradient.shape != x.shape:
            raise AssertionError(f"{name}: got shape {gradient.shape}, expected {x.shape}")
        if not is_float(gradient.dtype) or gradient.itemsize not in (given.itemsize, dtype.itemsize):
            raise AssertionError(f"{name}: got dtype {gradient.dtype}, expected {given}")
        if x.size and y.size and np.isnan(y).all():
            raise AssertionError(f"{name}: cannot be checked, because the forward gives only NaN")

        precision = min(gradient.itemsize, dtype.itemsize)
        relative = GRADIENT_TOLERANCE[precision] * coarseness(gradient.dtype) if rtol is None else rtol
        # A gradient that cancels to zero keeps the rounding error of the upstream values that reach it.
        rounding = 64 * float(np.finfo(f"f{max(precision, 4)}").eps) * min(1.0, y.size / max(x.size, 1))
        rounding += float(np.finfo(f"f{precision}").smallest_subnormal)
        absolute = relative * root_mean_square(gradient) + rounding if atol is None else atol

        def function(flat: np.ndarray) -> np.ndarray:
            moved = flat.reshape(x.shape) if isinstance(wide[key], np.ndarray) or x.ndim else float(flat[0])
            return _flattened(call(forward, {**wide, key: moved}))

        with np.errstate(all="ignore"):
            differences = Differences(function, x.ravel(), y, relative, absolute)
            fault = differences.find_fault(
                _flattened(gradient), upstream, lambda flat: _flattened(gradients_for(flat)[position]), rng
            )
        if fault is not None:
            raise AssertionError(
                f"{name} differs from finite differences (rtol={relative:.3g}, atol={absolute:.3g}); "
                f"worst at {index_of(fault[0], x.shape)}: got {fault[1].claimed!r}, "
                f"expected {fault[1].central!r}"
            )
        return differences.coverage

    gradients = gradients_for(upstream)
    keys = parameter_keys(forward, arguments)
    labels = {key: label for label, key in keys.items()}
    inputs = _default_inputs(keys, wide, gradients) if wrt is None else _named_inputs(keys, wrt)
    if len(inputs) != len(gradients):
        raise AssertionError(f"{name_of(backward)}: got {len(gradients)} gradients for {len(inputs)} inputs")
    coverage: dict[Key, Coverage] = {}
    for position, key in enumerate(inputs):
        label = labels.get(key, key)
        name = f"{name_of(backward)}: the gradient of {label}"
        if arguments.get(key) is None:
            if gradients[position] is not None:
                raise AssertionError(f"{name} should be None, since that input is absent")
        elif gradients[position] is None:
            if isinstance(wide[key], np.ndarray) and wide[key].dtype.kind in "biu":  # such as a mask
                continue
            raise AssertionError(f"{name} is missing")
        else:
            coverage[label] = check_input(position, key, name)
    return coverage


def _flattened(result: Any) -> np.ndarray:
    """Return the floating results as one float64 vector."""
    arrays = [np.asarray(on_host(item)) for item in items_of(result)]
    return np.concatenate([np.empty(0), *(array.ravel() for array in arrays if is_floating(array))])


def _shaped_like(result: Any, flat: np.ndarray, on_device: bool) -> Any:
    """Undo `_flattened`, with None for the results that are not floating."""
    parts: list[Any] = []
    for item in items_of(result):
        array, part = np.asarray(on_host(item)), None
        if is_floating(array):
            part, flat = flat[: array.size].reshape(array.shape), flat[array.size :]
            if on_device:
                part = to_device(part)
        parts.append(part)
    return tuple(parts) if isinstance(result, tuple | list) else parts[0]


def _named_inputs(keys: dict[str, Key], wrt: Key | Sequence[Key]) -> list[Key]:
    lookup: dict[Key, Key] = dict([*keys.items(), *enumerate(keys.values())])
    wanted = [wrt] if isinstance(wrt, int | str) else list(wrt)
    for item in wanted:
        if item not in lookup:
            raise ValueError(f"check_backward: wrt holds {item!r}, but the arguments are {', '.join(keys)}")
    return [lookup[item] for item in wanted]


def _default_inputs(keys: dict[str, Key], arguments: dict[Key, Any], gradients: Sequence[Any]) -> list[Key]:
    """Pair the gradients with the floating arrays in order, and each None with an absent input."""
    # Python floats count only when arrays are too few, as in add(x, 2.0): most of them are options.
    too_few = sum(map(is_floating, arguments.values())) < sum(item is not None for item in gradients)

    def is_input(value: Any) -> bool:
        return is_floating(value) or (too_few and isinstance(value, float))

    remaining = iter(keys.values())
    inputs = []
    for gradient in gradients:
        for key in remaining:
            if is_input(arguments.get(key)) or (gradient is None and arguments.get(key) is None):
                inputs.append(key)
                break
    return inputs
