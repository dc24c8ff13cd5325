"""After `warm_up`, no request waits for the compiler."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import engine

FITS = [
    {"method": "lds", "lags": 2, "precision": "full", "first_step": "noise", "window": 8},
    {"method": "lds", "window": "all", "center": "none", "standardize": False},
    {"method": "l1-lds", "parameters": "natural", "adaptive": True, "lambda_": [0.1, 0.01]},
    {"method": "st-lds"},
    {"method": "st-lds", "lambda_": 0.01, "decay": 0.5, "solver": "palm", "precision": "identity"},
    {"method": "st-lds", "lambda_": 0.01, "precision": "full", "center": "global"},
    {"method": "em", "states": 2, "lambda_": 1.0, "lambda_c": 1.0, "center": "step"},
    {"method": "em", "states": 1, "lambda_": 0.0},
    {"method": "n4sid", "algorithm": "biased", "center": "step", "stable": True},
    {"method": "n4sid", "states": 2, "refine": True},
]


def signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("engine.")]
    kernels = {f for module in modules for f in vars(module).values() if hasattr(f, "signatures")}
    return {(kernel.__name__, str(signature)) for kernel in kernels for signature in kernel.signatures}


def work(options, series, steps, n, inputs, gaps):
    random = np.random.default_rng(0)
    y = np.asfortranarray(np.cumsum(random.normal(size=(series, steps, n)), axis=1))
    u, planned = (random.normal(size=(series, steps, 1)), np.ones((3, 1))) if inputs else (None, None)
    y[random.random(y.shape) < gaps] = np.nan
    fit = engine.fit(y, u, max_iterations=5, **options)
    if inputs:
        u[0, 3] = np.nan
    for apply in engine.score, engine.predict, engine.smooth, engine.diagnose:
        apply(fit, y, u)
    engine.forecast(fit, y, u, horizon=3, inputs=planned)
    engine.simulate(fit, steps=3, inputs=planned)
    engine.impulse_response(fit)
    engine.couplings(fit)


def compiled_after_warm_up():
    engine.warm_up()
    ready = signatures()
    assert ready
    for options in FITS:
        for shape in (1, 60, 1, False, 0), (12, 20, 3, True, 0.02), (2, 80, 4, False, 0):
            work(options, *shape)
    return sorted(signatures() - ready)


def test_no_fit_or_analysis_compiles_anything_after_the_warm_up():
    # In a fresh process, since other tests load kernels here.
    command, root = [sys.executable, "-m", "tests.engine.test_warm_up"], Path(__file__).parents[2]
    found = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert (found.returncode, found.stdout) == (0, "[]\n"), found.stderr


if __name__ == "__main__":
    print(compiled_after_warm_up())
