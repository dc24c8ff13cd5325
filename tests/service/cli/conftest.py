from pathlib import Path

import pytest

from service.cli import main

EXAMPLES = Path(__file__).parents[3] / "examples"
PLANT, TANKS = EXAMPLES / "plant.csv", EXAMPLES / "tanks.csv"


@pytest.fixture
def ldsfit(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder, for its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(params=["here", "on a server"])
def where(request):
    return [] if request.param == "here" else ["--url", request.getfixturevalue("server_url")]
