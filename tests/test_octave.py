"""The recipe for MATLAB and Octave in docs/plants.md, on a plant with a dead time and a sample time."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import engine
from service.results import to_json

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs `octave` and `octave-control`")
def test_octave_runs_the_plant_as_the_engine_does(tmp_path):
    table = pd.read_csv(ROOT / "examples" / "tanks.csv").assign(time=lambda frame: 3 * frame.time)
    fit = engine.fit(table, inputs=["pump1", "pump2"], method="n4sid", states=3, block_rows=8, delay=[2, 0])
    system = engine.system(fit)
    (tmp_path / "system.json").write_bytes(to_json(system))
    (recipe,) = re.findall(r"```matlab\n(.*?)```", (ROOT / "docs" / "plants.md").read_text(), re.S)
    script = f"pkg load control\n{recipe}\ndlmwrite('y.csv', [y; plant.tsam 0], 'precision', 17)"
    subprocess.run(["octave-cli", "--no-history", "--eval", script], cwd=tmp_path, check=True, timeout=120)

    *y, (sample_time, _) = np.loadtxt(tmp_path / "y.csv", delimiter=",")
    expected = system.equilibrium.outputs + engine.step_response(fit, horizon=199).response[:, :, 0]
    np.testing.assert_allclose(y, expected, rtol=1e-9)
    assert sample_time == 3
