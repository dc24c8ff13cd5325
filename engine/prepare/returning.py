"""Between a family's terms and the record's: the numbering of steps, the likelihood's units, and the options."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from engine.data.placement import Timeline
from engine.data.preparation import Preparation
from engine.data.series import row_steps
from engine.models import Model, TimeVariantModel, mean_at
from engine.prepare.maps import log_jacobian
from engine.prepare.prepared import Prepared
from engine.prepare.wording import choices
from engine.result import Fit, Loss

AnyModel = TypeVar("AnyModel", bound=Model)


def in_record_terms(found: Fit[Any], prepared: Prepared) -> Fit[Any]:
    """A family's fit of `prepared`, as a fit of the observed data."""
    data, record = prepared.observed, prepared.record
    timeline, own = Timeline.of(data), found.diagnostics
    model = replace(
        shifted(found.model, record.lead),
        preparation=record,
        columns=data.columns,
        input_columns=data.input_columns,
        timeline=timeline,
        sample_time=timeline.sample_time,
    )
    diagnostics = replace(
        own,
        warnings=prepared.notices + own.warnings,
        choices=(*choices(prepared, latent=not isinstance(model, TimeVariantModel)), *own.choices),
    )
    options = (
        found.options if record.levels is None else found.options.model_copy(update={"center": "series"})
    )
    fit = replace(found, model=model, diagnostics=diagnostics, options=options)
    if record.maps is None:
        return fit
    return with_likelihood(fit, found.loss.log_likelihood + _log_jacobian(model, prepared), prepared.rows)


def with_likelihood(fit: Fit[Any], log_likelihood: float, rows: float) -> Fit[Any]:
    """The objective and its trace move with it."""
    old, by_step = fit.loss, isinstance(fit.model, TimeVariantModel)
    loss = Loss.of(log_likelihood, -old.log_likelihood / old.nll if old.nll else rows, old.penalty, by_step)
    trace = fit.diagnostics.trace + (loss.objective - old.objective)
    return replace(fit, loss=loss, diagnostics=replace(fit.diagnostics, trace=trace))


def as_family_start(start: Model | None, prepared: Prepared) -> Model | None:
    """None unless the model is of the same columns, transformed alike."""
    data = prepared.data
    if start is None or (start.variables, start.inputs) != (data.variables, data.inputs):
        return None
    return as_family_model(start) if _transforms(start.preparation) == _transforms(prepared.record) else None


def as_family_model(model: AnyModel) -> AnyModel:
    """With its steps counted from the first row that its filter leaves."""
    return shifted(model, -model.preparation.lead) if model.preparation else model


def shifted(model: AnyModel, steps: int) -> AnyModel:
    """With its steps numbered so much higher."""
    if not steps:
        return model
    changes: dict = {}
    if model.mean.ndim == 2:
        changes["mean"] = mean_at(model.mean, np.arange(-steps, len(model.mean)))
    if isinstance(model, TimeVariantModel):
        changes["starts"] = np.append(model.starts[0], model.starts[1:] + steps)
        changes["steps"] = model.steps and model.steps + steps
    return replace(model, **changes)


def _transforms(record: Preparation | None) -> list[list[int]]:
    maps, lag_filter = record and record.maps, record and record.filter
    differenced = np.flatnonzero(lag_filter.spacing).tolist() if lag_filter else []
    return [maps.log.tolist() if maps else [], maps.sqrt.tolist() if maps else [], differenced]


def _log_jacobian(model: Model, prepared: Prepared) -> float:
    """Over the cells that the family's likelihood covers."""
    record, data, weights = prepared.record, prepared.data, prepared.weights
    given = model.layout.given if isinstance(model, TimeVariantModel) and model.first_step == "given" else 0
    counted = row_steps(data.lengths) >= given
    y = np.where(np.isnan(data.y), np.nan, prepared.observed.from_step(record.lead).y)[counted]
    return log_jacobian(record.maps, y, None if weights is None else weights.rows[counted])
