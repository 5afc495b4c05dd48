"""Generate digits with a Wasserstein GAN. Its gradient penalty needs second derivatives.

The picture has real digits in its first row, and generated ones below.
"""

import numpy as np
from toolbox import Array, Params, descent, digits, mlp, parser, progress, report, run_mlp, save_rows

import numbaops as nb

BATCH, LATENT, CRITIC_STEPS, PENALTY = 64, 16, 3, 1.0


@nb.jit
def generate(generator: Params, noise: Array) -> Array:
    return nb.sigmoid(run_mlp(generator, noise))


def critic_loss(critic: Params, real: Array, fake: Array, mix: Array) -> Array:
    """Score real digits above fakes, with a slope near 1 on the lines between them."""
    slopes = nb.grad(lambda x: run_mlp(critic, x).sum())(mix * real + (1 - mix) * fake)
    penalty = nb.mean(nb.square(nb.norm(slopes, axis=1) - 1))
    return run_mlp(critic, fake).mean() - run_mlp(critic, real).mean() + PENALTY * penalty


def generator_loss(generator: Params, critic: Params, noise: Array) -> Array:
    return -run_mlp(critic, generate(generator, noise)).mean()


def chamfer_distance(real: Array, fake: Array) -> float:
    """The mean distance to the nearest of the other set: low only if fakes are both good and varied."""
    distances = nb.sqrt(nb.squared_distances(real, fake))
    return (nb.mean(nb.min(distances, 0)) + nb.mean(nb.min(distances, 1))) / 2


def main() -> None:
    options = parser(__doc__, "wgan_gp.png").parse_args()
    rng = np.random.default_rng(0)
    train, test = (images.reshape(-1, 64) for images, _ in digits())
    generator, critic = mlp(rng, LATENT, 128, 128, 64), mlp(rng, 64, 128, 128, 1)
    generator_step = descent(generator_loss, generator, 1e-3, beta1=0.5, beta2=0.9)
    critic_step = descent(critic_loss, critic, 1e-3, beta1=0.5, beta2=0.9)

    def noise(count: int = BATCH) -> Array:
        return rng.standard_normal((count, LATENT), np.float32)

    probe = noise(len(test))
    before = chamfer_distance(test, generate(generator, probe))
    for _ in progress(150 if options.quick else 4000):
        for _ in range(CRITIC_STEPS):
            real, fake = rng.choice(train, BATCH), generate(generator, noise())
            critic_step(real, fake, rng.random((BATCH, 1), np.float32))
        generator_step(critic, noise())
    fakes = generate(generator, probe)
    report("Chamfer distance to the test digits", before, chamfer_distance(test, fakes))
    save_rows(options.picture, *np.concatenate([test[:10], fakes[:30]]).reshape(4, 10, 1, 8, 8))


if __name__ == "__main__":
    main()
