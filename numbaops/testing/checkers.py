"""Check a kernel against its reference, and a backward against finite differences."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .comparison import assert_close, index_of, on_host, root_mean_square
from .differences import Differences

# Relative tolerance by the item size of a gradient.
GRADIENT_TOLERANCE = {2: 5e-3, 4: 2e-4, 8: 1e-6}

Key = int | str  # where an argument is in a call: its position or its keyword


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
    name = _name(kernel)
    arguments = _arguments(args, kwargs)
    with np.errstate(all="ignore"):
        expected = _call(reference, _widened(arguments))
    actual = _call_guarded(kernel, arguments)
    assert_close(actual, expected, rtol, atol, name)

    given = [np.asarray(value).dtype for value in map(on_host, arguments.values()) if _is_floating(value)]
    sizes = {dtype.itemsize for dtype in given}
    if kwargs.get("dtype") is not None:
        sizes = {np.dtype(kwargs["dtype"]).itemsize}
    for got, want in zip(_items(actual), _items(expected)):
        if got is None or isinstance(got, tuple | list):
            continue
        dtype, wanted = np.asarray(on_host(got)).dtype, np.asarray(want).dtype
        if dtype.kind == wanted.kind == "f":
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
        By default 5e-3, 2e-4 or 1e-6 for a float16, float32 or float64 gradient.
    atol : float, optional
        By default `rtol` times the gradient's root mean square, plus the rounding error of `grad`.
    check_seed : int
        Seeds `grad` and the sampling. Every other keyword, `seed` included, goes to both functions.

    Raises
    ------
    AssertionError
        With the input, the worst element found, its index and both values.

    Examples
    --------
    >>> check_backward(np.sin, lambda grad, x: grad * np.cos(x), np.linspace(-3, 3, 1000))
    """
    # A child stream, so that `grad` is unrelated to inputs that were drawn from the same seed.
    rng = np.random.default_rng(check_seed).spawn(1)[0]
    arguments = _arguments(args, kwargs)
    wide = _widened(arguments)
    sizes = [np.asarray(value).itemsize for value in map(on_host, arguments.values()) if _is_floating(value)]
    dtype = np.dtype(f"f{max(sizes, default=8)}")
    on_device = any(hasattr(value, "__cuda_array_interface__") for value in arguments.values())

    with np.errstate(all="ignore"):
        result = _call_guarded(forward, wide)
    y = _flattened(result)
    upstream = (rng.uniform(0.5, 1.5, y.size) * rng.choice((-1, 1), y.size)).astype(dtype).astype(np.float64)

    def gradients_for(flat: np.ndarray) -> Sequence[Any]:
        grad = _shaped_like(result, flat.astype(dtype), on_device)
        return [on_host(item) for item in _items(_call_guarded(backward, arguments, grad))]

    def check_input(position: int, key: Key, name: str) -> None:
        x, gradient = np.asarray(wide[key], np.float64), np.asarray(gradients[position])
        given = np.asarray(on_host(arguments[key])).dtype
        if gradient.shape != x.shape:
            raise AssertionError(f"{name}: got shape {gradient.shape}, expected {x.shape}")
        if gradient.dtype.kind != "f" or gradient.itemsize not in (given.itemsize, dtype.itemsize):
            raise AssertionError(f"{name}: got dtype {gradient.dtype}, expected {given}")
        if x.size and y.size and np.isnan(y).all():
            raise AssertionError(f"{name}: cannot be checked, because the forward gives only NaN")

        precision = min(gradient.itemsize, dtype.itemsize)
        relative = GRADIENT_TOLERANCE[precision] if rtol is None else rtol
        # A gradient that cancels to zero keeps the rounding error of the upstream values that reach it.
        rounding = 64 * float(np.finfo(f"f{max(precision, 4)}").eps) * min(1.0, y.size / max(x.size, 1))
        rounding += float(np.finfo(f"f{precision}").smallest_subnormal)
        absolute = relative * root_mean_square(gradient) + rounding if atol is None else atol

        def function(flat: np.ndarray) -> np.ndarray:
            moved = flat.reshape(x.shape) if isinstance(wide[key], np.ndarray) or x.ndim else float(flat[0])
            return _flattened(_call(forward, {**wide, key: moved}))

        with np.errstate(all="ignore"):
            fault = Differences(function, x.ravel(), y, relative, absolute).find_fault(
                _flattened(gradient), upstream, lambda flat: _flattened(gradients_for(flat)[position]), rng
            )
        if fault is not None:
            raise AssertionError(
                f"{name} differs from finite differences (rtol={relative:.3g}, atol={absolute:.3g}); "
                f"worst at {index_of(fault[0], x.shape)}: got {fault[1].claimed!r}, "
                f"expected {fault[1].central!r}"
            )

    gradients = gradients_for(upstream)
    keys = _parameters(forward, arguments)
    labels = {key: label for label, key in keys.items()}
    inputs = _default_inputs(keys, wide, gradients) if wrt is None else _named_inputs(keys, wrt)
    if len(inputs) != len(gradients):
        raise AssertionError(f"{_name(backward)}: got {len(gradients)} gradients for {len(inputs)} inputs")
    for position, key in enumerate(inputs):
        name = f"{_name(backward)}: the gradient of {labels.get(key, key)}"
        if arguments.get(key) is None:
            if gradients[position] is not None:
                raise AssertionError(f"{name} should be None, since that input is absent")
        elif gradients[position] is None:
            raise AssertionError(f"{name} is missing")
        else:
            check_input(position, key, name)


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", repr(function))


def _items(result: Any) -> Sequence[Any]:
    return result if isinstance(result, tuple | list) else (result,)


def _is_floating(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f"


def _arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[Key, Any]:
    return dict([*enumerate(args), *kwargs.items()])


def _copied(value: Any, widen: bool) -> Any:
    value = on_host(value)
    if type(value) in (list, tuple):
        return type(value)(_copied(item, widen) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        copy = np.array(value, np.float64 if widen and _is_floating(value) else None, order="C")
        return copy if isinstance(value, np.ndarray) else copy[()]
    return value


def _widened(arguments: dict[Key, Any]) -> dict[Key, Any]:
    return {key: _copied(value, widen=True) for key, value in arguments.items()}


def _call(function: Callable[..., Any], arguments: dict[Key, Any], *first: Any) -> Any:
    args = [value for key, value in arguments.items() if isinstance(key, int)]
    return function(*first, *args, **{key: value for key, value in arguments.items() if isinstance(key, str)})


def _call_guarded(function: Callable[..., Any], arguments: dict[Key, Any], *grad: Any) -> Any:
    """Call the function, and assert that it modifies no array other than `out`."""
    watched = [(f"argument {key!r}", value) for key, value in arguments.items() if key != "out"]
    watched += [("grad", value) for value in grad]
    arrays = [(label, item, _copied(item, widen=False)) for label, value in watched for item in _items(value)]
    result = _call(function, arguments, *grad)
    for label, array, before in arrays:
        if isinstance(before, np.ndarray) and on_host(array).tobytes() != before.tobytes():
            assert_close(array, before, 0.0, 0.0, f"{_name(function)} modified its {label}")
    return result


def _flattened(result: Any) -> np.ndarray:
    """Return the floating results as one float64 vector."""
    arrays = [np.asarray(on_host(item)) for item in _items(result)]
    return np.concatenate([np.empty(0), *(array.ravel() for array in arrays if _is_floating(array))])


def _shaped_like(result: Any, flat: np.ndarray, on_device: bool) -> Any:
    """Undo `_flattened`, with None for the results that are not floating."""
    import numbaops

    parts: list[Any] = []
    for item in _items(result):
        array, part = np.asarray(on_host(item)), None
        if _is_floating(array):
            part, flat = flat[: array.size].reshape(array.shape), flat[array.size :]
            if on_device:
                part = getattr(numbaops, "to_device")(part)  # noqa: B009
        parts.append(part)
    return tuple(parts) if isinstance(result, tuple | list) else parts[0]


def _parameters(function: Callable[..., Any], arguments: dict[Key, Any]) -> dict[str, Key]:
    """Map the name of each parameter, in order, to its key in the call, whether or not it was passed."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    keys: dict[str, Key] = {name: i if i in arguments else name for i, name in enumerate(named)}
    for key in arguments:
        if key not in keys.values():
            keys[key if isinstance(key, str) else f"argument {key}"] = key
    return keys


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
    too_few = sum(map(_is_floating, arguments.values())) < sum(item is not None for item in gradients)

    def is_input(value: Any) -> bool:
        return _is_floating(value) or (too_few and isinstance(value, float))

    remaining = iter(keys.values())
    inputs = []
    for gradient in gradients:
        for key in remaining:
            if is_input(arguments.get(key)) or (gradient is None and arguments.get(key) is None):
                inputs.append(key)
                break
    return inputs
