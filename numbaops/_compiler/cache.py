"""Machine code on disk, and its loading into this process.

One file holds one specialisation, and is named by a digest of all that shaped it. So there is no
index to race on, an entry is never stale, and loading needs none of Numba's compiler.
"""

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding

from .host import CPU_FEATURES, CPU_NAME, LEVEL2_BYTES, LEVEL3_BYTES
from .numba_compat import AppDirs, config, execution_engine, global_compiler_lock

PACKAGE = Path(__file__).parents[1]
SHARED_LAYERS = "_compiler", "_lang", "_runtime", "_algorithms", "_dispatch", "_ops/_shared"
"""The folders whose code a kernel of any family can inline."""

_IMPORTED_AT = time.time()
_loaded: set[str] = set()

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it lacks
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def directory() -> Path:
    """Where the cache is: under ``NUMBA_CACHE_DIR`` if that is set, else the user's cache folder."""
    if config.CACHE_DIR:
        return Path(config.CACHE_DIR) / "numbaops"
    return Path(AppDirs(appname="numbaops", appauthor=False).user_cache_dir)


def is_writable() -> bool:
    try:
        directory().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory()).close()
    except OSError:
        return False
    return True


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def source_digest(folder: Path) -> str:
    """A digest of the Python files under `folder`, and of the tools that compile them."""
    paths = sorted(folder.rglob("*.py"))
    sources = [hashlib.sha256(path.read_bytes()).digest() for path in paths]
    if any(_IMPORTED_AT < path.stat().st_mtime <= time.time() for path in paths):
        sources.append(os.urandom(16))  # this process runs older code, which no other must load
    tools = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = config.BOUNDSCHECK, config.OPT, config.LOOP_VECTORIZE
    return digest(sources, tools, CPU_NAME, CPU_FEATURES, LEVEL2_BYTES, LEVEL3_BYTES, settings)


def read(name: str) -> bytes | None:
    """What was written under `name`. Damage counts as a miss."""
    try:
        stored = (directory() / name).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:32], stored[32:]
    return content if hashlib.sha256(content).digest() == checksum else None


def write(name: str, content: bytes) -> None:
    """Keep `content`, if the disk allows."""
    with contextlib.suppress(OSError):
        directory().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory()) as staging:
            staged = Path(staging) / name
            staged.write_bytes(hashlib.sha256(content).digest() + content)
            staged.replace(directory() / name)


def load(symbol: str) -> bool:
    """Make `symbol` available to this process if the cache holds it."""
    with global_compiler_lock:
        if symbol in _loaded:
            return True
        if (content := read(symbol)) is None:
            return False
        needs, _, code = content.partition(b"\n")
        if not all(map(load, needs.decode().split())):
            return False
        _link(symbol, code)
        return True


def store(symbol: str, code: bytes, needs: Iterable[str]) -> None:
    """Link new object `code`, which calls the symbols in `needs`, and keep it if the disk allows."""
    _link(symbol, code)
    write(symbol, " ".join(needs).encode() + b"\n" + code)


def address(symbol: str) -> int:
    return int(execution_engine().get_function_address(symbol))


def _link(symbol: str, code: bytes) -> None:
    execution_engine().add_object_file(binding.ObjectFileRef.from_data(code))
    execution_engine().finalize_object()
    binding.add_symbol(symbol, address(symbol))
    _loaded.add(symbol)


class Dependency(str):
    """A symbol that compiled code calls. Numba stores it with a user's ``cache=True`` function.

    Unpickling it loads the symbol. If that fails, or the package has changed since, it raises
    OSError, which Numba takes for a cache miss: the user's function is compiled afresh.
    """

    def __call__(self) -> None:
        """Numba calls what it stored; by then the work is done."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _reload, (str(self), source_digest(PACKAGE))


def _reload(symbol: str, package: str) -> Dependency:
    if package != source_digest(PACKAGE) or not load(symbol):
        raise OSError(f"{symbol} is out of date")
    return Dependency(symbol)
