"""Compile, or load from the cache, every kernel that putting a model to work can reach."""

from dataclasses import replace
from typing import Any

import numpy as np

from engine.analysis import lagged
from engine.analysis.diagnostics import diagnose
from engine.analysis.sampling import up_to
from engine.analysis.scoring import score
from engine.analysis.simulation import simulate
from engine.analysis.smoothing import smooth
from engine.analysis.stability import spectrum
from engine.analysis.working import LaggedModel
from engine.data.series import Data
from engine.models import TimeVariantModel
from engine.prepare.filters import filter_of, filtered
from engine.result import Fit


def warm_up(data: Data, fit: Fit[Any]) -> None:
    model = fit.model
    data = up_to(data, 50)
    y = data.y.copy()
    y[1, 0] = np.nan
    for each in data, replace(data, y=y):
        score(model, each)
        smooth(model, each)
    if not isinstance(model, TimeVariantModel):
        ones = np.ones((1, y.shape[1]))
        lag_filter = filter_of(data, np.array([1]), ones, np.zeros(y.shape[1], dtype=np.int64))
        filtered(replace(data, y=y), lag_filter.lags, ones, about=lag_filter.mean)
        lagged.smooth(LaggedModel.of(model, lag_filter), replace(data, y=y))
    diagnose(model, data)
    simulate(model, steps=5, inputs=np.zeros((5, len(model.inputs))) if model.inputs else None)
    if isinstance(model, TimeVariantModel):
        for change in 0, 0.1:
            A = np.stack([model.A[0], model.A[0] + change])
            spectrum(replace(model, A=A, starts=np.arange(2)), 3, complete=True)
