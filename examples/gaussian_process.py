"""Fit a Gaussian process by its marginal likelihood, and put error bars on its kernel's parameters.

The likelihood is plain NumPy. SciPy minimises it with our gradient, and the inverse of its Hessian is the
covariance of the estimates. The data are drawn from a known kernel. The picture has the fitted process.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize
from toolbox import Array, parser, report

import numbaops as nb

TRUTH = {"amplitude": 1.5, "length": 0.8, "noise": 0.2}


def kernel(logs: Array, a: Array, b: Array) -> Array:
    amplitude, length, _ = np.exp(logs)
    return amplitude**2 * np.exp(-0.5 * (np.subtract.outer(a, b) / length) ** 2)


def noisy_factor(logs: Array, x: Array) -> Array:
    return np.linalg.cholesky(kernel(logs, x, x) + np.exp(2 * logs[2]) * np.eye(len(x)))


def negative_log_likelihood(logs: Array, x: Array, y: Array) -> Array:
    factor = noisy_factor(logs, x)
    whitened = np.linalg.solve(factor, y)
    return whitened @ whitened / 2 + np.log(np.diag(factor)).sum() + len(x) * np.log(2 * np.pi) / 2


def main() -> None:
    options = parser(__doc__, "gaussian_process.png").parse_args()
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 20, 80 if options.quick else 200))
    y = noisy_factor(np.log(list(TRUTH.values())), x) @ rng.standard_normal(len(x))

    start, bounds = np.zeros(3), [(-5, 5)] * 3  # the bounds keep the kernel's matrix positive definite
    fit = minimize(nb.value_and_grad(negative_log_likelihood), start, (x, y), jac=True, bounds=bounds)
    report("Negative log likelihood", negative_log_likelihood(start, x, y), fit.fun)
    errors = np.sqrt(np.diag(np.linalg.inv(nb.hessian(negative_log_likelihood)(fit.x, x, y))))
    for (name, true), value, error in zip(TRUTH.items(), np.exp(fit.x), errors):
        print(f"{name} = {value:.3f} ± {value * error:.3f} (truly {true})")

    grid, factor = np.linspace(-1, 21, 400), noisy_factor(fit.x, x)
    across = np.linalg.solve(factor, kernel(fit.x, x, grid))
    mean = across.T @ np.linalg.solve(factor, y)
    deviation = np.sqrt(np.exp(2 * fit.x[0]) - (across**2).sum(0))
    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(grid, mean - 2 * deviation, mean + 2 * deviation, alpha=0.3, label="two deviations")
    axes.plot(grid, mean, label="mean")
    axes.plot(x, y, "k.", label="data")
    axes.set(xlabel="x", ylabel="y")
    axes.legend()
    figure.savefig(options.picture)
    print(f"saved {options.picture}")


if __name__ == "__main__":
    main()
