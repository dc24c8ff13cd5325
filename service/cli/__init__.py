"""The `ldsfit` command. A subcommand's module is imported only when it is asked for, so help is quick."""

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import zip_longest
from typing import Any, NoReturn

from service.usage.terminal import one_line

# Each has a module of its name, with `add_arguments(parser)` and `run(arguments)`. `analysis` serves the rest.
COMMANDS = {
    "fit": "Fit a model to a file, here or on a server.",
    "serve": "Run the REST service and its web page.",
    "check": "Verify a server's stored data.",
    "options": "Print every method's options, as Markdown.",
}
_SWITCH_VALUE = re.compile(r"true|false|auto|[\d, ]+|\[.*\]|\{.*\}", re.DOTALL)
_MORE = "Every analysis and study of a fit, such as `forecast`, is a command too. `ldsfit help` lists them."


class CommandError(Exception):
    """A failure that the user can act on. It is shown as one line, with no traceback."""


class _Parser(argparse.ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A switch may take a value, as in `--refine auto`, but never takes the file's name for one."""
        switches = {flag for action in self._actions if action.nargs == "?" for flag in action.option_strings}
        words = [
            f"{word}=true" if word in switches and not _SWITCH_VALUE.fullmatch(following) else word
            for word, following in zip_longest(args, args[1:], fillvalue="")
        ]
        return super().parse_known_args(words, namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ldsfit: {message} (see `{self.prog} --help`)\n")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every encoding has λ, or a column's name
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = _parser(words[0] if words else None).parse_args(["--help"] if words == ["help"] else words)
    try:
        import_module(f"{__name__}.{arguments.command if arguments.command in COMMANDS else 'analysis'}").run(
            arguments
        )
    except CommandError as error:
        print("ldsfit:", one_line(str(error)), file=sys.stderr)
        return 1
    except BrokenPipeError:  # a reader such as `head` has left; Python would try to flush to it again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    return 0


def _parser(wanted: str | None) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ldsfit",
        description="Fit linear dynamical systems to time series.",
        epilog=None if wanted == "help" else _MORE,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if name == wanted:
            import_module(f"{__name__}.{name}").add_arguments(command)
    if wanted and wanted not in COMMANDS and not wanted.startswith("-"):  # their tables are slow to load
        from service.cli import analysis

        for name, purpose in analysis.purposes().items():
            command = commands.add_parser(
                name, help=purpose.replace("%", "%%"), description=purpose, allow_abbrev=False
            )
            if name == wanted:
                analysis.add_arguments(command, name)
    return parser
