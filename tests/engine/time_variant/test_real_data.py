"""The defaults against the plain alternatives, with every fourth series held out."""

import numpy as np
import pytest

import engine
from benchmarks import real_data


@pytest.mark.parametrize(("name", "most"), [("air quality", 1.01), ("T-cell", 0.9)])
def test_the_defaults_predict_as_well_as_the_best_plain_method(shared_data, name, most):
    errors = real_data.held_out_errors(real_data.load(name))
    assert errors.pop("st-lds") <= most * min(errors.values())


def test_a_column_that_is_nine_tenths_missing_still_fits(shared_data):
    fit = engine.fit(real_data.load("air quality"), method="st-lds", lambda_=1e-3)
    assert fit.model.A.shape == (23, 13, 13)
    assert fit.diagnostics.converged
    assert (np.diff(fit.diagnostics.trace) <= 1e-12).all()
