"""`ldsfit serve`: one flag for each of the service's settings."""

import argparse
from typing import Any

from pydantic import ValidationError
from pydantic_settings import SettingsError

from service.cli import CommandError
from service.cli.flags import Schema, add_flag, explain, given
from service.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags = _flags()
    parser.epilog = (
        "Each flag is also a variable: --data-dir is LDSFIT_DATA_DIR. Secrets are variables only: "
        + ", ".join(f"LDSFIT_{name.upper()}" for name in Settings.model_fields if name not in flags)
        + "."
    )
    for name, schema in flags.items():
        add_flag(parser, name, schema)


def run(arguments: argparse.Namespace) -> None:
    settings = settings_from(arguments)

    from service.server import serve

    serve(settings)


def settings_from(arguments: argparse.Namespace) -> Settings:
    try:
        return Settings(**given(arguments, _flags()))
    except ValidationError as error:
        raise CommandError(explain(error)) from None
    except SettingsError as error:
        raise CommandError(str(error)) from None


def _flags() -> dict[str, Any]:
    # Any user of a machine can read a command line, so secrets come from the environment alone.
    properties = Settings.model_json_schema()["properties"]
    return {name: schema for name, schema in properties.items() if not _is_secret(schema)}


def _is_secret(schema: Schema) -> bool:
    return any(form.get("writeOnly") for form in schema.get("anyOf", [schema]))
