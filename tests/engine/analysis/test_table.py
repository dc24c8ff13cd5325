"""Each row of the table says what its function takes and gives."""

import inspect
import subprocess
import sys
from typing import get_type_hints

import pytest

import engine


@pytest.mark.parametrize("name", engine.ANALYSES)
def test_a_row_agrees_with_its_function(name):
    row = engine.ANALYSES[name]
    assert getattr(engine, name) is row.function
    assert get_type_hints(inspect.unwrap(row.function))["return"] is row.reply
    parameters = inspect.signature(row.function).parameters
    positional = [each.name for each in parameters.values() if each.kind is not each.KEYWORD_ONLY]
    assert positional == (["fit", "x", "u"] if row.on_data else ["fit"])
    defaults = {
        name: each.default
        for name, each in parameters.items()
        if name not in (*positional, "memory_limit", row.fitted_as, row.takes_options and "options")
    }
    fields = row.arguments.model_fields
    assert defaults == {
        name: inspect.Parameter.empty if field.is_required() else field.default
        for name, field in fields.items()
    }
    assert "memory_limit" in parameters and all(field.description for field in fields.values())


def test_a_row_alone_makes_a_function_of_the_engine(monkeypatch):
    monkeypatch.setitem(engine.ANALYSES, "added", engine.ANALYSES["couplings"])
    assert engine.added is engine.couplings
    assert not hasattr(engine, "absent")


def test_the_table_loads_no_heavy_library():
    check = "import sys, engine; engine.ANALYSES; sys.exit(bool({'numba', 'polars'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
