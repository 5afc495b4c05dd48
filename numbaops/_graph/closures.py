"""The arrays that a function reads from its closure, its globals and their attributes, as hidden arguments.

NumPy gives no hook on a plain array, so ``weights * 2`` would be computed once, at the trace. Instead, the
trace runs a copy of the function in which such names hold traced arrays. The original is never changed.
Whatever else those names hold is a constant of the program, which is valid only while they hold it.
"""

import functools
import operator
import types
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._autodiff.callables import Transformed
from .._autodiff.mutable import Mutable
from .._compiler.nested import children, leaves, map_leaves
from .proxies import proxy_for
from .recorder import fingerprint
from .references import Survey, contents, global_names, is_data, is_on_outer_tape, searched
from .trees import Foreign, as_leaf, named_leaves
from .watching import Getter, Watcher

MOST_COMPARED = 64
"""A container without arrays is compared part by part at each call, unless it has more parts than this."""

Arrays = dict[int, tuple[int, Any]]
"""By its ``id``: the number of each distinct array, and that array."""


def _constant_key(x: Any) -> Any:
    if isinstance(x, float | np.generic):
        return type(x), repr(x)
    if isinstance(x, int | str | bytes):
        return type(x), x
    return (id(x.__func__), id(x.__self__)) if type(x) is types.MethodType else (id(x),)


def _tree_key(x: Any, arrays: Arrays) -> Any:
    """What a program depends on in `x`, including which of its arrays are the same one."""
    if is_data(x):
        return arrays.setdefault(id(x), (len(arrays), x))[0], x.shape, x.dtype
    if (parts := children(x)) is None:
        return _constant_key(x)
    return type(x), isinstance(x, dict) and list(x), [_tree_key(part, arrays) for part in parts]


class _Reading(NamedTuple):
    """How to read a name again, and what it held at the trace."""

    get: Getter
    key: Any
    kept: list[Any]
    """The objects whose ``id`` is in the key."""


def _constant(get: Getter, *kept: Any) -> _Reading:
    return _Reading(get, _constant_key(value := get()), [value, *kept])


def _parts_key(get: Getter) -> str:
    return repr(list(map(_constant_key, searched(get(), MOST_COMPARED) or ())))


class Surroundings:
    """What a program read besides its arguments."""

    def __init__(self, constants: list[_Reading], trees: list[_Reading]) -> None:
        self._constants, self._trees = constants, trees
        self._getters, self._values = [x.get for x in constants], [x.kept[0] for x in constants]

    def __bool__(self) -> bool:
        return bool(self._constants or self._trees)

    def arrays(self) -> list[Any] | None:
        """The hidden arguments as they are now, or None if the program no longer suits them."""
        arrays: Arrays = {}
        try:
            is_identical = all(map(operator.is_, map(operator.call, self._getters), self._values))
            if not is_identical and any(_constant_key(get()) != key for get, key, _ in self._constants):
                return None
            for get, key, _ in self._trees:
                if _tree_key(get(), arrays) != key:
                    return None
        except AttributeError:  # it was deleted
            return None
        return [x if type(x) is np.ndarray else as_leaf(x) for _, x in arrays.values()]


class _Globals(dict[str, Any]):
    """A module's globals as the copies see them: it holds only what was replaced or assigned."""

    def __init__(self, original: dict[str, Any]) -> None:
        super().__init__({name: x for name, x in original.items() if name.startswith("__")})
        self.original, self.initial = original, dict(self)
        self.visited: set[str] = set()

    def __missing__(self, name: str) -> Any:
        return self.original[name]


class Substitution:
    """Makes the copies for one trace. ``stand_in(name, array)`` makes an array a hidden argument."""

    def __init__(self, stand_in: Callable[[str, Any], Any]) -> None:
        self._stand_in, self._survey = stand_in, Survey()
        self._arrays: Arrays = {}
        self._replacements: dict[int, tuple[Any, Any]] = {}
        """By its ``id``: each array, function or object that was met, and what stands for it."""
        self._globals: dict[int, _Globals] = {}
        self._constants: list[_Reading] = []
        self._trees: list[tuple[_Reading, bool]] = []
        """Each also says whether it has arrays."""
        self._replaced: list[tuple[str, Getter, list[Any]]] = []
        """Each name that was replaced, how the copy reads it, and the leaves that it began with."""
        self._watcher = Watcher(self._survey, self._watch)
        self._watched: list[tuple[list[Any], _Reading]] = []
        """For each name that the watcher found: its arrays, and how to read it."""

    def add_package_of(self, f: Any) -> None:
        self._survey.add_package_of(f)

    def of_function(self, f: Any) -> Any:
        """What to call in place of `f`."""
        self.add_package_of(f)
        return self.of(getattr(f, "__name__", "self"), f)

    def of(self, name: str, value: Any) -> Any:
        """What stands for `value`: itself, unless it leads to arrays."""
        if children(value) is None and not is_data(value):
            return self._leaf(name, value)
        if self._survey.reaches_arrays(value):
            return self._read(name, lambda: value)
        self._watcher.add(value)
        return value

    def watch_containers(self, argument: Any) -> None:
        """Watch what the methods of a dataclass among the arguments read."""
        if (parts := children(argument)) is not None:
            self._watcher.add(type(argument))
            for part in parts:
                self.watch_containers(part)

    def original(self, x: Any) -> Any:
        """What `x` stands for, or else `x`."""
        return next((old for old, new in self._replacements.values() if new is x), x)

    def check_replayable(self, name: str, f: Any) -> None:
        """Refuse a function that a replay would call through Python, if it could see stale values."""
        for x in self._survey.reached(f):
            stand_in = self._replacements.get(id(x), (None, None))[1]
            if type(x) is Mutable.kind or (type(stand_in) is Mutable.kind and stand_in.storage.version):
                raise TypeError(
                    f"{name}: jit cannot trace it, and it closes over an array that is traced or has been "
                    "written to: pass that array as an argument"
                )

    def finish(self, is_read: Callable[[Any], bool]) -> Surroundings:
        """Refuse the assignments that a replay could not repeat, and pass on those to other globals.

        ``is_read(array)`` says whether the program reads a plain array where it lies.
        """
        for name, get, given in self._replaced:
            if list(map(id, leaves(get()))) != list(map(id, given)):
                _refuse_assignment(name)
        for scope in self._globals.values():
            scope.original.update({k: x for k, x in scope.items() if scope.initial.get(k, scope) is not x})
        for arrays, reading in self._watched:
            if not arrays or any(id(x) not in self._replacements for x in arrays):
                self._constants.append(reading)
            for x in arrays:
                if id(x) not in self._replacements and type(x) is np.ndarray and not is_read(x):
                    self._constants.append(_constant(functools.partial(fingerprint, x)))
        # What the function itself changes, such as a counter, is a side effect of the trace.
        return Surroundings(
            [x for x in self._constants if _constant_key(x.get()) == x.key],
            [x for x, has_arrays in self._trees if has_arrays or _tree_key(x.get(), {}) == x.key],
        )

    def _watch(self, get: Getter) -> None:
        found = searched(value := get(), MOST_COMPARED)
        if found is not None and children(value) is not None:
            get = functools.partial(_parts_key, get)
        self._watched.append((list(filter(is_data, found or ())), _constant(get, *found or ())))

    def _read(self, name: str, get: Getter, get_copy: Getter | None = None) -> Any:
        """What stands for the value of a name, which each call will read again."""
        value = get()
        is_replaced = self._survey.reaches_arrays(value)
        found = searched(value) if is_replaced else searched(value, MOST_COMPARED)
        if found is not None and (is_data(value) or children(value) is not None):
            reading = _Reading(get, _tree_key(value, self._arrays), [x for x in found if not is_data(x)])
            self._trees.append((reading, len(reading.kept) < len(found)))
        elif type(value) is not types.ModuleType:
            self._constants.append(_constant(get))
        if found is None:
            return value
        self._watcher.add_containers(value)
        # The arrays come first, so that they are numbered as in the key.
        named = sorted(named_leaves(name, value), key=lambda pair: not is_data(pair[1]))
        new = {id(x): self._leaf(path, x) for path, x in named}
        if not is_replaced:
            return value
        replacement = map_leaves(lambda x: new[id(x)], value)
        self._replaced.append((name, get_copy or (lambda: replacement), leaves(replacement)))
        return replacement

    def _leaf(self, name: str, x: Any) -> Any:
        if is_on_outer_tape(x):
            raise Foreign
        if id(x) in self._replacements:
            return self._replacements[id(x)][1]
        if type(x) is types.FunctionType:
            return self._function(x)
        if is_data(x):
            new = self._stand_in(name, x)
        elif type(x) in (functools.partial, Transformed):
            parts = self.of(name, x.func), self.of(f"{name}.args", x.args), self.of(name, x.keywords)
            new = type(x)(parts[0], *parts[1], **parts[2])
        elif type(x) is types.MethodType:
            new = types.MethodType(self.of(name, x.__func__), self.of("self", x.__self__))
        elif self._survey.is_own_object(x) and self._survey.reaches_arrays(x):
            new = self._proxy(name, x)
        else:
            self._watcher.add(x)
            return x
        return self._noted(x, new if self._survey.reaches_arrays(x) else x)

    def _noted(self, old: Any, new: Any) -> Any:
        self._replacements[id(old)], self._replacements[id(new)] = (old, new), (old, new)
        return new

    def _function(self, f: Any) -> Any:
        """`f`, or a copy if it leads to arrays. Of a library's function, only the functions in it count."""
        is_own, reaches_arrays = self._survey.is_own_function(f), self._survey.reaches_arrays
        if id(f.__globals__) not in self._globals:
            self._globals[id(f.__globals__)] = _Globals(f.__globals__)
        scope, names = self._globals[id(f.__globals__)], global_names(f) if is_own else []
        shared = f.__closure__ or ()
        cells = [
            types.CellType() if (is_own or callable(contents(c))) and reaches_arrays(contents(c)) else c
            for c in shared
        ]
        copy = f
        if reaches_arrays(f):
            has_replacements = any(reaches_arrays(f.__globals__[name]) for name in names)
            copy = types.FunctionType(
                f.__code__, scope if has_replacements else f.__globals__, f.__name__, None, tuple(cells)
            )
            vars(copy).update(vars(f))
        self._noted(f, copy)  # before its parts, which may lead back to it
        if is_own:
            self._watcher.add_code(f.__code__)
            self._watcher.add_attributes(f)
        for name, old, new in zip(f.__code__.co_freevars, shared, cells):
            if is_own:
                value = self._read(name, functools.partial(contents, old), functools.partial(contents, new))
            else:
                value = self.of(name, contents(old)) if callable(contents(old)) else None
            if new is not old:
                new.cell_contents = value
        for name in names:
            if name not in scope.visited:
                scope.visited.add(name)
                get = functools.partial(f.__globals__.get, name)
                if (value := self._read(name, get, functools.partial(scope.get, name))) is not get():
                    scope[name] = scope.initial[name] = value
        if copy is not f:
            defaults = f.__defaults__, f.__kwdefaults__
            copy.__defaults__, copy.__kwdefaults__ = self.of("a default", defaults) if is_own else defaults
        return copy

    def _proxy(self, name: str, original: Any) -> Any:
        attributes: dict[str, Any] = {}

        def read(attribute: str) -> Any:
            if attribute not in attributes:
                get = functools.partial(getattr, original, attribute)
                attributes[attribute] = self._read(f"{name}.{attribute}", get)
            return attributes[attribute]

        def write(attribute: str, value: Any) -> None:
            if isinstance(value, Mutable) and attributes.get(attribute) is value:  # as after +=
                return
            if any(map(is_data, searched(getattr(original, attribute, None)) or ())):
                _refuse_assignment(f"{name}.{attribute}")
            setattr(original, attribute, value)
            attributes[attribute] = value

        return proxy_for(original, read, write, functools.partial(self.of, name))


def _refuse_assignment(name: str) -> NoReturn:
    raise TypeError(
        f"jit: the function assigns to {name}, which it does not own, and that would happen only once. "
        "Write into its arrays, as in a[...] = b, or return the new values"
    )
