"""What a report holds in place of a server: the result, and the replies that its views ask for."""

from collections.abc import Iterator
from typing import Any

from engine import InputError
from service.client.connection import ServiceError
from service.usage.fitted import DatasetFacts, Fitted, plain

MOST_STEPS = 10_000
MOST_CELLS = 60_000  # of the series that are drawn, and of those that can be saved
MOST_RESPONDING = 24  # variables: responses grow with their square
MOST_TESTED = 200  # variables
HORIZON = 12
DRAWN = {
    *("kind", "variables", "inputs", "scale", "starts", "parameters", "timeline", "sample_time"),
    *("A", "Delta", "B", "C", "loadings", "input_lags", "memory", "memory_lags", "preparation"),
}

# A route, the arguments by which a view's request is known (None: left out), and the rest of its arguments.
Question = tuple[str, dict[str, Any], dict[str, Any]]


def embedded(fit: Fitted, facts: DatasetFacts) -> dict[str, Any]:
    result = plain(fit.fetch())
    model = result["model"]
    variables = model["variables"][: MOST_CELLS // min(facts.steps, MOST_STEPS)]
    replies = [_answered(fit, *question) for question in _questions(model, facts, variables)]
    result["model"] = {name: value for name, value in model.items() if name in DRAWN}
    dataset = {
        "series": facts.series,
        "steps": facts.steps,
        "layout": {name: facts.layout.get(name) for name in ("align", "period", "series_labels")},
        "warnings": [{"message": message} for message in facts.warnings],
    }
    return {
        "stem": result["options"]["method"],
        "omitted": _omitted(facts.series, len(variables), len(model["variables"])),
        "dataset": dataset,
        "variables": variables,
        "result": result,
        "replies": replies,
    }


def _questions(model: dict[str, Any], facts: DatasetFacts, drawn: list[str]) -> Iterator[Question]:
    n, inputs, latent = len(model["variables"]), model["inputs"], model["kind"] == "state-space"
    horizon = min(HORIZON, facts.steps)
    planned = {"inputs": [model["input_mean"] or [0.0] * len(inputs)] * horizon} if inputs else {}
    yield "predict", {}, {"series": 0, "variables": drawn, "max_steps": MOST_STEPS}
    yield "forecast", {}, {"series": 0, "horizon": horizon, **planned}
    for diagonal in True, False:
        yield "couplings", {"diagonal": diagonal}, {"top": 1000}
    if latent:
        yield "smooth", {"series": 0}, {"variables": drawn[:1], "max_steps": MOST_STEPS}
    if facts.series * facts.steps * n <= MOST_CELLS:
        yield "smooth", {"series": None}, {}
    if not latent and n <= MOST_TESTED:
        yield "network", {}, {"inputs": bool(inputs)}
    if n > MOST_RESPONDING:
        return
    yield "impulse-response", {"orthogonal": True}, {"level": 0.9}
    yield "variance-decomposition", {}, {}
    if inputs:
        yield "impulse-response", {"orthogonal": False}, {"level": 0.9}
        yield from ((route, {}, {}) for route in ("step-response", "frequency-response", "system"))


def _answered(fit: Fitted, route: str, when: dict[str, Any], rest: dict[str, Any]) -> dict[str, Any]:
    """A refusal takes the place of its own view, and no other's."""
    try:
        return {"route": route, "when": when, "reply": fit.apply(route, **when, **rest)}
    except (InputError, ServiceError) as error:
        if isinstance(error, ServiceError) and error.status not in (413, 422):
            raise
        return {"route": route, "when": when, "error": str(error)}


def _omitted(series: int, drawn: int, variables: int) -> str:
    limits = [f"the first of {series:,} series"] * (series > 1)
    limits += [f"the first {drawn:,} of {variables:,} variables"] * (drawn < variables)
    return f"Plots over time show only {' and '.join(limits)}." if limits else ""
