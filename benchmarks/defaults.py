"""Default fits beside those of another checkout, named by LDSFIT_RELEASE, with the held-out error of each.

The time is that of the whole file. The error is from a second fit, to bare numbers without every fourth series
or without the last quarter of a record: the geometric mean over variables of the one-step RMSE.
`python -m benchmarks.defaults WORD …` runs the cases whose names have all those words.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import real_data
from benchmarks.harness import SHARED_DATA, Row

_HERE = Path(__file__).parent
_FILES = real_data.FILES | {"ETTh1": ("ETTh1.csv", {}), "ice cream": ("ice_cream_heater.csv", {})}
_CASES = {"st-lds": ["EEG", "Hangzhou", "FRED-MD"], "em": ["Hangzhou", "FRED-MD", "ETTh1", "ice cream"]}


def run(quick: bool = False, words: Sequence[str] = ()) -> Iterator[Row]:
    if not SHARED_DATA.exists():
        return
    for method, names in _CASES.items():
        for name in names[-1:] if quick else names:
            case, (file, reading) = f"{method}, defaults, {name}", _FILES[name]
            if all(word in case for word in words):
                yield compared(case, SHARED_DATA / file, reading, {"method": method})


def compared(
    case: str, file: Path, reading: dict[str, Any], options: dict[str, Any], fitted_steps: int | None = None
) -> Row:
    job = {"file": str(file), "reading": reading, "options": options, "fitted_steps": fitted_steps}
    ours = _measured(_HERE.parent, job)
    if not (release := os.environ.get("LDSFIT_RELEASE")):
        return Row(case, ours["seconds"], note=f"{ours['note']}; set LDSFIT_RELEASE to compare")
    theirs = _measured(Path(release).resolve(strict=True), job)
    errors = np.array([ours["errors"], theirs["errors"]])
    mine, other = np.exp(np.log(errors[:, (errors > 0).all(axis=0)]).mean(axis=1))
    note = f"held-out error {mine:.4g} against {other:.4g}; {ours['note']} against {theirs['note']}"
    return Row(case, ours["seconds"], "the release", theirs["seconds"], note=note)


def _measured(checkout: Path, job: dict[str, Any]) -> Any:
    if not (checkout / "engine").is_dir():
        raise SystemExit(f"{checkout} is no checkout of ldsfit.")
    command = [sys.executable, "-P", str(_HERE / "default_fit.py"), json.dumps(job)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)}))


if __name__ == "__main__":
    from benchmarks.__main__ import line

    for row in run(words=sys.argv[1:]):
        print(line(row), flush=True)
