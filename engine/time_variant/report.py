"""From an estimate in the units of the fit to a result in the data's."""

from dataclasses import dataclass, replace

import numpy as np

from engine.data.preparation import Scaling
from engine.data.series import Array, Indices, listed
from engine.models import TimeVariantModel
from engine.result import Diagnostics, Fit, Loss, Notice
from engine.time_variant.change_points import describe_changes
from engine.time_variant.estimate import Estimate, Limits
from engine.time_variant.noise import Noise, given_precision
from engine.time_variant.options import TimeVariantOptions
from engine.time_variant.penalty import Penalty
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Sums
from engine.time_variant.tuning import Choice


@dataclass(frozen=True)
class Report:
    sample: Sample
    y: Scaling
    u: Scaling
    options: TimeVariantOptions
    noise: Noise
    penalty: Penalty
    limits: Limits
    choice: Choice | None
    estimate: Estimate

    def fit(self, splits: Indices, lambda_max: float) -> Fit[TimeVariantModel]:
        estimate, steps, model = self.estimate, self.sample.steps, self._model()
        jacobian = float(self.sample.cells @ np.log(self.y.scale))
        likelihood = estimate.log_likelihood - jacobian
        loss = Loss(
            log_likelihood=likelihood,
            nll=-likelihood / steps,
            penalty=estimate.penalty,
            objective=estimate.penalty - likelihood / steps,
        )
        penalised = model.A if model.Delta is None else model.Delta
        nonzeros = int(np.count_nonzero(penalised))
        direct = self.penalty.weight == 0 and not (self.limits.palm or self.sample.has_gaps)
        diagnostics = Diagnostics(
            converged=estimate.stop_reason == "optimal",
            stop_reason="direct" if direct and estimate.stop_reason == "optimal" else estimate.stop_reason,
            iterations=len(estimate.trace),
            trace=np.array(estimate.trace) + jacobian / steps,
            nonzeros=nonzeros,
            sparsity=1 - nonzeros / penalised.size,
            warnings=tuple(self._notices()),
            free_parameters=self._free_parameters(),
            parameter_share=self._degrees() / self.sample.cells
            if self.options.precision_is_estimated
            else None,
            optimality=estimate.optimality,
            lambda_max=lambda_max,
            change_points=describe_changes(
                splits,
                self.sample.design,
                estimate.parameters.weights[:, :, :-1],
                self._units(),
                self._sources(),
                model.variables,
            ),
        )
        if self.choice is not None:
            shift = float(np.log(self.y.scale).sum())
            path = tuple(replace(row, loss=row.loss + shift) for row in self.choice.path)
            diagnostics = replace(diagnostics, criterion=self.choice.criterion, path=path)
        return Fit(model, loss, diagnostics, self._settled_options())

    def _units(self) -> Array:
        """(n, m) what brings a matrix to the data's units."""
        return self.y.scale[:, None] / np.concatenate(
            [np.tile(self.y.scale, self.sample.design.lags), self.u.scale]
        )

    def _sources(self) -> list[str]:
        data, lags = self.sample.data, self.sample.design.lags
        earlier = [f"{name}[t-{lag}]" for lag in range(1, lags) for name in data.variables]
        return [*data.variables, *earlier, *data.inputs]

    def _model(self) -> TimeVariantModel:
        data, design, scale, found = (
            self.sample.data,
            self.sample.design,
            self.y.scale,
            self.estimate.parameters,
        )
        units, lagged = self._units(), len(scale) * design.lags
        delta_units = units / scale[:, None] ** 2 if self.penalty.natural else units
        has_changes = self.options.method == "st-lds" or self.penalty.natural
        given = given_precision(self.options.precision, len(scale))
        return TimeVariantModel(
            variables=data.variables,
            inputs=data.inputs,
            A=found.weights[:, :, :lagged] * units[:, :lagged],
            Delta=found.delta[:, :, :lagged] * delta_units[:, :lagged] if has_changes else None,
            B=found.weights[:, :, lagged:-1] * units[:, lagged:] if data.inputs else None,
            precision=found.precision / np.outer(scale, scale) if given is None else given,
            starts=design.starts.copy(),
            mean=self.y.mean,
            input_mean=self.u.mean if data.inputs else None,
            intercept=found.weights[:, :, -1] * scale,
            scale=scale,
            spread=self.y.spread,
            inflation=self._misfit() if given is None else np.ones(len(scale)),
            first_step=self.options.first_step,
            steps=data.steps,
            decay=self.penalty.decay.name if has_changes else None,
            parameters="natural" if self.penalty.natural else "transition",
        )

    def _degrees(self) -> Array:
        """(n,) parameters in each variable's equation. For a lasso, the non-zeros are its degrees of freedom."""
        design, delta = self.sample.design, self.estimate.parameters.delta
        means = (
            design.edges[-1] - design.edges[0]
            if design.center == "step" and len(self.sample.data.lengths) > 1
            else 0
        )
        return np.count_nonzero(delta, axis=(0, 2)) + float(max(design.intercepts, means))

    def _misfit(self) -> Array:
        """(n,) the variance of the fitted errors over the noise's."""
        found, sums = self.estimate.parameters, self.estimate.sums
        variances = np.maximum(sums.residual_squares(found.weights) / sums.rows, self.noise.floor)
        return variances / np.linalg.inv(found.precision).diagonal()

    def _free_parameters(self) -> int:
        precision = self.estimate.parameters.precision
        estimated = self.options.precision_is_estimated
        return int(self._degrees().sum()) + estimated * int(np.count_nonzero(np.triu(precision)))

    def _settled_options(self) -> TimeVariantOptions:
        design, options = self.sample.design, self.options
        settled = {
            "window": design.window if options.window == "auto" else options.window,
            "solver": "palm" if self.limits.palm else "hybrid",
            "delta": self.noise.delta or 0.0,
            "max_iterations": self.limits.max_iterations,
            "lambda_": self.penalty.weight,
            "decay": self.penalty.decay.name,
        }
        return options.model_copy(
            update={name: value for name, value in settled.items() if hasattr(options, name)}
        )

    def _notices(self) -> list[Notice]:
        design, estimate, notices = self.sample.design, self.estimate, []
        if estimate.stop_reason != "optimal":
            advice = (
                "Raise `max_iterations`"
                if estimate.stop_reason == "max_iterations"
                else "Raise `lambda` or `tolerance`"
            )
            message = (
                f"The fit stopped ({estimate.stop_reason}) after {len(estimate.trace)} iterations, with an optimality "
                f"residual of {estimate.optimality:.2g} against a `tolerance` of {self.limits.tolerance:g}. {advice}."
            )
            notices.append(Notice("not_converged", message))
        if self.options.precision_is_estimated and design.scarce:
            message = (
                "There are few transitions for each matrix, so the noise was estimated from held-out residuals and "
                "then held fixed. More series or a wider `window` would determine the matrices better."
            )
            notices.append(Notice("scarce_data", message))
        return notices + self._unlearnt_notices(estimate.sums) + self._edge_notices()

    def _unlearnt_notices(self, sums: Sums) -> list[Notice]:
        """Columns that vary overall, but not among the transitions of some matrix."""
        m, sources = sums.width, self._sources()
        counts, squares = sums.counts[:, None], np.einsum("kjj->kj", sums.moments[:-1, :m, :m])
        still = (counts > 1) & (counts * squares - sums.moments[:-1, m, :m] ** 2 <= 1e-13 * counts * squares)
        if self.sample.design.shared_intercept:
            still[:, m - len(self.u.scale) :] = False  # an input that all series share still acts
        still &= ~np.concatenate([np.tile(self.y.flat, self.sample.design.lags), self.u.flat])
        if not still.any():
            return []
        message = (
            f"At {still.any(axis=1).sum()} step(s), from step {self.sample.design.starts[still.any(axis=1).argmax()]}, "
            f"there is no variation in {listed([sources[j] for j in np.flatnonzero(still.any(axis=0))])}. "
            "The data there say little of the effect of these columns."
        )
        return [Notice("constant_column", message)]

    def _edge_notices(self) -> list[Notice]:
        offered, chosen = self.options.weights or [], self.penalty.weight
        if len(offered) < 2 or chosen not in (offered[0], offered[-1]):
            return []
        if chosen == 0 or not self.estimate.parameters.delta.any():
            return []
        message = (
            f'The best `lambda`, {chosen:g}, is at the edge of the list. Extend the list, or use "auto".'
        )
        return [Notice("lambda_at_edge", message)]
