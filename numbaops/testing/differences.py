"""Finite differences that stay sound at kinks, and the search for a gradient's worst element."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .comparison import root_mean_square

# Relative steps. The first balances rounding against truncation; the second steps short of a nearby kink.
STEPS = (1e-5, 1e-7)
# Inputs up to this size are checked element by element.
EXHAUSTIVE_SIZE = 24
SAMPLED_ELEMENTS = 6
DIRECTIONS = 2
ROUNDING = 16 * np.finfo(np.float64).eps


class Verdict(NamedTuple):
    """A claimed directional derivative, held against finite differences."""

    excess: float  # how far outside its tolerance the claim lies; 0 accepts it
    claimed: float
    central: float
    kinked: np.ndarray | None = None  # the outputs that have no derivative, if the claim needed that excuse
    excused: bool = False  # the function jumps or leaves its domain here, so any claim is accepted


class Coverage(NamedTuple):
    """Of the elements of an input that were examined one by one, how many differences could judge."""

    judged: int
    examined: int


class Differences:
    """Differentiates ``sum(upstream * function(x))`` numerically. All arrays are flat and float64."""

    def __init__(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        x: np.ndarray,
        y: np.ndarray,
        rtol: float,
        atol: float,
    ) -> None:
        self.function, self.x, self.y, self.rtol, self.atol = function, x, y, rtol, atol
        typical = min(root_mean_square(x), 1.0) or 1.0
        self.movable = np.flatnonzero(np.isfinite(x))
        self.scale = np.maximum(np.abs(x), typical)
        self.counted = np.isfinite(y)
        self.magnitude = np.where(self.counted, np.abs(y), 0.0) + typical
        self.coverage = Coverage(0, 0)

    def find_fault(
        self,
        gradient: np.ndarray,
        upstream: np.ndarray,
        gradient_for: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator,
    ) -> tuple[int, Verdict] | None:
        """Return the worst wrong element found, if any. `gradient_for` maps an upstream to its gradient."""
        suspects = self.movable
        if suspects.size > EXHAUSTIVE_SIZE:
            # argmax also finds the first NaN.
            largest = suspects[np.abs(gradient[suspects]).argmax()]
            suspects = np.array(
                [suspects[0], suspects[-1], largest, *rng.choice(suspects, SAMPLED_ELEMENTS - 3)]
            )
        verdicts = [(int(i), self.judge_element(gradient, upstream, int(i))) for i in suspects]
        self.coverage = Coverage(sum(not verdict.excused for _, verdict in verdicts), len(verdicts))
        if faults := [pair for pair in verdicts if pair[1].excess]:
            return max(faults, key=lambda pair: pair[1].excess)
        if self.movable.size <= EXHAUSTIVE_SIZE:
            return None

        where = self.movable[np.isfinite(gradient[self.movable])]
        for _ in range(DIRECTIONS):
            # No component is near zero, so no element can hide.
            direction = rng.uniform(0.5, 1.0, where.size) * rng.choice((-1.0, 1.0), where.size)
            verdict = self.judge(gradient, upstream, where, direction)
            if verdict.kinked is not None and verdict.kinked.any() and not verdict.kinked.all():
                # The slack of many kinks adds up and would hide a fault elsewhere, so silence them.
                upstream = np.where(verdict.kinked, 0.0, upstream)
                gradient = gradient_for(upstream)
                verdict = self.judge(gradient, upstream, where, direction)
            if verdict.excess and (fault := self.bisect(gradient, upstream, where, direction)):
                return fault
        return None

    def bisect(
        self, gradient: np.ndarray, upstream: np.ndarray, where: np.ndarray, direction: np.ndarray
    ) -> tuple[int, Verdict] | None:
        """Follow the worse half of a disagreeing direction down to one element."""
        while where.size > 1:
            halves = slice(where.size // 2), slice(where.size // 2, None)
            excess = [self.judge(gradient, upstream, where[half], direction[half]).excess for half in halves]
            if not any(excess):
                return None
            worse = halves[int(excess[1] > excess[0])]
            where, direction = where[worse], direction[worse]
        verdict = self.judge_element(gradient, upstream, where[0])
        return (int(where[0]), verdict) if verdict.excess else None

    def judge_element(self, gradient: np.ndarray, upstream: np.ndarray, index: int) -> Verdict:
        """Judge one element, and report the derivatives per unit of that element."""
        verdict = self.judge(gradient, upstream, np.array([index]), np.ones(1))
        unit = self.scale[index]
        return verdict._replace(
            excess=verdict.excess / unit,
            claimed=float(gradient[index]),
            central=float(verdict.central / unit),
        )

    def judge(
        self, gradient: np.ndarray, upstream: np.ndarray, where: np.ndarray, direction: np.ndarray
    ) -> Verdict:
        """Judge the derivative along `direction`, which moves the elements `where` by their scale."""
        move = direction * self.scale[where]
        claimed = float(np.sum(gradient[where] * move))
        sizes = np.nan_to_num(np.abs(gradient[where]), nan=0.0, posinf=0.0)
        slack = _norm((self.rtol * sizes + self.atol) * move)
        weighted = np.abs(upstream) * self.magnitude
        slopes = []
        for step in STEPS:
            right, left = (self.slope(upstream, where, move, signed) for signed in (step, -step))
            slopes.append(np.abs(right) + np.abs(left))
            noise = ROUNDING / step * (_norm(weighted[slopes[-1] != 0]) + weighted.max(initial=0.0))
            central, gap = float(np.sum(right + left) / 2), np.abs(right - left)
            excess = abs(claimed - central) - slack - noise
            if excess <= 0:
                return Verdict(0.0, claimed, central)

        # A slope that grows as the step shrinks is a jump, and a non-finite one the edge of the domain.
        unbounded = ~np.isfinite(slopes[1]) | (slopes[1] > 5 * slopes[0] + noise)
        # Along many elements, mere curvature must earn no slack: it would add up.
        threshold = (
            0.0 if where.size == 1 else 1e-3 * root_mean_square(slopes[1]) + ROUNDING / step * weighted
        )
        kinked = unbounded | (gap > threshold)
        if unbounded.any():
            return Verdict(0.0, claimed, central, kinked, excused=True)
        # Each output may take either side of its own kink.
        excess = abs(claimed - central) - gap[kinked].sum() / 2 - slack - noise
        return Verdict(np.inf if np.isnan(excess) else max(excess, 0.0), claimed, central, kinked)

    def slope(self, upstream: np.ndarray, where: np.ndarray, move: np.ndarray, step: float) -> np.ndarray:
        """Return each output's one-sided difference, weighted by the upstream gradient."""
        moved = self.x.copy()
        moved[where] += step * move
        # Subtracting before summing lets the unaffected outputs cancel exactly.
        return np.where(
            self.counted & (upstream != 0), upstream * (self.function(moved) - self.y) / step, 0.0
        )


def _norm(values: np.ndarray) -> float:
    return root_mean_square(values) * values.size**0.5
