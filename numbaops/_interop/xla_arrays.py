"""JAX's arrays: whether they are traced, their memory, and the 32 bits that they have by default."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._compiler.nested import leaves
from .._runtime.arrays import gpu
from .._runtime.device_array import DeviceArray, is_on_gpu
from .staging import on_stream


def is_traced(tree: Any) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in leaves(tree))


def canonical(dtype: Any) -> Any:
    return jax.dtypes.canonicalize_dtype(dtype)


def overflows(x: Any) -> bool:
    """Whether `x` holds NumPy integers that JAX would silently cut to 32 bits."""
    if not isinstance(x, np.ndarray | np.generic) or x.dtype.kind not in "iu" or not x.size:
        return False
    limits = np.iinfo(canonical(x.dtype.newbyteorder("=")))
    return limits.bits < 8 * x.itemsize and not limits.min <= int(x.min()) <= int(x.max()) <= limits.max


def check_fits(what: str, tree: Any) -> None:
    if any(map(overflows, leaves(tree))):
        raise ValueError(f"{what} holds an integer that does not fit in 32 bits: set jax_enable_x64")


def _on_gpu(x: Any) -> bool:
    return any(device.platform == "gpu" for device in x.devices())


def shared(x: Any) -> Any:
    """The memory of a concrete JAX array, as an array that the kernels take."""
    if not isinstance(x, jax.Array):  # JAX holds a constant in its own subclass of NumPy's array
        return np.asarray(x) if isinstance(x, np.ndarray) and type(x).__module__.startswith("jax") else x
    return on_stream(x.block_until_ready(), 0) if _on_gpu(x) else np.asarray(x)


def concrete(y: Any, copy: bool | None = None) -> Any:
    """A result as a JAX array. Inside a derivative's rule, JAX would otherwise only trace the conversion."""
    with jax.core.eval_context():
        if not isinstance(y, jax.Array) and is_on_gpu(y):
            # JAX keeps the owner of the memory, and waits for its stream, only through DLPack.
            view = DeviceArray.wrap(y)
            y = jnp.from_dlpack(gpu().export(gpu().astype(view, view.dtype)))
        return jnp.asarray(y, copy=copy)


def finish_reading(tree: Any) -> None:
    """Wait for the kernels that read `shared` arrays. JAX knows nothing of them, and may reuse the memory."""
    for x in [x for x in leaves(tree) if type(x) is DeviceArray and x.size][:1]:
        gpu().wait_for(x)
