"""The whole `engine.fit` of `n4sid`, beside Octave's `n4sid` (SLICOT), SIPPY and nfoursid.

All get the same states and block rows, and estimate D. The peers get centred data, and neither Octave's start
nor the making of its `iddata` is timed. "Error" is that of the impulse response, relative to the true one.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from scipy import io

import engine
from benchmarks.harness import SHARED_DATA, Row, best_time, peak_bytes, peer_time
from engine.data.series import Array
from engine.numerics.kalman.predictor import propagate

# 'C' is Octave's default, by Cholesky, and 'F' is SLICOT's fast QR. The quicker of the two counts.
OCTAVE_SCRIPT = """
pkg load control; load record.mat; data = iddata(y, u, 1); seconds = Inf;
for algorithm = 'CF'
  began = tic;
  for run = 1:30
    started = tic;
    [model, x0, info] = n4sid(data, states, 's', block_rows, 'alg', algorithm);
    took = toc(started);
    if took < seconds, seconds = took; [A, B, C, D] = ssdata(model); end
    if toc(began) > budget && run > 1, break; end
  end
end
blas = version('-blas');
save -v6 result.mat blas seconds A B C D
"""
# The input columns, the output columns, the training rows and the states.
DAISY = {
    "robot_arm": (slice(0, 1), slice(1, 2), 512, 4),
    "glassfurnace": (slice(1, 4), slice(4, 10), 831, 7),
    "evaporator": (slice(0, 3), slice(3, 6), 3300, 8),
}


class Plant(NamedTuple):
    A: Array
    B: Array
    C: Array
    D: Array


class Case(NamedTuple):
    name: str
    y: Array
    u: Array
    states: int
    block_rows: int
    truth: Plant | None = None

    def centred(self) -> tuple[Array, Array]:
        return self.y - self.y.mean(axis=0), self.u - self.u.mean(axis=0)

    def fit(self, **options: Any) -> engine.Fit[Any]:
        fixed = {"states": self.states, "block_rows": self.block_rows}
        return engine.fit(self.y, self.u, method="n4sid", **(fixed | options))

    def accuracy(self, model: Any) -> list[str]:
        if self.truth is None:
            return []
        true = _impulse(self.truth)
        return [f"error {np.linalg.norm(_impulse(model) - true) / np.linalg.norm(true):.2g}"]


class Peer(NamedTuple):
    name: str
    installed: bool
    most_rows: int
    run: Callable[[Case, float], tuple[float, Any]]  # gives the seconds and the model


def run(quick: bool = False) -> Iterator[Row]:
    engine.METHODS["n4sid"].family.warm_up()
    rng, budget = np.random.default_rng(), 0.2 if quick else 1.0
    small, usual = _generate(rng, 1000, 1, 1, 4, 15), _generate(rng, 10_000, 3, 6, 8, 15)
    large = [] if quick else [_generate(rng, 200_000, 3, 3, 6, 20)]
    real = list(_daisy())
    for case in small, usual, *large, *real:
        yield _beside_peers(case, _peers(quick), budget)
    for algorithm in "unbiased", "biased":
        yield _alone(usual, algorithm, budget, algorithm=algorithm)
    yield _alone(_generate(rng, 10_000, 3, 6, 8, 15, noise=0.0), "noise-free", budget)
    yield _alone(_with_gaps(rng, usual), "20 gaps", budget)
    for case in small, usual, *large, *real:
        yield _alone(case, "auto", budget, states="auto", block_rows="auto")
    for case in small, usual, *real:
        yield _alone(case, "refine", budget, refine=True)
    for rows in (100_000, 1_000_000) if quick else (1_000_000, 10_000_000):
        case = _generate(rng, rows, 2, 2, 4, 10)
        yield _alone(case, "long record", budget, peak=peak_bytes(case.fit))


def _beside_peers(case: Case, peers: list[Peer], budget: float) -> Row:
    seconds, fit = best_time(case.fit, budget)
    notes, times = case.accuracy(fit.model), {}
    for peer in peers:
        if not peer.installed:
            notes.append(f"{peer.name} is not installed")
        elif len(case.y) > peer.most_rows:
            notes.append(f"{peer.name} is not run above {peer.most_rows:,} rows, for its time and memory")
        else:
            times[peer.name], model = peer.run(case, budget)
            notes.append(", ".join([f"{peer.name} {times[peer.name]:.3g} s", *case.accuracy(model)]))
    fastest = min(times, key=times.__getitem__, default="")
    name = f"{case.name}, {case.states} states, {case.block_rows} block rows"
    return Row(name, seconds, fastest, times.get(fastest), peak_bytes(case.fit), "; ".join(notes))


def _alone(case: Case, label: str, budget: float, peak: int | None = None, **options: Any) -> Row:
    seconds, fit = best_time(partial(case.fit, **options), budget)
    notes = [f"{fit.options.states} states, {fit.options.block_rows} block rows", *case.accuracy(fit.model)]
    if fit.diagnostics.iterations:
        notes.append(f"{fit.diagnostics.iterations} iterations")
    return Row(f"{case.name}, {label}", seconds, peak_bytes=peak, note="; ".join(notes))


def _peers(quick: bool) -> list[Peer]:
    """nfoursid holds a rows × rows matrix for its SVD. SIPPY holds copies of the Hankel matrix."""
    return [
        Peer("Octave n4sid", shutil.which("octave-cli") is not None, 200_000, _octave),
        Peer("SIPPY", find_spec("sippy_unipi") is not None, 200_000, _sippy),
        Peer("nfoursid", find_spec("nfoursid") is not None, 1000 if quick else 10_000, _nfoursid),
    ]


def _octave(case: Case, budget: float) -> tuple[float, Plant]:
    (y, u), sizes = case.centred(), {"states": float(case.states), "block_rows": float(case.block_rows)}
    with TemporaryDirectory() as folder:
        io.savemat(Path(folder, "record.mat"), {"y": y, "u": u, "budget": budget, **sizes})
        command = ["octave-cli", "--norc", "--no-history", "--eval", OCTAVE_SCRIPT]
        results = []
        for threads in {"OPENBLAS_NUM_THREADS": "1"}, {}:
            subprocess.run(command, cwd=folder, env=os.environ | threads, check=True, capture_output=True)
            results.append(io.loadmat(Path(folder, "result.mat")))
    result = min(results, key=lambda each: each["seconds"].item())
    if "OpenBLAS" not in result["blas"].item():
        print(f"Octave is slowed by its BLAS ({result['blas'].item()}). Install OpenBLAS.", file=sys.stderr)
    return result["seconds"].item(), Plant(*(result[name] for name in "ABCD"))


def _sippy(case: Case, budget: float) -> tuple[float, Any]:
    from sippy_unipi import system_identification

    options = {"SS_f": case.block_rows, "SS_fixed_order": case.states, "SS_D_required": True}
    return peer_time(partial(system_identification, *case.centred(), "N4SID", **options), budget)


def _nfoursid(case: Case, budget: float) -> tuple[float, Plant]:
    import pandas as pd
    from nfoursid.nfoursid import NFourSID

    frame, outputs = pd.DataFrame(np.hstack(case.centred())).rename(columns=str), case.y.shape[1]
    names = list(frame.columns)

    def identify() -> Plant:
        method = NFourSID(frame, names[:outputs], names[outputs:], case.block_rows)
        method.subspace_identification()
        model = method.system_identification(case.states)[0]
        return Plant(model.a, model.b, model.c, model.d)

    return peer_time(identify, budget)


def _generate(
    rng: np.random.Generator, rows: int, m: int, p: int, d: int, block_rows: int, noise: float = 0.3
) -> Case:
    A = np.linalg.qr(rng.normal(size=(d, d))).Q * rng.uniform(0.7, 0.95, d)
    plant = Plant(A, rng.normal(size=(d, m)), rng.normal(size=(p, d)), rng.normal(size=(p, m)))
    u = rng.normal(size=(rows, m))
    x = propagate(A, u @ plant.B.T + noise * rng.normal(size=(rows, d)), np.zeros(d))[:-1]
    y = x @ plant.C.T + u @ plant.D.T + noise * rng.normal(size=(rows, p))
    return Case(f"{rows:,} rows, {m} in, {p} out", y, u, d, block_rows, plant)


def _with_gaps(rng: np.random.Generator, case: Case) -> Case:
    y = case.y.copy()
    y.flat[rng.choice(y.size, 20, replace=False)] = np.nan
    return case._replace(y=y)


def _daisy() -> Iterator[Case]:
    for name, (inputs, outputs, rows, states) in DAISY.items() if SHARED_DATA.is_dir() else ():
        table = np.loadtxt(SHARED_DATA / f"{name}.dat")[:rows]
        yield Case(f"DaISy {name}", table[:, outputs].copy(), table[:, inputs].copy(), states, 10)


def _impulse(model: Any) -> Array:
    return np.array([model.D, *(model.C @ np.linalg.matrix_power(model.A, k) @ model.B for k in range(50))])
