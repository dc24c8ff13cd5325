"""Flags made from the properties of a JSON schema, so that each option is written once."""

import argparse
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

Schema = Mapping[str, Any]


def add_flag(group: Any, name: str, schema: Schema, flag: str | None = None, required: bool = False) -> None:
    """Add `--name`, or `--flag`, to a parser or group. A flag that is not given leaves no attribute behind."""
    forms = _forms(schema)
    types = {form.get("type") for form in forms}
    how: dict[str, Any]
    if types == {"boolean"}:
        how = {"action": argparse.BooleanOptionalAction}
    elif types == {"array"} and forms[0].get("items", {}).get("type") == "integer":
        how = {"type": _numbers, "metavar": "N,N,…"}
    elif name == "key":  # nearly always one, so it is repeated for more, and the file may follow it
        how = {"action": "append", "metavar": "TEXT"}
    elif types == {"array"}:
        how = {"action": "extend", "nargs": "+", "metavar": "TEXT"}
    else:
        how = {"type": str if types <= {"string", None} else _value, "metavar": _placeholder(schema)}
    spelt, text = (
        "--" + (flag or name).removesuffix("_").replace("_", "-"),
        described(schema).replace("%", "%%"),
    )
    if "boolean" in types and len(types) > 1:  # true, false or a word: the plain switches work too
        how |= {"nargs": "?", "const": True}
        hidden = {"default": argparse.SUPPRESS, "help": argparse.SUPPRESS}
        group.add_argument("--no" + spelt[1:], dest=name, action="store_false", **hidden)
    group.add_argument(spelt, dest=name, default=argparse.SUPPRESS, help=text, required=required, **how)


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The values of those of these flags that were typed."""
    return {name: getattr(arguments, name) for name in names if hasattr(arguments, name)}


def described(schema: Schema) -> str:
    default = default_of(schema)
    return schema.get("description", "") + (default and f" Default: {default}.")


def default_of(schema: Schema) -> str:
    """The default as it would be typed, or "" where there is none."""
    default = schema.get("default")
    if default is None or default == []:
        return ""
    return default if isinstance(default, str) else json.dumps(default)


def explain(error: ValidationError) -> str:
    """What is wrong with each flag. The values are left out, since one may be a secret."""
    sentences = []
    for problem in error.errors():
        where = f"`{problem['loc'][0]}`: " if problem["loc"] else ""
        sentences.append(where + problem["msg"].removeprefix("Value error, ").rstrip(".") + ".")
    return " ".join(sentences)


def _forms(schema: Schema) -> list[Schema]:
    return [form for form in schema.get("anyOf", [schema]) if form.get("type") != "null"]


def _value(text: str) -> Any:
    """A number, numbers with commas between them, or JSON. Anything else is a word, such as `auto`."""
    for parse in int, float, _numbers, json.loads:
        try:
            return parse(text)
        except ValueError:
            continue
    return text


def _numbers(text: str) -> list[float]:
    parts = [part.strip() for part in text.split(",")]
    if any(re.match(r"0\d", part) for part in parts[1:]):
        raise ValueError("a decimal comma")  # 0,05 is no list of 0 and 5
    return [int(part) if part.isdigit() else float(part) for part in parts]


def _placeholder(schema: Schema) -> str:
    by_type = {"integer": "N", "number": "X", "array": "X,X,…", "boolean": "true|false", "object": "JSON"}
    words: list[str] = []
    for form in _forms(schema):
        words += form.get("enum") or [form.get("const") or by_type.get(form.get("type", ""), "TEXT")]
    return "|".join(dict.fromkeys(map(str, words)))
