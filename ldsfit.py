"""Fit linear dynamical systems to a file, a data frame or an array, here or on a server.

fit = ldsfit.fit("plant.csv")
print(fit)
fit.forecast(horizon=12).to_frame()
"""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine import FitError, FitTimeoutError, InputError, Series
from service.readers import ReadOptions
from service.usage import reading
from service.usage.local import LocalFit, Source, columns_of, fit_here
from service.usage.terminal import ProgressBar

if TYPE_CHECKING:
    from service.client import Client, FitFailedError, ServiceError

__all__ = [
    "Client",
    "FitError",
    "FitFailedError",
    "FitTimeoutError",
    "InputError",
    "ServiceError",
    "fit",
    "load",
    "read",
]


def fit(data: Any, u: Any = None, *, progress: Any = True, **options: Any) -> LocalFit:
    """Fit in this process. `data` is a path, a pandas or polars frame, an array, or a list of frames or arrays.

    `options` are those of a fit, with `lambda` spelt `lambda_`, and those for reading a file or a frame. The
    `method` is by default st-lds. The inputs are `u`, or the columns that `inputs` names.
    `progress` is true for a bar, false, or a function.
    """
    how = {name: options.pop(name) for name in list(options) if name in ReadOptions.model_fields}
    with ProgressBar(progress is True, delay=1) as bar:
        listener = progress if callable(progress) else bar.show
        return fit_here(
            data, u, how, options if "like" in options else {"method": "st-lds", **options}, listener
        )


def load(path: str | PathLike[str], data: Any = None, **options: Any) -> LocalFit:
    """A fit that was saved as .json, .npz or .mat, here or by a server.

    The file holds no data. Give those that were fitted, with any `options` for reading them, and they are
    again what each analysis uses by default.
    """
    from service.usage.saved import load_fit

    record = load_fit(Path(path))
    if data is None:
        return LocalFit(record, None)
    return LocalFit(record, Source(*reading.read(data, options, columns_of(record.model)), options))


def read(data: Any, **options: Any) -> Series:
    """A file or a frame as series, for a `dataset` that needs reading options of its own."""
    return reading.read(data, options)[0]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ldsfit' has no attribute {name!r}")
    from service import client  # httpx is slow to import, and a local fit has no use for it

    return getattr(client, name)
