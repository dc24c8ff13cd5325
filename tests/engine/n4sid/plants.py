"""Random plants, and slow but plain ways to run and judge a model. They use none of the engine's numerics."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, signal

import engine


class Plant(NamedTuple):
    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray


def n4sid(y, u=None, **options):
    return engine.fit(y, u, method="n4sid", **options)


def codes(fit):
    return [notice.code for notice in fit.diagnostics.warnings]


def message(fit, code):
    return next(notice.message for notice in fit.diagnostics.warnings if notice.code == code)


def random_plant(rng, states, inputs, outputs):
    """Its poles have sizes from 0.6 to 0.9, so that every state shows."""
    A = np.linalg.qr(rng.normal(size=(states, states))).Q * rng.uniform(0.6, 0.9, states)
    shapes = (states, inputs), (outputs, states), (outputs, inputs)
    return Plant(A, *(rng.normal(size=shape) for shape in shapes))


def first_order(pole, feedthrough=0.0):
    return Plant(*(np.array([[value]]) for value in (pole, 1.0, 1.0, feedthrough)))


def respond(plant, u, start=None, rng=None, process=0.0, sensor=0.0):
    """The outputs for inputs (T, m), or for (N, T, m)."""
    A, B, C, D = plant
    x = np.zeros((*u.shape[:-2], len(A))) if start is None else start
    y = np.empty((*u.shape[:-1], len(C)))
    for step in range(u.shape[-2]):
        y[..., step, :] = x @ C.T + u[..., step, :] @ D.T
        x = x @ A.T + u[..., step, :] @ B.T + (process * rng.normal(size=x.shape) if process else 0)
    return y + sensor * rng.normal(size=y.shape) if sensor else y


def noisy_record(seed, rows=600, states=3, inputs=2, outputs=2, noise=0.2):
    rng = np.random.default_rng(seed)
    plant, u = random_plant(rng, states, inputs, outputs), rng.normal(size=(rows, inputs))
    return plant, respond(plant, u, rng=rng, process=noise, sensor=noise), u


def coloured(rng, rows, inputs=1, pole=0.9):
    return signal.lfilter([1], [1, -pole], rng.normal(size=(rows, inputs)), axis=0)


def impulse(model, steps=30):
    return np.array(
        [model.D, *(model.C @ np.linalg.matrix_power(model.A, k) @ model.B for k in range(steps))]
    )


def pole_error(model, truth):
    gaps = np.abs(np.linalg.eigvals(model.A)[:, None] - np.linalg.eigvals(truth.A))
    return gaps[optimize.linear_sum_assignment(gaps)].max()


def errors(model, y, u, free_run=False):
    """One-step or simulation errors (T, p), from the first state that makes them least."""
    K = 0 * model.K if free_run else model.K
    x, seen, found, effects = np.zeros(len(model.A)), model.C, [], []
    for output, drive in zip(y - model.mean, u - model.input_mean, strict=True):
        found.append(output - model.C @ x - model.D @ drive)
        effects.append(seen)
        x = model.intercept + model.A @ x + model.B @ drive + K @ found[-1]
        seen = seen @ (model.A - K @ model.C)
    start = np.linalg.lstsq(np.concatenate(effects), np.ravel(found))[0]
    return np.array(found) - np.array(effects) @ start


def fit_percent(model, y, u, free_run=False):
    missed = np.linalg.norm(errors(model, y, u, free_run), axis=0)
    return 100 * np.mean(1 - missed / np.linalg.norm(y - y.mean(axis=0), axis=0))


def log_likelihood(model, y, u):
    """Of one series, by the textbook Kalman filter. Missing outputs are left out cell by cell."""
    x, P, total = model.initial_state, model.initial_covariance, 0.0
    for output, drive in zip(y - model.mean, u - model.input_mean, strict=True):
        seen = ~np.isnan(output)
        C, error = model.C[seen], (output - model.C @ x - model.D @ drive)[seen]
        variance = C @ P @ C.T + model.R[np.ix_(seen, seen)]
        gain = (model.A @ P @ C.T + model.S[:, seen]) @ np.linalg.inv(variance)
        total -= (np.linalg.slogdet(2 * np.pi * variance)[1] + error @ np.linalg.solve(variance, error)) / 2
        x = model.intercept + model.A @ x + model.B @ drive + gain @ error
        P = model.A @ P @ model.A.T + model.Q - gain @ variance @ gain.T
    return total
