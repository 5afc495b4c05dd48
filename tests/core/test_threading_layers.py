"""The concurrency contracts hold in a process where one of Numba's threading layers is running.

Ops have no limits under any layer. The callers' own parallel functions have Numba's: workqueue
aborts if two threads enter one at once, GNU OpenMP ends a forked child that enters one, and TBB
survives a fork only from the thread that started it.
"""

import contextlib
import ctypes
import importlib
import importlib.metadata
import itertools
import sys
import textwrap
from typing import NamedTuple

import pytest

from .scripts import COLD, TANH, WARM, output, run, start

pytestmark = pytest.mark.xdist_group("layers")

NAMES = "workqueue", "omp", "tbb"
STARTED = """
    import ctypes
    libraries = [ctypes.CDLL(path) for path in {libraries}]

    @numba.njit(parallel=True, nogil=True)
    def each(x):
        y = np.empty_like(x)
        for i in numba.prange(len(x)):
            {body}
        return y

    x = np.linspace(-3, 3, 1 << 21, dtype=np.float32).reshape(16, -1)
    first = each(x)
    assert numba.threading_layer() == {name!r}
"""


class Layer(NamedTuple):
    name: str
    libraries: list[str]

    def start(self, script, body="nb.tanh(x[i], out=y[i])", **environment):
        """Start `script` once the layer has run `each`, a ``prange`` loop around `body`."""
        parts = STARTED.format(**self._asdict(), body=body), script
        source = "".join(map(textwrap.dedent, parts))
        return start(source, NUMBA_THREADING_LAYER=self.name, NUMBA_NUM_THREADS=3, **environment)


def tbb_libraries():
    """The wheel puts its library outside the loader's path. Numba finds it once it has been loaded."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        files = importlib.metadata.files("tbb") or ()
        return [str(file.locate()) for file in files if file.name in ("libtbb.so.12", "tbb12.dll")]
    return []


def installed(names):
    """Those of the layers that Numba can load here. With none, the test is skipped."""
    layers = []
    for name in names:
        libraries = tbb_libraries() if name == "tbb" else []
        for path in libraries:
            ctypes.CDLL(path)
        with contextlib.suppress(ImportError):
            importlib.import_module(f"numba.np.ufunc.{name}" + "pool" * (name != "workqueue"))
            layers.append(Layer(name, libraries))
    return layers or pytest.skip(f"Numba's {names[0]} layer is not installed")


@pytest.fixture(params=NAMES)
def layer(request):
    return installed([request.param])[0]


def test_prange_bodies_and_eight_python_threads_get_what_one_thread_does(layer):
    script = f"""
        from concurrent.futures import ThreadPoolExecutor
        print((first == nb.tanh(x)).all())

        def work(i):
            loops = i == 0 or {layer.name != "workqueue"}
            a = (each if loops else nb.tanh)(x)[i, :60000].reshape(200, 300)
            return nb.softmax(nb.matmul(a, a.T))

        expected = [work(i) for i in range(8)]
        with ThreadPoolExecutor(8) as pool:
            print(all(np.array_equal(list(pool.map(work, range(8))), expected) for _ in range(10)))
    """
    assert output(layer.start(script)).split() == ["True", "True"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_child_forked_after_use_runs_ops(layer):
    script = f"""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        def agrees(loops):
            return bool(((each if loops else nb.tanh)(x) == first).all())

        before = agrees(False)
        with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
            in_children = all(pool.map(agrees, [False, {layer.name != "omp"}] * 2))
        print(before, in_children, agrees(False), agrees(True))
    """
    assert output(layer.start(script)) == "True True True True"


@pytest.mark.parametrize(
    "names", [NAMES, *(pytest.param([name], marks=pytest.mark.slow) for name in NAMES)], ids="+".join
)
def test_four_processes_fill_one_cold_cache(names, tmp_path):
    """The processes take the layers in turn."""
    layers = itertools.islice(itertools.cycle(installed(names)), 4)
    processes = [layer.start(TANH, body="y[i, 0] = i", NUMBA_CACHE_DIR=tmp_path) for layer in layers]
    printed = [output(process) for process in processes]
    assert COLD in printed and set(printed) <= {COLD, WARM}
    assert run(TANH, NUMBA_CACHE_DIR=tmp_path) == WARM


def test_an_error_in_a_prange_body_is_never_silent_and_can_be_caught(layer):
    """Numba drops what its threads raise. Some layers use the calling thread too, where it arrives."""
    script = """
        import warnings

        @numba.njit
        def checked(row, axis):
            try:
                nb.softmax(row, axis)
            except Exception:
                return False
            return True

        @numba.njit(parallel=True)
        def loop(x, axes, good, catches):
            for i in numba.prange(len(x)):
                if catches:
                    good[i] = checked(x[i], axes[i])
                else:
                    nb.softmax(x[i], axes[i])

        x, good = x[:3, :4].copy(), np.zeros(3, bool)
        for bad in range(3):
            axes = 7 * (np.arange(3) == bad)
            for action in "always", "error":
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter(action)
                    try:
                        loop(x, axes, good, False)
                    except Exception as error:
                        caught.append(error.__cause__ or error)
                assert any("axis 7 is out of bounds" in str(each) for each in caught), (bad, action)
            loop(x, axes, good, True)
            assert list(good) == list(axes == 0)
        print("done")
    """
    assert output(layer.start(script, body="y[i, 0] = i")) == "done"
