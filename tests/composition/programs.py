"""A Hypothesis strategy for short NumPy programs of views, writes, copies, reused constants and masks."""

import copy
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from ..cases import normal

# `a` and `b` are variables. `c` is a plain array and `m` a plain mask, both of the shape of `a`.
VIEWS = [
    *"a a.T a[1:] a[::-1] a[0] a[...,::2] a[...,-1] a[None] a.reshape(-1) a.ravel() a.ravel('F')".split(),
    *"a.reshape(2,-1) a.reshape(-1,2,order='F') np.flip(a,0) np.swapaxes(a,0,-1) a.squeeze()".split(),
    *"np.split(a,[1])[1] np.expand_dims(a,1) np.broadcast_to(a,(2,)+a.shape)[0]*1 list(a)[-1]".split(),
]
NEW = [
    *"a*b a+b a-0.5 np.tanh(a) a*c np.where(m,a,b) a*m a.sum(0) a.mean(-1,keepdims=True) a.cumsum(0)".split(),
    *"a.copy() np.copy(a) copy.deepcopy(a) a.flatten() a.astype(float) +a a[[0,0,-1]] a[m]".split(),
    *"np.zeros_like(a) np.ones(a.shape,like=a) np.concatenate([a,b]) np.stack([a,a],-1) a[...,[1,0]]".split(),
    "np.tanh(a@b.T)",
]
WRITES = [
    *"a+=b a*=np.tanh(b) a-=a.mean() a+=1 a*=c".split(),
    *"a[...]=b a[0]=b a[-1]=b.sum() a[1:]=a[:-1] a[::2]+=b.mean()".split(),
    *"a[m]=b.mean() a[m]*=2 a[[0,0]]=a[:2] a[[1,1]]+=a[0] a[...,0]=0 a[0]=c[0] a.T[0]*=b.mean()".split(),
    *"np.multiply(a,b,out=a) a.fill(0.25) a[0][...]=1 c+=1 c*=-0.5 m^=True".split(),
]


class Program(NamedTuple):
    order: str
    """Of the argument in memory."""
    lines: tuple[tuple[str, int, int], ...]
    """Each has its source, and the numbers of the variables that are its `a` and `b`."""

    def __call__(self, x):
        variables, constants = [x], {}
        for line in self.lines:
            _run(line, variables, constants)
        return sum(np.sum(np.tanh(y) * normal(*y.shape, seed=i)) for i, y in enumerate(variables))


def _run(line, variables, constants):
    source, i, j = line
    a = variables[i]
    c, m = constants.setdefault(a.shape, (np.array(normal(*a.shape)), np.array(normal(*a.shape, seed=1) > 0)))
    scope = {"np": np, "copy": copy, "a": a, "b": variables[j], "c": c, "m": m}
    if source in WRITES:
        exec(source, scope)
        variables[i] = scope["a"]
    else:
        variables.append(eval(source, scope))


@st.composite
def programs(draw):
    """Lines are tried on plain arrays as they are drawn, and kept if NumPy accepts them."""
    order, lines = draw(st.sampled_from("CF")), []
    for _ in range(draw(st.integers(3, 12))):
        variables, constants = [normal(3, 4).copy(order=order)], {}
        for line in lines:
            _run(line, variables, constants)
        arrays = st.sampled_from([i for i, y in enumerate(variables) if y.ndim and y.size][::-1])
        line = (
            draw(st.sampled_from([WRITES, VIEWS, NEW]).flatmap(st.sampled_from)),
            draw(arrays),
            draw(arrays),
        )
        try:
            _run(line, variables, constants)
        except (ValueError, IndexError, TypeError):
            continue
        if all((abs(y) < 30).all() for y in variables):  # beyond that, differences are too noisy
            lines.append(line)
    return Program(order, tuple(lines))
