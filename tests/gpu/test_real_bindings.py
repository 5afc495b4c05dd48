"""Through the real bindings, compilers and nvmath-python, onto a driver that does no work."""

import json
import shutil

import pytest

from ..core import scripts

pytest.importorskip("numba_cuda")
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="the idle driver is in C")

SETUP = """
    import json
    from perf.gpu_host import IdleDriver, calls
    driver = IdleDriver()
"""


def test_steady_calls_only_launch():
    source = """
    timed = calls(driver)
    for call in 3 * list(timed.values()):
        call()
    print(json.dumps({name: list(driver.count(call).values()) for name, call in timed.items()}))
    """
    counts = json.loads(scripts.run(SETUP + source))
    assert all(allocations == uploads == 0 for allocations, uploads, *_ in counts.values())
    assert (
        counts["`relu`"]
        == counts["`avg_pool2d`"]
        == counts["`matmul`"]
        == counts["`sgd_step`"]
        == [0, 0, 0, 1, 0]
    )
    assert counts["A training step under `jit`"] == [0, 0, 1, 0, 1]


def test_a_kernel_is_compiled_once_and_again_if_its_file_is_damaged(tmp_path):
    source = """
    from numbaops._runtime.cuda import compiler
    built, build = [], compiler.ptx_of
    compiler.ptx_of = lambda *args: built.append(1) or build(*args)
    x = nb.to_device(np.ones((2, 40), np.float32))
    nb.relu(x), nb.tanh(x), nb.sum(x), nb.softmax(x), nb.jit(lambda x: x * x + 1)(x)
    print(len(built))
    """
    cold = int(scripts.run(SETUP + source, NUMBA_CACHE_DIR=tmp_path))
    files = list(tmp_path.glob("numbaops/cubin_*"))
    assert cold == len(files) >= 5
    files[0].write_bytes(files[0].read_bytes()[:-1])
    assert scripts.run(SETUP + source, NUMBA_CACHE_DIR=tmp_path) == "1"


def test_results_are_numbas_arrays_to_the_users_own_kernels():
    source = """
    from numba import cuda

    @cuda.jit
    def own(y):
        y[0, 0] = 1

    y = nb.relu(nb.to_device(np.ones((2, 3), np.float32)))
    launches = driver.count(lambda: (own[1, 1](y), own[1, 1](y[1:])))["Launches"]
    print(launches, y.copy_to_host().shape, y.reshape(6).shape, nb.relu(cuda.device_array((0, 2))).shape)
    """
    assert scripts.run(SETUP + source) == "2 (2, 3) (6,) (0, 2)"


def test_the_benchmarks_for_a_gpu_write_their_report(tmp_path):
    path = tmp_path / "report.md"
    source = f"""
    from perf import gpu
    rows = "relu 2^16", "sgd_step"
    gpu.main(["--part", "benchmarks", "--libraries", "-k", *rows, "--output", {str(path)!r}])
    """
    scripts.run(SETUP + source)
    assert "| relu 2^16 | " in (report := path.read_text("utf-8")) and "\n- " not in report


def test_the_report_needs_a_gpu():
    process = scripts.start("from perf import gpu; gpu.main([])", CUDA_VISIBLE_DEVICES="")
    assert "no CUDA driver or GPU" in process.communicate(timeout=600)[1] and process.returncode == 1
