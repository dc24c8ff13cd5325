"""The real datasets, read as an upload would be. They are not shipped: see docs/performance.md."""

import numpy as np

import engine
from benchmarks.harness import SHARED_DATA
from engine.data.series import as_series
from engine.prepare.scaling import measure
from service.readers import ReadLimits, ReadOptions, read

_AIR = {"series": ["Date"], "time": ["Time"], "missing": ["-200"]}
FILES = {
    "air quality": ("AirQualityUCI.csv", _AIR),
    "T-cell": ("tcell.csv", {"series": ["replicate"], "time": ["hour"]}),
    "Hangzhou": ("hangzhou_tensor.mat", {"axes": "variable,series,time"}),
    "EEG": ("eeg.parquet", {"series": ["subject", "trial"], "variable": "channel", "value": "voltage"}),
    "fMRI": ("TC_rsfMRI_REST1_LR.mat", {"axes": "variable,time"}),
    "FRED-MD": ("fredmd_current.csv", {}),
}


def load(name: str) -> np.ndarray:
    """(N, T, n), with NaN where a cell is missing."""
    file, options = FILES[name]
    return read(SHARED_DATA / file, ReadOptions(**options), ReadLimits()).series.padded()


def held_out_errors(x: np.ndarray, method: str = "st-lds", **options: object) -> dict[str, float]:
    """One-step RMSE on every fourth series, standardised and centred by step, of the defaults and three rivals.

    All are scored on the cells whose previous value is known, from the first step that the fit predicts.
    The rivals take a missing regressor at its mean.
    """
    held_out, training = x[3::4], np.delete(x, np.s_[3::4], axis=0)
    fit = engine.fit(training, method=method, **options)
    ours = np.stack([engine.predict(fit, held_out, series=index).mean for index in range(len(held_out))])
    by_step = measure(*_rows(training), "step", standardize=True)
    known, new, ours = ((part - by_step.mean) / by_step.scale for part in (training, held_out, ours))
    before, steps = np.nan_to_num(new[:, :-1]), range(x.shape[1] - 1)
    predictions = {
        method: ours[:, 1:],
        "per step": np.stack([before[:, t] @ _regress(known[:, t], known[:, t + 1]) for t in steps], axis=1),
        "pooled": before @ _regress(np.vstack(list(known[:, :-1])), np.vstack(list(known[:, 1:]))),
        "last value": before,
    }
    scored = ~np.isnan(new[:, 1:] + new[:, :-1])
    scored[:, : engine.score(fit, held_out[:1], horizons=[]).skipped_steps - 1] = False
    return {name: float(np.sqrt(np.mean((p - new[:, 1:])[scored] ** 2))) for name, p in predictions.items()}


def _rows(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    data = as_series(x).split()
    return data.y, data.offsets


def _regress(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    before, seen = np.nan_to_num(before), ~np.isnan(after)
    if seen.all():
        return np.linalg.lstsq(before, after)[0]
    return np.stack(
        [np.linalg.lstsq(before[rows], y[rows])[0] for y, rows in zip(after.T, seen.T, strict=True)], 1
    )
