"""The `ldsfit` command from start to exit, beside the script that one would write with pandas and statsmodels."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
import polars as pl
from scipy import signal, sparse

from benchmarks.harness import SHARED_DATA, Row, best_time

LDSFIT = [sys.executable, "-m", "service"]
EXAMPLES = Path(__file__).parents[1] / "examples"
# The same model as `--method lds --window all`: a VAR(1) with an intercept, by least squares.
PEER_SCRIPT = """
import json, sys
import pandas
from statsmodels.tsa.api import VAR
json.dump(VAR(pandas.read_csv(sys.argv[1])).fit(1).coefs.tolist(), open(sys.argv[2], "w"))
"""
# A child's peak memory starts at its parent's, so a small process starts the command and reports on it.
PEAK_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""

Command = list[str | os.PathLike[str]]


def run(quick: bool = False) -> Iterator[Row]:
    runs = 1 if quick else 5
    bare = _seconds([sys.executable, "-c", "pass"], 5)
    for words in ["--help"], ["fit", "--help"]:
        yield Row(f"ldsfit {' '.join(words)}", _seconds([*LDSFIT, *words], 5), "starting Python", bare)
    with TemporaryDirectory() as folder:
        for steps, variables in [(500, 5)] if quick else [(500, 5), (50_000, 20), (500_000, 20)]:
            yield _autoregression(Path(folder), steps, variables, runs)
        report = ["--report", Path(folder) / "report.html"]
        for case, words in _default_fits(quick):
            command = [*LDSFIT, "fit", *words, *report]
            peak = _peak_bytes(command)
            yield Row(f"{case}, with a report", _seconds(command, runs), peak_bytes=peak)


def _default_fits(quick: bool) -> Iterator[tuple[str, Command]]:
    yield "st-lds on plant.csv", [EXAMPLES / "plant.csv", "--method", "st-lds"]
    if quick:
        return
    yield "em on channels.csv", [EXAMPLES / "channels.csv", "--method", "em"]
    yield "n4sid on tanks.csv", [EXAMPLES / "tanks.csv", "--method", "n4sid", "--inputs", "pump1", "pump2"]
    if (air := SHARED_DATA / "AirQualityUCI.csv").exists():
        reading = ["--series", "Date", "--time", "Time", "--missing", "-200"]
        yield f"st-lds on {air.name}", [air, "--method", "st-lds", *reading]


def _autoregression(folder: Path, steps: int, variables: int, runs: int) -> Row:
    file, ours, theirs = folder / "data.csv", folder / "ours.json", folder / "theirs.json"
    noise = np.random.default_rng().normal(size=(steps, variables))
    pl.DataFrame(signal.lfilter([1], [1, -0.7], noise, axis=0)).write_csv(file, float_precision=6)
    command: Command = [*LDSFIT, "fit", file, "--method", "lds", "--window", "all", "--output", ours]
    peer: Command = [sys.executable, "-c", PEER_SCRIPT, file, theirs]
    peak, peer_peak = _peak_bytes(command), _peak_bytes(peer)  # these runs also fill the caches
    A = orjson.loads(ours.read_bytes())["model"]["A"]
    A = sparse.coo_array((A["values"], tuple(A["indices"])), shape=A["shape"]).toarray()
    gap = np.abs(A - orjson.loads(theirs.read_bytes())).max()
    return Row(
        f"CSV to VAR(1), {steps:,} × {variables}",
        _seconds(command, runs),
        "pandas and statsmodels",
        _seconds(peer, runs),
        peak,
        f"the two A differ by {gap:.0e}; the peer peaks at {peer_peak / 1e6:.0f} MB",
    )


def _seconds(command: Command, runs: int) -> float:
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True), 8, runs)[0]


def _peak_bytes(command: Command) -> int:
    return int(subprocess.check_output([sys.executable, "-c", PEAK_SCRIPT, *command]))
