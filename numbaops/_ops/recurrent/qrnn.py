"""The pooling of a quasi-recurrent network."""

from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    backends,
    backward_of,
    check_shape,
    empty,
    fail,
    gradient,
    inline,
    op,
    product,
    reshaped,
    result,
    several,
    zeros,
)
from .states import hand_back, start_from

device = backends(__name__)


@inline
def _pool_shape(f: Array, z: Array, c0: Array | None) -> tuple[int, int]:
    """``(T, channels)``, from arguments that agree on them."""
    if f.ndim < 1:
        fail(ValueError, "f must have shape (T, ...), not {}", f.shape)
    check_shape("z", z, f.shape)
    check_shape("c0", c0, f.shape[1:])
    return f.shape[0], product(f.shape, 1, f.ndim)


@inline
def _first_state(c0: Array | None, channels: int, like: Array) -> Array:
    return zeros((channels,), like) if c0 is None else c0.reshape(channels)


@op
def qrnn_pool(f: Floats, z: Floats, c0: Floats | None = None, *, out: Out = None) -> Array:
    """Every state of a QRNN's pooling along axis 0. `f` and `z` are already activated.

    ::

        c[t] = f[t] * c[t - 1] + (1 - f[t]) * z[t],  c[-1] = c0, or zeros

    Examples
    --------
    >>> qrnn_pool([0.5, 0.5, 0.0], [2.0, 2.0, 7.0])
    array([1. , 1.5, 7. ])
    """
    shape = _pool_shape(f, z, c0)
    c = result(out, f.shape, f)
    device(f).pool(f.reshape(shape), z.reshape(shape), _first_state(c0, shape[1], f), c.reshape(shape))
    return c


@backward_of(qrnn_pool, "f", "z", "c0")
def qrnn_pool_backward(
    grad: Floats, f: Floats, z: Floats, c0: Floats | None = None, *, out: Out = None
) -> tuple[Array, Array, Array]:
    """The gradients of `qrnn_pool`.

    All that reaches ``c[t]`` is ``s[t] = grad[t] + f[t + 1] * s[t + 1]``, so::

        df[t] = s[t] * (c[t - 1] - z[t]),  dz[t] = s[t] * (1 - f[t]),  dc0 = s[0] * f[0]
    """
    shape = _pool_shape(f, z, c0)
    check_shape("grad", grad, f.shape)
    out_f, out_z, out_c0 = several(out, 3)
    df, dz, dc0 = result(out_f, f.shape, f), result(out_z, f.shape, f), gradient(out_c0, c0)
    carry = empty(shape[1:], f)
    start_from(reshaped(c0, shape[1:]), carry)
    device(f).pool_backward(
        grad.reshape(shape), f.reshape(shape), z.reshape(shape), carry, df.reshape(shape), dz.reshape(shape)
    )
    hand_back(carry, reshaped(dc0, shape[1:]))
    return df, dz, dc0
