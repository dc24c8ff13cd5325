"""statsmodels, dynamax and pykalman, each set to fit the latent model from the principal components.

Each function takes standardised data (T, p) and returns a `Run`. Building and compiling happen before that.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from engine.data.series import Array

# (most iterations, relative change at which to stop) -> a function for the log-likelihood that was reached,
# so that scoring the result is not timed.
Run = Callable[[int, float], Callable[[], float]]


def statsmodels(y: Array, states: int, univariate: bool = False) -> Run:
    """`univariate` picks the filter that forms no p × p inverse."""
    from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ

    def model() -> Any:
        built = DynamicFactorMQ(
            y, factors=states, factor_orders=1, idiosyncratic_ar1=False, standardize=False
        )
        built.ssm.filter_univariate = univariate
        return built

    with warnings.catch_warnings(action="ignore"):
        fitted = model()
        start = fitted.start_params

    def run(most: int, tolerance: float) -> Callable[[], float]:
        with warnings.catch_warnings(action="ignore"):
            found = fitted.fit_em(start, maxiter=most, tolerance=tolerance, disp=False, return_params=True)
        # Its own `llf` gains a few nats from a fitted variance of the first state.
        return lambda: float(model().loglike(found))

    return run


def dynamax(y: Array, states: int) -> Run:
    """In 64 bits, with one compiled step. R is held diagonal, and the first state's covariance at Q."""
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.linear_gaussian_ssm import LinearGaussianSSM

    model = LinearGaussianSSM(states, y.shape[1], has_dynamics_bias=False, has_emissions_bias=False)
    A, C, Q, R = map(jax.numpy.asarray, _principal_components(y, states))
    start, properties = model.initialize(
        initial_covariance=Q,
        dynamics_weights=A,
        dynamics_covariance=Q,
        emission_weights=C,
        emission_covariance=R,
    )

    @jax.jit
    def step(old: Any, data: Any) -> tuple[Any, Any]:
        sums, log_likelihood = model.e_step(old, data)
        new, _ = model.m_step(
            old, properties, jax.tree.map(lambda part: jax.numpy.asarray(part)[None], sums), None
        )
        emissions = new.emissions._replace(cov=jax.numpy.diag(new.emissions.cov.diagonal()))
        return new._replace(
            emissions=emissions, initial=new.initial._replace(cov=new.dynamics.cov)
        ), log_likelihood

    data = jax.numpy.asarray(y)
    compiled = step.lower(start, data).compile()

    def run(most: int, tolerance: float) -> Callable[[], float]:
        found, trace = start, [-np.inf]
        while len(trace) <= most and not (len(trace) > 2 and abs(trace[-2] / trace[-1] - 1) < tolerance):
            found, log_likelihood = compiled(found, data)
            trace.append(float(log_likelihood))
        return lambda: trace[-1]

    return run


def pykalman(y: Array, states: int) -> Run:
    """It has no stopping rule and no diagonal R, so only its iterations can be compared."""
    from pykalman import KalmanFilter

    A, C, Q, R = _principal_components(y, states)
    learnt = ["transition_matrices", "observation_matrices", "observation_covariance", "initial_state_mean"]

    def run(most: int, tolerance: float) -> Callable[[], float]:
        found = KalmanFilter(A, C, Q, R, em_vars=learnt).em(y, n_iter=most)
        return lambda: float(found.loglikelihood(y))

    return run


def _principal_components(y: Array, states: int) -> tuple[Array, Array, Array, Array]:
    """A, C, Q and R."""
    x = np.linalg.svd(y, full_matrices=False).U[:, :states] * np.sqrt(len(y))
    A, C = np.linalg.lstsq(x[:-1], x[1:])[0].T, y.T @ x / len(y)
    noise = x[1:] - x[:-1] @ A.T
    return A, C, noise.T @ noise / len(y), np.diag((y - x @ C.T).var(axis=0))
