"""Optimizer steps, in place."""

import math
from collections.abc import Callable
from itertools import count, pairwise
from typing import Any

from .calls import Call, asv_suite, full_beside, jax_step, leaves
from .lazy import jax, jnp, nb, optax, torch
from .rows import Row, normal, several

StepMaker = Callable[[Any, Any], Call]

ADAMW = {"weight_decay": 0.01}
SGD = {"momentum": 0.9, "weight_decay": 1e-4}
LEARNING_RATE = 1e-3
SHRINKAGE = 0.9999  # each call's limit lies under the last one's, so that every call has to scale


def resnet18_shapes() -> list[tuple[int, ...]]:
    """The shapes of ResNet-18's 62 parameters: convolutions with their norms, and the classifier."""
    convolutions = [(64, 3, 7, 7)]
    for before, width in pairwise((64, 64, 128, 256, 512)):
        convolutions += [(width, before, 3, 3), *[(width, width, 3, 3)] * 3]
        convolutions += [(width, before, 1, 1)] * (before != width)
    return [shape for conv in convolutions for shape in (conv, conv[:1], conv[:1])] + [(1000, 512), (1000,)]


def like(params: Any, value: float = 0.0) -> Any:
    return [full_beside(p, value) for p in params] if isinstance(params, list) else full_beside(params, value)


def our_sgd(params: Any, grads: Any) -> Call:
    velocity = like(params)
    return lambda: (nb.sgd_step(params, grads, velocity, LEARNING_RATE, **SGD), params)


def with_moments(name: str, lr: float) -> StepMaker:
    def setup(params: Any, grads: Any) -> Call:
        step, m, v, steps = getattr(nb, name), like(params), like(params), count(1)
        return lambda: (step(params, grads, m, v, next(steps), lr, **ADAMW), params)

    return setup


def our_egdd(params: Any, grads: Any) -> Call:
    state = like(params), like(params), like(params, 1), [full_beside(p, 1, (1,)) for p in params]
    steps = count(1)
    return lambda: (nb.egdd_step(params, grads, *state, next(steps), LEARNING_RATE), params)


def limits(grads: Any) -> Any:
    return (math.sqrt(sum(math.prod(g.shape) for g in grads)) / 2 * SHRINKAGE**k for k in count())


def our_clip(grads: Any) -> Call:
    limit = limits(grads)
    return lambda: (grads, nb.clip_grad_norm(grads, next(limit)))


def torch_fused(name: str, **options: Any) -> StepMaker:
    def setup(params: Any, grads: Any) -> Call:
        for param, grad in zip(leaves(params), leaves(grads)):
            param.grad = grad
        optimizer = getattr(torch.optim, name)(leaves(params), LEARNING_RATE, fused=True, **options)
        return lambda: (optimizer.step(), params)

    return setup


def torch_clip(grads: Any) -> Call:
    params, limit = [torch.empty_like(grad) for grad in grads], limits(grads)
    for param, grad in zip(params, grads):
        param.grad = grad
    return lambda: (grads, torch.nn.utils.clip_grad_norm_(params, next(limit), foreach=True))


def with_optax(make: Callable[[], Any]) -> StepMaker:
    def setup(params: Any, grads: Any) -> Call:
        optimizer = make()

        def update(state: Any, grads: Any) -> Any:
            updates, moments = optimizer.update(grads, state[1], state[0])
            return (optax.apply_updates(state[0], updates), moments), None

        return jax_step(update, (params, optimizer.init(params)), grads)

    return setup


def optax_sgd() -> Any:
    return optax.chain(
        optax.add_decayed_weights(SGD["weight_decay"]), optax.sgd(LEARNING_RATE, SGD["momentum"])
    )


def jax_egdd(params: Any, grads: Any) -> Call:
    def one(grad: Any, param: Any, velocity: Any, mean: Any, gain: Any, scale: Any) -> Any:
        lengths = (jnp.linalg.norm(grad.ravel()) + 1e-10) * (jnp.linalg.norm(velocity.ravel()) + 1e-10)
        scale = jnp.clip(scale * jnp.exp(0.001 * jnp.vdot(grad, velocity) / lengths), 0.1, 10.0)
        gain = jnp.clip(gain * jnp.exp(0.01 * jnp.sign(grad) * jnp.sign(mean)), 0.01, 100.0)
        velocity = 0.9 * velocity + LEARNING_RATE * gain * grad
        return param - scale * velocity, velocity, 0.9 * mean + 0.1 * grad, gain, scale

    state = [jax.tree.map(make, params) for make in (jnp.zeros_like, jnp.zeros_like, jnp.ones_like)]
    scales = [jnp.ones(()) for _ in params]
    return jax_step(
        lambda state, grads: (tuple(zip(*map(one, grads, *state))), None),
        tuple(map(tuple, (params, *state, scales))),
        grads,
    )


def jax_clip(grads: Any) -> Call:
    def update(state: Any) -> Any:
        grads, limit = state
        norm = jnp.sqrt(sum(jnp.vdot(grad, grad) for grad in grads))
        return ([grad * jnp.minimum(limit / norm, 1) for grad in grads], limit * SHRINKAGE), norm

    return jax_step(update, (grads, jnp.float32(next(limits(grads)))))


SHAPES = resnet18_shapes()
# Parameters as small as the update let the agreement check see a wrong step.
PARAMS, GRADS = (several(*(normal(*shape, scale=scale) for shape in SHAPES)) for scale in (0.01, 1.0))
ADAM = {
    "numbaops": with_moments("adam_step", LEARNING_RATE),
    "torch": torch_fused("AdamW", **ADAMW),
    "jax": with_optax(lambda: optax.adamw(LEARNING_RATE, **ADAMW)),
}


def over_resnet(name: str, passes: int, inputs: Any = (PARAMS, GRADS), **spellings: Any) -> Row:
    traffic = 4 * passes * sum(map(math.prod, SHAPES))
    return Row(
        f"{name} ResNet-18", "training", inputs, mode="step", covers=[name], bytes=traffic, **spellings
    )


ROWS = [
    Row(
        "adam_step 2^22",
        "core",
        [normal(2**22, scale=0.01), normal(2**22)],
        **ADAM,
        mode="step",
        covers=["adam_step"],
        bytes=28 * 2**22,
    ),
    over_resnet("sgd_step", 5, numbaops=our_sgd, torch=torch_fused("SGD", **SGD), jax=with_optax(optax_sgd)),
    over_resnet("adam_step", 7, **ADAM),
    over_resnet(
        "lamb_step",
        10,
        numbaops=with_moments("lamb_step", 0.01),
        jax=with_optax(lambda: optax.lamb(0.01, **ADAMW)),
    ),
    over_resnet("egdd_step", 11, numbaops=our_egdd, jax=jax_egdd),
    over_resnet("clip_grad_norm", 3, [GRADS], numbaops=our_clip, torch=torch_clip, jax=jax_clip),
]
Suite = asv_suite(ROWS)
