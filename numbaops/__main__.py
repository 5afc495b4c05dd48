"""``python -m numbaops``: describe the installation, or fill the compile cache."""

import argparse
import platform
from importlib import metadata

from . import __version__, get_num_threads
from ._compiler import cache, host
from ._dispatch.records import OPS
from ._precompile import precompile
from ._runtime.arrays import gpu


def _gpu_status() -> str:
    try:
        return gpu().describe_device()
    except Exception as error:
        return "unavailable: " + " ".join(str(error).split())


def info() -> dict[str, str]:
    return {
        "numbaops": __version__,
        "Python": platform.python_version(),
        **{name: metadata.version(name) for name in ("numba", "llvmlite", "numpy", "scipy")},
        "processor": f"{host.CPU_NAME} ({platform.machine()})",
        "vector width": f"{8 * host.REGISTER_BYTES} bits",
        "threads": str(get_num_threads()),
        "CUDA": _gpu_status(),
        "cache": str(cache.directory()),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m numbaops")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="print versions, vector width, threads and CUDA status")
    compiling = commands.add_parser("compile", help="compile the CPU kernels into the cache ahead of time")
    compiling.add_argument("ops", nargs="*", metavar="OP", help="only these ops (default: all)")
    compiling.add_argument("--dtype", choices=["float32", "float64"], action="append", help="default: both")
    options = parser.parse_args(arguments)

    if options.command == "info":
        for name, value in info().items():
            print(f"{name:<14}{value}")
        return
    names = [record.name for record in OPS.values()]
    if unknown := [name for name in options.ops if name not in names]:
        compiling.error(f"no op is named {', '.join(unknown)}")
    if not cache.is_writable():
        parser.exit(1, f"cannot write to {cache.directory()}: set NUMBA_CACHE_DIR to another folder\n")
    precompile(options.ops or names, options.dtype or ["float32", "float64"])
    print(f"The kernels are in {cache.directory()}")


if __name__ == "__main__":
    main()
