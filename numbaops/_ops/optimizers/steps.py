"""The update rules."""

import math
from typing import Any

from ..._dispatch.front import (
    Group,
    Reals,
    backends,
    check_magnitude,
    empty,
    fail,
    inline,
    length_of,
    op,
)
from . import from_compiled  # noqa: F401  (registers the compiled forms of `arguments`)
from .arguments import release, tabulate
from .formulas import (
    ADAM,
    EGDD_DESCEND,
    EGDD_PRODUCTS,
    LAMB_DESCEND,
    LAMB_MOMENTS,
    SGD,
    SGD_WITH_MOMENTUM,
    Descent,
    Gains,
    Moments,
    UpdatePass,
)
from .half_state import estimate_moments, round_moments
from .table import Table

__all__ = ["adam_step", "egdd_step", "lamb_step", "sgd_step"]

device = backends(__name__)


@inline
def _check_beta(name: str, value: float) -> None:
    if not 0 <= value < 1:
        fail(ValueError, "{} is {}, but must lie in [0, 1)", name, value)


@inline
def _check_step(step: int) -> None:
    if step < 1:
        fail(ValueError, "step is {}, but counts from 1", step)


@inline
def _range(name: str, bounds: Any) -> tuple[float, float]:
    if len(bounds) != 2 or not length_of(bounds, 0) <= length_of(bounds, 1):
        fail(ValueError, "{} must be (low, high), not {}", name, bounds)
    return length_of(bounds, 0), length_of(bounds, 1)


@inline
def _moments(
    step: int, lr: float, beta1: float, beta2: float, eps: float, weight_decay: float, unbias: bool
) -> Moments:
    _check_step(step)
    check_magnitude("lr", lr)
    _check_beta("beta1", beta1)
    _check_beta("beta2", beta2)
    check_magnitude("eps", eps)
    check_magnitude("weight_decay", weight_decay)
    unbias_m = 1 / (1 - beta1 ** float(step)) if unbias else 1.0
    unbias_root_v = 1 / math.sqrt(1 - beta2 ** float(step)) if unbias else 1.0
    return Moments(lr, beta1, beta2, 1 - beta1, 1 - beta2, unbias_m, unbias_root_v, eps, weight_decay)


@inline
def _step(sweep: UpdatePass, table: Table, settings: Any) -> None:
    device(table.like).update(sweep, table, None, settings)
    release(table)


@inline
def _measured_step(first: UpdatePass, second: UpdatePass, table: Table, settings: Any) -> None:
    """Measure a scale for each parameter with one sweep, and use it in another."""
    scales = empty(table.entries.shape[:1], table.like)
    device(scales).measure(first, table, scales, settings)
    device(scales).update(second, table, scales, settings)


@inline
def _open_moments(arguments: Any, rows: Any, step: int, settings: Moments) -> Table:
    table = tabulate(("param", "grad", "m", "v"), arguments, rows)
    estimate_moments(table, step, settings.beta1, settings.beta2)
    return table


@inline
def _descend(param: Any, grad: Any, velocity: Any, rows: Any, settings: Descent) -> None:
    if velocity is None:
        if settings.momentum != 0:
            fail(ValueError, "momentum is {}, so velocity must be given", settings.momentum)
        _step(SGD, tabulate(("param", "grad"), (param, grad), rows), settings)
    else:
        table = tabulate(("param", "grad", "velocity"), (param, grad, velocity), rows)
        _step(SGD_WITH_MOMENTUM, table, settings)


@op
def sgd_step(
    param: Group,
    grad: Group,
    velocity: Group | None = None,
    lr: float = 0.01,
    momentum: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
    rows: Group | None = None,
) -> None:
    """One step of stochastic gradient descent, in place. `velocity` starts at 0.

    ::

        g = grad + weight_decay * param
        velocity = momentum * velocity + g
        param -= lr * (g + momentum * velocity if nesterov else velocity)

    `param` may be nested lists, tuples, dicts and dataclasses of arrays, as `grad` takes and returns,
    and the other arrays then have that form too. Dicts are matched by key, and a None in `param` is
    skipped. Inside ``@njit`` the containers are tuples, and all parameters have one dtype.

    With `rows`, `grad` holds only those rows of the gradient, in the shape
    ``rows.shape + param.shape[1:]``. Repeated rows are summed, and the result is that of the dense
    step, so the other rows decay too. Among nested `rows`, None marks dense gradients.

    State has its parameter's dtype. Beside a float16 parameter it may be float32, which is more
    accurate. float16 state saturates at ±65504.

    Examples
    --------
    >>> param = np.ones(3)
    >>> sgd_step(param, np.array([1.0, 2.0]), lr=0.25, rows=np.array([2, 2]))
    >>> param
    array([1.  , 1.  , 0.25])
    """
    check_magnitude("lr", lr)
    check_magnitude("momentum", momentum)
    check_magnitude("weight_decay", weight_decay)
    _descend(param, grad, velocity, rows, Descent(lr, momentum, weight_decay, nesterov))


@op
def adam_step(
    param: Group,
    grad: Group,
    m: Group,
    v: Group,
    step: int,
    lr: float = 1e-3,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    rows: Group | None = None,
) -> None:
    """One step of AdamW, in place. `m` and `v` start at 0, and `step` counts from 1.

    ::

        m = beta1 * m + (1 - beta1) * grad,     m̂ = m / (1 - beta1^step)
        v = beta2 * v + (1 - beta2) * grad²,    v̂ = v / (1 - beta2^step)
        param -= lr * (m̂ / (√v̂ + eps) + weight_decay * param)

    Containers, `rows` and dtypes are as in `sgd_step`. Give a float16 parameter float32 moments: a float16
    `v` cannot hold the square of a gradient below about 2e-4, and such gradients get shorter steps.

    Examples
    --------
    >>> param, m, v = np.ones(2), np.zeros(2), np.zeros(2)
    >>> adam_step(param, np.array([5.0, -50.0]), m, v, step=1, lr=0.1)
    >>> param
    array([0.9, 1.1])
    """
    settings = _moments(step, lr, beta1, beta2, eps, weight_decay, True)
    table = _open_moments((param, grad, m, v), rows, step, settings)
    device(table.like).update(ADAM, table, None, settings)
    round_moments(table, step)
    release(table)


@op
def lamb_step(
    param: Group,
    grad: Group,
    m: Group,
    v: Group,
    step: int,
    lr: float = 1e-3,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-6,
    weight_decay: float = 0.0,
    bias_correction: bool = True,
    adapt: bool = True,
    rows: Group | None = None,
) -> None:
    """One step of LAMB, in place: `adam_step`, scaled by a trust ratio for each array.

    ::

        u = m̂ / (√v̂ + eps) + weight_decay * param
        param -= lr * r * u,    r = ‖param‖ / ‖u‖

    ``r`` is 1 when either norm is 0 or `adapt` is off. Without `bias_correction`, ``m̂ = m`` and
    ``v̂ = v``. The update is computed twice, and never stored. Containers, `rows` and dtypes are as
    in `sgd_step`.

    Examples
    --------
    >>> param, m, v = np.array([10.0, 10.0]), np.zeros(2), np.zeros(2)
    >>> lamb_step(param, np.array([1.0, -1.0]), m, v, step=1, lr=0.1)
    >>> param
    array([ 9., 11.])
    """
    settings = _moments(step, lr, beta1, beta2, eps, weight_decay, bias_correction)
    table = _open_moments((param, grad, m, v), rows, step, settings)
    if adapt:
        _measured_step(LAMB_MOMENTS, LAMB_DESCEND, table, settings)
    else:
        device(table.like).update(ADAM, table, None, settings)
    round_moments(table, step)
    release(table)


@op
def egdd_step(
    param: Group,
    grad: Group,
    velocity: Group,
    grad_mean: Group,
    gain: Group,
    lr_scale: Group,
    step: int,
    lr: float,
    momentum: float = 0.9,
    beta: float = 0.9,
    gain_lr: float = 0.01,
    scale_lr: float = 0.001,
    gain_range: Reals = (0.01, 100.0),
    scale_range: Reals = (0.1, 10.0),
    use_directions: bool = True,
    use_signs: bool = True,
) -> None:
    """One step of exponentiated-gradient delta-delta, in place: momentum with learned rates.

    `gain` (shaped like `param`) and `lr_scale` (one element) start at 1, and the rest at 0. In order::

        lr_scale = clip(lr_scale * exp(scale_lr * grad · velocity), scale_range)
        gain = clip(gain * exp(gain_lr * a), gain_range)
        velocity = momentum * velocity + lr * gain * grad
        grad_mean = beta * grad_mean + (1 - beta) * grad
        param -= lr_scale * velocity

    With `use_directions`, each vector of the dot product is first divided by its norm + 1e-10. With
    `use_signs`, ``a = sign(grad) * sign(grad_mean)``, else
    ``grad * grad_mean / (1 - beta^max(step - 1, 1))``. Containers and dtypes are as in `sgd_step`.

    Examples
    --------
    >>> param, velocity, grad_mean, gain = np.ones(2), np.zeros(2), np.zeros(2), np.ones(2)
    >>> egdd_step(param, np.array([1.0, -2.0]), velocity, grad_mean, gain, np.ones(1), step=1, lr=0.1)
    >>> param
    array([0.9, 1.2])
    """
    _check_step(step)
    check_magnitude("lr", lr)
    check_magnitude("momentum", momentum)
    _check_beta("beta", beta)
    check_magnitude("gain_lr", gain_lr)
    check_magnitude("scale_lr", scale_lr)
    gains, scales = _range("gain_range", gain_range), _range("scale_range", scale_range)
    unbias_mean = 1 / (1 - beta ** float(max(step - 1, 1)))
    settings = Gains(
        lr, momentum, beta, 1 - beta, unbias_mean, gain_lr, scale_lr, gains, scales, use_directions, use_signs
    )
    names = "param", "grad", "velocity", "grad_mean", "gain", "lr_scale"
    table = tabulate(names, (param, grad, velocity, grad_mean, gain, lr_scale), None)
    _measured_step(EGDD_PRODUCTS, EGDD_DESCEND, table, settings)
    release(table)
