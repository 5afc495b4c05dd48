"""Results have the same bits in any floating-point mode of the caller's, and that mode is restored."""

import contextlib

import numba
import numpy as np
import pytest

import numbaops as nb
from numbaops import scalar
from numbaops._compiler import float_mode
from numbaops._compiler.host import IS_ARM, IS_X86

from ..contracts import assert_same_bits
from .scripts import run

pytestmark = pytest.mark.skipif(not (IS_X86 or IS_ARM), reason="needs x86 or Arm")

if IS_X86:
    MODES = {"flush": 0x9FC0, "flush_results": 0x9F80, "flush_inputs": 0x1FC0}
    MODES |= {"down": 0x3F80, "up": 0x5F80, "toward_zero": 0x7F80}
else:
    MODES = {"flush": 1 << 24, "up": 1 << 22, "down": 2 << 22, "toward_zero": 3 << 22}


@contextlib.contextmanager
def in_mode(name):
    swap = float_mode._swap_function()
    usual = swap(MODES[name])
    try:
        assert float_mode.is_unusual()
        yield
    finally:
        found = swap(usual)
    assert found & ~0x3F == MODES[name], "the caller's mode was not restored"


def exponents(size):
    """Their exponentials are subnormal."""
    return np.linspace(-103, -88, size, dtype=np.float32)


SMALL, LARGE, TINY = exponents(40), exponents(1 << 18), np.full(40, 1e-40, np.float32)
WIDE = np.linspace(0.1, 0.9, 40)
CALLS = [
    lambda: nb.exp(SMALL),
    lambda: nb.exp(LARGE),
    lambda: nb.exp(LARGE[::2]),
    lambda: nb.softmax(ROWS),
    lambda: nb.add(TINY, TINY),
    lambda: nb.add(TINY, 1e-40),  # Python rounds the number to float32
    lambda: nb.add(SMALL, 0.1),
    lambda: nb.add(TINY, WIDE * 0),  # NumPy widens the subnormals
    lambda: scalar.exp(-720.0),
]
ROWS = np.stack([SMALL, np.zeros_like(SMALL)], 1)


@pytest.mark.parametrize("mode", MODES)
def test_calls_from_python_ignore_the_mode(mode):
    expected = [call() for call in CALLS]
    assert (expected[1] > 0).all()
    with in_mode(mode):
        actual = [call() for call in CALLS]
    assert_same_bits(actual, expected)


@numba.njit
def _compiled_call(x, out):
    return nb.exp(x, out=out)


@pytest.mark.parametrize("mode", MODES)
def test_compiled_callers_ignore_it_and_get_it_back_after_an_error(mode):
    expected = [_compiled_call(x, np.empty_like(x)) for x in (SMALL, LARGE)]
    with in_mode(mode):
        actual = [_compiled_call(x, np.empty_like(x)) for x in (SMALL, LARGE)]
        for call in _compiled_call, _compiled_call.py_func:
            with pytest.raises(ValueError, match="out has shape"):
                call(SMALL, LARGE)
    assert_same_bits(actual, expected)


def test_kernels_compiled_and_workers_started_in_another_mode_are_the_same(tmp_path):
    """A new thread inherits its creator's mode, and a formula's constants are rounded at compile time."""
    np.save(tmp_path / "x.npy", LARGE)
    script = f"""
        from numbaops._compiler import float_mode
        x = np.load({str(tmp_path / "x.npy")!r})
        float_mode._swap_function()({MODES["flush"] | MODES["up"]})
        nb.exp(x[:40])
        np.save({str(tmp_path / "y.npy")!r}, [nb.exp(x) for _ in range(20)])
    """
    run(script, NUMBA_CACHE_DIR=tmp_path)
    assert_same_bits(list(np.load(tmp_path / "y.npy")), [nb.exp(LARGE)] * 20)


def test_jax_jit_gives_the_eager_bits():
    """XLA's threads flush subnormal numbers."""
    jitted, expected = pytest.importorskip("jax").jit(nb.exp), nb.exp(LARGE)
    for _ in range(10):
        assert_same_bits(np.asarray(jitted(LARGE)), expected)
