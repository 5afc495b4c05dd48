"""Bessel functions, against SciPy: PyTorch and JAX have only orders 0 and 1."""

import numpy as np

from .calls import asv_suite
from .lazy import special
from .rows import Row, label, op, uniform

SIZE = 2**16
ORDER = 15.0  # a sphere in 32 dimensions
INPUTS = [lambda rng: ORDER, uniform(SIZE, low=1, high=100)]

ROWS = [
    Row(
        f"log_bessel_ive {label(SIZE)}",
        "training",
        INPUTS,
        op("log_bessel_ive"),
        scipy=lambda order, x: np.log(special.ive(order, x)),
        mode="forward",
    ),
    Row(
        "bessel_ratio",
        "extra",
        INPUTS,
        op("bessel_ratio"),
        scipy=lambda order, x: special.ive(order + 1, x) / special.ive(order, x),
        mode="forward",
    ),
]
Suite = asv_suite(ROWS)
