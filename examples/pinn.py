"""Solve a differential equation with a network that is trained on the equation alone.

A damped oscillator, u'' + 2ζω u' + ω² u = 0, starts at rest from u = 1. The picture has the network's
solution beside the exact one, and its error.
"""

import numpy as np
from matplotlib.figure import Figure
from toolbox import Array, Params, mlp, parser, progress, report, zeros_like

import numbaops as nb

OMEGA, ZETA, POINTS = 10.0, 0.15, 256


def exact(t: Array) -> Array:
    decay, frequency = ZETA * OMEGA, OMEGA * np.sqrt(1 - ZETA**2)
    return np.exp(-decay * t) * (np.cos(frequency * t) + decay / frequency * np.sin(frequency * t))


def solution(params: Params, t: Array) -> Array:
    """At one time. Its form meets the initial conditions, whatever the network gives."""
    hidden = np.reshape(4 * t - 2, 1)
    *layers, (last_weight, last_bias) = params.values()
    for weight, bias in layers:
        hidden = np.tanh(weight @ hidden + bias)
    return 1 + np.tanh(OMEGA / 2 * t) ** 2 * (last_weight @ hidden + last_bias)[0]


def residual(params: Params, t: Array) -> Array:
    velocity = nb.grad(solution, 1)
    acceleration = nb.grad(velocity, 1)
    return acceleration(params, t) / OMEGA**2 + 2 * ZETA / OMEGA * velocity(params, t) + solution(params, t)


def loss(params: Params, times: Array) -> Array:
    return np.mean(nb.vmap(residual, (None, 0))(params, times) ** 2)


@nb.jit
def train(params: Params, m: Params, v: Params, step: int, lr: float) -> None:
    """One step on new random times."""
    times = nb.uniform(POINTS, seed=0, offset=step)
    nb.adam_step(params, nb.grad(loss)(params, times), m, v, step, lr)


def main() -> None:
    options = parser(__doc__, "pinn.png").parse_args()
    params = mlp(np.random.default_rng(0), 1, 32, 32, 32, 1)
    m, v = zeros_like(params), zeros_like(params)
    times, solved = np.linspace(0, 1, 500, dtype=np.float32), nb.vmap(solution, (None, 0))

    before, steps = np.abs(solved(params, times) - exact(times)).max(), 3000 if options.quick else 20000
    for step in progress(steps):
        train(params, m, v, step + 1, 5e-3 * (1 - step / steps) ** 2)
    found = solved(params, times)
    report("Largest error against the exact solution", before, np.abs(found - exact(times)).max())

    figure = Figure(layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    top.plot(times, exact(times), linewidth=4, color="lightgray", label="exact")
    top.plot(times, found, label="network")
    top.set(ylabel="u")
    top.legend()
    bottom.plot(times, found - exact(times))
    bottom.set(xlabel="t", ylabel="error")
    figure.savefig(options.picture)
    print(f"saved {options.picture}")


if __name__ == "__main__":
    main()
