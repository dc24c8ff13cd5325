"""Number the labels of series and variables, in an order that does not depend on the order of the rows."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from engine.data.series import Indices
from engine.data.spacing import distinct, show
from service.readers.cells import is_date_or_clock
from service.readers.columns import Columns
from service.readers.dates import parse_dates
from service.readers.errors import ReadError
from service.readers.numbers import as_text
from service.readers.reading import Reading


@dataclass(frozen=True)
class Labels:
    codes: Indices  # (rows,) each row's place in `names`
    names: pl.Series

    def ignoring_case(self) -> "Labels | None":
        """The labels with `a`, `A` and `a.` as one, if there are any such."""
        folded = self.names.str.to_lowercase().str.strip_chars_end(".")
        if folded.n_unique() == len(folded):
            return None
        _, first, places = np.unique(_places(folded)[1], return_index=True, return_inverse=True)
        return Labels(places[self.codes], self.names.gather(first))


def read_labels(columns: Columns, names: list[str], reading: Reading) -> Labels:
    """The distinct combinations of these columns. With no column, every row has the same label."""
    if not names:
        return Labels(np.zeros(columns.frame.height, dtype=np.int64), pl.Series([""]))
    labels = _read_column(columns, names[0], reading)
    for name in names[1:]:
        inner = _read_column(columns, name, reading)
        pairs, codes = distinct(labels.codes * len(inner.names) + inner.codes)
        left, right = np.divmod(pairs, len(inner.names))
        labels = Labels(codes, labels.names.gather(left) + ", " + inner.names.gather(right))
    return labels


def _read_column(columns: Columns, name: str, reading: Reading) -> Labels:
    runs = columns.by_name[name].rle().struct.unnest()  # labels mostly stand in long runs
    lengths = runs["len"].to_numpy()
    spellings, places = _places(as_text(runs["value"]).fill_null(""))
    tidy = spellings.str.strip_chars().str.normalize("NFKC").str.replace(r"^(-?\d+)\.0$", "${1}")
    names, merged = _places(tidy)
    places = merged[places]
    if (blank := (names == "").to_numpy()).any():
        row = int(lengths[: blank[places].argmax()].sum())
        raise ReadError(f"{columns.cell(name, row)}, so the row belongs nowhere. Give every row its label.")
    names, ranks = _in_order(names, reading)
    return Labels(np.repeat(ranks[places], lengths), names)


def _places(text: pl.Series) -> tuple[pl.Series, Indices]:
    spellings = text.unique(maintain_order=True)
    return spellings, text.cast(pl.Enum(spellings)).to_physical().to_numpy().astype(np.int64)


def _in_order(names: pl.Series, reading: Reading) -> tuple[pl.Series, Indices]:
    """Sorted as dates, as numbers, or as text in which s2 comes before s10; and each name's new place."""
    if is_date_or_clock(names[0]):
        with suppress(ReadError):  # labels need not be dates, and their order changes no model
            columns = Columns(names.to_frame("label"), np.arange(len(names)))
            times, ranks = distinct(parse_dates(columns, "label", reading))
            if len(times) == len(names):
                return pl.Series(show(times)), ranks
    numbers = names.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.lower()) for name in names]
        numbers = pl.Series(padded)
    order = pl.DataFrame({"key": numbers, "name": names}).select(pl.arg_sort_by("key", "name")).to_series()
    return names.gather(order), np.argsort(order.to_numpy())
