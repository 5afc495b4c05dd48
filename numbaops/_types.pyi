"""The types that the generated stubs use. Arrays are matched by structure, so no library is needed."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias, final

import numpy as np
import numpy.typing as npt
from typing_extensions import TypeVar

NumPyFloats: TypeAlias = npt.NDArray[np.floating[Any]]
NumPyIntegers: TypeAlias = npt.NDArray[np.int64]
NumPyBooleans: TypeAlias = npt.NDArray[np.bool_]
NumPyArray: TypeAlias = npt.NDArray[Any]

# A result has the class of any tensor, JAX array or GPU array among the arguments. Without one,
# nothing solves its variable, and the default applies.
Floats = TypeVar("Floats", default=NumPyFloats)
Integers = TypeVar("Integers", default=NumPyIntegers)
Booleans = TypeVar("Booleans", default=NumPyBooleans)
Values = TypeVar("Values", default=NumPyArray)

_First_co = TypeVar("_First_co", covariant=True, default=Any)
_Second_co = TypeVar("_Second_co", covariant=True, default=Any)

class _Library(Protocol[_First_co, _Second_co]):
    """An array whose two methods name its library's class: `Tensor`, even for a `Parameter`.

    There are two so that an op can have results of two dtypes.
    """

    def ravel(self) -> _First_co: ...
    def flatten(self) -> _Second_co: ...

class _TensorOrGpuArray(_Library[_First_co, _Second_co], Protocol[_First_co, _Second_co]):
    @property
    def __cuda_array_interface__(self) -> object: ...

class _JaxArray(_Library[_First_co, _Second_co], Protocol[_First_co, _Second_co]):
    @property
    def sharding(self) -> object: ...

Array: TypeAlias = _TensorOrGpuArray[_First_co, _Second_co] | _JaxArray[_First_co, _Second_co] | NumPyArray
"""An array of any library."""

ArrayLike: TypeAlias = Array[_First_co, _Second_co] | np.generic[Any] | float | Sequence[Any]
"""An array of any library, a number, or nested sequences of numbers."""

AnyArrayLike: TypeAlias = ArrayLike | npt.ArrayLike
"""Also whatever else NumPy can convert. Tensors match that too, which would hide their class from mypy,
so each function takes this in a second overload."""

NestedArrays: TypeAlias = (
    ArrayLike[_First_co] | Sequence[ArrayLike[_First_co] | None] | Mapping[Any, ArrayLike[_First_co] | None]
)
"""An optimizer's containers. They may also be deeper, or any dataclass, so a second overload takes `Any`."""

Truth: TypeAlias = bool | np.bool_
Real: TypeAlias = float | np.floating[Any] | np.integer[Any]

@final
class Saved:
    """What ``op_forward`` kept for ``op_backward``. Its contents are private."""
