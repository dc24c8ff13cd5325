"""A Python client of the REST service: files, arrays and frames in; numpy and scipy.sparse out."""

from service.client.client import Client
from service.client.connection import ServiceError
from service.client.fit import Fit, Study
from service.client.job import FitFailedError
from service.client.records import Dataset, Status
from service.usage.fitted import Forecast, Result, Score

__all__ = [
    "Client",
    "Dataset",
    "Fit",
    "FitFailedError",
    "Forecast",
    "Result",
    "Score",
    "ServiceError",
    "Status",
    "Study",
]
