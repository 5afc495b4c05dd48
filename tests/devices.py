"""Calling the ops on the GPU with NumPy arrays."""

import functools
import inspect

import numpy as np

import numbaops as nb


def mapped(function, item):
    """`item` with `function` applied to everything inside its tuples, lists and dicts."""
    if isinstance(item, dict):
        return {key: mapped(function, value) for key, value in item.items()}
    if type(item) in (tuple, list):
        return type(item)(mapped(function, part) for part in item)
    return function(item)


def leaves(item):
    found = []
    mapped(found.append, item)
    return found


def through_device(function):
    """`function` on GPU copies of its NumPy arrays. What it updates in place is copied back."""

    @functools.wraps(function)
    def call(*args, **kwargs):
        pairs = []

        def upload(value):
            if not isinstance(value, np.ndarray):
                return value
            pairs.append((value, nb.to_device(value)))
            return pairs[-1][1]

        def download(value):
            assert not isinstance(value, np.ndarray | np.generic), "a GPU call returned a host array"
            return nb.to_numpy(value) if hasattr(value, "__cuda_array_interface__") else value

        args, kwargs = mapped(upload, (args, kwargs))
        if "like" in inspect.signature(function).parameters:
            kwargs.setdefault("like", nb.to_device(np.zeros(1)))
        try:
            return mapped(download, function(*args, **kwargs))
        finally:
            for host, device in pairs:
                if host.flags.writeable:
                    host[...] = nb.to_numpy(device)

    return call


class OnDevice:
    """The package's functions, each `through_device`."""

    def __getattr__(self, name):
        return through_device(getattr(nb, name))


def on(ops, function):
    """`function`, which may be a user's op, on the device of the fixture `ops`."""
    return function if ops is nb else through_device(function)
