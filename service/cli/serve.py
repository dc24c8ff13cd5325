"""`ldsfit serve`: one flag for each of the service's settings."""

import argparse
from typing import Any

from pydantic import ValidationError
from pydantic_settings import SettingsError

from service.cli import CommandError
from service.cli.flags import add_flag, explain, given
from service.errors import StartError
from service.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Each flag is also a variable: --data-dir is LDSFIT_DATA_DIR. Keys are LDSFIT_API_KEYS."
    for name, schema in _flags().items():
        add_flag(parser, name, schema)


def run(arguments: argparse.Namespace) -> None:
    try:
        settings = Settings(**given(arguments, _flags()))
    except ValidationError as error:
        raise CommandError(explain(error)) from None
    except SettingsError as error:
        raise CommandError(str(error)) from None

    from service.server import serve

    try:
        serve(settings)
    except StartError as error:
        raise CommandError(str(error)) from None


def _flags() -> dict[str, Any]:
    # Any user of a machine can read a command line, so keys come from the environment alone.
    properties = Settings.model_json_schema()["properties"]
    return {name: schema for name, schema in properties.items() if name != "api_keys"}
