"""The ways in which the engine refuses or fails."""


class InputError(ValueError):
    """The data or the options cannot be used. The message names the cause and what to change."""


class FitError(RuntimeError):
    """The input looked usable, but the computation could not finish."""


class FitTimeoutError(FitError):
    """The fit ran past its `timeout`."""
