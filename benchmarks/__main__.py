"""`python -m benchmarks [--quick] [NAME …]` prints one Markdown table for each benchmark."""

import argparse
import os
import platform
from importlib import import_module

import engine
from benchmarks.harness import Row

NAMES = [
    "time_variant",
    "em",
    "defaults",
    "defaults_wide",
    "n4sid",
    "analysis",
    "forecasting",
    "inference",
    "uploads",
    "service",
    "studies",
    "command_line",
    "load",
    "isolation",
    "first_start",
]


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def line(row: Row) -> str:
    peer, ratio = row.peer, ""
    if row.peer_seconds is not None:
        peer, ratio = f"{row.peer} {duration(row.peer_seconds)}", f"{row.peer_seconds / row.seconds:.3g}"
    peak = "" if row.peak_bytes is None else f"{row.peak_bytes / 1e6:,.1f} MB"
    return f"| {row.case} | {duration(row.seconds)} | {peer} | {ratio} | {peak} | {row.note.strip()} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--quick", action="store_true", help="small cases only")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    engine.warm_up()
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in arguments.names or NAMES:
        print(f"\n## {name}\n\n| Case | ldsfit | Against | Their time / ours | Peak | Note |\n{'|---' * 6}|")
        for row in import_module(f"benchmarks.{name}").run(arguments.quick):
            print(line(row), flush=True)


if __name__ == "__main__":
    main()
