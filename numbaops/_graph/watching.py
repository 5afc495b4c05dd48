"""What a function may read through objects that have no stand-in, such as classes and settings.

Their attributes are constants of the program. Only those that the user's code names are watched.
"""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from .._compiler.nested import children
from .references import Survey, contents, global_names, searched

Getter = Callable[[], Any]

_IMPLICIT = "__call__", "__getitem__", "__iter__", "__getattr__"
"""Attributes that code uses without naming them."""


@functools.lru_cache(maxsize=4096)
def _names(code: types.CodeType) -> frozenset[str]:
    """With its strings, which `getattr` may take."""
    inner = [_names(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    return frozenset(code.co_names).union([x for x in code.co_consts if type(x) is str], *inner)


class Watcher:
    """It calls ``watch(get)`` for each name that it finds, before the function can change it."""

    def __init__(self, survey: Survey, watch: Callable[[Getter], None]) -> None:
        self._survey, self._watch = survey, watch
        self._names = set(_IMPLICIT)
        self._seen: dict[int, Any] = {}
        self._unnamed: dict[str, list[Getter]] = {}
        """By name: the attributes that no code has named so far."""

    def add_code(self, code: types.CodeType) -> None:
        new = _names(code) - self._names
        self._names |= new
        for name in new:
            for get in self._unnamed.pop(name, ()):
                self._follow(get)

    def add(self, x: Any) -> None:
        """`x`, which the function gets as it is."""
        if id(x) in self._seen:
            return
        self._seen[id(x)] = x
        if children(x) is not None:
            self.add_containers(x)
            for leaf in searched(x) or ():
                self.add(leaf)
        elif type(x) in (staticmethod, classmethod, property):
            self.add(x.fget if type(x) is property else x.__func__)
        elif type(x) is types.FunctionType and self._survey.is_own_function(x):
            self._add_function(x)
        elif isinstance(x, type):
            for cls in filter(self._survey.is_own_class, x.__mro__):
                self.add_attributes(cls)
        elif self._survey.is_own_object(x):
            self.add_attributes(x)
            self.add(type(x))

    def add_containers(self, tree: Any) -> None:
        """The methods of the containers in `tree`, and their attributes that are not fields."""
        if searched(tree) is None or (parts := children(tree)) is None:
            return
        if type(tree) not in (tuple, list, dict):
            self.add(type(tree))
            if getattr(tree, "__dict__", None) is not tree:
                self.add_attributes(tree)
        for part in parts:
            self.add_containers(part)

    def add_attributes(self, x: Any) -> None:
        own = getattr(x, "__dict__", {})
        inherited = [name for cls in filter(self._survey.is_own_class, type(x).__mro__) for name in vars(cls)]
        fields = getattr(type(x), "__dataclass_fields__", ())
        for name in {*own, *inherited}.difference(fields):
            is_slot = type(inspect.getattr_static(type(x), name, None)) is types.MemberDescriptorType
            get = functools.partial(getattr, x, name, None) if is_slot else functools.partial(own.get, name)
            if name in self._names:
                self._follow(get)
            else:
                self._unnamed.setdefault(name, []).append(get)

    def _add_function(self, f: Any) -> None:
        self.add_code(f.__code__)
        for cell in f.__closure__ or ():
            self._follow(functools.partial(contents, cell))
        for name in global_names(f):
            self._follow(functools.partial(f.__globals__.get, name))

    def _follow(self, get: Getter) -> None:
        self._watch(get)
        self.add(get())
