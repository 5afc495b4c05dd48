"""A jitted function for one set of shapes, which Python and a user's ``@njit`` code can call."""

import functools
import threading
from typing import Any

import numpy as np
from numba import types
from numba.extending import NativeValue, models, register_model, typeof_impl, unbox

from .._compiler.errors import Rejected
from .._compiler.extend import Resolved, compiles
from .._compiler.float_mode import emit_in_default_mode
from .._compiler.inline import lower
from .._compiler.nested import map_leaves
from .._compiler.numba_compat import call_without_inlining, cgutils
from .._compiler.static import type_of
from .._dispatch.convert import interceptors
from .from_compiled import OVERLAPS, wrapper_for
from .matching import matcher_for, never
from .program import Overlap
from .trees import Foreign, Static, as_leaf, describe, flatten, named_leaves


class _CompiledType(types.Function):
    """Numba's type of one `CompiledFunction`. Unlike other functions, it can be an argument."""


register_model(_CompiledType)(models.OpaqueModel)
unbox(_CompiledType)(lambda typ, value, boxer: NativeValue(boxer.context.get_dummy_value()))


def _without_values(x: Any) -> Any:
    """For an array, one of its shape and dtype that takes no memory."""
    leaf = None if isinstance(x, np.generic) else as_leaf(x)
    return np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape) if isinstance(leaf, np.ndarray) else x


class CompiledFunction:
    """It takes the arguments that it was compiled for, with or without the static ones."""

    def __init__(self, jitted: Any, args: Any, kwargs: Any) -> None:
        self.jitted, self.__name__ = jitted, jitted.__name__
        self.key, self.specialization, arguments = jitted.specialization(args, kwargs)
        named, visible = jitted.named(args, kwargs), []  # type: ignore[var-annotated]
        flatten(named.values(), [], visible)
        self.hidden = arguments[len(visible) :]
        """The arrays that it closes over."""
        self.described = {name: describe(x) for item in named.items() for name, x in named_leaves(*item)}
        self._models = map_leaves(_without_values, named)  # the caller may go on to change its containers
        self.positional = {name: x for name, x in self._models.items() if name not in kwargs}
        self.keywords = [name for name in kwargs if type(named[name]) is not Static]
        self._static_keywords = {name: kwargs[name] for name in kwargs if name not in self.keywords}
        self._match = never if kwargs else matcher_for(tuple(named.values()))

    def _completed(self, args: Any) -> Any:
        """`args`, with the static arguments put back if they were left out."""
        models = self.positional.values()
        if len(args) != sum(type(x) is not Static for x in models):
            return args
        given = iter(args)
        return tuple([x.value if type(x) is Static else next(given) for x in models])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        found = self.specialization
        if len(args) != len(self.positional):
            args = self._completed(args)
        if kwargs or self._static_keywords:  # the key holds their order
            kwargs = self._static_keywords | kwargs
            kwargs = {name: kwargs[name] for name in (*self._models, *kwargs) if name in kwargs}
        arguments = None if kwargs else self._match(args)
        try:
            if arguments is None and self.jitted.key_of(args, kwargs, arguments := []) != self.key:
                raise self._mismatch(args, kwargs)
            if self.jitted.is_disabled or (interceptors and threading.get_ident() in interceptors):
                return self.jitted(*args, **kwargs)
            if found.has_state and not found.is_current(arguments):
                raise RuntimeError(f"{self.__name__}: what it closes over has changed since it was compiled")
            return found.build(found.program.run(arguments), arguments)
        except Foreign:
            return self.jitted(*args, **kwargs)
        except Overlap:
            raise ValueError(f"{self.__name__}: {OVERLAPS}") from None

    def _mismatch(self, args: Any, kwargs: Any) -> Exception:
        given = {
            name: x for item in self.jitted.named(args, kwargs).items() for name, x in named_leaves(*item)
        }
        for name in self.described | given:
            found, expected = (
                describe(given[name]) if name in given else "absent",
                self.described.get(name, "absent"),
            )
            if found != expected:
                only_shape = (
                    "shape" in found and found.partition("shape")[0] == expected.partition("shape")[0]
                )
                error = ValueError if only_shape else TypeError
                return error(f"{self.__name__}: {name} is {found}, but it was compiled for {expected}")
        return TypeError(f"{self.__name__}: its arguments are in other containers than it was compiled for")

    @functools.cached_property
    def numba_type(self) -> Any:
        """Numba never frees code. Its registry keeps this object too, and so all that such code points to."""

        def call(*args: Any) -> Any:
            """Stands for the function in compiled code."""

        compiles(call)(self._resolve)
        return _CompiledType(type_of(call).templates)

    def _resolve(self, *given: Any) -> Resolved:
        try:
            wrapper = lower(wrapper_for(self, given), (types.intp, *given), nrt=True)
        except Rejected as rejected:
            raise rejected.named(self.__name__) from None

        def emit(context: Any, builder: Any, values: list[Any]) -> Any:
            context.add_linking_libs([wrapper.library])
            # A dynamic address also tells Numba that the caller cannot be cached.
            table = context.add_dynamic_addr(builder, self.specialization.program.table.address, info="jit")
            values = [builder.ptrtoint(table, cgutils.intp_t), *values]
            status, result = emit_in_default_mode(
                builder, lambda: call_without_inlining(context, builder, wrapper, values)
            )
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            return result

        return wrapper.signature.return_type, emit

    def __reduce__(self) -> Any:
        """A program holds addresses, so a copy is compiled anew."""
        given = {name: x.value if type(x) is Static else x for name, x in self._models.items()}
        args = tuple([given.pop(name) for name in self.positional])
        return CompiledFunction, (self.jitted, args, given)

    def __repr__(self) -> str:
        return f"<{self.__name__}, compiled>"


typeof_impl.register(CompiledFunction)(lambda function, context: function.numba_type)
