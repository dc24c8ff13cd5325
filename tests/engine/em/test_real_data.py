"""Published and long-run figures on real data, read as an upload would be."""

import numpy as np
import pytest

import engine
from benchmarks import real_data
from service.readers import ReadLimits, ReadOptions, read


@pytest.mark.parametrize(("states", "published"), [(1, -798.4), (2, -786.6), (3, -777.1), (4, -774.2)])
def test_plankton_reaches_the_marss_user_guide(shared_data, states, published):
    table = np.genfromtxt(shared_data / "plankton.csv", delimiter=",", names=True)
    eighties = table[(table["Year"] >= 1980) & (table["Year"] < 1990)]
    y = np.column_stack(
        [eighties[name] for name in ("Cryptomonas", "Diatoms", "Greens", "Unicells", "Otheralgae")]
    )
    y = (y - np.nanmean(y, axis=0)) / np.nanstd(y, axis=0, ddof=1)
    assert engine.fit(y, method="em", states=states, lambda_=0).loss.log_likelihood > published


def test_fmri_comes_within_a_nat_in_thirty_iterations(shared_data):
    y, options = real_data.load("fMRI"), {"method": "em", "states": 10, "lambda_": 0}
    best = min(engine.fit(y, tolerance=1e-7, seed=seed, **options).loss.objective for seed in range(3))
    assert engine.fit(y, max_iterations=30, **options).loss.objective < best + 1


@pytest.mark.parametrize("file", ["fredmd_current.csv", "frbny_2016-06-29.xls"])
def test_economic_panels_fit_with_their_gaps(shared_data, file):
    y = read(shared_data / file, ReadOptions(), ReadLimits()).series
    fit = engine.fit(y, method="em", states=6, transform="none", noise="gaussian", memory=False)
    assert np.isnan(y.values).any()
    assert fit.diagnostics.converged
    assert (np.diff(fit.diagnostics.trace) <= 0).all()
    assert engine.score(fit, y, horizons=[2]).log_likelihood == pytest.approx(
        fit.loss.log_likelihood, abs=0.01
    )


@pytest.mark.parametrize("file", ["ice_cream_heater.csv", "frbny_2016-06-29.xls"])
def test_the_defaults_converge_soon_on_short_and_seasonal_records(shared_data, file):
    y = read(shared_data / file, ReadOptions(), ReadLimits()).series
    found = engine.fit(y, method="em", calibrate=False)
    assert found.options.memory and found.diagnostics.converged and found.diagnostics.iterations < 100
