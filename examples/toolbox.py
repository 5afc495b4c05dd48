"""What the small examples share: options, data, parameters, an optimizer and pictures."""

import argparse
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

import numbaops as nb

Array = Any
"""A NumPy array, or inside `numbaops.grad` or `numbaops.jit` a traced one."""
Params = dict[str, list[Array]]
"""The arrays of each layer, by its name."""


def parser(description: str | None, picture: str | None = None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("--quick", action="store_true", help="train only long enough to show learning")
    if picture:
        options.add_argument(
            "--picture", type=Path, default=picture, help=f"where to save (default {picture})"
        )
    return options


def digits() -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """scikit-learn's digits, (N, 1, 8, 8) in [0, 1], as ``(images, labels)`` to train on and to test."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    images = np.float32(pixels / 16).reshape(-1, 1, 8, 8)
    test, train = np.split(np.random.default_rng(0).permutation(len(labels)), [360])
    return (images[train], labels[train]), (images[test], labels[test])


def layer(
    rng: np.random.Generator, inputs: int, outputs: int, kernel: int = 0, gain: float = 1.0
) -> list[Array]:
    """The weight and bias of a linear layer, or with `kernel` of a convolution, scaled for a ReLU."""
    weight = rng.standard_normal((outputs, inputs, *[kernel] * (2 if kernel else 0)), np.float32)
    return [weight * np.float32(gain * np.sqrt(2 / weight[0].size)), np.zeros(outputs, np.float32)]


def mlp(rng: np.random.Generator, *widths: int) -> Params:
    return {f"layer {i}": layer(rng, widths[i], widths[i + 1]) for i in range(len(widths) - 1)}


def run_mlp(params: Params, x: Array) -> Array:
    *hidden, last = params.values()
    for weight, bias in hidden:
        x = nb.leaky_relu(nb.linear(x, weight, bias), 0.2)
    return nb.linear(x, *last)


def zeros_like(params: Params) -> Params:
    return {name: list(map(np.zeros_like, arrays)) for name, arrays in params.items()}


def descent(loss: Callable[..., Array], params: Params, lr: float, **options: float) -> Callable[..., None]:
    """Make ``step(*args)``, which updates `params` in place by Adam to lower ``loss(params, *args)``.

    The gradient and the update are one native call.
    """
    m, v = zeros_like(params), zeros_like(params)
    counts = itertools.count(1)

    @nb.jit
    def update(params: Params, m: Params, v: Params, count: int, *args: Any) -> None:
        nb.adam_step(params, nb.grad(loss)(params, *args), m, v, count, lr, **options)

    return lambda *args: update(params, m, v, next(counts), *args)


def progress(steps: int) -> Iterable[int]:
    return tqdm(range(steps), leave=False, disable=None)


def report(figure: str, before: float, after: float) -> None:
    print(f"{figure}: {before:.3f} before training, {after:.3f} after")


def save_rows(path: Path, *rows: Array, side: int = 64) -> None:
    """Save a sheet of grey images. Each row is (N, 1, H, W), from 0 for black to 1 for white."""
    tiles = np.stack([nb.resize(row, (side, side), "nearest")[:, 0] for row in rows])
    tiles = np.pad(tiles.clip(0, 1), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=0.5)
    Image.fromarray(np.uint8(255 * np.block([list(row) for row in tiles]))).save(path)
    print(f"saved {path}")
