"""`ldsfit fit`: read a file, fit it here or on a server, print a summary, and save what was asked for."""

import argparse
import os
from collections import defaultdict
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

import engine
from service.cli import CommandError
from service.cli.flags import Schema, add_flag, described, explain, given
from service.cli.options import Option, all_options
from service.cli.outcome import Outcome
from service.cli.summary import print_summary
from service.cli.terminal import ProgressBar
from service.readers import ReadOptions

RESULT_ENDINGS = (".json", ".npz", ".mat")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE --method METHOD [options]"
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="The time series, in any format of an upload."
    )
    titles = " ".join(f"{name}: {method.title}." for name, method in engine.METHODS.items())
    parser.add_argument("--method", required=True, choices=engine.METHODS, metavar="METHOD", help=titles)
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
    try:
        _check_paths(arguments.file, arguments.output, arguments.report)
        with ProgressBar(not arguments.quiet) as bar, _fitted(arguments, bar) as outcome:
            bar.stage("saving")
            summary = outcome.result("loss", "diagnostics", "options")
            if arguments.output:
                outcome.save(arguments.output)
            if arguments.report:
                _write_report(arguments.report, outcome)
    except ValidationError as error:
        raise CommandError(explain(error)) from None
    except (engine.InputError, engine.FitError) as error:
        raise CommandError(str(error)) from None
    except OSError as error:
        raise CommandError(f"{error.filename}: {error.strerror}." if error.filename else str(error)) from None
    except MemoryError:
        raise CommandError(
            "The fit ran out of memory. Fit fewer variables, or use a larger machine."
        ) from None
    saved = [str(path) for path in (arguments.output, arguments.report) if path]
    print_summary(outcome, summary, saved, arguments.quiet)


def _fitted(arguments: argparse.Namespace, bar: ProgressBar) -> AbstractContextManager[Outcome]:
    options = given(arguments, ["method", *_fit_flags()])
    reading = {"name": arguments.file.name, **given(arguments, ReadOptions.model_fields)}
    # Both are checked here, before a large file is read or sent.
    fit_options, read_options = engine.parse_options(options), ReadOptions(**reading)
    if arguments.url:
        from service.cli.remote import fit_on_server

        return fit_on_server(arguments.url, arguments.file, reading, options, bar)
    from service.cli.local import fit_here

    return fit_here(arguments.file, read_options, fit_options, bar)


def _write_report(path: Path, outcome: Outcome) -> None:
    from service.cli.report import report_html

    path.write_text(report_html(outcome), encoding="utf-8")


def _check_paths(file: Path, output: Path | None, report: Path | None) -> None:
    """Refuse now what would otherwise fail, or destroy the data, after a long fit."""
    if not file.is_file():
        raise CommandError(f"{file} is not a file." if file.exists() else f"There is no file {file}.")
    if output and output.suffix.lower() not in RESULT_ENDINGS:
        raise CommandError(f"--output must end in one of {', '.join(RESULT_ENDINGS)}.")
    if output and report and output.resolve() == report.resolve():
        raise CommandError("--output and --report name the same file. Give each its own.")
    for path in filter(None, (output, report)):
        if path.exists() and path.samefile(file):
            raise CommandError(f"Saving to {path} would overwrite the data. Choose another name.")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise CommandError(f"Cannot write {path}. Name a file in a folder that exists and is writable.")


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
