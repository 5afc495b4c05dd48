"""Hypothesis writes programs, and `jit` must not change what they compute."""

from typing import NamedTuple

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import numbaops as nb

from ..cases import normal
from ..composition.programs import programs
from .checks import check

EXAMPLES = 2 * settings().max_examples

# Few formulas, so that programs share their kernels, but all the ways in which they can meet.
ARITHMETIC = "a*b a+b a-s np.tanh(a) np.where(a>b,a,s) a[...,None]*b[...,None,:]".split()
SUMS = [
    *"a.sum() a.mean() a.sum(0) a.mean(0) a.sum(-1) a.mean(-1,keepdims=True)".split(),
    *"a.mean(1) a.mean((0,-1)) a.max(-1) nb.softmax(a) a@b.swapaxes(-1,-2)/a.shape[-1]".split(),
]
MOVES = [
    *"a.T a.swapaxes(0,1) a[1:] a[0] a[::-1] a[...,::2] a[...,:1] a.reshape(-1) a.reshape(len(a),-1)".split(),
    *"a.copy() a[i] np.concatenate([a,b]) np.stack([a,b],-1) np.zeros_like(a) np.ones_like(a)".split(),
]
WRITES = "a+=b a*=s a[...]=b a[0]=b a[0]=s a[-1]=b[0] a[1:]=a[:-1] a[...,0]+=b.mean() a[i]=b a[a>0]=s".split()

SHAPES = st.sampled_from([(4, 4), (3, 5), (2, 3, 4), (3, 3, 3, 3), (3, 70, 21), (2, 2, 8300)])
"""The last two span several blocks of rows, and several chunks of a row."""


class Program(NamedTuple):
    """A function of two arrays, a number `s` and indices `i`, which may write to the arrays."""

    shape: tuple[int, ...]
    lines: tuple[tuple[str, int, int], ...]
    """Each has its source, and the numbers of the variables that are its `a` and `b`."""
    returned: tuple[int, ...] = ()

    def arguments(self, seed):
        x, y = (normal(*self.shape, seed=seed + k) for k in (0, 1))
        return x, y, 0.5 + seed, np.array([1, -seed % 2, 0])

    def variables(self, x, y, s, i):
        found = [x, y]
        for source, a, b in self.lines:
            scope = {"np": np, "nb": nb, "a": found[a], "b": found[b], "s": s, "i": i}
            if source in WRITES:
                exec(source, scope)
            else:
                found.append(eval(source, scope))
        return found

    def __call__(self, *arguments):
        found = self.variables(*arguments)
        return [found[k] for k in self.returned]

    def loss(self, x, y, s, i):
        return sum((z * z).mean() for z in self(x * 1, y * 1, s, i))


@st.composite
def programs_of_two_arrays(draw):
    """Lines are tried on plain arrays as they are drawn, and kept if NumPy accepts them."""
    program = Program(draw(SHAPES), ())
    found = program.variables(*program.arguments(0))
    for _ in range(draw(st.integers(3, 14))):
        arrays = st.sampled_from([k for k, x in enumerate(found) if x.ndim and x.size][::-1])
        source = draw(st.sampled_from([ARITHMETIC, SUMS, MOVES, WRITES]).flatmap(st.sampled_from))
        longer = program._replace(lines=(*program.lines, (source, draw(arrays), draw(arrays))))
        if "None" in source or "@" in source:
            if max(found[k].size for k in longer.lines[-1][1:]) > 5000:  # the result would be huge
                continue
        try:
            tried = longer.variables(*program.arguments(0))
        except (ValueError, IndexError):
            continue
        if tried[-1].size <= 10**5:
            program, found = longer, tried
    others = draw(st.sets(st.integers(0, len(found) - 1), max_size=4))
    return program._replace(returned=tuple({len(found) - 1, *others}))


@settings(max_examples=EXAMPLES)
@given(programs_of_two_arrays())
def test_results_and_writes_match_numpys(program):
    jitted = nb.jit(program.__call__)
    for seed in 0, 1:
        check(program, *program.arguments(seed), jitted=jitted)


@settings(max_examples=EXAMPLES // 2)
@given(programs_of_two_arrays())
def test_gradients_match_the_tapes(program):
    check(nb.value_and_grad(program.loss, (0, 1)), *program.arguments(0))


@settings(max_examples=EXAMPLES // 2)
@given(programs())
def test_programs_of_views_and_constants_match_the_tapes(program):
    f = nb.value_and_grad(lambda x: program(x.copy(order=program.order)))
    jitted = nb.jit(f)
    for seed in 0, 1:
        check(f, normal(3, 4, seed=seed), jitted=jitted)
