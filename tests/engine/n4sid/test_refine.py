import numpy as np
import pytest
from scipy import optimize, signal

from engine import InputError
from tests.engine.n4sid.plants import codes, errors, first_order, n4sid, noisy_record, respond


def test_reaches_the_optimum_of_a_general_minimiser():
    rng = np.random.default_rng(0)
    u, noise = rng.normal(size=(2, 500))
    poles = [1, -1.4, 0.7]
    y = signal.lfilter([0.2, 1, 0.5], poles, u) + signal.lfilter([1, -0.9, 0.3], poles, noise)

    def armax_errors(v):
        a, b, c, level, start = [1, *v[:2]], v[2:5], [1, *v[5:7]], v[7], v[8:]
        driven = signal.lfilter(a, 1, y) - signal.lfilter(b, 1, u) - level
        return signal.lfilter([1], c, driven, zi=start)[0]

    least = 2 * optimize.least_squares(armax_errors, [-1.4, 0.7, 0.2, 1, 0.5, -0.9, 0.3, 0, 0, 0]).cost
    y, u = y[:, None], u[:, None]
    plain, refined = (n4sid(y, u, states=2, block_rows=3, refine=refine) for refine in (False, True))
    assert (errors(plain.model, y, u) ** 2).sum() > 1.005 * least
    assert (errors(refined.model, y, u) ** 2).sum() == pytest.approx(least, rel=1e-4)
    assert (refined.diagnostics.converged, refined.diagnostics.stop_reason) == (True, "optimal")


@pytest.mark.parametrize("seed", range(8))
def test_never_worsens_the_training_error(seed):
    _, y, u = noisy_record(seed, rows=200, states=4, outputs=1 + seed % 3)
    options = {"states": 2 + seed % 4, "block_rows": 6, "feedthrough": seed % 2 == 0}
    plain, refined = (n4sid(y, u, refine=refine, max_iterations=30, **options) for refine in (False, True))
    before, after = (((errors(fit.model, y, u) / y.std(axis=0)) ** 2).sum() for fit in (plain, refined))
    assert after <= before
    assert refined.loss.log_likelihood > plain.loss.log_likelihood
    trace = refined.diagnostics.trace
    assert (trace[0], trace[-1]) == (plain.loss.objective, refined.loss.objective)
    assert (np.diff(trace) <= 0).all()
    assert refined.model.D.any() == options["feedthrough"]


def test_pools_experiments_that_start_apart():
    rng = np.random.default_rng(1)
    u = rng.normal(size=(30, 15, 1))
    y = respond(first_order(0.8), u, start=20 * rng.normal(size=(30, 1)), rng=rng, sensor=0.3)
    fit = n4sid(y, u, states=1, block_rows=2, refine=True)
    assert fit.diagnostics.iterations > 0
    assert fit.model.A.item() == pytest.approx(0.8, abs=0.005)


def test_keeps_a_stable_model_stable():
    rng = np.random.default_rng(2)
    u = rng.normal(size=(300, 1))
    fit = n4sid(respond(first_order(1.02), u, rng=rng, sensor=0.1), u, states=1, stable=True, refine=True)
    assert fit.diagnostics.spectral_radius <= 0.9999


def test_says_when_it_runs_out_of_iterations():
    _, y, u = noisy_record(0, states=6)
    fit = n4sid(y, u, states=3, block_rows=3, refine=True, max_iterations=2)
    assert (fit.diagnostics.converged, fit.diagnostics.stop_reason) == (False, "max_iterations")
    assert fit.diagnostics.iterations == 2
    assert "not_converged" in codes(fit)


def test_refuses_too_many_parameters():
    with pytest.raises(InputError, match="its limit is 5000"):
        n4sid(np.zeros((2000, 20)), states=70, refine=True)
