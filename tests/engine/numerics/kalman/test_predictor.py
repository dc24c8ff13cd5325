import numpy as np
import pytest
from scipy import signal

from engine.numerics.kalman.predictor import propagate


@pytest.mark.parametrize("size", [1, 3, 9])
def test_agrees_with_scipy(size):
    rng = np.random.default_rng(size)
    F = 0.9 * np.linalg.qr(rng.normal(size=(size, size)))[0]
    drive, start, identity = rng.normal(size=(50, size)), rng.normal(size=size), np.eye(size)
    padded = np.vstack([drive, np.zeros(size)])
    expected = signal.dlsim((F, identity, identity, 0 * identity, 1), padded, x0=start)[2]
    np.testing.assert_allclose(propagate(np.asfortranarray(F), drive, start), expected, atol=1e-12)


def test_no_steps_give_the_start():
    np.testing.assert_array_equal(propagate(np.eye(2), np.empty((0, 2)), np.array([1.0, 2.0])), [[1, 2]])


def test_refuses_shapes_that_do_not_match():
    with pytest.raises(ValueError, match="do not match"):
        propagate(np.eye(2), np.zeros((5, 3)), np.zeros(2))
