"""The compile cache: shared, never stale, and never needed."""

import os
import shutil

import pytest

from .scripts import COLD, ROOT, TANH, WARM, run


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    assert run(TANH, NUMBA_CACHE_DIR=folder) == COLD
    return folder


pytestmark = pytest.mark.xdist_group("cache")


def test_a_warm_cache_compiles_nothing(filled):
    assert run(TANH, NUMBA_CACHE_DIR=filled) == WARM


def test_truncated_files_are_compiled_again(filled, tmp_path):
    shutil.copytree(filled, tmp_path, dirs_exist_ok=True)
    for path in (tmp_path / "numbaops").iterdir():
        path.write_bytes(path.read_bytes()[:-100])
    assert [run(TANH, NUMBA_CACHE_DIR=tmp_path) for _ in range(2)] == [COLD, WARM]


def test_nothing_needs_to_be_writable(tmp_path):
    (tmp_path / "file").touch()  # no folder can be made below a file, not even by root
    nowhere = tmp_path / "file" / "home"
    assert (
        run(TANH, HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR="", PYTHONDONTWRITEBYTECODE=1) == COLD
    )


@pytest.fixture
def without_privileges():
    """A launcher under which permissions hold. Root stays root, so that it still reaches the interpreter."""
    if not hasattr(os, "geteuid"):
        pytest.skip("needs POSIX permissions")
    if os.geteuid() != 0:
        return ()
    if not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to give up its privileges")
    return "setpriv", "--bounding-set=-all", "--inh-caps=-all"


@pytest.mark.parametrize("is_filled", [False, True])
def test_a_read_only_install_and_home_work(filled, tmp_path, without_privileges, is_filled):
    shutil.copytree(ROOT / "numbaops", tmp_path / "numbaops", ignore=shutil.ignore_patterns("__pycache__"))
    home = tmp_path / "home"
    home.mkdir()
    if is_filled:
        shutil.copytree(filled, home / ".cache")
    script = """
    import os
    from numbaops._compiler import cache
    assert cache.PACKAGE.parent.samefile(os.environ["PYTHONPATH"])
    assert not (os.access(cache.PACKAGE, os.W_OK) or cache.is_writable())
    print(numba.njit(lambda x: nb.tanh(x))(np.float32([50]))[0])
    """
    cache = home / ".cache" if is_filled else ""
    paths = {tmp_path, *tmp_path.rglob("*")}
    for path in paths:
        path.chmod(0o555)
    try:
        printed = run(
            TANH + script,
            launcher=without_privileges,
            PYTHONPATH=tmp_path,
            PYTHONSAFEPATH=1,
            HOME=home,
            XDG_CACHE_HOME=home / ".cache",
            NUMBA_CACHE_DIR=cache,
        )
    finally:
        for path in paths:
            path.chmod(0o755)
    assert printed.splitlines() == [WARM if is_filled else COLD, "1.0"]
    assert {tmp_path, *tmp_path.rglob("*")} == paths


def test_a_users_cached_function_is_reused_until_the_package_changes(filled, tmp_path):
    package = shutil.copytree(ROOT / "numbaops", tmp_path / "numbaops")
    cache = shutil.copytree(filled, tmp_path / "cache")
    script = """
        @numba.njit(cache=True)
        def twice(x):
            return nb.square(x)

        print(twice(np.float32([3]))[0], len(twice.stats.cache_hits))
    """

    def call():
        return run(script, folder=tmp_path, NUMBA_CACHE_DIR=cache)

    assert [call(), call()] == ["9.0 0", "9.0 1"]
    source = package / "_ops" / "elementwise" / "functions.py"
    source.write_text(source.read_text("utf-8").replace("return x * x\n", "return x * x * x\n"), "utf-8")
    assert call() == "27.0 0"


def test_importing_compiles_nothing_and_loads_no_extra():
    script = """
        import sys
        from numba.core.runtime import rtsys
        from numbaops._compiler import cache
        extras = {"hypothesis", "numba.cuda", "cupy", "torch", "jax", "scipy.special"}
        print(sorted(extras & set(sys.modules)), cache._loaded, rtsys._init)
    """
    assert run(script) == "[] set() False"


def test_the_compile_command_leaves_nothing_for_the_first_calls(filled, tmp_path):
    shutil.copytree(filled, tmp_path, dirs_exist_ok=True)
    command = "from numbaops.__main__ import main; main(['compile', 'softmax', '--dtype', 'float32'])"
    assert str(tmp_path) in run(command, NUMBA_CACHE_DIR=tmp_path, PYTHONOPTIMIZE=2)  # no docstrings
    calls = """
        nb._compiler.native.Compiled.build = None
        x = np.ones((300, 2, 300), np.float32)
        print([float(nb.softmax_backward(x, x, axis).max()) < 1e-6 for axis in (1, 2)])
    """
    assert run(calls, NUMBA_CACHE_DIR=tmp_path) == "[True, True]"


LAYERS_ABOVE_THE_KERNELS = {"_autodiff", "_graph", "_interop", "testing"}


def test_an_edit_in_any_layer_that_a_kernel_can_inline_renames_it(tmp_path):
    package = shutil.copytree(ROOT / "numbaops", tmp_path / "numbaops")
    layers = (
        {path.parent.name for path in package.glob("*/__init__.py")} - LAYERS_ABOVE_THE_KERNELS - {"_ops"}
    )
    script = f"""
        from numbaops._algorithms.rows.cpu import _rows
        from numbaops._compiler import cache, native
        from numbaops._lang import lane_sum
        from numbaops._ops.softmax.rows import softmax
        cache._IMPORTED_AT = float("inf")  # as if each edit came before a new process
        for folder in {[*sorted(layers), "_ops/_shared", "_ops/softmax", "_ops/conv"]}:
            before = native.identity_of(_rows(softmax, lane_sum))
            with max((cache.PACKAGE / folder).rglob("*.py")).open("a") as file:
                file.write("# edited")
            cache.source_digest.cache_clear()
            if native.identity_of(_rows(softmax, lane_sum)) == before:
                print(folder)
    """
    assert run(script, folder=tmp_path, PYTHONPATH=tmp_path) == "_ops/conv"
    assert len(layers) >= 5


def test_an_edit_of_an_elementary_function_reaches_a_warm_cache(filled, tmp_path):
    package = shutil.copytree(ROOT / "numbaops", tmp_path / "numbaops")
    cache = shutil.copytree(filled, tmp_path / "cache")
    with (package / "_lang" / "maths" / "logistic.py").open("a") as file:
        file.write("\ntanh = real_formula(lambda x: x)\n")
    assert run(TANH, folder=tmp_path, PYTHONPATH=tmp_path, NUMBA_CACHE_DIR=cache) == "6553600.0 True"


def test_a_compiled_front_keeps_its_helpers_to_itself(tmp_path):
    """A user's function links helpers of the same names, which are called in another way."""
    script = """
        from numbaops._compiler import cache
        x = np.ones((2, 3), np.float32)
        nb.jit(lambda x, beta: nb.smooth_l1_loss(x, x, beta=beta))(x, 0.5)
        stored = [path.read_bytes() for path in cache.directory().glob("numbaops_call_front_*")]
        print(len(stored) > 0, any(b"_ZN8numbaops" in code for code in stored))
        print(numba.njit(lambda x: nb.binary_cross_entropy_with_logits(x, x))(x) < 1)
    """
    assert run(script, NUMBA_CACHE_DIR=tmp_path).split() == ["True", "False", "True"]
