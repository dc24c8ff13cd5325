"""`ldsfit options`: the table of methods as the page docs/options.md."""

import argparse
from dataclasses import dataclass, field

from engine import METHODS
from service.cli.flags import Schema, default_of

INTRODUCTION = """\
# Fit options

An option has the same name in a request to `POST /v1/fits`, on the web page and in Python, where `lambda` is
spelt `lambda_`. On the command line, `max_iterations` is `--max-iterations`. Options in bold are the main ones.
A result's `options` gives every value that was used, with each `auto` replaced by what was chosen.

This page is the output of `ldsfit options`.
"""


@dataclass
class Option:
    """One meaning of an option's name, and the methods that share it."""

    name: str
    schema: Schema
    methods: list[str] = field(default_factory=list)


def all_options() -> list[Option]:
    """Every option but `method`, the main ones first. A name recurs where methods describe it differently."""
    found: dict[tuple[str, str], Option] = {}
    for method, row in METHODS.items():
        for name, schema in row.options.model_json_schema()["properties"].items():
            if name != "method":
                found.setdefault((name, str(schema)), Option(name, schema)).methods.append(method)
    return sorted(found.values(), key=lambda option: not option.schema.get("x-main"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> None:
    print(markdown(), end="")


def markdown() -> str:
    lines = [INTRODUCTION, "| `method` | Model |", "|---|---|"]
    lines += [f"| `{name}` | {method.title} |" for name, method in METHODS.items()]
    groups: dict[tuple[str, ...], list[Option]] = {}
    for option in all_options():
        groups.setdefault(tuple(option.methods), []).append(option)
    order = list(METHODS)
    for methods in sorted(groups, key=lambda names: (order.index(names[0]), -len(names))):
        title = "Every method" if len(methods) == len(order) else ", ".join(f"`{name}`" for name in methods)
        lines += ["", f"## {title}", "", "| Option | Default | Meaning |", "|---|---|---|"]
        lines += map(_row, groups[methods])
    return "\n".join(lines) + "\n"


def _row(option: Option) -> str:
    name = f"**`{option.name}`**" if option.schema.get("x-main") else f"`{option.name}`"
    default = default_of(option.schema)
    meaning = option.schema["description"].replace("|", "\\|")
    return f"| {name} | {default and f'`{default}`'} | {meaning} |"
