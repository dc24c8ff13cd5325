"""The checks that every fit gets, whatever its method."""

import math
from dataclasses import replace
from typing import Any

from engine.analysis.stability import spectrum
from engine.result import Fit
from engine.series import Data


def with_diagnostics(fit: Fit[Any], data: Data) -> Fit[Any]:
    """Add stability and the information criteria to a family's fit."""
    found = spectrum(fit.model, data.steps, complete=False)
    free, deviance = fit.diagnostics.free_parameters, -2 * fit.loss.log_likelihood
    diagnostics = replace(
        fit.diagnostics,
        spectral_radius=found.radius,
        poles=found.poles,
        stability=found.stability,
        aic=None if free is None else deviance + 2 * free,
        bic=None if free is None else deviance + math.log(len(data.y)) * free,
    )
    return replace(fit, diagnostics=diagnostics)
