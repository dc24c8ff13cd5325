"""`ldsfit fit`: read a file, fit it here or on a server, print a summary, and save what was asked for."""

import argparse
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import engine
from service.cli import CommandError
from service.cli.flags import Schema, add_flag, described, given
from service.cli.guards import check_paths, plain_errors
from service.cli.options import Option, all_options
from service.readers import ReadOptions
from service.usage.summary import line, lines_of, warnings_of
from service.usage.terminal import ProgressBar, one_line

if TYPE_CHECKING:
    from service.usage.fitted import Fitted

RESULT_ENDINGS = (".json", ".npz", ".mat")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE --method METHOD [options]"
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="The time series, in any format of an upload."
    )
    titles = " ".join(f"{name}: {method.title}." for name, method in engine.METHODS.items())
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "--method", default=argparse.SUPPRESS, choices=engine.METHODS, metavar="METHOD", help=titles
    )
    what.add_argument(
        "--like", metavar="FIT", help="Take this saved fit's options. With --url, a fit's id or name."
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="PATH", help="Save the result: .json, .npz or .mat."
    )
    parser.add_argument("--report", type=Path, metavar="PATH", help="Save the plots as one HTML file.")
    parser.add_argument("--url", help="Fit on this server. Its key, if it needs one, is LDSFIT_API_KEY.")
    parser.add_argument("-q", "--quiet", action="store_true", help="Print only warnings and errors.")

    main, more = (parser.add_argument_group(title) for title in ("main fit options", "more fit options"))
    for name, schema in _fit_flags().items():
        add_flag(main if schema.get("x-main") else more, name, schema)
    reading = parser.add_argument_group("how to read the file")
    for name, schema in ReadOptions.model_json_schema()["properties"].items():
        add_flag(reading, name, schema)


def run(arguments: argparse.Namespace) -> None:
    saved = [path for path in (arguments.output, arguments.report) if path]
    with plain_errors(), ExitStack() as stack:
        _check_endings(arguments.output, arguments.report)
        check_paths([arguments.file], saved)
        with ProgressBar(not arguments.quiet) as bar:
            fit, link = _fitted(arguments, bar, stack)
            bar.stage("saving")
            if arguments.output:
                fit.save(arguments.output)
            if arguments.report:
                fit.report(arguments.report)
        if not arguments.quiet:
            notes = {"Saved": ", ".join(map(str, saved)), "Web page": link}
            print(*lines_of(fit), *(line(*note) for note in notes.items() if note[1]), sep="\n", flush=True)
        for message in warnings_of(fit):
            print("warning:", one_line(message), file=sys.stderr)


def _fitted(arguments: argparse.Namespace, bar: ProgressBar, stack: ExitStack) -> tuple["Fitted", str]:
    """The fit, and a link to its page if it is on a server."""
    options = given(arguments, ["method", *_fit_flags()])
    reading = {"name": arguments.file.name, **given(arguments, ReadOptions.model_fields)}
    # Both are checked here, before a large file is read or sent.
    if not arguments.like:
        engine.parse_options(options)
    ReadOptions(**reading)
    if arguments.url:
        from service.cli.remote import connected, fit_on_server

        options |= {"like": arguments.like} if arguments.like else {}
        fit = fit_on_server(
            stack.enter_context(connected(arguments.url)), arguments.file, reading, options, bar
        )
        return fit, fit.link
    from service.usage.local import fit_here

    if arguments.like:
        from service.usage.saved import load_fit

        options["like"] = load_fit(Path(arguments.like))
    bar.stage("reading")
    return fit_here(arguments.file, None, reading, options, bar.show), ""


def _check_endings(output: Path | None, report: Path | None) -> None:
    if output and output.suffix.lower() not in RESULT_ENDINGS:
        raise CommandError(f"--output must end in one of {', '.join(RESULT_ENDINGS)}.")
    if output and report and output.resolve() == report.resolve():
        raise CommandError("--output and --report name the same file. Give each its own.")


def _fit_flags() -> dict[str, Schema]:
    meanings = defaultdict(list)
    for option in all_options():
        meanings[option.name].append(option)
    return {name: _merged(options) for name, options in meanings.items()}


def _merged(meanings: list[Option]) -> Schema:
    """One flag serves every method that has an option of its name. Its help says what it means to each."""
    if len(meanings[0].methods) == len(engine.METHODS):
        return meanings[0].schema
    schemas: list[Any] = [option.schema for option in meanings]
    return {
        "anyOf": [form for schema in schemas for form in schema.get("anyOf", [schema])],
        "description": " ".join(f"[{', '.join(m.methods)}] {described(m.schema)}" for m in meanings),
        "x-main": any(schema.get("x-main") for schema in schemas),
    }
