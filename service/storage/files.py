"""The files of a dataset and of a result. These handles hold only local paths, so any process can load them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import engine
from engine.data.time import TimeAxis
from service.results import Tree, members, narrow, to_json, to_tree
from service.storage.bundle import read_bundle, write_bundle
from service.storage.records import model_of, restored, with_private

_ABOUT = ("lengths", "variables", "axis", "labels", "named", "transforms")


@dataclass(frozen=True)
class DatasetFiles:
    values: Path  # a C-ordered float64 .npy, whose last axes make up the rows
    about: Path  # a bundle of the lengths, the names, the stamps, the labels and the true model

    def save(
        self, series: engine.Series, truth: "engine.Model | None" = None, verbatim: bool = False
    ) -> None:
        """`verbatim`: the file of values is already in place."""
        if not verbatim:
            self.values.unlink(missing_ok=True)  # `series` may be a map of the file that is replaced
            write_npy(series.values, self.values)
        about = {name: getattr(series, name) for name in _ABOUT}
        write_bundle(self.about, to_tree({**about, "truth": truth}))

    def load(self) -> engine.Series:
        """The values are memory-mapped."""
        about = read_bundle(self.about, *_ABOUT)
        shape = int(about["lengths"].sum()), len(about["variables"])
        values = np.load(self.values, mmap_mode="r").reshape(shape)
        return engine.Series(
            values,
            about["lengths"],
            about["variables"],
            axis=restored(TimeAxis, about.get("axis"), copy=False),
            labels={name: tuple(each) for name, each in about.get("labels", {}).items()},
            named=about.get("named", True),
            transforms=about.get("transforms", {}),
        )

    def truth(self) -> "engine.Model | None":
        about = read_bundle(self.about, "truth")
        return about["truth"] and model_of(about["truth"], about["version"])


@dataclass(frozen=True)
class ResultFile:
    """A bundle of the fit, and of each field's JSON: serving a result then only copies bytes."""

    path: Path

    def save(self, fit: "engine.Fit[Any]") -> None:
        texts: list[bytes] = []
        spans: dict[str, Tree] = {}
        end = 0
        for part, record in members(fit).items():
            spans[part] = {}
            for name, value in members(record).items():
                texts.append(to_json(value))
                spans[part][name] = [end, end := end + len(texts[-1])]
        private = to_tree({name: getattr(fit.model, name) for name in fit.model.PRIVATE})
        write_bundle(self.path, {"fit": to_tree(fit), "private": private, "json": texts, "spans": spans})

    def tree(self) -> dict[str, Tree]:
        return read_bundle(self.path, "fit")["fit"]

    def model(self) -> "engine.Model":
        stored = read_bundle(self.path, "fit", "private")
        model = model_of(stored["fit"]["model"], stored["version"])
        return with_private(model, stored.get("private", {}))

    def json(self, wanted: Sequence[str] = ()) -> list[bytes | memoryview]:
        """Pieces that add up to the JSON of the wanted fields."""
        stored = read_bundle(self.path, "json", "spans")
        text = stored["json"].data
        pieces: list[bytes | memoryview] = []
        for part, spans in narrow(stored["spans"], wanted).items():
            opening = f'{"}," if pieces else "{"}"{part}":{{'
            for name, (start, end) in spans.items():
                pieces += [f'{opening}"{name}":'.encode(), text[start:end]]
                opening = ","
        return [*pieces, b"}}"]


def write_npy(array: np.ndarray, path: Path) -> None:
    # `np.save` reports a full disk without its error number.
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)
