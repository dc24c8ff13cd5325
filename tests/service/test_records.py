"""Any record survives storage and export, with no code of its own."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace

import numpy as np
import orjson
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

import engine
from engine.data.series import Array
from service.results import to_tree, write_mat, write_npz
from service.storage.bundle import read_bundle, write_bundle
from service.storage.files import DatasetFiles, ResultFile
from service.storage.records import restored
from tests.service.calls import walk


@dataclass(frozen=True)
class Part:
    from_: str
    weights: Array | None = None
    bound: float = np.inf


@dataclass(frozen=True)
class Other:
    steps: tuple[int, ...]


@dataclass(frozen=True)
class Whole:
    parts: tuple[Part | None, ...]
    either: Part | Other
    pair: tuple[str, Array]
    ragged: tuple[tuple[int, ...], ...]
    by_column: Mapping[str, Part]
    by_step: dict[int, str]
    noise: Array | sparse.dia_array
    listed: list[float]
    added_later: int = 3


WHOLE = Whole(
    parts=(None, Part("a", np.arange(3), np.nan), Part("b", np.zeros((2, 0)))),
    either=Other((1, 2)),
    pair=("é", np.array([True, False])),
    ragged=((1,), (), (2, 3)),
    by_column={"$array": Part("x"), "diagonal": Part("y"), "°C (in)": Part("z", np.ones(2))},
    by_step={4: "log"},
    noise=sparse.diags_array([1.0, 2.0]),
    listed=[1.5, -np.inf],
)


def assert_same(found, expected):
    if sparse.issparse(expected):
        assert_same(found.diagonal(), expected.diagonal())
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    elif isinstance(expected, tuple | list | dict) or is_dataclass(expected):
        assert type(found) is type(expected)
        for one, other in zip(pieces(found), pieces(expected), strict=True):
            assert_same(one, other)
    else:
        np.testing.assert_equal(found, expected)


def pieces(value):
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    return value.items() if isinstance(value, dict) else value


def test_nested_records_come_back_as_they_were(tmp_path):
    write_bundle(tmp_path / "bundle", {"record": to_tree(WHOLE)})
    tree = read_bundle(tmp_path / "bundle")["record"]
    del tree["added_later"]
    assert_same(restored(Whole, tree), WHOLE)


def test_nested_records_are_exported():
    write_npz({"record": WHOLE}, npz := io.BytesIO())
    write_mat({"record": WHOLE}, mat := io.BytesIO())
    arrays = np.load(io.BytesIO(npz.getvalue()))
    assert arrays["record.by_column.°C (in).weights"].tolist() == [1, 1]
    assert orjson.loads(arrays["record.ragged"].item()) == [[1], [], [2, 3]]
    record = scipy.io.loadmat(io.BytesIO(mat.getvalue()), simplify_cells=True)["record"]
    assert [item["name"] for item in record["by_column"]] == list(WHOLE.by_column)
    assert record["either"]["steps"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "options", [{"method": "st-lds"}, {"method": "em", "states": 1}, {"method": "n4sid", "states": 1}]
)
def test_a_dated_dataset_and_its_model_come_back_as_they_were(tmp_path, options):
    hours = pd.date_range("2024-03-30", periods=120, freq="h", tz="Europe/Berlin")
    series = engine.as_series(pd.DataFrame(walk(shape=(120, 3)), hours, list("abc")).assign(site="north"))
    files, result = DatasetFiles(tmp_path / "values", tmp_path / "about"), ResultFile(tmp_path / "result")
    files.save(series)
    assert_same(files.load(), replace(series, notices=()))
    result.save(fit := engine.fit(files.load(), **options))
    assert_same(result.model(), fit.model)
    assert result.model().timeline.time(120) == "2024-04-04T01:00:00+02:00"
