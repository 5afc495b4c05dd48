"""Embed digits in a few dimensions so that neighbours share a class, with two losses in turn.

Recall at 1 is the share of test digits whose nearest other test digit has their class.
"""

import numpy as np
from toolbox import Array, Params, descent, digits, mlp, parser, progress, report, run_mlp

import numbaops as nb

DIMENSIONS, CLASSES = 6, 10


def embed(params: Params, images: Array) -> Array:
    layers = {name: arrays for name, arrays in params.items() if name != "proxies"}
    return nb.normalize(run_mlp(layers, images.reshape(-1, 64)))


def proxy_nca(params: Params, first: Array, second: Array) -> Array:
    """Pull each digit to a learned proxy of its class. Row `c` of either batch is of class `c`."""
    labels = np.tile(np.arange(CLASSES), 2)
    return nb.proxy_nca_loss(embed(params, np.concatenate([first, second])), *params["proxies"], labels)


def angular(params: Params, first: Array, second: Array) -> Array:
    """Narrow the angle that each pair subtends at the digits of other classes."""
    return nb.angular_loss(embed(params, first), embed(params, second), alpha=40.0)


def recall_at_1(params: Params, images: Array, labels: Array) -> float:
    points = embed(params, images)
    distances = nb.squared_distances(points, points)
    np.fill_diagonal(distances, np.inf)
    return np.mean(labels[nb.argmin(distances, 1)] == labels)


def main() -> None:
    options = parser(__doc__).parse_args()
    (images, labels), test = digits()
    by_class = [images[labels == label] for label in range(CLASSES)]
    for loss in proxy_nca, angular:
        rng = np.random.default_rng(0)
        params = mlp(rng, 64, 128, DIMENSIONS)
        params["proxies"] = [rng.standard_normal((CLASSES, DIMENSIONS), np.float32)]
        step, before = descent(loss, params, 2e-3), recall_at_1(params, *test)
        for _ in progress(200 if options.quick else 4000):
            pairs = np.stack([rng.choice(members, 2, replace=False) for members in by_class], axis=1)
            step(*pairs)
        report(f"recall at 1 with the {loss.__name__} loss", before, recall_at_1(params, *test))


if __name__ == "__main__":
    main()
