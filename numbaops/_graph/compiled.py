"""A jitted function for one set of shapes, which Python and a user's ``@njit`` code can call."""

from typing import Any

from numba import types
from numba.extending import typeof_impl

from .._compiler.errors import Rejected
from .._compiler.extend import Resolved, compiles
from .._compiler.inline import call_inline
from .._compiler.static import type_of
from .from_compiled import wrapper_for
from .program import Overlap
from .trees import Foreign, Static, describe, named_leaves


class CompiledFunction:
    """It takes the arguments that it was compiled for, with or without the static ones."""

    def __init__(self, jitted: Any, args: Any, kwargs: Any) -> None:
        self.jitted, self.__name__ = jitted, jitted.__name__
        self.key, self.specialization, self.arguments = jitted.specialization(args, kwargs)
        self.named = jitted.named(args, kwargs)
        self.described = {name: describe(x) for item in self.named.items() for name, x in named_leaves(*item)}
        self.positional = list(self.named.values())[: len(args)]
        self._stand_in: Any = None

    def completed(self, args: Any) -> Any:
        """`args`, with the static arguments put back if they were left out."""
        if len(args) == len(self.positional) or len(args) != sum(
            type(x) is not Static for x in self.positional
        ):
            return args
        given = iter(args)
        return tuple([x.value if type(x) is Static else next(given) for x in self.positional])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        found, args = self.specialization, self.completed(args)
        arguments: list[Any] = []
        try:
            if self.jitted.key_of(args, kwargs, arguments) != self.key:
                raise self._mismatch(args, kwargs)
            if self.jitted.is_disabled:
                return self.jitted.function(*args, **kwargs)
            if found.has_state and not found.is_current(arguments):
                raise RuntimeError(f"{self.__name__}: what it closes over has changed since it was compiled")
            return found.build(found.program.run(arguments), arguments)
        except Foreign:
            return self.jitted(*args, **kwargs)
        except Overlap:
            raise ValueError(
                f"{self.__name__}: an argument that it writes to overlaps another array"
            ) from None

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

    def numba_type(self) -> Any:
        """Numba keeps this type, and with it the program, for as long as code that calls it may run."""
        if self._stand_in is None:

            def call(*args: Any) -> Any:
                """Stands for the function in compiled code."""

            compiles(call, literals=True)(self._resolve)
            self._stand_in = call
        return type_of(self._stand_in)

    def _resolve(self, *given: Any) -> Resolved:
        try:
            wrapper = wrapper_for(self, given)
        except Rejected as rejected:
            raise rejected.named(self.__name__) from None
        typ, emit = call_inline(wrapper, types.Tuple(given), types.intp)
        address = self.specialization.program.table.address

        def emit_call(context: Any, builder: Any, values: list[Any]) -> Any:
            # A dynamic address also tells Numba that the caller cannot be cached.
            table = builder.ptrtoint(
                context.add_dynamic_addr(builder, address, info="jit"), context.get_value_type(types.intp)
            )
            return emit(context, builder, [context.make_tuple(builder, types.Tuple(given), values), table])

        return typ, emit_call

    def __repr__(self) -> str:
        return f"<{self.__name__}, compiled>"


typeof_impl.register(CompiledFunction)(lambda function, context: function.numba_type())
