"""Imitate an expert with GAIL: the policy's only reward is to pass for the expert with a discriminator.

A point starts anywhere in a square, and steps in one of four directions. The expert heads for the centre.
"""

from collections.abc import Callable

import numpy as np
from toolbox import Array, Params, descent, mlp, parser, progress, report, run_mlp

import numbaops as nb

MOVES = np.float32([[1, 0], [0, 1], [-1, 0], [0, -1]]) / 10
HORIZON, EPISODES, DISCOUNT = 16, 32, 0.5
POLICY_ENTROPY, DISCRIMINATOR_ENTROPY = 0.01, 0.001


def simulate(rng: np.random.Generator, logits_of: Callable[[Array], Array]) -> tuple[Array, Array]:
    """The positions (T, N, 2) and actions (T, N) of some episodes."""
    position = 2 * rng.random((EPISODES, 2), np.float32) - 1
    positions, actions = [], []
    for _ in range(HORIZON):
        positions.append(position)
        actions.append(nb.argmax(logits_of(position) + rng.gumbel(size=(EPISODES, len(MOVES))), axis=1))
        position = nb.clip(position + MOVES[actions[-1]], -1.0, 1.0)
    return np.stack(positions), np.stack(actions)


def expert(position: Array) -> Array:
    return -200 * nb.linear(position, MOVES)


def chosen(per_action: Array, actions: Array) -> Array:
    return nb.take_along_axis(per_action, actions[..., None], -1)[..., 0]


def judge(discriminator: Params, positions: Array, actions: Array) -> Array:
    """The logit that each step is the expert's."""
    return chosen(run_mlp(discriminator, positions), actions)


def discriminator_loss(
    discriminator: Params, shown: tuple[Array, Array], tried: tuple[Array, Array]
) -> Array:
    logits = nb.stack([judge(discriminator, *tried), judge(discriminator, *shown)])
    is_expert = nb.broadcast_to(np.float32([0, 1]).reshape(2, 1, 1), logits.shape)
    entropy = nb.bernoulli_entropy(logits).mean()
    return nb.binary_cross_entropy_with_logits(logits, is_expert) - DISCRIMINATOR_ENTROPY * entropy


def advantages(rewards: Array) -> Array:
    """Discounted means of the rewards to come, standardised across the episodes."""
    returns = nb.flip(nb.qrnn_pool(np.full_like(rewards, DISCOUNT), nb.flip(rewards, 0)), 0)
    return nb.layer_norm(returns)


def policy_loss(policy: Params, positions: Array, actions: Array, advantage: Array) -> Array:
    logits = run_mlp(policy, positions)
    gain = nb.mean(chosen(nb.log_softmax(logits), actions) * advantage)
    return -gain - POLICY_ENTROPY * nb.categorical_entropy(logits).mean()


def final_distance(logits_of: Callable[[Array], Array]) -> float:
    return nb.mean(nb.norm(simulate(np.random.default_rng(1), logits_of)[0][-1], axis=1))


def main() -> None:
    options = parser(__doc__).parse_args()
    rng = np.random.default_rng(0)
    policy, discriminator = mlp(rng, 2, 32, len(MOVES)), mlp(rng, 2, 32, len(MOVES))
    policy_step = descent(policy_loss, policy, 3e-3)
    discriminator_step = descent(discriminator_loss, discriminator, 1e-2)

    def learner(position: Array) -> Array:
        return run_mlp(policy, position)

    shown, before = simulate(rng, expert), final_distance(learner)
    for _ in progress(150 if options.quick else 1500):
        tried = simulate(rng, learner)
        discriminator_step(shown, tried)
        advantage = advantages(nb.softplus(judge(discriminator, *tried)))
        policy_step(*tried, advantage)
    report("final distance from the centre", before, final_distance(learner))
    print(f"the expert's is {final_distance(expert):.3f}")


if __name__ == "__main__":
    main()
