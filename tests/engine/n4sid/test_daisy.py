"""Real plants from DaISy (De Moor, ed., KU Leuven). Fits see the first rows, and are judged on the rest."""

from typing import NamedTuple

import numpy as np
import pytest

from tests.engine.n4sid.plants import fit_percent, n4sid


class Case(NamedTuple):
    inputs: slice
    outputs: slice
    training_rows: int
    states: int
    one_step: float
    simulation: float
    slicot: float  # the one-step fit of Octave's n4sid (control 3.4.0) with 10 block rows


CASES = {
    "glassfurnace": Case(slice(1, 4), slice(4, 10), 831, 7, 87.0, 53, 88.08),
    "robot_arm": Case(slice(0, 1), slice(1, 2), 512, 4, 98.5, 94, 98.88),
    "dryer": Case(slice(0, 1), slice(1, 2), 500, 3, 95.0, 85, 95.11),
    "evaporator": Case(slice(0, 3), slice(3, 6), 3300, 8, 79.0, 50, 79.58),
}


@pytest.fixture
def held_out(shared_data):
    def fits(name, **options):
        case, table = CASES[name], np.loadtxt(shared_data / f"{name}.dat")
        seen, new = np.split(table, [case.training_rows])
        model = n4sid(seen[:, case.outputs], seen[:, case.inputs], **options).model
        return [fit_percent(model, new[:, case.outputs], new[:, case.inputs], free) for free in (False, True)]

    return fits


@pytest.mark.parametrize("states_given", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_the_defaults_predict_and_simulate_well(held_out, name, states_given):
    case = CASES[name]
    one_step, simulation = held_out(name, states=case.states if states_given else "auto")
    assert one_step >= case.one_step
    assert simulation >= case.simulation


@pytest.mark.parametrize("name", CASES)
def test_ten_block_rows_agree_with_slicot(held_out, name):
    case = CASES[name]
    assert held_out(name, states=case.states, block_rows=10)[0] == pytest.approx(case.slicot, abs=0.3)


def test_refine_sharpens_the_robot_arm(held_out):
    assert held_out("robot_arm", states=4, refine=True)[0] > 99.5


def test_a_model_that_diverges_does_not_win_on_its_one_step_fit(shared_data):
    u, y = np.hsplit(np.loadtxt(shared_data / "CD_player_arm.dat"), 2)
    model = n4sid(y, u).model
    assert fit_percent(model, y, u) > 90
    assert fit_percent(model, y, u, free_run=True) > 70
