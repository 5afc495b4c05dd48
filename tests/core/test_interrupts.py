"""Ctrl-C during a compile reaches the caller, and the next call works."""

import shutil
import sys

import pytest

from .scripts import run

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")

# Numba's first compile installs its registries, and never retries an entry that it has begun on.
# So the signal is sent just as it is about to install `range`, which every kernel needs.
SCRIPT = """
    import signal, threading, time
{setup}

    def interrupt(self, value, typ, insert=BaseContext.insert_global):
        if value is range and not sent:
            sent.append(True)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.05)
        insert(self, value, typ)

    sent, BaseContext.insert_global = [], interrupt
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        {call}
    except KeyboardInterrupt:
        print("interrupted")
    print({call})
"""

ON_THE_CPU = """
    import numbaops.scalar
    from numba.core.typing.context import BaseContext

    count = numba.njit(lambda n: len(range(n)))
"""

ON_AN_IDLE_DRIVER = """
    from perf.gpu_host import IdleDriver

    driver = IdleDriver()
    from numba.cuda.typing.context import BaseContext

    x = nb.to_device(np.ones(3, np.float32))
"""


@pytest.mark.parametrize("call", ["nb.tanh(np.float32([50]))[0]", "nb.scalar.tanh(50.0)"])
def test_ctrl_c_in_the_first_compile_breaks_no_later_one(call, tmp_path):
    script = SCRIPT.format(setup=ON_THE_CPU, call=f"{call} + count(3)")
    assert run(script, NUMBA_CACHE_DIR=tmp_path).split() == ["interrupted", "4.0"]


@pytest.mark.skipif(not shutil.which("cc"), reason="the idle driver is in C")
def test_the_same_holds_for_a_gpu_kernel_even_with_the_jit_disabled(gpu, tmp_path):
    script = SCRIPT.format(setup=ON_AN_IDLE_DRIVER, call="driver.count(lambda: nb.negative(x))['Launches']")
    assert run(script, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path).split() == ["interrupted", "1"]
