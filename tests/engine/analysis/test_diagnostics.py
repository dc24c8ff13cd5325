import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import engine
from engine.analysis.stability import spectrum
from engine.prepare import prepare
from engine.validate.fitted_rows import with_checks
from tests.engine.analysis.reference import MODELS, state_space, time_variant, var_model


def diagnosed(model, y, u=None, **set_by_family):
    """The diagnostics that a fit would get, had it found this model."""
    series = engine.as_series(y)
    inputs = series.values[:, :0] if u is None else engine.as_series(u).values
    data = engine.Data(series.values, inputs, series.lengths, model.variables, model.inputs)
    given = {"converged": True, "stop_reason": "direct", "iterations": 0, "nonzeros": 0, "sparsity": 0}
    diagnostics = engine.Diagnostics(trace=np.zeros(0), **given | set_by_family)
    loss = engine.Loss(log_likelihood=-100, nll=0, penalty=0, objective=0)
    prepared = prepare(data, engine.parse_options({"method": "lds"}))
    return with_checks(engine.Fit(model, loss, diagnostics, None), prepared, calibrated=False).diagnostics


def codes(result):
    return [notice.code for notice in result.warnings]


def draw(model, **size):
    return engine.simulate(model, **size).values


def companion(A):
    n, size = A.shape
    return np.vstack([A, np.eye(size - n, size)])


def radius(matrix):
    return np.abs(np.linalg.eigvals(matrix)).max()


@pytest.mark.parametrize("seed", range(12))
def test_radii_equal_those_of_the_eigenvalues(seed):
    random = np.random.default_rng(seed)
    n, lags, count = random.choice([1, 3, 25]), random.integers(1, 3), random.integers(2, 12)
    A = random.normal(size=(count, n, n * lags)) / np.sqrt(n * lags)
    A *= random.random(A.shape) < random.choice([0.1, 1])
    A[1] = A[0]
    units = 10.0 ** random.integers(-6, 7, n)
    model = var_model(
        A * units[:, None] / np.tile(units, lags), spread=units, starts=lags - 1 + 3 * np.arange(count)
    )
    steps, radii = model.starts[-1] + 3, [radius(companion(matrix)) for matrix in A]
    product = np.linalg.multi_dot([companion(A[k]) for k in np.repeat(np.arange(count), 3)[-2::-1]])
    assert spectrum(model, steps, complete=False).radius == pytest.approx(max(radii), rel=1e-7)
    stability = spectrum(model, steps, complete=True).stability
    assert_allclose(stability.radii, radii, rtol=1e-7)
    assert stability.product == pytest.approx(radius(product) ** (1 / (3 * count - 1)), rel=1e-6)


@pytest.mark.parametrize("diagonal", [0.0, 0.9, 1.0])
def test_the_radius_of_a_chain_of_integrators(diagonal):
    chain = diagonal * np.eye(40) + np.eye(40, k=1)
    found = spectrum(var_model([0 * chain, chain, chain / 2]), 4, complete=False)
    assert found.radius == pytest.approx(diagonal)


@pytest.mark.parametrize("other", [0.0, 0.9, -0.999])
def test_a_cycle_is_not_hidden_by_its_zero_traces(other):
    cycle = np.roll(np.eye(4), 1, axis=1)[[0, 1, 3, 2]]
    cycle[np.diag_indices(4)] *= other
    assert np.trace(cycle) == other
    assert spectrum(var_model([cycle, cycle / 2]), 3, complete=True).radius == pytest.approx(1, rel=1e-9)


def test_only_lasting_growth_is_called_unstable():
    y = np.random.default_rng(0).normal(size=(3, 3, 1))
    passing = diagnosed(var_model([[[1.5]], [[0.2]]]), y)
    assert passing.spectral_radius == pytest.approx(1.5)
    assert codes(passing) == []
    assert codes(diagnosed(var_model([[[1.5]], [[0.9]]]), y)) == ["unstable"]
    growing = diagnosed(replace(state_space(0, p=1, d=1), A=np.array([[1.02]])), y)
    assert (growing.poles.real, codes(growing)) == ([1.02], ["unstable"])
    own = engine.Notice("unstable", "The family's own words.")
    assert diagnosed(var_model([[[1.5]]]), y, warnings=(own,)).warnings == (own,)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("series", "steps", "missing"), [(1, 30, 0), (1, 6000, 0.1), (900, 8, 0)])
def test_the_true_model_gets_no_warning(name, series, steps, missing):
    model, random = MODELS[name](), np.random.default_rng(1)  # with seed 0, the inputs would be the noise
    u = random.normal(size=(series, steps, len(model.inputs))) if model.inputs else None
    y = draw(model, series=series, steps=steps, inputs=u)
    y[random.random(y.shape) < missing] = np.nan
    found = diagnosed(model, y, u)
    assert codes(found) == []
    assert found.residuals.sampled == (series * steps > 30)
    assert min(20, steps) < found.residuals.steps <= 2048
    assert set(codes(engine.diagnose(model, y, u))) <= {"past_last_step"}


def test_p_values_are_uniform_over_short_series_with_gaps():
    model, random = var_model([0.5 * np.eye(300)]), np.random.default_rng(0)
    y = draw(model, series=60, steps=6)
    y[:, 3, :][random.random((60, 300)) < 0.05] = np.nan
    quartiles = np.quantile(engine.diagnose(model, y).residuals.whiteness_p, [0.25, 0.5, 0.75])
    assert_allclose(quartiles, [0.25, 0.5, 0.75], atol=0.08)


def test_a_trifle_in_a_huge_sample_gets_no_warning():
    y = draw(var_model([[[0.55]]]), steps=200_000)
    found = engine.diagnose(var_model([[[0.5]]]), y)
    assert found.residuals.whiteness_p < 1e-30
    assert codes(found) == []


def test_a_missing_lag_and_outliers_are_named():
    y = draw(var_model([[[0.5, 0, 0, 0], [0, 0.3, 0, 0.5]]]), steps=1000)
    y[0, ::100, 0] += 12
    patterned, lopsided = diagnosed(var_model([np.diag([0.3, 0.3])]), y).warnings
    assert (patterned.code, lopsided.code) == ("autocorrelated_residuals", "non_gaussian_residuals")
    assert "'x2'" in patterned.message and "`lags`" in patterned.message
    assert "'x1'" in lopsided.message and "'x2'" not in lopsided.message


def test_the_sample_meets_every_part_of_long_series():
    y = draw(var_model([[[0.0]]]), series=32, steps=2048)
    y[:, 1024:] *= 3
    assert diagnosed(var_model([[[0.0]]]), y).residuals.rmse == pytest.approx(np.sqrt(5), rel=0.1)


def test_the_steady_predictor_gives_the_errors_of_the_exact_filter():
    from scipy.linalg import solve_discrete_are

    model, u = MODELS["input-output"](), np.random.default_rng(0).normal(size=(300, 2))
    P = solve_discrete_are(model.A.T, model.C.T, model.Q, model.R, s=model.S)
    gain = (model.A @ P @ model.C.T + model.S) @ np.linalg.inv(model.C @ P @ model.C.T + model.R)
    model = replace(model, K=gain, initial_covariance=P)
    y = draw(model, steps=300, inputs=u)
    quick, exact = diagnosed(model, y, u).residuals, engine.diagnose(model, y, u).residuals
    assert_allclose([quick.rmse, quick.whiteness_p], [exact.rmse, exact.whiteness_p])


def test_information_criteria_count_the_steps_that_are_explained():
    model = time_variant(0, lags=2)
    y = draw(model, series=5, steps=8)
    found = diagnosed(model, y, free_parameters=7)
    assert (found.aic, found.bic) == (214, pytest.approx(200 + 7 * np.log(30)))
    assert diagnosed(model, y).aic is None


def test_very_many_channels_need_no_square_array():
    model = state_space(0, p=20_000, d=2)
    tracemalloc.start()
    y = draw(model, steps=12)
    found = diagnosed(model, y)
    engine.forecast(model, y, horizon=2), engine.score(model, y), engine.smooth(model, y)
    assert len(engine.diagnose(model, y).residuals.rmse) == 20_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 20_000**2 / 10
    assert len(found.residuals.variables) == 500 and found.residuals.sampled
