"""Compile, or load from the cache, every kernel that putting a model to work can reach."""

from typing import Any

from engine.analysis.diagnostics import with_diagnostics
from engine.result import Fit
from engine.series import Data


def warm_up(data: Data, fit: Fit[Any]) -> None:
    with_diagnostics(fit, data)
