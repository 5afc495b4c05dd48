"""Rewrite what is generated: the tables of functions, the stubs, the examples and the README's figures."""

import runpy
from pathlib import Path

if __name__ == "__main__":
    for tool in "op_table.py", "numpy_table.py", "stubs.py", "examples.py", "readme.py":
        runpy.run_path(str(Path(__file__).with_name(tool)), run_name="__main__")
