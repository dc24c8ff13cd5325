"""Kernels are cached by the whole engine's source, wherever that can be written. Each case has a small engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import engine

KERNEL = (
    "from engine.numerics.compiled import kernel\n{imports}\n@kernel\ndef {name}():\n    return {value}\n"
)
PROGRAM = """
from engine.caller import caller
from engine.progress import Monitor
import engine.progress
waited = []
engine.progress.compiling.listener = waited.append
monitor = Monitor(timeout=0.02)
value = caller()
assert waited == [True, False] and engine.progress.compiling.seconds > 0.02
monitor._timeout += monitor.seconds - engine.progress.compiling.seconds  # whatever else the machine made it wait
monitor.check_deadline()
print(value, 'loaded' if caller.stats.cache_hits else 'compiled')
"""


@pytest.fixture
def root(tmp_path):
    for name in "errors.py", "progress.py", "numerics/cache.py", "numerics/compiled.py":
        (tmp_path / "engine" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(engine.__file__).parent / name, tmp_path / "engine" / name)
    (tmp_path / "engine/__init__.py").touch()
    imports = "from engine.callee import callee"
    (tmp_path / "engine/caller.py").write_text(
        KERNEL.format(imports=imports, name="caller", value="callee()")
    )
    set_callee(tmp_path, 1)
    return tmp_path


def set_callee(root, value):
    (root / "engine/callee.py").write_text(KERNEL.format(imports="", name="callee", value=value))


def run(root, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": root / "home", **variables}
    command = [sys.executable, "-B", "-c", PROGRAM]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_caller_follows_a_change_in_another_file(root):
    assert [run(root), run(root)] == ["1 compiled", "1 loaded"]
    set_callee(root, 2)
    assert run(root) == "2 compiled"


def test_no_folder_need_be_writable(root):
    for place in "engine/__pycache__", "home":
        (root / place).touch()  # not even root can make a folder in a file
    assert run(root) == "1 compiled"
    assert [run(root, LDSFIT_SPARE_CACHE=root / "spare") for _ in range(2)] == ["1 compiled", "1 loaded"]


def test_a_new_folder_starts_from_one_that_is_read_only(tmp_path):
    from engine.numerics.cache import _create

    (tmp_path / "image/part").mkdir(parents=True)
    (tmp_path / "image/part/f.nbi").write_bytes(b"index")
    (stale := tmp_path / "cache/earlier").mkdir(parents=True)
    os.utime(stale, (0, 0))
    _create(tmp_path / "cache/now", [tmp_path / "absent", tmp_path / "image"])
    assert (tmp_path / "cache/now/part/f.nbi").read_bytes() == b"index"
    assert [folder.name for folder in (tmp_path / "cache").iterdir()] == ["now"]
