"""A method for each row of `engine.ANALYSES`, with the signature and the help that the row implies."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from engine.analysis.table import Analysis


def method_for(
    analysis: Analysis, call: Callable[[Any, Analysis, dict[str, Any]], Any]
) -> Callable[..., Any]:
    """The method hands `call` its fit, the analysis, and those arguments that were given."""
    signature = _signature(analysis)

    def method(*given: Any, **named: Any) -> Any:
        try:
            arguments = signature.bind(*given, **named).arguments
        except TypeError as error:
            raise TypeError(f"{analysis.name}(): {error}") from None
        return call(arguments.pop("self"), analysis, arguments)

    lines = [f"{name}: {field.description}" for name, field in analysis.arguments.model_fields.items()]
    method.__name__ = method.__qualname__ = analysis.name
    method.__doc__ = "\n".join([analysis.summary, "", *lines])
    method.__signature__ = signature  # type: ignore[attr-defined]
    return method


def _signature(analysis: Analysis) -> Signature:
    defaults: dict[str, Any] = {"dataset": None} if analysis.on_data else {}
    for name, field in analysis.arguments.model_fields.items():
        defaults[name] = Parameter.empty if field.is_required() else field.default
    parameters = [Parameter("self", Parameter.POSITIONAL_ONLY)]
    for name in analysis.positional or ["dataset"] * analysis.on_data:
        default = defaults.pop(name)
        if default is Parameter.empty and parameters[-1].default is not Parameter.empty:
            default = None  # Python allows no other; it is refused as missing when it arrives
        parameters.append(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default))
    named = [Parameter(name, Parameter.KEYWORD_ONLY, default=default) for name, default in defaults.items()]
    return Signature([*parameters, *named])
