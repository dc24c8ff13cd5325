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
    loss = _in_data_units(found, prepared)
    diagnostics = replace(
        own,
        warnings=prepared.notices + own.warnings,
        choices=(*choices(prepared, latent=not isinstance(model, TimeVariantModel)), *own.choices),
        details=own.details and own.details.shifted(record.lead).dated(timeline),
        trace=own.trace if record.maps is None else own.trace + (loss.objective - found.loss.objective),
    )
    options = (
        found.options if record.levels is None else found.options.model_copy(update={"center": "series"})
    )
    return replace(found, model=model, loss=loss, diagnostics=diagnostics, options=options)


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


def _in_data_units(found: Fit[Any], prepared: Prepared) -> Loss:
    """With the Jacobian of the cells that the likelihood covers."""
    loss, model, record, data = found.loss, found.model, prepared.record, prepared.data
    if record.maps is None:
        return loss
    by_step = isinstance(model, TimeVariantModel)
    counted = row_steps(data.lengths) >= (
        model.layout.given if by_step and model.first_step == "given" else 0
    )
    y = np.where(np.isnan(data.y), np.nan, prepared.observed.from_step(record.lead).y)[counted]
    gain = log_jacobian(record.maps, y, None if prepared.weights is None else prepared.weights.rows[counted])
    steps = -loss.log_likelihood / loss.nll if loss.nll else prepared.rows
    return Loss.of(loss.log_likelihood + gain, steps, loss.penalty, by_step)
