"""Each unit's own weights, as departures from those of all."""

import numpy as np

from engine.data.series import Array
from engine.inference.regression import inverse
from engine.inference.transitions import Transitions, centred, halves

_ROUNDS, _SETTLED = 50, 0.01
_BORROWED = 2.0  # units' worth of weight that a variance gives to the others of its equation
_LEAST_VARIANCE = 1e-8


class Persons:
    """The sums of each unit, about its own level, and with the bias of that taken off."""

    def __init__(self, data: Transitions, count: int | None = None):
        units, count = data.units, count or int(data.units.max()) + 1
        levels, m = data.levels, data.z.shape[1]
        assert levels is not None
        z, y = centred(data.z, levels), centred(data.y, levels)
        instruments = (
            2 * z - centred(data.z, halves(units, data.rows)) if data.layout.center == "series" else z
        )
        self.kept = 1 - len(np.unique(levels)) / len(z)  # the share of the rows' freedom that levels leave
        # Where the regressors outnumber half the rows, a ridge stands in for their selection.
        ridge = m * np.eye(m) * (2 * m > len(z) * self.kept)
        self.pooled = (y.T @ instruments) @ inverse(z.T @ instruments + ridge)
        errors = y - z @ self.pooled.T
        seen = np.ones(y.shape, dtype=bool) if data.seen is None else data.seen
        errors *= seen
        rows = np.split(np.argsort(units, kind="stable"), np.cumsum(np.bincount(units, minlength=count))[:-1])
        self.gram = np.array([z[own].T @ z[own] for own in rows])  # (U, m, m)
        self.counts = np.array([seen[own].sum(axis=0) for own in rows])  # (U, n)
        self.shares = self.counts / np.maximum([[len(own)] for own in rows], 1)
        self.squares = np.array([(errors[own] ** 2).sum(axis=0) for own in rows])  # (U, n)
        self.plain = np.array([errors[own].T @ z[own] for own in rows])  # (U, n, m)
        # A level biases each unit's scores alike, however long it is.
        present = (self.counts > 0)[:, :, None]
        self.scores = self.plain + present * (errors.T @ (instruments - z)) / np.maximum(
            present.sum(axis=0), 1
        )

    def departures(self) -> Array:
        """(U, n · m) each unit's weights less the pooled ones, held in by as many rows as there are regressors."""
        m = self.gram.shape[1]
        typical = self.gram.sum(axis=0) / max(self.counts.max(axis=1).sum(), 1)
        held = self.gram + m * (typical + np.diag(0.01 * typical.diagonal() + 1e-9))
        return np.linalg.solve(held, self.scores.mT).reshape(len(held), -1)

    def shrunk(self, i: int) -> tuple[Array, Array, Array, Array]:
        """Of one equation: (U, m) each unit's weights and their errors, and (m,) their mean and spread over units.

        Weights are taken as normal over units, with a variance each. Those and each unit's noise are estimated by
        MacKay's fixed point for the marginal likelihood, and each unit gets its posterior.
        """
        gram, scores = self.gram * self.shares[:, i, None, None], self.scores[:, i]
        counts, squares, m = self.counts[:, i] * self.kept, self.squares[:, i], gram.shape[1]
        common = squares.sum() / max(counts.sum(), 1) + 1e-14
        noise, variance = np.full(len(gram), common), np.full(m, 0.01)
        for _ in range(_ROUNDS):
            covariance = np.linalg.inv(gram / noise[:, None, None] + np.diag(1 / variance))
            alone = np.einsum("ujk,uk->uj", covariance, scores / noise[:, None])
            carried = covariance / variance  # how much of the mean each unit keeps
            # A prior of one spread holds the mean in any direction that no unit has seen.
            of_mean = inverse((np.eye(m) - carried).sum(axis=0) / variance[:, None] + np.eye(m))
            mean = of_mean @ (alone.sum(axis=0) / variance)
            own = alone + carried @ mean
            learnt = np.clip(1 - np.einsum("ujj->uj", carried), 0, 1)
            left = squares - np.einsum(
                "uj,uj->u", own, 2 * self.plain[:, i] - np.einsum("ujk,uk->uj", gram, own)
            )
            noise = (np.maximum(left, 0) + 4 * common) / (np.maximum(counts - learnt.sum(axis=1), 0) + 4)
            spread, degrees = ((own - mean) ** 2).sum(axis=0), learnt.sum(axis=0) * (1 - 1 / len(gram))
            typical = spread.sum() / (degrees.sum() + 1e-12)
            before, variance = variance, (spread + _BORROWED * typical) / (degrees + _BORROWED)
            variance = np.clip(variance, _LEAST_VARIANCE, 1)
            if np.abs(np.sqrt(variance) - np.sqrt(before)).max() < _SETTLED * np.sqrt(
                max(before.max(), 1e-3)
            ):
                break
        errors = np.einsum("ujj->uj", covariance) + np.einsum("ujk,ujk->uj", carried @ of_mean, carried)
        return self.pooled[i] + own, np.sqrt(np.abs(errors)), self.pooled[i] + mean, np.sqrt(variance)
