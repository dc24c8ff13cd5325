"""Made-up values in the layouts of real exports. `cases/expected.json` has the right reading of each."""

import json
from pathlib import Path

import numpy as np
import pytest

from service.readers import ReadError

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())


def is_right(series, case):
    first, expected = series.values[: series.lengths[0]], np.array(case["first_variable"], dtype=float)
    if "also_right" in case:  # the year and the month have no names, so they are variables too
        return not series.named and first[:, 2].tolist() == expected.tolist()
    return (
        len(series.lengths) == case["series"]
        and case["variables"] in (len(series.variables), list(series.variables))
        and len(first) == len(expected)
        and np.allclose(first[:, 0], expected, rtol=0, atol=0.01, equal_nan=True)
    )


@pytest.mark.parametrize("name", EXPECTED)
def test_a_case_is_read_rightly_or_a_suggestion_reads_it_so(parse, name):
    case, content = EXPECTED[name], (CASES / name).read_bytes()
    options = {key: [value] if key == "missing" else value for key, value in case["options"].items()}
    try:
        tables = [parse(content, **options)]
    except ReadError as error:
        assert case["may_ask"], error
        tables = [parse(content, **each.options) for each in error.suggestions]
    table = next((table for table in tables if is_right(table.series, case)), None)
    assert table
    assert is_right(parse(content, **table.layout.options).series, case)
