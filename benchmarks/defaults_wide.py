"""The row of `defaults.py` that takes minutes: `em` on 100,000 channels, scored on 50 further steps."""

import secrets
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.defaults import compared
from benchmarks.harness import Row
from engine.em.generator import generate


def run(quick: bool = False) -> Iterator[Row]:
    channels, steps, states = (2000, 300, 10) if quick else (100_000, 1000, 10)
    with TemporaryDirectory() as folder:
        file, seed = Path(folder) / "wide.npy", secrets.randbits(32)
        np.save(file, generate(seed, 1, steps + 50, channels, states)[0].values[None])
        case = f"em, {states} states, {channels:,} channels × {steps:,} steps, seed {seed}"
        yield compared(case, file, {}, {"method": "em", "states": states}, steps)
