"""Any model's way from its inputs to its outputs, as one small state-space system and a dead time for each input."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from engine.analysis.applied import unit_impulses
from engine.analysis.arguments import Fitted, model_of, whole
from engine.analysis.coefficients import Coefficients
from engine.analysis.uncertainty import MOST_DIRECTIONS, standard_errors, widened
from engine.data.series import Array, Indices
from engine.errors import InputError
from engine.models import Model, StateSpaceModel, TimeVariantModel
from engine.numerics.dead_time import delay_of, unfolded

MOST_STATES, MOST_BOUNDED_STATES = 1000, 150


@dataclass(frozen=True)
class Transfer:
    """x[t+1] = intercept + A x[t] + B u[t],  y[t] = C x[t] + D u[t], about the model's means."""

    A: Array
    B: Array
    C: Array
    D: Array
    intercept: Array

    @property
    def gain(self) -> Array:
        return self.C @ np.linalg.solve(np.eye(len(self.A)) - self.A, self.B) + self.D

    def at(self, frequencies: Array) -> Array:
        """(frequencies, p, m) the response at so many cycles a step, by back-substitution in the Schur form."""
        T, basis = linalg.schur(self.A, output="complex")
        turns, B = np.exp(2j * np.pi * frequencies)[:, None], basis.conj().T @ self.B
        states = np.zeros((len(T), len(turns), B.shape[1]), dtype=complex)
        for row in reversed(range(len(T))):
            states[row] = (B[row] + np.tensordot(T[row, row + 1 :], states[row + 1 :], 1)) / (
                turns - T[row, row]
            )
        return self.C @ basis @ states.swapaxes(0, 1) + self.D

    def step(self, horizon: int) -> Array:
        """(horizon + 1, p, m). Each pass doubles the steps that are known."""
        pulses, power = self.B[None], self.A
        while len(pulses) < horizon:
            pulses, power = np.concatenate([pulses, power @ pulses[: horizon - len(pulses)]]), power @ power
        return np.cumsum(np.concatenate([self.D[None], self.C @ pulses]), axis=0)


class Plant:
    """A fit's transfer, and the standard errors of what follows from it. A time-variant one is frozen at a step."""

    def __init__(self, fit: Fitted, step: int | None, memory_limit: int | None):
        model = self.model = model_of(fit)
        if not model.inputs:
            raise InputError(
                "The model has no inputs, so nothing has a gain or a response. Fit it with `inputs`. Its poles are "
                "in `diagnostics.poles`, and `impulse-response` follows a shock."
            )
        self.sample_time, self._limit, self._index = model.sample_time or 1.0, memory_limit, 0
        self.step = None if step is None else whole("step", step, 0)
        self.delay: Indices = np.zeros(len(model.inputs), dtype=np.int64)
        if isinstance(model, TimeVariantModel):
            self.step = int(model.starts[-1]) if self.step is None else self.step
            self._index = int(model.in_force(np.array(self.step)))
            self.rows = model.steps or 0
            self.transfer = self._of_weights(model, _weights(model, self._index))
        else:
            self.step, self.delay, self._small = None, delay_of(model), unfolded(model)
            self.rows = round(len(model.experiment.u) / model.experiment.share) if model.experiment else 0
            self.transfer = self._of_states(self._small)

    def errors(self, statistic: Callable[[Transfer], Array], level: float) -> Array | None:
        model = self.model
        if len(self.transfer.A) > MOST_BOUNDED_STATES:
            return None
        if isinstance(model, StateSpaceModel):
            return standard_errors(
                self._small, lambda m: statistic(self._of_states(m)), self._limit, False, level
            )
        if model.sums is None:
            return None
        # The distance to least squares is the penalty's bias.
        known, (n, width) = Coefficients(model, model.sums), model.sums.units.shape
        mean, root = known.law(int(known.regimes[self._index]))
        if (count := n * root.shape[1]) <= MOST_DIRECTIONS:
            mixtures = np.eye(count)
        else:
            mixtures = (
                np.random.default_rng(0).choice([-1.0, 1.0], (MOST_DIRECTIONS, count)) / MOST_DIRECTIONS**0.5
            )
        weights, units = _weights(model, self._index), model.sums.units

        def effect(change: Array) -> Array:
            step = 1e-4 * change[:, :width] * units
            ahead, behind = (statistic(self._of_weights(model, weights + each)) for each in (step, -step))
            return (ahead - behind) / 2e-4

        changes = known.noise_root @ mixtures.reshape(len(mixtures), n, -1) @ root.T
        errors = np.sqrt(sum(effect(change) ** 2 for change in changes))
        return widened(errors, effect(mean - known.weights[self._index]), level)

    def _of_states(self, model: StateSpaceModel) -> Transfer:
        """Without any drift, which no input moves."""
        d, p, m = len(model.A) - model.drifting, len(model.C), len(model.inputs)
        B, D = (
            np.zeros((d, m)) if model.B is None else model.B[:d],
            np.zeros((p, m)) if model.D is None else model.D,
        )
        intercept = np.zeros(d) if model.intercept is None else model.intercept[:d]
        return _in_levels(self.model, Transfer(model.A[:d, :d], B, model.C[:, :d], D, intercept))

    def _of_weights(self, model: TimeVariantModel, weights: Array) -> Transfer:
        n, m, own = len(model.variables), len(model.inputs), model.own_weights
        orders = np.full(n, max(model.lags, *model.input_lags))
        orders = np.maximum(
            orders, ((own != 0) * np.array(model.memory_lags, dtype=np.int64)).max(axis=1, initial=0)
        )
        _check_size(int(orders.sum()))
        past, acting = np.zeros((orders.max() + 1, n, n)), np.zeros((orders.max() + 1, n, m))
        past[1 : model.lags + 1] = weights[:, : n * model.lags].reshape(n, -1, n).swapaxes(0, 1)
        acting[list(model.input_lags)] = weights[:, n * model.lags :].reshape(n, -1, m).swapaxes(0, 1)
        for lag, column in zip(model.memory_lags, own.T, strict=True):
            past[min(lag, len(past) - 1)] += np.diag(column)
        found = _recursion(past, acting, orders)
        return _in_levels(model, replace(found, intercept=found.C.T @ model.intercept[self._index]))


def _weights(model: TimeVariantModel, index: int) -> Array:
    assert model.B is not None
    return np.hstack([model.A[index], model.B[index]])


def _recursion(past: Array, acting: Array, orders: Indices) -> Transfer:
    """The observer form of y[t] = Σ past[l] y[t − l] + Σ acting[l] u[t − l], where row i ends at lag orders[i]."""
    rows, ends = np.repeat(np.arange(len(orders)), orders), np.cumsum(orders)
    lags, d = np.arange(len(rows)) - (ends - orders)[rows] + 1, len(rows)
    C = ((rows == np.arange(len(orders))[:, None]) & (lags == 1)).astype(float)
    A = past[lags, rows] @ C + np.eye(d, k=1) * (lags > 1)
    return Transfer(A, acting[lags, rows] + past[lags, rows] @ acting[0], C, acting[0], np.zeros(d))


def _in_levels(model: Model, inner: Transfer) -> Transfer:
    """With any difference undone. After a log or a root, it holds for small changes about the latest values."""
    record, p = model.preparation, len(inner.C)
    if record is not None and record.filter is not None:
        lags, weights = record.filter.lags, record.filter.weights
        orders = ((weights != 0) * lags[:, None]).max(axis=0)
        _check_size(max(len(inner.A) + int(orders.sum()), p))
        past, acting = np.zeros((2, lags.max() + 1, p, p))
        past[lags], acting[0] = weights[:, :, None] * np.eye(p), np.eye(p)
        outer = _recursion(past, acting, orders)
        inner = Transfer(
            np.block([[inner.A, np.zeros((len(inner.A), len(outer.A)))], [outer.B @ inner.C, outer.A]]),
            np.concatenate([inner.B, outer.B @ inner.D]),
            np.hstack([inner.C, outer.C]),
            inner.D,
            np.append(inner.intercept, outer.B @ np.atleast_2d(model.mean)[-1]),
        )
    if record is None or record.maps is None:
        return inner
    slopes = unit_impulses(model)[:, None]
    return replace(inner, C=inner.C / slopes, D=inner.D / slopes)


def _check_size(states: int) -> None:
    if states > MOST_STATES:
        raise InputError(
            f"As one system the model has {states} states, and the limit is {MOST_STATES}. Fit fewer variables or "
            "lags, or use `impulse-response`."
        )
