"""Fit linear dynamical systems: numpy in, records out.

The public names are those in `__init__.pyi`, and the function of each row of `ANALYSES` and `STUDIES`.
"""

from importlib.util import find_spec
from typing import Any

import lazy_loader

# Names load on first use, so that reading the options table does not import numba and scipy.
_listed, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    try:
        return _listed(name)
    except AttributeError:
        # `from engine import errors` asks here first, perhaps while the table itself is loading.
        if name in __all__ or name.startswith("_") or find_spec(f"{__name__}.{name}"):
            raise
        if name in _listed("STUDIES"):
            from engine.studies.table import function_for

            return function_for(name)
        if name not in (analyses := _listed("ANALYSES")):
            raise
    return analyses[name].function
