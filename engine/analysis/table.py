"""The table of analyses. Routes, the OpenAPI document and the client follow from it, and it loads no kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal, get_args, get_type_hints

from engine.analysis import links, plant_records, records, requests


@dataclass(frozen=True)
class Analysis:
    """The function takes a fit, then the data if `arguments` is `OnData`, then those and `memory_limit` by name."""

    verb: Literal["GET", "POST"]  # GET where every argument is a plain value or a list of them
    arguments: type[requests.Arguments]
    source: str  # "module:function" under `engine.analysis`, imported on first use
    reply: type
    summary: str
    positional: tuple[str, ...] = ()  # what a fit's method takes by position; by default only the dataset
    fitted_as: str | None = None  # a keyword under which the function also gets the data that were fitted
    takes_options: bool = False  # whether a server, which passes the model alone, adds the fit's `options`

    @property
    def name(self) -> str:
        return self.source.partition(":")[2]

    @property
    def route(self) -> str:
        return self.name.replace("_", "-")

    @property
    def function(self) -> Callable[..., Any]:
        return resolve_name(f"engine.analysis.{self.source}")

    @property
    def on_data(self) -> bool:
        return issubclass(self.arguments, requests.OnData)

    @property
    def item(self) -> type | None:
        """The record of each row, where the reply has `items` and so can be a table."""
        return next(iter(get_args(get_type_hints(self.reply).get("items"))), None)


_ROWS = (
    Analysis(
        "POST",
        requests.ForecastRequest,
        "forecasting:forecast",
        records.Forecast,
        "Means and intervals for the steps to come, each series × horizon × variables.",
        positional=("horizon", "dataset"),
    ),
    Analysis(
        "POST",
        requests.NowcastRequest,
        "nowcasting:nowcast",
        records.Nowcast,
        "The values that are not out yet: each variable from its last value on, at its own frequency.",
    ),
    Analysis(
        "POST",
        requests.NewsRequest,
        "nowcasting:news",
        records.News,
        "How one estimate has moved since the fitted data, split among the dataset's new and revised values.",
        fitted_as="previous",
    ),
    Analysis(
        "POST",
        requests.ScoreRequest,
        "scoring:score",
        records.Score,
        "One-step, k-step and free-run errors by variable, with the coverage of 90% intervals, and baselines.",
        positional=("dataset", "horizons"),
    ),
    Analysis(
        "POST",
        requests.PredictRequest,
        "forecasting:predict",
        records.Prediction,
        "One series beside its one-step predictions and their intervals, each steps × variables.",
    ),
    Analysis(
        "POST",
        requests.SmoothRequest,
        "smoothing:smooth",
        records.Smoothed,
        "The data with their gaps filled, and any latent states, each with its variances.",
    ),
    Analysis(
        "POST",
        requests.DiagnoseRequest,
        "diagnostics:diagnose",
        records.Diagnosis,
        "Whiteness and normality tests of every one-step error, and the model's stability in full.",
    ),
    Analysis(
        "POST",
        requests.SimulateRequest,
        "simulation:simulate",
        records.Simulation,
        "Seeded draws from the model: series × steps × variables.",
        positional=("series", "steps", "seed", "inputs"),
    ),
    Analysis(
        "GET",
        requests.ImpulseRequest,
        "responses:impulse_response",
        records.ImpulseResponse,
        "The change in each variable from one more unit of each source: (horizon + 1) × variables × sources.",
    ),
    Analysis(
        "GET",
        requests.DecompositionRequest,
        "responses:variance_decomposition",
        records.VarianceDecomposition,
        "Each orthogonal shock's share in the error of a forecast: horizon × variables × shocks.",
    ),
    Analysis(
        "POST",
        requests.GrangerRequest,
        "causality:granger",
        records.Granger,
        "A test of whether the past of some columns helps to predict others.",
        positional=("from_", "to"),
    ),
    Analysis(
        "GET",
        plant_records.SystemRequest,
        "plant:system",
        plant_records.System,
        "The plant: gain, dead time, modes, zeros, an equilibrium, and dense discrete and continuous matrices.",
    ),
    Analysis(
        "GET",
        plant_records.FrequencyRequest,
        "plant:frequency_response",
        plant_records.FrequencyResponse,
        "Magnitude and phase with their bounds, each frequencies × variables × inputs.",
    ),
    Analysis(
        "GET",
        plant_records.StepRequest,
        "plant:step_response",
        plant_records.StepResponse,
        "The response to a lasting unit step in each input, with bounds: (horizon + 1) × variables × inputs.",
    ),
    Analysis(
        "GET",
        requests.NetworkRequest,
        "network:network",
        links.Network,
        "The couplings that pass a test, with unshrunk weights, their intervals and the steps in which they act.",
        takes_options=True,
    ),
    Analysis(
        "GET",
        requests.CouplingsRequest,
        "structure:couplings",
        records.Couplings,
        "The pairs whose entries of A are strongest in the units of the fit. `network` tests them.",
    ),
)
ANALYSES = {row.name: row for row in _ROWS}
