"""Keeping Ctrl-C out of the compiler.

Numba fills its registries during its first compile. If an exception stops that half way, no later
compile works. Python runs signal handlers on the main thread only, so that thread has another one
compile, and waits. Ctrl-C then ends the wait at once, and the compile finishes in the background.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from .numba_compat import global_compiler_lock

Result = TypeVar("Result")


def uninterrupted(function: Callable[..., Result], *args: Any) -> Result:
    """Call `function` with Numba's compiler lock held, on a thread that no signal handler runs on."""
    locked: Callable[..., Result] = global_compiler_lock(function)
    if threading.get_ident() != threading.main_thread().ident or global_compiler_lock.is_locked():
        return locked(*args)  # if this thread holds the lock, no other could take it
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(locked(*args))
        except BaseException as error:
            outcome.set_exception(error)

    helper = threading.Thread(target=run, name="numbaops compiler", daemon=False)
    try:
        helper.start()
    except RuntimeError:  # Python is shutting down, or the system allows no more threads
        return locked(*args)
    outcome.exception()  # wait here: an interrupted `join` would mark the thread as finished
    helper.join()
    return outcome.result()
