"""Checkers and input generators for testing kernels, ours or your own.

``numbaops.testing.strategies`` needs Hypothesis (the ``testing`` extra) and loads on first use.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from .checkers import check_against, check_backward
from .comparison import assert_close
from .layouts import LAYOUTS

__all__ = ["LAYOUTS", "assert_close", "check_against", "check_backward"]


if TYPE_CHECKING:
    from . import strategies as strategies
else:

    def __getattr__(name: str) -> ModuleType:
        if name == "strategies":
            return importlib.import_module(f"{__name__}.strategies")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
