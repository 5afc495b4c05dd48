"""Functions of single numbers, for your own ``@njit`` and ``@cuda.jit`` kernels.

They are inlined polynomials, so a loop that calls them can still vectorise. Arguments are
positional. If any is float32 the result is float32; otherwise it is float64, for integers too.

Results are within 4 ULP of the exact value over the whole range, subnormals included, and NaN
gives NaN. `power`, `logaddexp` near its zero, and `gelu` and `gelu_tanh` for negative arguments
may also lose what their condition number costs. `gammaln` and `digamma` have zeros between the
negative integers, so for negative `x` their error is within 8 ULP of the largest in magnitude of
the result, the function's value at ``1 - x``, and 1.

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
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctanh,
    cbrt,
    ceil,
    cos,
    cosh,
    digamma,
    elu,
    erf,
    erfc,
    erfinv,
    exp,
    exp2,
    expm1,
    floor,
    gammaln,
    gelu,
    gelu_tanh,
    leaky_relu,
    log,
    log1p,
    log2,
    log10,
    log_ndtr,
    log_sigmoid,
    logaddexp,
    logit,
    maximum,
    minimum,
    power,
    relu,
    rint,
    rsqrt,
    sigmoid,
    sign,
    silu,
    sin,
    sinh,
    softplus,
    sqrt,
    tan,
    tanh,
)

__all__ = [
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctanh",
    "cbrt",
    "ceil",
    "cos",
    "cosh",
    "digamma",
    "elu",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "gammaln",
    "gelu",
    "gelu_tanh",
    "leaky_relu",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_ndtr",
    "log_sigmoid",
    "logaddexp",
    "logit",
    "maximum",
    "minimum",
    "power",
    "relu",
    "rint",
    "rsqrt",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sinh",
    "softplus",
    "sqrt",
    "tan",
    "tanh",
]

# `help` should show what callers pass and get, not the compiler's types that the formulas see.
for _name in __all__:
    _body = inspect.unwrap(globals()[_name])
    _body.__annotations__.update(dict.fromkeys(_body.__annotations__, float))
