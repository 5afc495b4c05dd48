"""Functions of single numbers, for your own ``@njit`` and ``@cuda.jit`` kernels.

They are inlined polynomials, so a loop that calls them can still vectorise. Arguments are
positional. If any is float32 the result is float32; otherwise it is float64, for integers too.

Results are within 4 ULP of the exact value over the whole range, subnormals included, and NaN
gives NaN. `power`, `logaddexp` near its zero, and `gelu` and `gelu_tanh` for negative arguments
may also lose what their condition number costs.

>>> import numba
>>> from numbaops import scalar
>>> @numba.njit
... def mish(x):
...     return x * scalar.tanh(scalar.softplus(x))
>>> round(mish(1.0), 6)
0.865098
"""

import inspect

from ._lang.maths import (
    arctanh,
    cos,
    elu,
    erf,
    erfc,
    exp,
    expm1,
    gelu,
    gelu_tanh,
    leaky_relu,
    log,
    log1p,
    log2,
    log_sigmoid,
    logaddexp,
    maximum,
    minimum,
    power,
    relu,
    rsqrt,
    sigmoid,
    sign,
    silu,
    sin,
    softplus,
    sqrt,
    tanh,
)

__all__ = [
    "arctanh",
    "cos",
    "elu",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "gelu",
    "gelu_tanh",
    "leaky_relu",
    "log",
    "log1p",
    "log2",
    "log_sigmoid",
    "logaddexp",
    "maximum",
    "minimum",
    "power",
    "relu",
    "rsqrt",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "softplus",
    "sqrt",
    "tanh",
]

# `help` should show what callers pass and get, not the compiler's types that the formulas see.
for _name in __all__:
    _body = inspect.unwrap(globals()[_name])
    _body.__annotations__.update(dict.fromkeys(_body.__annotations__, float))
