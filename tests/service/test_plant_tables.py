"""A plant's responses as long tables."""

from pathlib import Path

import numpy as np
import pytest

import ldsfit


@pytest.fixture(scope="module")
def fit():
    tanks = Path(__file__).parents[2] / "examples" / "tanks.csv"
    return ldsfit.fit(tanks, method="n4sid", inputs=["pump1", "pump2"], states=3, block_rows=6)


@pytest.mark.parametrize(
    ("analysis", "axis", "field", "value"),
    [
        ("step_response", "elapsed", "elapsed", "response"),
        ("frequency_response", "frequency", "frequencies", "phase_upper"),
    ],
)
def test_a_response_has_a_row_for_each_value(fit, analysis, axis, field, value):
    reply = getattr(fit, analysis)()
    frame = reply.to_frame()
    pair = frame[(frame["variable"] == reply.variables[0]) & (frame["input"] == "pump2")]
    assert len(frame) == getattr(reply, value).size
    np.testing.assert_array_equal(pair[axis], getattr(reply, field))
    np.testing.assert_array_equal(pair[value], getattr(reply, value)[:, 0, 1])
