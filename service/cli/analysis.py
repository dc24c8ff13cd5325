"""`ldsfit forecast FIT FILE`, and likewise every other analysis and study: the reply as CSV."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import engine
from service.cli import CommandError
from service.cli.flags import add_flag, given
from service.cli.guards import check_paths, plain_errors
from service.readers import ReadOptions
from service.results import to_csv, to_json
from service.usage.fitted import Fitted
from service.usage.record import Reply
from service.usage.tables import table_of
from service.usage.terminal import ProgressBar, one_line


def purposes() -> dict[str, str]:
    analyses = {row.route: row.summary for row in engine.ANALYSES.values()}
    return analyses | {kind: f"{row.title}." for kind, row in engine.STUDIES.items()}


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    name = command.replace("-", "_")
    analysis, own = engine.ANALYSES.get(name), _schemas(name)
    parser.add_argument("fit", metavar="FIT", help="A saved fit. With --url, a fit's id or a model's name.")
    takes_data = analysis is None or analysis.on_data or analysis.fitted_as
    if takes_data:
        what = "The data" if analysis and analysis.on_data else "The data that were fitted"
        parser.add_argument(
            "file", type=Path, nargs="?", metavar="FILE", help=f"{what}. A server has its own."
        )
    if analysis and analysis.on_data and analysis.fitted_as:
        parser.add_argument("--fitted", type=Path, metavar="FILE", help="The data that were fitted.")
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help="Write here, and not to stdout.")
    parser.add_argument("--json", action="store_true", help="Print the API's whole reply, and not CSV.")
    parser.add_argument("--url", help="Ask this server. Its key, if it needs one, is LDSFIT_API_KEY.")
    parser.set_defaults(file=None, fitted=None)
    for field, schema in own.items():
        add_flag(parser, field, schema, required=_arguments_class(name).model_fields[field].is_required())
    reading = parser.add_argument_group("how to read the file")
    for field, schema in ReadOptions.model_json_schema()["properties"].items() if takes_data else ():
        add_flag(reading, f"read_{field}", schema, flag=f"read_{field}" if field in own else field)


def run(arguments: argparse.Namespace) -> None:
    name = arguments.command.replace("-", "_")
    asked = given(arguments, _schemas(name))
    how = {key[5:]: value for key, value in vars(arguments).items() if key.startswith("read_")}
    sources = [None if arguments.url else Path(arguments.fit), arguments.file, arguments.fitted]
    with plain_errors(), ExitStack() as stack:
        check_paths(sources, [arguments.output])
        if isinstance(asked.get("inputs"), str):  # a file of the inputs to come
            asked["inputs"] = _planned(Path(asked["inputs"]))
        bar = stack.enter_context(ProgressBar(delay=1))
        fit, dataset = (_on_server if arguments.url else _saved)(arguments, name, how, stack)
        if name in engine.STUDIES:
            reply = fit.run_study(name, asked, bar.show)
        else:
            reply = fit.analyse(
                engine.ANALYSES[name], asked if dataset is None else {**asked, "dataset": dataset}
            )
        stack.close()
        _write(name, reply, arguments)


def _saved(arguments: argparse.Namespace, name: str, how: dict[str, Any], _: ExitStack) -> tuple[Fitted, Any]:
    from service.usage.local import LocalFit, Source, columns_of
    from service.usage.reading import read
    from service.usage.saved import load_fit

    record, analysis = load_fit(Path(arguments.fit)), engine.ANALYSES.get(name)
    if arguments.file is None and (analysis is None or analysis.on_data):
        raise CommandError(f"{arguments.command} needs FILE, as a saved fit holds no data.")
    other, fitted = (
        (arguments.file, arguments.fitted) if analysis and analysis.on_data else (None, arguments.file)
    )
    found = [path and read(path, how, columns_of(record.model)) for path in (other, fitted)]
    for message in (message for each in found if each for message in each[1].warnings):
        print("warning:", one_line(message), file=sys.stderr)
    return LocalFit(record, found[1] and Source(*found[1], how)), found[0] and found[0][0]


def _on_server(
    arguments: argparse.Namespace, name: str, how: dict[str, Any], stack: ExitStack
) -> tuple[Fitted, Any]:
    from service.cli.remote import connected

    client, analysis = stack.enter_context(connected(arguments.url)), engine.ANALYSES.get(name)
    if arguments.fitted or (arguments.file and not (analysis and analysis.on_data)):
        raise CommandError("A server has the data that were fitted. Leave out that file.")
    fit = client.get_fit(arguments.fit)
    return fit, arguments.file and stack.enter_context(fit.lent(arguments.file, how))


def _planned(path: Path) -> dict[str, list[float]]:
    from service.usage.reading import read

    series = read(path, {})[0]
    return dict(zip(series.variables, series.values.T.tolist(), strict=True))


def _write(name: str, reply: Any, arguments: argparse.Namespace) -> None:
    record = Reply.to(name, reply)
    if arguments.json:
        text = to_json(reply) + b"\n"
    else:
        table = table_of(name, record)
        text = to_csv(list(table), zip(*(column.tolist() for column in table.values()), strict=True))
    for notice in getattr(record, "warnings", ()):
        print("warning:", one_line(notice.message), file=sys.stderr)
    if arguments.output:
        arguments.output.write_bytes(text)
    elif sys.stdout.isatty():
        print(*map(one_line, text.decode().splitlines()), sep="\n")
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()


def _arguments_class(name: str) -> Any:
    return (engine.ANALYSES.get(name) or engine.STUDIES[name]).arguments


def _schemas(name: str) -> dict[str, Any]:
    """By the arguments' names in Python."""
    schemas = _arguments_class(name).model_json_schema(by_alias=False)["properties"]
    return {field: schema for field, schema in schemas.items() if field != "kind"}
