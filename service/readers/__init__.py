"""From an uploaded file to aligned series. The public names are listed in `__init__.pyi`."""

import lazy_loader

# Names load on first use, so that reading the options does not import polars and scipy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
