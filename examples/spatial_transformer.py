"""Learn to find a shifted digit with a spatial transformer, given only its class.

The picture has noisy canvases above, and below the windows that the classifier is shown.
"""

import numpy as np
from toolbox import Array, Params, descent, digits, layer, parser, progress, report, save_rows

import numbaops as nb

CANVAS, WINDOW = 18, 10
PIXEL_CENTRES = np.float32(np.indices((CANVAS, CANVAS))[::-1].reshape(2, -1) + 0.5) * (2 / CANVAS) - 1
"""(x, y) of each pixel, with the canvas spanning -1 to 1."""


def scatter(rng: np.random.Generator, images: Array) -> tuple[Array, Array]:
    """Put each digit somewhere on a noisy canvas. Gives the canvases and the digits' centres."""
    canvases = 0.2 * rng.random((len(images), 1, CANVAS, CANVAS), np.float32)
    corners = rng.integers(CANVAS - 7, size=(len(images), 2))
    for canvas, image, (x, y) in zip(canvases, images, corners):
        canvas[:, y : y + 8, x : x + 8] += image
    return canvases, (corners + 4) * (2 / CANVAS) - 1


def locate(params: Params, canvases: Array) -> Array:
    """Score each pixel, and give the mean position under a softmax of the scores."""
    features = nb.relu(nb.conv2d(canvases, *params["features"], padding="same"))
    scores = nb.conv2d(features, *params["scores"], padding="same")
    return nb.linear(nb.softmax(scores.reshape(len(canvases), -1)), PIXEL_CENTRES)


def crop(canvases: Array, centres: Array) -> Array:
    zoom = nb.broadcast_to(np.eye(2, dtype=np.float32) * (WINDOW / CANVAS), (len(canvases), 2, 2))
    theta = nb.concatenate([zoom, centres[:, :, None]], axis=2)
    return nb.grid_sample(canvases, nb.affine_grid(theta, (WINDOW, WINDOW)))


def classify(params: Params, canvases: Array) -> Array:
    windows = crop(canvases, locate(params, canvases)).reshape(len(canvases), -1)
    return nb.linear(nb.relu(nb.linear(windows, *params["hidden"])), *params["head"])


def loss(params: Params, canvases: Array, labels: Array) -> Array:
    return nb.cross_entropy(classify(params, canvases), labels)


def main() -> None:
    options = parser(__doc__, "spatial_transformer.png").parse_args()
    rng = np.random.default_rng(0)
    (images, labels), (test_images, test_labels) = digits()
    canvases, centres = scatter(rng, test_images)
    params = {
        "features": layer(rng, 1, 8, 3),
        "scores": layer(rng, 8, 1, 3, gain=0.01),
        "hidden": layer(rng, WINDOW * WINDOW, 64),
        "head": layer(rng, 64, 10),
    }
    step = descent(loss, params, 5e-3)

    def figures() -> tuple[float, float]:
        miss = nb.mean(nb.norm(locate(params, canvases) - centres, axis=1)) * CANVAS / 2
        return miss, nb.accuracy(classify(params, canvases), test_labels)

    before = figures()
    for _ in progress(300 if options.quick else 3000):
        batch = rng.integers(len(images), size=32)
        step(scatter(rng, images[batch])[0], labels[batch])
    for name, *values in zip(["distance to the digit in pixels", "test accuracy"], before, figures()):
        report(name, *values)
    save_rows(options.picture, canvases[:10], crop(canvases[:10], locate(params, canvases[:10])))


if __name__ == "__main__":
    main()
