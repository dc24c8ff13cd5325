"""Results: the same as the engine's, narrowed, and exported."""

import io
import json
import shutil
import subprocess

import numpy as np
import pytest
from scipy import io as matlab
from scipy import sparse

import engine
from tests.service.calls import QUICK, dense, fitted, refusal, upload, walk

X = walk(shape=(40, 30, 3))
CASES = {
    "lds": {"lags": 2},
    "l1-lds": {"lambda": 0.01},
    "st-lds": {"lambda": 0.01, "precision": [[2, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]},
    "em": {"states": 2, "lambda": 0.1, "max_iterations": 5},
    "n4sid": {"states": 2, "block_rows": 3, "inputs": ["x3"]},
}


@pytest.fixture(scope="module")
def paths(http):
    dataset = upload(http, X)
    return {
        name: f"/v1/fits/{fitted(http, dataset, method=name, **CASES[name])}/result"
        for name in engine.METHODS
    }


@pytest.mark.parametrize("method", engine.METHODS)
def test_every_format_holds_the_engines_own_result(http, paths, method):
    expected = engine.fit(X, method=method, **CASES[method])
    result = http.get(paths[method]).json()
    assert list(result) == ["model", "loss", "diagnostics", "options"]
    assert result["options"] == expected.options.model_dump()
    assert result["loss"]["objective"] == pytest.approx(expected.loss.objective, rel=1e-9)
    stored = result["model"]["A"]
    A = sparse.coo_array((stored["values"], tuple(stored["indices"])), shape=stored["shape"]).toarray()
    np.testing.assert_allclose(A, expected.model.A, atol=1e-8)

    arrays = dict(
        np.load(io.BytesIO(http.get(paths[method], params={"format": "npz"}).content), allow_pickle=False)
    )
    np.testing.assert_array_equal(arrays["model.A"], A)
    assert list(arrays["model.variables"]) == result["model"]["variables"]
    structs = matlab.loadmat(
        io.BytesIO(http.get(paths[method], params={"format": "mat"}).content), simplify_cells=True
    )
    np.testing.assert_array_equal(structs["model"]["A"], A)
    assert structs["loss"]["nll"] == arrays["loss.nll"] == result["loss"]["nll"]


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs Octave")
def test_octave_loads_the_mat_files(http, paths, tmp_path):
    for method in "st-lds", "em":
        (tmp_path / f"{method}.mat").write_bytes(http.get(paths[method], params={"format": "mat"}).content)
    script = (
        "load st-lds.mat; printf('%.17g %s %s ', model.A(3, 2, 2), model.variables{2}, options.method);"
        "load em.mat; printf('%.17g', full(model.R(2, 2)))"
    )
    printed = subprocess.run(
        ["octave-cli", "--eval", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    entry, name, method, noise = printed.stdout.split()
    assert (name, method) == ("x2", "st-lds")
    assert float(entry) == dense(http.get(paths["st-lds"]).json()["model"]["A"])[2, 1, 1]
    assert float(noise) == dense(http.get(paths["em"]).json()["model"]["R"])[1, 1]


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs Octave")
def test_names_beyond_ascii_survive_in_a_mat_file(http, tmp_path):
    names = ["débit °C", "温度", "µ"]
    fit = fitted(http, upload(http, json.dumps({"variables": names, "values": X.tolist()})), **QUICK)
    (tmp_path / "fit.mat").write_bytes(http.get(f"/v1/fits/{fit}/result", params={"format": "mat"}).content)
    command = ["octave-cli", "--eval", "load fit.mat; printf('%s\\n', model.variables{:})"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).stdout.decode().splitlines() == names
    assert list(matlab.loadmat(tmp_path / "fit.mat", simplify_cells=True)["model"]["variables"]) == names


def test_fields_narrow_a_result_and_the_changes_rebuild_it(http, paths):
    whole = http.get(paths["st-lds"]).json()
    part = http.get(paths["st-lds"], params={"fields": "model.Delta,loss,model.decay"}).json()
    assert part == {
        "model": {name: whole["model"][name] for name in ("Delta", "decay")},
        "loss": whole["loss"],
    }
    rebuilt = engine.rebuild_transitions(dense(part["model"]["Delta"]), part["model"]["decay"])
    np.testing.assert_allclose(rebuilt, dense(whole["model"]["A"]), atol=1e-12)
    archive = http.get(paths["st-lds"], params={"fields": "model.Delta", "format": "npz"}).content
    assert list(np.load(io.BytesIO(archive))) == ["model.Delta"]


@pytest.mark.parametrize("format", ["json", "npz"])
@pytest.mark.parametrize("fields", ["model.C", "modle", "loss.nll.x"])
def test_an_unknown_field_is_refused(http, paths, format, fields):
    assert "It has" in refusal(http.get(paths["lds"], params={"fields": fields, "format": format}), 422)


def test_the_natural_form_is_the_precision_times_the_transition(http, paths):
    model = http.get(paths["st-lds"]).json()["model"]
    natural = http.get(paths["st-lds"], params={"form": "natural"}).json()["model"]
    np.testing.assert_allclose(
        np.array(natural["cross"])[..., :3], dense(model["precision"]) @ dense(model["A"])
    )
    assert "time-variant" in refusal(http.get(paths["em"], params={"form": "natural"}), 422)


def test_a_large_result_is_streamed_whole(http):
    x = walk(shape=(120, 30, 60))
    response = http.get(f"/v1/fits/{fitted(http, upload(http, x), **QUICK)}/result")
    assert int(response.headers["content-length"]) == len(response.content) > 2**21
    np.testing.assert_allclose(
        dense(response.json()["model"]["A"]), engine.fit(x, **QUICK).model.A, atol=1e-8
    )
