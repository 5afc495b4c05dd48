"""Every op and its backward can be called inside ``@njit``."""

import numba
import numpy as np

from numbaops.testing import assert_close

from ..cases import cast
from ..devices import leaves


def test_compiled_code_gets_what_python_does(case):
    arguments = cast(case.example, np.float32)
    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    listed = ", ".join(
        f"{name}={name if name in arrays else repr(value)}" for name, value in arguments.items()
    )
    backward = f"backward(upstream, {listed})" if case.backward else None
    source = f"lambda upstream, {', '.join(arrays)}: (forward({listed}), {backward})"
    function = eval(source, {"forward": case.op, "backward": case.backward})
    grad = case.gradient_for(arguments) if case.backward else None

    ours, theirs = cast(arrays, np.float32), cast(arrays, np.float32)
    actual, expected = numba.njit(function)(grad, *ours.values()), function(grad, *theirs.values())
    for got, want in zip(leaves((actual, ours)), leaves((expected, theirs)), strict=True):
        assert_close(got, want, 0.0, 0.0)  # Numba hands back a float32 scalar as a Python float
