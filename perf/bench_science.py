"""What scientists differentiate: under `jit` against every peer, and on the tape against eager PyTorch."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from . import bench_programs, jitted, models, peers
from .calls import Call, asv_suite
from .dialects import Ours, Torch
from .lazy import jax, jnp, nb, torch
from .models import dense
from .peers import compiled
from .rows import Row, integers, normal, op, several, uniform

STEPS, STEP = 500, 0.01
SEGMENTS = 10**5


def network(xp: Any, params: Any, x: Any) -> Any:
    for weight, bias in params[:-1]:
        x = xp.tanh(x @ weight.T + bias)
    return x @ params[-1][0].T + params[-1][1]


def layers(*widths: int) -> Any:
    return several(*(dense(n, m) for n, m in pairwise(widths)))


def pinn_loss(xp: Any, grad: Any, params: Any, x: Any) -> Any:
    """For ``u'' = -sin(x)``, ``u(0) = 0``. The points are independent, so a sum's gradient has each slope."""
    slope = grad(lambda x: network(xp, params, x).sum())
    residual = grad(lambda x: slope(x).sum())(x) + xp.sin(x)
    return (residual**2).mean() + (network(xp, params, x[:1] * 0) ** 2).sum()


def eager_pinn_loss(params: Any, x: Any) -> Any:
    def grad(f: Any) -> Any:
        return lambda x: torch.autograd.grad(f(x), x, create_graph=True)[0]

    return pinn_loss(torch, grad, params, x.detach().requires_grad_())


def advance(xp: Any, state: Any) -> Any:
    """A step of Euler's method for two coupled pendulums."""
    first, second, first_speed, second_speed = state
    pull = 0.5 * (second - first)
    return state + STEP * xp.stack([first_speed, second_speed, pull - xp.sin(first), -pull - xp.sin(second)])


def final_energy(xp: Any, state: Any) -> Any:
    for _ in range(STEPS):
        state = advance(xp, state)
    return (state * state).sum()


def scanned_energy(state: Any) -> Any:
    state, _ = jax.lax.scan(lambda state, _: (advance(jnp, state), None), state, length=STEPS)
    return (state * state).sum()


def sample_loss(xp: Any, params: Any, x: Any, target: Any) -> Any:
    return ((network(xp, params, x) - target) ** 2).sum()


def per_sample(xp: Any, library: Any) -> Any:
    return library.vmap(library.grad(partial(sample_loss, xp)), (None, 0, 0))


def rosenbrock(x: Any) -> Any:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def calling(make: Any) -> Any:
    """Return the set-up of a call of ``make()`` on a row's inputs."""
    return lambda *inputs: partial(make(), *inputs)


def jax_call(make: Any) -> Any:
    def setup(*inputs: Any) -> Call:
        function = jax.jit(make())
        return lambda: jax.block_until_ready(function(*inputs))

    return setup


def torch_segment_sum(x: Any, ids: Any) -> Any:
    return x.new_zeros(SEGMENTS, x.shape[1]).index_add(0, ids, x)


def with_compiled(function: Any) -> dict[str, Any]:
    return {"torch": function, "torch_compile": compiled(function)}


def on_tape(name: str, inputs: Any, ours: Any, theirs: Any) -> Row:
    taped = calling(lambda: nb.value_and_grad(ours))
    return Row(
        f"{name}, on the tape",
        "tape",
        inputs,
        taped,
        torch=partial(peers.torch_gradient, theirs),
        mode="step",
    )


PINN = [layers(1, 32, 32, 32, 1), uniform(256, 1, high=3.0)]
POLICY, CELL = bench_programs.SMALL[:2]

SCIENCE = [
    Row(
        "physics-informed step, width 32, 256 points",
        "science",
        PINN,
        jitted.training(lambda params, x: pinn_loss(np, nb.grad, params, x)),
        torch=peers.torch_training(eager_pinn_loss),
        torch_compile=peers.torch_training(
            compiled(lambda params, x: pinn_loss(torch, torch.func.grad, params, x))
        ),
        jax=peers.jax_training(lambda params, x: pinn_loss(jnp, jax.grad, params, x)),
        mode="step",
    ),
    Row(  # `torch.compile` would unroll it, for many minutes
        "integrator's gradient, 500 steps on 4 values",
        "science",
        [normal(4)],
        jitted.gradient(partial(final_energy, np)),
        torch=partial(peers.torch_gradient, partial(final_energy, torch)),
        jax=jax_call(lambda: jax.value_and_grad(scanned_energy)),
        mode="step",
    ),
    Row(
        "256 per-sample gradients, 16-32-32-1",
        "science",
        [layers(16, 32, 32, 1), normal(256, 16), normal(256, 1)],
        calling(lambda: nb.jit(per_sample(np, nb))),
        torch=calling(lambda: per_sample(torch, torch.func)),
        torch_compile=calling(lambda: compiled(per_sample(torch, torch.func))),
        jax=jax_call(lambda: per_sample(jnp, jax)),
        mode="step",
    ),
    Row(
        "einsum bij,bjk,bkl->bil (64,48,48)",
        "science",
        [normal(64, 48, 48)] * 3,
        calling(lambda: nb.jit(partial(nb.einsum, "bij,bjk,bkl->bil"))),
        torch=calling(lambda: partial(torch.einsum, "bij,bjk,bkl->bil")),
        torch_compile=calling(lambda: compiled(lambda *x: torch.einsum("bij,bjk,bkl->bil", *x))),
        jax=jax_call(lambda: partial(jnp.einsum, "bij,bjk,bkl->bil")),
        mode="step",
        flops=4 * 64 * 48**3,
    ),
    Row(
        "segment_reduce (10^6,32) into 10^5",
        "science",
        [normal(10**6, 32), integers(10**6, high=SEGMENTS)],
        op("segment_reduce", SEGMENTS),
        **with_compiled(torch_segment_sum),
        jax=lambda x, ids: jax.ops.segment_sum(x, ids, SEGMENTS),
        bytes=8 * 32 * (10**6 + SEGMENTS),
    ),
    Row(
        "sort (1024,1024)",
        "science",
        [normal(1024, 1024)],
        op("sort"),
        **with_compiled(lambda x: x.sort().values),
        jax=lambda x: jnp.sort(x),
        numpy=np.sort,
        mode="forward",
    ),
    Row(
        "gammaln 2^20",
        "science",
        [uniform(2**20, low=0.01, high=20.0)],
        op("gammaln"),
        **with_compiled(lambda x: x.lgamma()),
        jax=lambda x: jax.scipy.special.gammaln(x),
        bytes=20 * 2**20,
    ),
]
TAPE = [
    on_tape("Rosenbrock's function of 10 values", [normal(10)], rosenbrock, rosenbrock),
    on_tape("integrator's gradient", [normal(4)], partial(final_energy, np), partial(final_energy, torch)),
    on_tape("physics-informed gradient", PINN, lambda *args: pinn_loss(np, nb.grad, *args), eager_pinn_loss),
    on_tape(
        "policy's gradient",
        POLICY.inputs,
        partial(models.policy_loss, Ours),
        partial(models.policy_loss, Torch),
    ),
    on_tape(
        "gated cell's gradient",
        CELL.inputs,
        partial(models.cell_loss, Ours),
        partial(models.cell_loss, Torch),
    ),
]
ROWS = [*SCIENCE, *TAPE]
Suite = asv_suite([SCIENCE[3], SCIENCE[5], TAPE[0]])  # asv traces each row again, in a process of its own
