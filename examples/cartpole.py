"""Balance a pole on a cart with REINFORCE. The simulator and all the training run in one @njit call.

The policy's two steps, to act and to learn, are compiled by `jit` for fixed shapes. An episode's return
is the number of steps, up to 200, before the pole falls or the cart leaves the track.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from toolbox import Array, layer, parser, report

import numbaops as nb

EPISODES, HORIZON, HIDDEN, DISCOUNT, LR = 16, 200, 32, 0.98, 0.01
GRAVITY, CART_MASS, POLE_MASS, HALF_LENGTH, FORCE, INTERVAL = 9.8, 1.0, 0.1, 0.5, 10.0, 0.02
HALF_TRACK, FALLEN = 2.4, math.radians(12)

Policy = tuple[tuple[Array, ...], ...]
"""The weight and bias of each layer, in tuples, which are the containers that @njit takes."""


def logits(policy: Policy, states: Array) -> Array:
    """Of pushing left and right."""
    hidden, head = policy
    return nb.linear(nb.tanh(nb.linear(states, *hidden)), *head)


@nb.jit
def act(policy: Policy, states: Array) -> Array:
    return nb.softmax(logits(policy, states))


def loss(policy: Policy, states: Array, actions: Array, advantages: Array) -> Array:
    scores = logits(policy, states[:-1].reshape(-1, 4))  # no action follows the last state
    surprises = nb.cross_entropy(scores, actions.ravel(), reduction="none")
    return nb.mean(surprises * advantages.ravel())


@nb.jit
def learn(
    policy: Policy, m: Policy, v: Policy, step: int, states: Array, actions: Array, gains: Array
) -> None:
    """Favour the actions whose `gains` beat the mean. A gain of 0 marks a step after its episode's end."""
    played = (gains > 0).astype(np.float32)
    advantages = played * (gains - gains.sum() / played.sum())
    nb.adam_step(policy, nb.grad(loss)(policy, states, actions, advantages), m, v, step, LR)


@numba.njit
def advance(state: Array, action: int, following: Array) -> bool:
    """One Euler step of a cart and its pole. Gives whether the episode goes on."""
    position, speed, angle, spin = state[0], state[1], state[2], state[3]
    sin, cos, mass = math.sin(angle), math.cos(angle), CART_MASS + POLE_MASS
    push = ((FORCE if action else -FORCE) + POLE_MASS * HALF_LENGTH * spin * spin * sin) / mass
    turn = (GRAVITY * sin - push * cos) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cos * cos / mass))
    following[0] = position + INTERVAL * speed
    following[1] = speed + INTERVAL * (push - POLE_MASS * HALF_LENGTH * turn * cos / mass)
    following[2] = angle + INTERVAL * spin
    following[3] = spin + INTERVAL * turn
    return abs(following[0]) < HALF_TRACK and abs(following[2]) < FALLEN


@numba.njit
def train(
    act: Callable[..., Array], learn: Callable[..., None], learned: Any, played: Any, returns: Array
) -> None:
    """Play a round of episodes for each element of `returns`, which gets their mean, and learn from it."""
    (policy, m, v), (states, actions, gains) = learned, played
    np.random.seed(0)
    for step in range(len(returns)):
        lengths = np.full(EPISODES, HORIZON)
        for i, k in np.ndindex(EPISODES, 4):
            states[0, i, k] = (np.random.random() - 0.5) / 10
        for t in range(HORIZON):
            chances = act(policy, states[t])
            for i in range(EPISODES):
                if t < lengths[i]:
                    actions[t, i] = np.random.random() < chances[i, 1]
                    if not advance(states[t, i], actions[t, i], states[t + 1, i]):
                        lengths[i] = t + 1
        for t, i in np.ndindex(HORIZON, EPISODES):  # each step earns 1
            gains[t, i] = (1 - DISCOUNT ** float(max(lengths[i] - t, 0))) / (1 - DISCOUNT)
        learn(policy, m, v, step + 1, states, actions, gains)
        returns[step] = lengths.sum() / EPISODES


def main() -> None:
    options = parser(__doc__).parse_args()
    rng = np.random.default_rng(0)
    policy = tuple(layer(rng, 4, HIDDEN)), tuple(layer(rng, HIDDEN, 2, gain=0.1))
    m, v = (tuple(tuple(map(np.zeros_like, arrays)) for arrays in policy) for _ in range(2))
    states = np.zeros((HORIZON + 1, EPISODES, 4), np.float32)
    played = states, np.zeros((HORIZON, EPISODES), np.int64), np.zeros((HORIZON, EPISODES), np.float32)
    returns = np.zeros(60 if options.quick else 300)
    train(
        act.compile(policy, states[0]),
        learn.compile(policy, m, v, 1, *played),
        (policy, m, v),
        played,
        returns,
    )
    for done in np.geomspace(1, len(returns), 8).round().astype(int):
        print(f"round {done:3}: return {returns[done - 1]:5.1f}")
    report("mean return", returns[0], returns[-5:].mean())


if __name__ == "__main__":
    main()
