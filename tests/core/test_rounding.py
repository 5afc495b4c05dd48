import numpy as np

from numbaops._lang.primitives import rounded_product
from numbaops._lang.spans import lanes
from numbaops._runtime.kernels import kernel


@kernel
def _residuals(lo, hi, x, squares, scalar, vector) -> None:
    for i in range(lo, hi):
        scalar[i] = rounded_product(x[i], x[i]) - squares[i]
    for j in lanes(lo, hi):
        vector[j] = rounded_product(x[j], x[j]) - squares[j]


def test_a_rounded_product_is_not_fused_in_a_kernel():
    x, residuals = np.linspace(1, 2, 50), np.ones((2, 50))
    _residuals.over(x.size, 1, x, x * x, *residuals)
    assert not residuals.any()
