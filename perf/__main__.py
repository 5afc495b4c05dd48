"""Time numbaops against its peers, and print the table of ratios."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from . import bench_growth, bench_startup, report, runner
from .rows import all_rows


def main() -> None:
    rows = list(all_rows().values())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    parser = argparse.ArgumentParser(prog="python -m perf", description=__doc__)
    add = parser.add_argument
    add("--group", nargs="+", action="extend", choices=sorted({row.group for row in rows}), help="only these")
    add("-k", nargs="+", action="extend", metavar="TEXT", help="only rows whose name holds any of these")
    add("--rounds", type=int, default=5, help="turns that each library takes on a row (default 5)")
    add("--threads", type=int, default=cores, help="threads for every library (default: all cores)")
    add("--startup", action="store_true", help="time imports, first calls and calls on 8 values")
    add("--growth", action="store_true", help="measure time and peak memory at ten times the size")
    add("--json", type=Path, metavar="FILE", help="also save the results")
    add("--report", type=Path, nargs="+", metavar="FILE", help="render saved results; later files win")
    add("--publish", action="store_true", help="write docs/benchmarks.md and docs/benchmarks.png")
    options = parser.parse_args()
    if options.rounds < 1 or not 1 <= options.threads <= cores:
        parser.error(f"--rounds must be at least 1, and --threads from 1 to {cores}")

    if options.report:
        results = merged([json.loads(path.read_text()) for path in options.report])
    else:
        groups = (options.group or []) + ["calls"] * options.startup
        rows = [row for row in rows if not (groups or options.growth) or row.group in groups]
        rows = [row for row in rows if not options.k or any(text in row.name for text in options.k)]
        if not rows and not options.growth:
            parser.error("no row matches")
        results = {
            "machine": report.describe_machine(options.threads, options.rounds),
            "rows": runner.run(rows, options.rounds, options.threads),
            "startup": bench_startup.measure(options.rounds) if options.startup else {},
            "growth": bench_growth.measure() if options.growth else {},
        }
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    print(report.markdown(results))
    if options.publish:
        report.publish(results)


def merged(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """Join saved runs; a later time for a row replaces an earlier one."""
    return {
        "machine": "\n\n".join(dict.fromkeys(run["machine"] for run in runs)),
        "rows": list({record["name"]: record for run in runs for record in run["rows"]}.values()),
        "startup": {name: seconds for run in runs for name, seconds in run["startup"].items()},
        "growth": {name: found for run in runs for name, found in run.get("growth", {}).items()},
    }


if __name__ == "__main__":
    main()
