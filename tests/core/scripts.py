"""Running a snippet in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]

# Prints a result, and whether anything was compiled for it.
TANH = """
    from numbaops._compiler.native import Compiled
    built, build = [], Compiled.build
    Compiled.build = lambda *args: built.append(1) or build(*args)
    print(nb.tanh(np.full(1 << 17, 50, np.float32)).sum().item(), bool(built))
"""
COLD, WARM = "131072.0 True", "131072.0 False"


def start(source, *, folder=None, launcher=(), **environment):
    """Start `source` after the usual imports. With `folder` it runs as a file there, as caching needs."""
    source = "import numba, numpy as np, numbaops as nb\n" + textwrap.dedent(source)
    command = ["-c", source]
    if folder:
        command = [folder / "script.py"]
        if not command[0].exists():
            command[0].write_text(source)
    environment = {**os.environ, "PYTHONPATH": ROOT, "NUMBAOPS_NUM_THREADS": 3, **environment}
    return subprocess.Popen(
        [*launcher, sys.executable, *command],
        env={name: str(value) for name, value in environment.items()},
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output(process):
    try:
        printed, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return printed.strip()


def run(source, **options):
    return output(start(source, **options))
