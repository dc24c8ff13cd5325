"""One default fit, for `defaults.py`: run as a script, it uses whichever checkout is on PYTHONPATH.

So it keeps to names that every release has. It takes a job as JSON, and prints its findings as JSON.
"""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import engine
from benchmarks.harness import best_time
from service.readers import ReadLimits, ReadOptions, read

_SCORED = 200  # variables, of wider data


def measure(file: str, reading: dict[str, Any], options: dict[str, Any], fitted_steps: int | None) -> Any:
    """Time a fit of the whole file, or of its `fitted_steps`, and predict what a fit has not seen."""
    engine.METHODS[options["method"]].family.warm_up()
    if fitted_steps:
        x = np.load(file)
        timed = x[:, :fitted_steps]
    else:
        timed = read(Path(file), ReadOptions(**reading), ReadLimits()).series
        x = timed.padded()
        engine.fit(x[:8, :60, :3], **options)  # loads the kernels that lie outside the family
    seconds, fit = best_time(partial(engine.fit, timed, **options), budget=3, most=5)
    note = f"{fit.diagnostics.iterations} iterations, {fit.diagnostics.stop_reason}"
    if len(x) > 1:
        training, held_out, first = np.delete(x, np.s_[3::4], axis=0), x[3::4], x.shape[1] // 4
    else:
        first = fitted_steps or 3 * x.shape[1] // 4
        training, held_out = x[:, :first], x
    if not fitted_steps:
        known = (~np.isnan(training)).sum(axis=(0, 1)) > 2
        training, held_out = training[:, :, known], held_out[:, :, known]
        fit = engine.fit(training, **options)
    names = fit.model.variables[:_SCORED]
    means = np.stack(
        [engine.predict(fit, held_out, series=index, variables=names).mean for index in range(len(held_out))]
    )
    squares = np.nanmean((means - held_out[:, :, :_SCORED])[:, first:] ** 2, axis=(0, 1))
    return {"seconds": seconds, "errors": np.sqrt(squares).tolist(), "note": note}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
