"""The von Mises-Fisher distribution, against SciPy."""

import numpy as np

from .calls import asv_suite
from .lazy import special, stats
from .rows import Maker, Row, extra, label, op, uniform

COUNT, DIM = 4096, 64
ORDER = DIM / 2 - 1
LOG_AREA = np.log(2) + DIM / 2 * np.log(np.pi) - np.log(np.arange(1, DIM // 2)).sum()
KAPPA = uniform(COUNT, low=5, high=100)


def directions(*shape: int) -> Maker:
    def make(rng: np.random.Generator) -> np.ndarray:
        vectors = rng.standard_normal(shape, np.float32)
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    return make


def log_series(kappa: np.ndarray) -> np.ndarray:
    kappa = kappa.astype(np.float64)
    return np.log(special.ive(ORDER, kappa)) + kappa + special.gammaln(ORDER + 1) - ORDER * np.log(kappa / 2)


def scipy_kl(kappa: np.ndarray) -> np.ndarray:
    return kappa * special.ive(ORDER + 1, kappa) / special.ive(ORDER, kappa) - log_series(kappa)


ROWS = [
    # SciPy draws every sample from one distribution. Ours gets a distribution for each.
    Row(
        f"vmf_sample {label(COUNT, DIM)}",
        "training",
        [directions(COUNT, DIM), KAPPA],
        op("vmf_sample", seed=0),
        scipy=lambda loc, kappa: stats.vonmises_fisher.rvs(
            loc[0], float(kappa[0]), COUNT, np.random.default_rng(0)
        ),
        mode="forward",
        rtol=None,
    ),
    extra(
        "vmf_log_prob",
        directions(COUNT, DIM),
        directions(COUNT, DIM),
        KAPPA,
        scipy=lambda x, loc, kappa: kappa * np.vecdot(x, loc) - log_series(kappa) - LOG_AREA,
        forward=True,
    ),
    extra("vmf_kl", KAPPA, dim=DIM, scipy=scipy_kl, forward=True),
    extra("vmf_entropy", KAPPA, dim=DIM, scipy=lambda kappa: LOG_AREA - scipy_kl(kappa), forward=True),
]
Suite = asv_suite(ROWS)
