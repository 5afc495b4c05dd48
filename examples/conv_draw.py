"""Draw a digit of a given class in a few steps, with the ConvLSTM generator of a generative query network.

Each step samples a latent map, from a posterior that sees the target in training and from the prior
after. The picture has digits drawn from the prior, a column for each class.
"""

import numpy as np
from toolbox import Array, Params, descent, digits, layer, parser, progress, report, save_rows

import numbaops as nb

STEPS, HIDDEN, LATENT, CLASSES = 3, 24, 2, 10
PIXEL_LOG_VAR = float(2 * np.log(0.2))


def initial(rng: np.random.Generator) -> Params:
    return {
        "read": layer(rng, 2, HIDDEN, 2),
        "encoder": layer(rng, 3 * HIDDEN + CLASSES, 4 * HIDDEN, 3, gain=0.5),
        "decoder": layer(rng, HIDDEN + LATENT + CLASSES, 4 * HIDDEN, 3, gain=0.5),
        "prior": layer(rng, HIDDEN, 2 * LATENT, 3, gain=0.1),
        "posterior": layer(rng, HIDDEN, 2 * LATENT, 3, gain=0.5),
        "write": layer(rng, 1, HIDDEN, 4, gain=0.2)[:1],
    }


def conv_lstm(weights: list[Array], c: Array, *inputs: Array) -> tuple[Array, Array]:
    return nb.lstm_cell(nb.conv2d(nb.concatenate(inputs, axis=1), *weights, padding=1), c)


def gaussian(weights: list[Array], h: Array) -> list[Array]:
    """The mean and the log of the variance."""
    return nb.split(nb.conv2d(h, *weights, padding=1), 2, axis=1)


def draw(params: Params, labels: Array, seed: int, targets: Array = None) -> tuple[Array, Array]:
    """The images, and the total KL divergence of the posteriors from the priors."""
    query = nb.broadcast_to(nb.one_hot(labels, CLASSES)[:, :, None, None], (len(labels), CLASSES, 4, 4))
    h = c = encoder_h = encoder_c = np.zeros((len(labels), HIDDEN, 4, 4), np.float32)
    canvas, divergence = np.zeros((len(labels), 1, 8, 8), np.float32), 0.0
    for step in range(STEPS):
        source = prior = gaussian(params["prior"], h)
        if targets is not None:
            seen = nb.concatenate([targets, targets - nb.sigmoid(canvas)], axis=1)
            glimpse = nb.conv2d(seen, *params["read"], stride=2)
            encoder_h, encoder_c = conv_lstm(params["encoder"], encoder_c, encoder_h, h, glimpse, query)
            source = gaussian(params["posterior"], encoder_h)
            divergence += nb.gaussian_kl(*source, *prior, reduction="sum")
        h, c = conv_lstm(params["decoder"], c, h, nb.gaussian_sample(*source, seed, offset=step), query)
        canvas = canvas + nb.conv_transpose2d(h, *params["write"], stride=2, padding=1)
    return nb.sigmoid(canvas), divergence


def negative_elbo(params: Params, images: Array, labels: Array, seed: int) -> Array:
    drawn, divergence = draw(params, labels, seed, images)
    return (nb.gaussian_nll(images, drawn, PIXEL_LOG_VAR, reduction="sum") + divergence) / len(images)


def main() -> None:
    options = parser(__doc__, "conv_draw.png").parse_args()
    rng = np.random.default_rng(0)
    (images, labels), test = digits()
    params = initial(rng)
    step, before = descent(negative_elbo, params, 3e-3), negative_elbo(params, *test, seed=0)
    for done in progress(100 if options.quick else 2000):
        batch = rng.integers(len(images), size=32)
        step(images[batch], labels[batch], done + 1)
    report("negative ELBO of a test digit in nats", before, negative_elbo(params, *test, seed=0))
    save_rows(options.picture, *(draw(params, np.arange(CLASSES), seed)[0] for seed in range(4)))


if __name__ == "__main__":
    main()
