"""The comparison of results that the checkers share."""

from typing import Any

import numpy as np

from .._compiler.halves import is_bfloat16, is_float
from .._dispatch.transfer import to_numpy
from .._runtime.device_array import is_on_gpu

# Relative tolerance by the item size of a floating result.
TOLERANCE = {2: 4e-3, 4: 2e-5, 8: 1e-10}


def coarseness(dtype: Any) -> int:
    """The factor on the tolerance for this item size: bfloat16 has three bits fewer than float16."""
    return 8 if is_bfloat16(dtype) else 1


def on_host(value: Any) -> Any:
    """Return a device array as a NumPy array, and anything else as it is."""
    return to_numpy(value) if is_on_gpu(value) else value


def index_of(flat_index: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return a position in C order as an index of plain integers."""
    return tuple(int(i) for i in np.unravel_index(flat_index, shape))


def assert_close(
    actual: Any, expected: Any, rtol: float | None = None, atol: float | None = None, name: str = "result"
) -> None:
    """Assert that ``|actual - expected| <= atol + rtol * |expected|`` in every element.

    Shapes must be equal, and NaN and infinities must be in the same places. Integers and booleans
    are compared exactly, and tuples and lists of results item by item.

    Parameters
    ----------
    actual, expected : array, scalar, None, or a tuple or list of those
        Device arrays are copied to the host.
    rtol : float, optional
        By default 4e-3, 2e-5 or 1e-10 for a float16, float32 or float64 `actual`, and 3.2e-2 for bfloat16.
    atol : float, optional
        By default `rtol` times the root mean square of `expected`, because an element that comes
        from cancellation carries the rounding error of its neighbours' magnitude.
    name : str
        What the message calls `actual`.

    Raises
    ------
    AssertionError
        With the worst element, its index and both values.

    Examples
    --------
    >>> assert_close(np.array([1.0, 2.0]), np.array([1.0, 2.5]), rtol=0.01, atol=0)
    Traceback (most recent call last):
    AssertionError: result: 1 of 2 elements differ (rtol=0.01, atol=0); worst at (1,): got 2.0, expected 2.5
    """
    if actual is None or expected is None:
        if actual is not expected:
            raise AssertionError(f"{name}: got {actual!r}, expected {expected!r}")
        return
    if isinstance(actual, tuple | list):
        if not isinstance(expected, tuple | list) or len(actual) != len(expected):
            wanted = len(expected) if isinstance(expected, tuple | list) else "one array"
            raise AssertionError(f"{name}: got {len(actual)} results, expected {wanted}")
        for i, (got, want) in enumerate(zip(actual, expected)):
            assert_close(got, want, rtol, atol, f"{name}[{i}]")
        return
    if isinstance(expected, tuple):
        raise AssertionError(f"{name}: got one array, expected {len(expected)} results")

    got, want = np.asarray(on_host(actual)), np.asarray(on_host(expected))
    if got.shape != want.shape:
        raise AssertionError(f"{name}: got shape {got.shape}, expected {want.shape}")
    if is_float(got.dtype):
        rtol = TOLERANCE.get(got.itemsize, TOLERANCE[8]) * coarseness(got.dtype) if rtol is None else rtol
        atol = rtol * root_mean_square(want) if atol is None else atol
        badness, rule = (
            _badness(got, want.astype(np.float64), rtol, atol),
            f"rtol={rtol:.3g}, atol={atol:.3g}",
        )
    else:
        distance = np.abs(got.astype(np.float64) - want.astype(np.float64))
        badness, rule = np.where(got != want, np.fmax(distance, 1.0), 0.0), "exact"
    if badness.any():
        worst = index_of(int(badness.argmax()), got.shape)
        raise AssertionError(
            f"{name}: {np.count_nonzero(badness)} of {got.size} elements differ ({rule}); "
            f"worst at {worst}: got {got[worst].item()!r}, expected {want[worst].item()!r}"
        )


def root_mean_square(values: np.ndarray) -> float:
    """Return the typical magnitude of the finite values, without overflow; 0 if there are none."""
    finite = np.abs(values[np.isfinite(values)].astype(np.float64))
    largest = finite.max(initial=0.0)
    return float(largest * np.sqrt(np.mean(np.square(finite / largest)))) if largest else 0.0


def _badness(got: np.ndarray, want: np.ndarray, rtol: float, atol: float) -> np.ndarray:
    """Return how far each element lies outside its tolerance: 0 inside, inf for a wrong NaN or inf."""
    with np.errstate(all="ignore"):
        # Rounding to the result's dtype may overflow or underflow, and is then still right.
        same = (got == want.astype(got.dtype)) | (np.isnan(got) & np.isnan(want))
        excess = np.maximum(np.abs(got - want) - atol - rtol * np.abs(want), 0.0)
    return np.where(same, 0.0, np.where(np.isfinite(got) & np.isfinite(want), excess, np.inf))
