"""A stand-in for a user's object, such as a model, whose attributes are replaced as a trace reads them."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

_NOT_FORWARDED = "__init__", "__del__", "__getattr__", "__getattribute__", "__setattr__"


def proxy_for(
    original: Any,
    read: Callable[[str], Any],
    write: Callable[[str, Any], None],
    copy_of: Callable[[Any], Any],
) -> Any:
    """Its methods are ``copy_of`` the original's. `isinstance` and `super` see the original's class."""

    def attribute(self: Any, name: str) -> Any:
        if name == "__class__":
            return type(original)
        member = inspect.getattr_static(type(original), name, None)
        if type(member) is property:
            return copy_of(member.fget)(self)
        if type(member) is types.FunctionType and name not in getattr(original, "__dict__", ()):
            return types.MethodType(copy_of(member), self)
        return read(name)

    def forwarded(name: str) -> Any:
        return lambda self, *args, **kwargs: attribute(self, name)(*args, **kwargs)

    is_special = functools.partial(_is_special_method, type(original))
    members = {
        "__slots__": (),
        "__getattribute__": attribute,
        "__setattr__": lambda self, name, value: write(name, value),
        "__eq__": lambda self, other: other is self or original == other,
        "__hash__": lambda self: hash(original),
        "__repr__": lambda self: repr(original),
        **{name: forwarded(name) for name in filter(is_special, dir(type(original)))},
    }
    return type(type(original).__name__, (), members)()


def _is_special_method(cls: type, name: str) -> bool:
    is_method = type(inspect.getattr_static(cls, name, None)) is types.FunctionType
    return is_method and name.startswith("__") and name not in _NOT_FORWARDED
