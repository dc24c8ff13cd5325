"""`ldsfit fit`, here and against a server."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse

import engine
from service.client import Client
from service.usage.terminal import ProgressBar
from tests.service.cli.conftest import EXAMPLES, PLANT, TANKS


def dense(array):
    return sparse.coo_array((array["values"], tuple(array["indices"])), shape=array["shape"]).toarray()


def saved(name="fit.json"):
    return json.loads(Path(name).read_text())


def test_the_saved_result_is_the_engines(ldsfit, where):
    options = ["--method", "st-lds", "--lambda", "0.01", "--decay", "step", "--no-standardize"]
    status, out, _ = ldsfit("fit", PLANT, *options, "--output", "fit.json", *where)
    x = np.loadtxt(PLANT, delimiter=",", skiprows=1)[:, 2:].reshape(40, 24, 5)
    expected = engine.fit(x, method="st-lds", lambda_=0.01, decay="step", standardize=False)
    assert status == 0
    assert "40 series × 24 steps × 5 variables" in out
    assert ("/#/fits/" in out) == bool(where)
    assert saved().keys() == {"model", "loss", "diagnostics", "options"}
    np.testing.assert_allclose(dense(saved()["model"]["A"]), expected.model.A, atol=1e-9)


def test_the_other_formats_hold_the_same_matrices(ldsfit, where):
    for name in "fit.json", "fit.npz", "fit.MAT":
        options = ["--method", "n4sid", "--inputs", "pump1", "pump2", "--states", 3, "--block-rows", 6]
        assert ldsfit("fit", TANKS, *options, "-q", "-o", name, *where)[:2] == (0, "")
    B = saved()["model"]["B"]
    np.testing.assert_allclose(np.load("fit.npz")["model.B"], B, atol=1e-9)
    np.testing.assert_allclose(io.loadmat("fit.MAT", simplify_cells=True)["model"]["B"], B, atol=1e-9)


def test_lists_and_reading_options_reach_the_fit(ldsfit, where):
    Path("gaps.csv").write_text(PLANT.read_text().replace("30.189", "-200", 1))
    reading = ["--missing", "-200", "--columns", "flow", "level"]
    options = ["--method", "l1-lds", "--lambda", "0.001,0.1", "--precision", "[1, 100]"]
    _, out, _ = ldsfit("fit", "gaps.csv", *reading, *options, "-o", "fit.json", *where)
    assert "2 variables, 1 cell missing" in out
    assert {row["lambda"] for row in saved()["diagnostics"]["path"]} == {0.001, 0.1}
    np.testing.assert_allclose(dense(saved()["model"]["precision"]), np.diag([1, 100]))


def test_a_fit_that_stops_early_says_so(ldsfit):
    options = ["--method", "em", "--states", 2, "--lambda", 0, "--max-iterations", 2]
    status, out, err = ldsfit("fit", EXAMPLES / "channels.csv", *options)
    assert status == 0
    assert "NOT converged" in out
    assert err.startswith("warning: ")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["absent.csv", "--method", "em"], 1, "no file absent.csv"),
        ([PLANT], 2, "--method"),
        ([PLANT, "--method", "lsd"], 2, "'lsd'"),
        ([PLANT, "--method", "em", "--lamda", "1"], 2, "--lamda"),
        ([PLANT, "--method", "em", "--decay", "step"], 1, "`decay` is not an option of em"),
        ([PLANT, "--method", "st-lds", "--lambda", "nan"], 1, "`lambda` cannot be nan"),
        ([PLANT, "--method", "st-lds", "--lambda", "0,05"], 1, "`lambda` cannot be '0,05'"),
        ([PLANT, "--method", "lds", "--period", "0"], 1, "`period`"),
        ([PLANT, "--method", "lds", "-o", "fit.txt"], 1, ".json, .npz, .mat"),
        ([PLANT, "--method", "lds", "-o", "absent/fit.json"], 1, "Cannot write absent/fit.json"),
        ([PLANT, "--method", "lds", "-o", "a.json", "--report", "./a.json"], 1, "the same file"),
    ],
)
def test_a_mistake_is_one_line(ldsfit, words, status, cause):
    got, out, err = ldsfit("fit", *words)
    assert (got, out, err.count("\n")) == (status, "", 1)
    assert cause in err


def test_bad_data_are_one_line_and_an_earlier_result_is_kept(ldsfit, where):
    Path("fit.json").write_text("earlier")
    status, _, err = ldsfit("fit", PLANT, "--method", "lds", "--inputs", "heat", "-o", "fit.json", *where)
    assert (status, err.count("\n")) == (1, 1)
    assert "heat" in err
    assert Path("fit.json").read_text() == "earlier"


def test_the_data_are_never_overwritten(ldsfit):
    Path("data.json").write_text("[[1], [2], [4]]")
    status, _, err = ldsfit("fit", "data.json", "--method", "lds", "-o", "./data.json")
    assert (status, "overwrite the data" in err) == (1, True)
    assert Path("data.json").read_text() == "[[1], [2], [4]]"


def test_a_server_that_is_down_is_one_line(ldsfit, monkeypatch):
    monkeypatch.setattr("service.client.connection.FIRST_PAUSE", 0)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        status, _, err = ldsfit("fit", PLANT, "--method", "lds", "--url", url)
    assert (status, err.count("\n")) == (1, 1)
    assert f"No answer from {url}" in err


def test_an_interrupt_cancels_the_fit_on_the_server(ldsfit, server_url, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(ProgressBar, "show", interrupt)
    np.save("wide.npy", np.random.default_rng(0).normal(size=(20, 60, 40)))
    endless = ["--solver", "palm", "--lambda", 1e-7, "--tolerance", 1e-15, "--max-iterations", 10**9]
    status, _, _ = ldsfit(
        "fit", "wide.npy", "--method", "st-lds", *endless, "--timeout", 120, "--url", server_url
    )
    with Client(server_url) as client:
        assert (status, next(client.fits()).refresh(wait=10).status) == (130, "cancelled")


def test_a_columns_name_cannot_control_the_terminal(ldsfit):
    Path("odd.csv").write_text(PLANT.read_text().replace("power", "a\x1b[2Jb"))
    status, out, err = ldsfit("fit", "odd.csv", "--method", "lds", "--inputs", "a\x1b[2Jb")
    assert (status, "a [2Jb" in out) == (0, True)
    assert "\x1b" not in out + err


def test_the_bar_is_drawn_on_a_terminal_and_then_erased(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with ProgressBar() as bar:
        bar.show(engine.Progress("choosing lambda", fraction=0.5, iteration=7))
    *_, drawn, erased = filter(None, capsys.readouterr().err.split("\r"))
    assert " 50% |" in drawn and "choosing lambda, iteration 7" in drawn
    assert erased.isspace()


def test_help_has_every_option_and_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "service", "fit", "--help"]
    narrow = {**os.environ, "PYTHONIOENCODING": "ascii"}  # which has no λ
    done = subprocess.run(command, capture_output=True, text=True, env=narrow, check=True)
    loaded = {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"numba", "scipy", "polars", "fastapi", "sqlalchemy", "httpx"}
    for method in engine.METHODS.values():
        for name in method.options.model_json_schema()["properties"]:
            assert f"--{name.replace('_', '-')}" in done.stdout


def test_serve_takes_no_secret_as_a_flag_and_names_a_bad_setting(ldsfit):
    _, out, _ = ldsfit("serve", "--help")
    assert "--data-dir" in out
    assert "LDSFIT_API_KEYS" in out
    assert not any(flag in out for flag in ("--api-keys", "--database-url", "--s3-secret-key"))
    status, _, err = ldsfit("serve", "--workers", "0")
    assert (status, err.count("\n"), "`workers`" in err) == (1, 1, True)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--refine"], {"refine": True}),
        (["--feedthrough"], {"feedthrough": True}),
        (["--no-feedthrough"], {"feedthrough": False}),
        (["--feedthrough", "false", "--refine", "true"], {"feedthrough": False, "refine": True}),
        (["--method", "l1-lds", "--lambda", "0.1", "--adaptive"], {"adaptive": True}),
        (["--method", "lds", "--memory", "1,3"], {"memory": [1, 3]}),
    ],
)
def test_the_file_may_follow_a_switch(ldsfit, flags, expected):
    plant = [] if "--method" in flags else ["--method", "n4sid", "--states", 3, "--block-rows", 6]
    assert ldsfit("fit", *plant, *flags, TANKS, "--inputs", "pump1", "pump2", "-o", "fit.json")[0] == 0
    assert {name: saved()["options"][name] for name in expected} == expected


def test_the_file_may_follow_a_key(ldsfit):
    random = np.random.default_rng(0)
    np.savez("two.npz", a=random.normal(size=(50, 2)), b=random.normal(size=(60, 3)))
    status, out, _ = ldsfit("fit", "--method", "lds", "--key", "b", "two.npz")
    assert status == 0
    assert "60 steps × 3 variables" in out
