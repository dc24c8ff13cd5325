"""An earlier fit that a new one is `like`, and when its validation still stands for the new one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.data.series import Array, Data
from engine.models import Model
from engine.result import Fit
from engine.scores import Validation
from engine.validate.calibration import expected

# A long record is validated on its last 4,096 rows, at more cost than the update itself. While it has grown by
# no more than this, that would tell nothing new.
_LONG, _GROWTH = 10_000, 1.05


@dataclass(frozen=True)
class Precedent:
    model: Model
    options: Mapping[str, Any]  # settled
    validation: Validation | None
    held_out_factor: Array | None

    @classmethod
    def of(cls, fit: Fit[Any]) -> "Precedent":
        found = fit.diagnostics
        return cls(fit.model, fit.options.model_dump(), found.validation, found.held_out_factor)

    def stands_for(self, fit: Fit[Any], data: Data) -> bool:
        """Whether `fit` has the same options, and `data` are the same long record with a few more rows."""
        latest, timeline, then = (
            self.model.latest,
            self.model.timeline,
            self.validation and self.validation.steps,
        )
        if (
            latest is None
            or timeline is None
            or not then
            or self.held_out_factor is None
            or fit.options.holdout
        ):
            return False
        if len(data.lengths) > 1 or not _LONG <= timeline.steps <= data.steps <= _GROWTH * then:
            return False
        if fit.options.model_dump() != self.options:
            return False
        now = data.y[timeline.steps - len(latest) : timeline.steps]
        return bool(np.mean(now == latest[:, : now.shape[1]]) >= np.mean(~np.isnan(now)) / 2)

    def lent_to(self, fit: Fit[Any]) -> Fit[Any]:
        fit = expected(fit)
        inflation = fit.model.inflation * self.held_out_factor
        return replace(
            fit,
            model=replace(fit.model, inflation=inflation, inflation_ahead=self.model.inflation_ahead),
            diagnostics=replace(fit.diagnostics, held_out_factor=self.held_out_factor),
        )
