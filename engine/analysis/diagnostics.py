"""Tests of every one-step error on some data, and the stability of every matrix."""

from typing import Any

import numpy as np

from engine.analysis.applied import apply
from engine.analysis.arguments import Fitted, ensure_room, whole
from engine.analysis.records import Diagnosis
from engine.analysis.residuals import examine, portmanteau
from engine.analysis.stability import instability, spectrum
from engine.data.stretches import Stretches

LAGS = 10


@np.errstate(all="ignore")
def diagnose(
    fit: Fitted,
    x: Any,
    u: Any = None,
    *,
    lags: int = LAGS,
    origin: int | None = None,
    memory_limit: int | None = None,
) -> Diagnosis:
    """Test every one-step error on these data, at up to `lags` lags, and give each matrix's radius."""
    lags, applied = whole("lags", lags, 1, 10_000), apply(fit, x, u, origin)
    kind, model, data = applied.kind, applied.model, applied.data
    ensure_room(
        kind.numbers_needed(model, data, 1),
        (lags + 6) * len(model.variables),
        memory_limit,
        "Use fewer or shorter series.",
    )
    given, predicted = kind.given_steps(model), next(kind.ahead(model, data, [1]))
    columns = np.arange(len(model.variables))
    examined = examine(model, data, Stretches.whole(data), columns, predicted, given, lags)
    steps = getattr(applied.fitted, "steps", None) or data.steps
    found = spectrum(applied.fitted, steps, complete=True)
    return Diagnosis(
        origin=applied.origin,
        residuals=examined.residuals,
        portmanteau=portmanteau(model, data, predicted, given, examined.residuals.lags),
        spectral_radius=found.radius,
        poles=found.poles,
        stability=found.stability,
        warnings=(*applied.notices, *instability(found, steps), *examined.warnings),
    )
