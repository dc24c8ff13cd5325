"""The tested network, against statsmodels and against known systems."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import engine
from benchmarks import networks
from benchmarks.inference import judged
from engine.inference.regression import estimate
from engine.inference.transitions import Layout, transitions

VAR = {"method": "lds", "window": "all"}


def by_pair(found):
    return {(row.from_, row.to): row for row in found.items}


def record(seed=0, steps=400):
    random = np.random.default_rng(seed)
    return networks.driven(random.normal(size=(1, steps, 4)), networks.sparse_matrix(random, 4, 3))[0]


def test_weights_and_errors_are_those_of_robust_least_squares():
    x, u = record() * [1, 10, 0.1, 3] + 50, np.random.default_rng(1).normal(size=(400, 1))
    fit = engine.fit(x, u, method="l1-lds", window="all", lambda_=0.1)
    rows = by_pair(engine.network(fit, fdr=1, inputs=True, diagonal=True, level=0.9))
    for i in range(4):
        peer = sm.OLS(x[1:, i], sm.add_constant(np.hstack([x, u])[:-1])).fit(cov_type="HC2", use_t=True)
        own = [rows[source, f"x{i + 1}"] for source in ("x1", "x2", "x3", "x4", "u1")]
        assert_allclose([row.weight for row in own], peer.params[1:], rtol=1e-6)
        # Fewer degrees of freedom, for the noise in a robust variance, make ours a little wider.
        wider = np.array([row.upper - row.lower for row in own]) / np.diff(peer.conf_int(0.1)[1:])[:, 0]
        assert ((wider > 1) & (wider < 1.012)).all()
    assert_allclose(
        [row.q for row in rows.values()], stats.false_discovery_control([r.p for r in rows.values()])
    )
    assert (np.diff([row.strength for row in rows.values()]) <= 0).all()


@pytest.mark.parametrize("case", networks.COUPLING_CASES)
def test_few_reported_pairs_are_false_and_intervals_cover(case):
    random, counts, covered = np.random.default_rng(7), np.zeros(4), []
    options = {"method": "l1-lds", "lambda_": 0.05, "window": "all", "tolerance": 0.1}
    options |= {"lags": {"lags": 2}, "growth": {"transform": "log-difference"}}.get(case, {})
    for _ in range(2 if case == "wide" else 6):
        known = networks.known(case, random)
        tally, share = judged(engine.fit(known.x, known.u, **options | known.options), known.truth)
        counts += tally
        covered.append(share)
    assert stats.binom.sf(counts[0] - 1, counts[1], 0.05) > 0.01
    assert counts[2] >= (0.04 if case == "wide" else 0.85) * counts[3]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_a_level_for_each_short_series_does_not_bias_the_weights():
    random = np.random.default_rng(0)
    x = networks.driven(random.normal(size=(400, 40, 2)), 0.5 * np.eye(2), 20) + random.normal(
        size=(400, 1, 1)
    )
    rows = by_pair(engine.network(engine.fit(x, **VAR), fdr=1, diagonal=True))
    assert [rows[name, name].weight for name in ("x1", "x2")] == pytest.approx([0.5, 0.5], abs=0.03)
    assert min(rows["x1", "x2"].q, rows["x2", "x1"].q) > 0.05


def test_with_a_unit_one_persons_coupling_is_no_finding():
    own = np.tile(0.4 * np.eye(2), (40, 1, 1))
    own[:5, 1, 0] = 0.7
    x = networks.driven(np.random.default_rng(0).normal(size=(40, 200, 2)), own)
    fit = engine.fit(networks.labelled(x, person=np.arange(40) // 5), **VAR)
    by_rows, by_person = engine.network(fit), engine.network(fit, unit="person")
    assert ("x1", "x2") in by_pair(by_rows) and [each.code for each in by_rows.warnings] == ["no_unit"]
    assert not by_person.items and by_person.sample == "8 values of 'person'"


def test_a_long_gap_in_a_driver_does_not_credit_its_other_child():
    A = np.array([[0.9, 0, 0], [0.6, 0.2, 0], [0.6, 0, 0.2]])
    x = networks.driven(np.random.default_rng(1).normal(size=(1, 3000, 3)), A)[0]
    x[1000:2000, 0] = np.nan
    fit = engine.fit(x, **VAR)
    assert set(by_pair(engine.network(fit, fdr=0.01))) == {("x1", "x2"), ("x1", "x3")}
    assert not fit.diagnostics.change_points


def test_spans_say_when_a_coupling_acts():
    rows = by_pair(engine.network(engine.fit(pd.read_csv("examples/plant.csv"), method="st-lds"), fdr=0.01))
    assert {pair: [(span.start, span.end) for span in row.spans] for pair, row in rows.items()} == {
        ("flow", "pressure"): [(0, 11)],
        ("flow", "temperature"): [(12, 22)],
        ("flow", "level"): [(0, 22)],
        ("power", "temperature"): [(0, 22)],
    }
    (span,) = rows["flow", "temperature"].spans
    assert span.lower < -0.8 < span.upper < -0.6 and (span.time, span.end_time) == (12, 22)


def test_a_coupling_that_turns_round_is_found_though_its_mean_is_zero():
    noise = np.random.default_rng(0).normal(size=(1, 1000, 2))
    x = networks.driven(noise, lambda step: np.array([[0.3, 0], [0.5 if step < 500 else -0.5, 0.3]]))
    row = by_pair(engine.network(engine.fit(x, **VAR)))["x1", "x2"]
    assert [span.weight for span in row.spans] == pytest.approx([0.5, -0.5], abs=0.1)


def test_flat_and_repeated_columns_are_not_findings():
    x = record()
    x = np.column_stack([x, x[:, 0], np.ones(400)])
    found = engine.network(engine.fit(x, method="l1-lds", lambda_=0.01, window="all"), fdr=1)
    assert {row.p for row in found.items if row.from_ in ("x1", "x5", "x6")} == {1}
    assert [each.code for each in found.warnings] == ["untestable_pairs"]


def test_the_data_are_the_fits_own_unless_others_are_given():
    x = record()
    fit = engine.fit(x, **VAR)
    assert engine.network(fit) == engine.network(fit, x) != engine.network(fit, record(1))
    x *= 2
    with pytest.raises(engine.InputError, match="changed in place"):
        engine.network(fit)
    with pytest.raises(engine.InputError, match="whole fit"):
        engine.network(fit.model, x)
    with pytest.raises(engine.InputError, match="`fdr` cannot be 0"):
        engine.network(fit, x, fdr=0)


def test_latent_couplings_come_with_their_stability():
    frame = pd.read_csv("examples/channels.csv")
    rows = engine.network(engine.fit(frame, method="em", states=3, lambda_=5.0)).items
    # The generator turns two of its three states by a twentieth of a circle.
    assert sorted(row.weight for row in rows) == pytest.approx([-0.29, 0.29], abs=0.08)
    assert min(row.stability for row in rows) >= 0.9
    with pytest.raises(engine.InputError, match="rotation"):
        engine.network(engine.fit(frame, method="n4sid", states=2, variables=["ch01", "ch02"], block_rows=4))


def test_the_strongest_couplings_of_the_eeg_are_distinct_pairs(shared_data):
    table = pd.read_parquet(shared_data / "eeg.parquet").query("time < 40")
    frame = engine.read_frame(table, variable="channel", value="voltage")
    fit = engine.fit(frame, method="st-lds", lambda_=0.01, variables=[*frame.variables[:8]], tolerance=0.1)
    assert len({(row.from_, row.to) for row in engine.couplings(fit).items}) == 20


def test_errors_by_unit_are_the_jackknife_that_leaves_each_out():
    random = np.random.default_rng(0)
    noise = random.normal(size=(8, 100, 3)) * np.exp(random.normal(size=(8, 1, 3)))  # a few units dominate
    x = networks.driven(noise, 0.5 * np.eye(3))
    z, y = x[:, :-1], x[:, 1:]
    fits = [
        np.linalg.lstsq(z[kept].reshape(-1, 3), y[kept].reshape(-1, 3))[0].T
        for kept in (np.arange(8) != out for out in range(9))
    ]
    rows = transitions(
        x.reshape(-1, 3), np.empty((800, 0)), np.full(8, 100), Layout(center="none"), np.ones(3), np.arange(8)
    )
    found = estimate(rows, by_unit=True)[0]
    assert_allclose(found.error**2, 7 / 8 * ((np.array(fits[:8]) - fits[8]) ** 2).sum(axis=0), rtol=1e-3)
