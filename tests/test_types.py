"""The stubs are current and true, and mypy and pyright judge users' programs rightly by them."""

import ast
import inspect
import json
import re
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import numbaops as nb
from numbaops import reference, scalar, testing

from .cases import all_cases
from .devices import leaves
from .test_docs import PAGES, SNIPPET

ROOT = Path(__file__).parents[1]
GENERATOR = runpy.run_path(str(ROOT / "tools" / "stubs.py"))

# What mypy need not read: all of these libraries but the classes of their arrays.
MYPY_SETTINGS = f"""
[mypy]
mypy_path = {ROOT}
ignore_missing_imports = True
check_untyped_defs = True
follow_imports = silent
[mypy-numba.*,llvmlite.*,scipy.*,hypothesis.*,torch.*,jax.*]
follow_imports = skip
follow_imports_for_stubs = True
[mypy-torch,torch._tensor,torch._C,torch.nn,torch.nn.parameter,jax,jax._src.basearray]
follow_imports = silent
"""


def test_the_stubs_are_current():
    for path, text in GENERATOR["stubs"]().items():
        assert path.read_text("utf-8") == text, "run `make generate`"


def test_the_stubs_need_no_framework():
    for path in (ROOT / "numbaops").glob("*.pyi"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not re.search(r"\b(torch|jax|cupy)\b", ast.unparse(node))


def test_each_result_is_declared_with_the_dtype_that_the_reference_gives():
    sorts = {"f": "Array", "i": "IntArray", "b": "BoolArray"}
    for case in all_cases():
        if not case.updates and not case.own:
            found = [sorts[np.asarray(y).dtype.kind] for y in leaves(case.reference(**case.example))]
            declared = re.findall(r"\w*Array", repr(inspect.signature(case.op).return_annotation))
            assert declared == found or "dtype" in case.example, case.name


def mypy(folder, files):
    (folder / "mypy.ini").write_text(MYPY_SETTINGS)
    for line in output(folder, "mypy", "--output", "json", *files).splitlines():
        note = json.loads(line)
        yield note["file"], note["line"], note["severity"], note["message"]


def pyright(folder, files):
    settings = {"extraPaths": [str(ROOT)], "reportMissingImports": False, "reportUnusedExpression": False}
    settings["useLibraryCodeForTypes"] = False  # its guesses about unannotated libraries are slow, and noisy
    (folder / "pyrightconfig.json").write_text(json.dumps(settings))
    printed = output(folder, "pyright", "--outputjson", "--pythonpath", sys.executable, *files)
    for note in json.loads(printed[printed.index("{\n") :])["generalDiagnostics"]:
        yield note["file"], note["range"]["start"]["line"] + 1, note["severity"], note["message"]


def output(folder, *command):
    done = subprocess.run([sys.executable, "-m", *command], cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 1 and done.stdout, done.stdout + done.stderr  # some lines are meant to fail
    return done.stdout


def programs():
    """The source of each file to check: every public name, the docs' snippets, and `tests/typed`."""
    modules = {"nb": nb, "reference": reference, "scalar": scalar, "testing": testing}
    names = [
        f"{key}.{name}"
        for key, module in modules.items()
        for name in getattr(module, "__all__", None) or dict(GENERATOR["public_names"](module))
    ]
    imports = "import numbaops as nb\nfrom numbaops import reference, scalar, testing\n"
    sources = {"names.py": imports + "".join(f"reveal_type({name})\n" for name in names)}
    for page in PAGES:
        if page.stem != "interop":  # Dask's own annotations reject it; `frameworks.py` covers the rest
            name = f"page_{page.stem.replace('-', '_')}.py"
            sources[name] = "\n".join(SNIPPET.findall(page.read_text("utf-8")))
    for path in ROOT.glob("tests/typed/*.py"):
        if path.stem != "frameworks" or (find_spec("torch") and find_spec("jax")):
            sources[path.name] = path.read_text("utf-8")
    return sources


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_checker_knows_every_name_and_rejects_only_the_mistakes(checker, tmp_path):
    pytest.importorskip(checker.__name__)
    sources = programs()
    for name, source in sources.items():
        (tmp_path / name).write_text(source, "utf-8")
    lines = {(name, i): line for name, text in sources.items() for i, line in enumerate(text.split("\n"), 1)}
    errors, revealed = {}, {}
    for file, number, severity, message in checker(tmp_path, sources):
        place = Path(file).name, number
        if severity == "error":
            errors[place] = message
        elif place[0] == "names.py":
            revealed[lines[place]] = message.split(" is ", 1)[1].strip('"')

    mistakes = {place for place, line in lines.items() if line.endswith("  # rejected")}
    assert not [lines[place] for place in mistakes - errors.keys()]
    wrong = [f"{place}: {lines.get(place)}\n  {errors[place]}" for place in sorted(errors.keys() - mistakes)]
    assert not wrong, "\n".join(wrong)
    assert len(revealed) == sources["names.py"].count("reveal_type")
    untyped = r"Any|Unknown|\(\.\.\.\) -> (Any|Unknown)|def \(\*Any, \*\*Any\) -> Any"
    assert not [line for line, found in revealed.items() if re.fullmatch(untyped, found)]
