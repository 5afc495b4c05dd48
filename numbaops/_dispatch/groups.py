"""Matching up the nested containers that an optimizer takes: its parameters, their gradients, their state."""

from typing import Any

from .._compiler.errors import fail
from .._compiler.nested import children, paths_in


def flattened(arguments: dict[str, Any]) -> tuple[list[str], dict[str, list[Any]]]:
    """The path to each array in the first argument, and what every argument holds there.

    Dicts are matched by key. A None in the first argument is left out, as `grad` gives it no gradient.
    """
    paths: list[str] = []
    columns: dict[str, list[Any]] = {name: [] for name in arguments}
    leader = next(iter(arguments))

    def walk(path: str, parts: dict[str, Any]) -> None:
        first = parts[leader]
        if children(first) is None:
            if first is not None or not path:
                paths.append(path)
                for name, x in parts.items():
                    columns[name].append(x)
            return
        members = {name: _members(name, path, x, leader, first) for name, x in parts.items()}
        for step in members[leader]:
            walk(path + step, {name: found[step] for name, found in members.items()})

    walk("", arguments)
    return paths, columns


def _members(name: str, path: str, x: Any, leader: str, first: Any) -> dict[str, Any]:
    """What the container `x` holds, by path. It must have the form of `first`."""
    expected = _by_path(first)
    if x is None and name == "rows":  # these gradients are dense
        return dict.fromkeys(expected)
    is_list = isinstance(first, list | tuple)
    if children(x) is None or isinstance(x, list | tuple) != is_list:
        sort = "list" if is_list else type(first).__name__
        fail(
            TypeError, "{} must be a {}, as {} is, not {}", name + path, sort, leader + path, type(x).__name__
        )
    found = _by_path(x)
    if is_list and len(found) != len(expected):
        fail(
            ValueError,
            "{} has {} arrays, but {} has {}",
            name + path,
            len(found),
            leader + path,
            len(expected),
        )
    if odd := sorted(found.keys() ^ expected.keys()):
        has, lacks = (name, leader) if odd[0] in found else (leader, name)
        fail(ValueError, "{} is given, but {} is not", has + path + odd[0], lacks + path + odd[0])
    return found


def _by_path(container: Any) -> dict[str, Any]:
    return dict(zip(paths_in(container), children(container) or ()))
