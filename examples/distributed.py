"""Train a digit classifier on Dask. Each worker keeps a shard of the data, and returns one flat gradient."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from toolbox import Array, digits, parser, progress, report

import numbaops as nb

SHAPES = [(64, 64), (64,), (10, 64), (10,)]


def logits(flat: Array, images: Array) -> Array:
    """The parameters are cut from one buffer while traced, so the gradient is one buffer too."""
    parts = nb.split(flat, np.cumsum([math.prod(shape) for shape in SHAPES[:-1]]))
    w1, b1, w2, b2 = map(nb.reshape, parts, SHAPES)
    return nb.linear(nb.relu(nb.linear(images.reshape(-1, 64), w1, b1)), w2, b2)


@nb.jit
def summed_gradient(flat: Array, images: Array, labels: Array) -> Array:
    return nb.grad(lambda flat: nb.cross_entropy(logits(flat, images), labels, reduction="sum"))(flat)


def on_cluster(client: Any, images: Array, labels: Array) -> Callable[[Array], Array]:
    """Send each worker its shard, and give a function from parameters to the gradient over all of them."""
    client.wait_for_workers(1)
    workers = list(client.nthreads())
    shards = [
        client.scatter([images[i :: len(workers)], labels[i :: len(workers)]], workers=worker, hash=False)
        for i, worker in enumerate(workers)
    ]

    def gradient(flat: Array) -> Array:
        parts = [
            client.submit(summed_gradient, flat, *shard, workers=worker, pure=False)
            for shard, worker in zip(shards, workers)
        ]
        return nb.sum(np.stack(client.gather(parts)), axis=0)

    return gradient


def train(gradient: Callable[[Array], Array], count: int, steps: int) -> Array:
    """Descend the mean loss of `count` digits, whose summed `gradient` is given."""
    flat = 0.1 * nb.normal(sum(map(math.prod, SHAPES)), seed=0)
    velocity = np.zeros_like(flat)
    for _ in progress(steps):
        nb.sgd_step(flat, gradient(flat) / count, velocity, lr=0.2, momentum=0.9)
    return flat


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--scheduler", metavar="ADDRESS", help="use this cluster, not two local workers")
    arguments.add_argument(
        "--threads", type=int, default=1, help="kernel threads for each worker (default 1)"
    )
    options = arguments.parse_args()
    (images, labels), (test_images, test_labels) = digits()

    # Dask imports a package that has this file's name, so this folder must be searched last.
    sys.path.sort(key=lambda folder: Path(folder).resolve() == Path(__file__).resolve().parent)
    from dask.distributed import Client

    local = {} if options.scheduler else {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(options.scheduler, **local) as client:
        gradient = on_cluster(client, images, labels)
        client.run(nb.set_num_threads, options.threads)
        before, after = (train(gradient, len(labels), steps) for steps in (0, 20 if options.quick else 300))
    report(
        "test accuracy", *(nb.accuracy(logits(flat, test_images), test_labels) for flat in (before, after))
    )


if __name__ == "__main__":
    main()
