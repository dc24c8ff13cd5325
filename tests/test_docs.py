"""The README and the pages under docs/: their examples run, print what they say, and their links lead somewhere.

A page's examples run in order, in a folder that holds only `examples/`. Every `python` block runs, and every `sh`
block that calls `curl`, `jq` or `ldsfit` on a file, unless `<!-- not run -->` stands above it. Each line of an
`output` block must be in what the block before it printed, with `…` for any text.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from service.cli.options import markdown
from tests.service.servers import Embedded

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^(?P<unrun><!-- not run -->\s*)?```(?P<language>\w*)\n(?P<code>.*?)^```$", re.M | re.S)
CALL = re.compile(r"(^|\$\()\s*(curl|jq|ldsfit (?!serve|check|options))\b", re.M)
SET_UP = re.compile(r"^[^#\n]*\b(ldsfit serve|pip install|docker|make|git clone)\b", re.M)
SERVER = re.compile(r"(http://)?(localhost|127\.0\.0\.1):8000")
# Whatever address a page names, curl connects to the test's server alone. An HTTP error stops the shell.
SHELL_START = """\
set -aeo pipefail
curl() { command curl --silent --show-error --fail-with-body --connect-to "::${LDSFIT_URL#http://}" "$@"; }
source "$1"
trap 'export -p > "$1"' EXIT
"""


@dataclass
class Example:
    language: str
    code: str
    output: str = ""


def examples_in(text):
    found, last = [], None
    for block in FENCE.finditer(text):
        language, code = block["language"], block["code"]
        if language == "output":
            assert last, f"no example that is run stands before this output:\n{code}"
            last.output = code
        shell = language in ("sh", "bash") and CALL.search(code) and not SET_UP.search(code)
        last = Example(language, code) if (shell or language == "python") and not block["unrun"] else None
        found += [last] if last else []
    return found


def lines_not_printed(expected, printed):
    def pattern(line):
        return ".*".join(map(re.escape, " ".join(line.split()).split("…")))

    squeezed = "\n".join(" ".join(line.split()) for line in printed.splitlines())
    return [line for line in expected.splitlines() if not re.search(pattern(line), squeezed)]


def run_python(code, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def run_shell(code, variables):
    """`variables` is a file that carries the shell's variables from one block to the next."""
    if not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("the shell examples need `curl` and `jq`")
    variables.touch()
    command = ["bash", "-c", SHELL_START + code, "example", variables]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    with Embedded(tmp_path_factory.mktemp("service"), workers=1, warm_up=False) as server:
        yield server.url


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if examples_in(page.read_text())], ids=name_of)
def test_the_examples_run(page, server_url, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LDSFIT_URL", server_url)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for example in examples_in(page.read_text()):
        assert "://" not in SERVER.sub("", example.code), f"this example names another host:\n{example.code}"
        code = SERVER.sub(server_url, example.code)
        in_python = example.language == "python"
        printed = run_python(code, names) if in_python else run_shell(code, tmp_path / ".variables")
        assert not lines_not_printed(example.output, printed), f"{code}\nprinted\n{printed}"


@pytest.mark.parametrize("tutorial", ["time-variant", "em", "nowcast", "n4sid"])
def test_each_tutorial_has_output_that_is_checked(tutorial):
    examples = examples_in((ROOT / "docs" / "tutorials" / f"{tutorial}.md").read_text())
    assert sum(bool(example.output) for example in examples) >= 2


def test_a_wrong_output_is_noticed():
    assert lines_not_printed("states 3, …\nstates 4", "Model   em: states  3, lambda 0") == ["states 4"]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text())))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_page_of_options_is_up_to_date():
    assert (ROOT / "docs" / "options.md").read_text() == markdown(), "run `ldsfit options > docs/options.md`"
