"""Reductions over any axes.

`axis` is None for all axes, an int or a tuple. `keepdims` leaves the reduced axes in, with length 1.
"""

from .extremes import (
    argmax,
    argmin,
    logcumsumexp,
    logcumsumexp_backward,
    logsumexp,
    logsumexp_backward,
    logsumexp_forward,
    max,
    max_backward,
    max_forward,
    min,
    min_backward,
    min_forward,
)
from .products import cumprod, cumprod_backward, prod, prod_backward
from .sums import cumsum, cumsum_backward, mean, mean_backward, sum, sum_backward, sum_to, sum_to_backward
from .variances import (
    norm,
    norm_backward,
    norm_forward,
    squared_norm,
    squared_norm_backward,
    std,
    std_backward,
    std_forward,
    var,
    var_backward,
    var_forward,
)
from .weighted import average, average_backward, average_forward

__all__ = [
    "argmax",
    "argmin",
    "average",
    "average_backward",
    "average_forward",
    "cumprod",
    "cumprod_backward",
    "cumsum",
    "cumsum_backward",
    "logcumsumexp",
    "logcumsumexp_backward",
    "logsumexp",
    "logsumexp_backward",
    "logsumexp_forward",
    "max",
    "max_backward",
    "max_forward",
    "mean",
    "mean_backward",
    "min",
    "min_backward",
    "min_forward",
    "norm",
    "norm_backward",
    "norm_forward",
    "prod",
    "prod_backward",
    "squared_norm",
    "squared_norm_backward",
    "std",
    "std_backward",
    "std_forward",
    "sum",
    "sum_backward",
    "sum_to",
    "sum_to_backward",
    "var",
    "var_backward",
    "var_forward",
]
