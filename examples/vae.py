"""Train an autoencoder on scikit-learn's handwritten digits, with explicit backward calls.

The latent code is Gaussian (a VAE), on a sphere (a hyperspherical VAE) or deterministic (a denoising
autoencoder). The picture shows held-out digits, their reconstructions, and then samples.
"""

import argparse
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import numbaops as nb

SIDE, HIDDEN, CODE, BATCH = 8, 256, 6, 64
PIXELS = SIDE * SIDE
WARM_UP = 100  # steps. At full weight from the start, the divergence empties the code before it is of use
TRAINING, EVALUATION, WEIGHTS, PICTURE = range(4)  # the seeds of unrelated streams


class Layer:
    """A linear layer whose weight is ``gain * direction / |direction|``."""

    def __init__(self, params, grads, offset, spread):
        self.direction, self.gain, self.bias = params
        self.grads, self.spread, self.weight = grads, spread, None
        self.direction[...] = 0.05 * nb.normal(self.direction.shape, WEIGHTS, offset)

    def initialize(self, x):
        """Give the outputs for the first batch mean 0 and standard deviation `spread`."""
        y = nb.linear(x, nb.normalize(self.direction))
        self.gain[...] = self.spread / nb.std(y, axis=0)
        self.bias[...] = -self.gain * nb.mean(y, axis=0)

    def __call__(self, x):
        if self.weight is None:
            self.initialize(x)
        self.x, self.weight = x, nb.weight_norm(self.direction, self.gain)
        return nb.linear(x, self.weight, self.bias)

    def backward(self, grad):
        dx, dweight, _ = nb.linear_backward(
            grad, self.x, self.weight, self.bias, out=(None, None, self.grads[2])
        )
        nb.weight_norm_backward(dweight, self.direction, self.gain, out=tuple(self.grads[:2]))
        return dx


class Network:
    """One hidden layer, and a linear head for each parameter of a distribution."""

    def __init__(self, trunk, *heads):
        self.trunk, self.heads = trunk, heads

    def __call__(self, x):
        self.hidden = nb.relu(self.trunk(x))
        return [head(self.hidden) for head in self.heads]

    def backward(self, grads):
        dhidden = sum(head.backward(grad) for head, grad in zip(self.heads, grads))
        return self.trunk.backward(nb.relu_backward(dhidden, self.hidden))


# Each kind of code gives the code, its divergence from the prior summed over the batch, and a function
# from the gradients of those two to the gradients of the encoder's heads.


def gaussian_code(mean, log_var, stream):
    def backward(dcode, dkl):
        dmean, dlog_var = nb.gaussian_sample_backward(dcode, mean, log_var, *stream)
        kl_dmean, kl_dlog_var, _, _ = nb.gaussian_kl_backward(dkl, mean, log_var, reduction="sum")
        return dmean + kl_dmean, dlog_var + kl_dlog_var

    return (
        nb.gaussian_sample(mean, log_var, *stream),
        nb.gaussian_kl(mean, log_var, reduction="sum"),
        backward,
    )


def spherical_code(heading, sharpness, stream):
    loc, kappa = nb.normalize(heading), 20 * nb.softplus(sharpness[:, 0])

    def backward(dcode, dkl):
        dloc, dkappa = nb.vmf_sample_backward(dcode, loc, kappa, *stream)
        dkappa += nb.vmf_kl_backward(np.full_like(kappa, dkl), kappa, CODE)
        return nb.normalize_backward(dloc, heading), nb.softplus_backward(20 * dkappa[:, None], sharpness)

    return nb.vmf_sample(loc, kappa, *stream), nb.sum(nb.vmf_kl(kappa, CODE)), backward


def plain_code(code, stream):
    return code, 0.0, lambda dcode, dkl: [dcode]


# Each likelihood gives the loss summed over the batch, and a function from its gradient to the
# gradients of the decoder's heads.


def bernoulli_pixels(logits, x):
    loss, pullback = nb.vjp(nb.binary_cross_entropy_with_logits, logits, x, reduction="sum")
    return loss, lambda dloss: [pullback(dloss)]


def gaussian_pixels(mean, looseness, x):
    log_var = nb.softplus(looseness) - 4  # a floor, or pixels that are always blank would win without end

    def backward(dloss):
        _, dmean, dlog_var = nb.gaussian_nll_backward(dloss, x, mean, log_var, "sum")
        return dmean, nb.softplus_backward(dlog_var, looseness)

    return nb.gaussian_nll(x, mean, log_var, "sum"), backward


# Each with the widths of the heads that it reads.
LATENTS = {
    "gaussian": (gaussian_code, [CODE, CODE]),
    "vmf": (spherical_code, [CODE, 1]),
    "none": (plain_code, [CODE]),
}
LIKELIHOODS = {"bernoulli": (bernoulli_pixels, [PIXELS]), "gaussian": (gaussian_pixels, [PIXELS, PIXELS])}


class Autoencoder:
    """All parameters are views of `flat`, and their gradients of `flat_grad`."""

    def __init__(self, latent, likelihood, dtype=np.float32):
        self.latent, self.likelihood = latent, likelihood
        (self.encode, code_heads), (self.score, pixel_heads) = LATENTS[latent], LIKELIHOODS[likelihood]
        sizes = [(HIDDEN, PIXELS), *((n, HIDDEN) for n in code_heads)]
        sizes += [(HIDDEN, CODE), *((n, HIDDEN) for n in pixel_heads)]
        shapes = [shape for size in sizes for shape in (size, size[:1], size[:1])]
        self.flat, self.params = nb.flat_views(shapes, dtype)
        self.flat_grad, self.grads = nb.flat_views(shapes, dtype)
        layers = [
            Layer(
                self.params[3 * i : 3 * i + 3],
                self.grads[3 * i : 3 * i + 3],
                i,
                1.0 if width == HIDDEN else 0.3,
            )
            for i, (width, _) in enumerate(sizes)
        ]
        self.encoder, self.decoder = (
            Network(*layers[: 1 + len(code_heads)]),
            Network(*layers[1 + len(code_heads) :]),
        )

    def code(self, x, stream):
        seen = nb.dropout(x, 0.2, *stream) if self.latent == "none" else x
        return self.encode(*self.encoder(seen), stream)

    def loss(self, x, stream):
        """The loss of one image on average, and a function that writes its gradient into `flat_grad`."""
        code, kl, code_backward = self.code(x, stream)
        nll, pixels_backward = self.score(*self.decoder(code), x)

        def backward(kl_weight=1.0):
            dcode = self.decoder.backward(pixels_backward(1 / len(x)))
            self.encoder.backward(code_backward(dcode, kl_weight / len(x)))

        return float(nll + kl) / len(x), backward

    def images(self, code):
        first_head = self.decoder(code)[0]
        return nb.sigmoid(first_head) if self.likelihood == "bernoulli" else nb.clip(first_head, 0, 1)

    def prior_codes(self, number, codes):
        """Samples of the prior. Without one, of a Gaussian fitted to `codes`."""
        noise = nb.normal((number, CODE), PICTURE, 1)
        if self.latent == "none":
            return nb.mean(codes, axis=0) + nb.std(codes, axis=0) * noise
        return nb.normalize(noise) if self.latent == "vmf" else noise


def optimizer_for(name, model):
    """A function of the step's number and a factor on the learning rate, which updates `model`."""
    param, grad = model.flat, model.flat_grad
    if name == "lamb":  # its trust ratio belongs to each array
        m, v = ([np.zeros_like(p) for p in model.params] for _ in range(2))
        return lambda step, decay: nb.lamb_step(model.params, model.grads, m, v, step, 2e-2 * decay)
    m, v = np.zeros_like(param), np.zeros_like(param)
    if name == "egdd":
        gain, lr_scale = np.ones_like(param), np.ones(1, param.dtype)
        return lambda step, decay: nb.egdd_step(param, grad, m, v, gain, lr_scale, step, 3e-3 * decay)
    if name == "sgd":
        return lambda step, decay: nb.sgd_step(param, grad, m, 5e-3 * decay, momentum=0.9)
    return lambda step, decay: nb.adam_step(param, grad, m, v, step, 3e-3 * decay)


def save_picture(model, held_out, path, columns=16, zoom=6):
    codes = model.code(held_out, (PICTURE, 0))[0]
    samples = model.images(model.prior_codes(4 * columns, codes))
    tiles = np.concatenate([held_out[:columns], model.images(codes[:columns]), samples])
    framed = np.pad(tiles.reshape(-1, columns, SIDE, SIDE), ((0, 0), (0, 0), (1, 1), (1, 1)))
    sheet = framed.swapaxes(1, 2).reshape(-1, columns * (SIDE + 2)).repeat(zoom, 0).repeat(zoom, 1)
    Image.fromarray(np.uint8(255 * (1 - sheet))).save(path, "PNG")


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latent", choices=LATENTS, default="gaussian")
    parser.add_argument("--likelihood", choices=LIKELIHOODS, default="bernoulli")
    parser.add_argument("--optimizer", choices=["adam", "lamb", "egdd", "sgd"], default="adam")
    parser.add_argument("--output", type=Path, default=Path("vae.png"), help="the PNG file to write")
    parser.add_argument("--quick", action="store_true", help="train for 10 epochs, not 80")
    options = parser.parse_args(arguments)
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error(f"--output must name a file in a folder that exists, not {options.output}")
    return options


def main(arguments=None):
    options = parse(arguments)
    epochs = 10 if options.quick else 80
    grey = load_digits().data / 16
    pixels = grey >= 0.5 if options.likelihood == "bernoulli" else grey  # a Bernoulli pixel is on or off
    x, held_out = train_test_split(np.float32(pixels), random_state=0)
    model = Autoencoder(options.latent, options.likelihood)
    update, steps, rng = optimizer_for(options.optimizer, model), count(1), np.random.default_rng(0)

    print("The first run compiles the kernels, which takes some seconds.")
    model.loss(x, (TRAINING, 0))  # the layers initialise themselves from their first batch
    before = model.loss(held_out, (EVALUATION, 0))[0]
    print(f"held-out loss before: {before:.2f} nats an image")
    for epoch in (progress := trange(epochs, desc="epochs")):
        for batch, step in zip(np.array_split(rng.permutation(len(x)), len(x) // BATCH), steps):
            loss, backward = model.loss(x[batch], (TRAINING, step))
            backward(kl_weight=min(1.0, step / WARM_UP))
            nb.clip_grad_norm(model.flat_grad, 20.0)
            update(step, 1 - epoch / epochs)
        progress.set_postfix(loss=f"{loss:.2f}")
    after = model.loss(held_out, (EVALUATION, 0))[0]
    print(f"held-out loss after: {after:.2f} nats an image")

    save_picture(model, held_out, options.output)
    print(f"wrote {options.output}")
    return before, after


if __name__ == "__main__":
    main()
