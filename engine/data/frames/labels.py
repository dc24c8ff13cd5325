"""Number the labels of series and variables, in an order that does not depend on the order of the rows."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from engine.data.frames.cells import Kind, is_date_or_clock, kind_of
from engine.data.frames.columns import Columns
from engine.data.frames.dates import parse_dates
from engine.data.frames.errors import ReadError
from engine.data.frames.numbers import as_text
from engine.data.frames.reading import Reading
from engine.data.series import Indices
from engine.data.spacing import distinct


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


def constant_columns(
    columns: Columns, series: Labels, keys: list[str], others: list[str]
) -> dict[str, tuple[str, ...]]:
    """Each series' value in the `keys`, and in those of the `others` that never change within a series."""
    frame, firsts = columns.frame, np.empty(len(series.names), dtype=np.int64)
    firsts[series.codes[::-1]] = np.arange(frame.height)[::-1]
    if not keys:  # one record, so no number can tell series apart
        others = [name for name in others if name in columns.not_floats]
    # A few rows of the longest series rule out nearly every column of a wide table at once.
    longest = np.flatnonzero(series.codes == np.bincount(series.codes).argmax())
    sample = frame[longest[np.linspace(0, len(longest) - 1, 8).astype(np.int64)]] if others else frame.clear()
    cells = zip(frame.columns, zip(*sample.rows(), strict=True), strict=False)
    steady = {name for name, values in cells if values.count(values[0]) == len(values)}
    found = {key: tuple(series.names) for key in keys} if len(keys) == 1 else {}
    for name in [*(key for key in keys if key not in found), *(name for name in others if name in steady)]:
        column = columns.by_name[name]
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            continue
        each = column.gather(firsts)
        labels = _tidy(as_text(each).fill_null(""))
        # A number that is the same everywhere is a dead channel, and tells no series apart.
        telling = labels.n_unique() > 1 or (labels[0] and kind_of(labels[0]) is Kind.WORD)
        if name in keys or (telling and each.gather(series.codes).eq_missing(column).all()):
            found[name] = tuple(labels)
    return found


def _tidy(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.normalize("NFKC").str.replace(r"^(-?\d+)\.0$", "${1}")


def _read_column(columns: Columns, name: str, reading: Reading) -> Labels:
    runs = columns.by_name[name].rle().struct.unnest()  # labels mostly stand in long runs
    lengths = runs["len"].to_numpy()
    spellings, places = _places(as_text(runs["value"]).fill_null(""))
    names, merged = _places(_tidy(spellings))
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
            axis = parse_dates(columns, "label", reading)
            times, ranks = distinct(axis.stamps)
            if len(times) == len(names):
                return pl.Series(axis.take(np.argsort(ranks)).spelt()), ranks
    numbers = names.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.lower()) for name in names]
        numbers = pl.Series(padded)
    order = pl.DataFrame({"key": numbers, "name": names}).select(pl.arg_sort_by("key", "name")).to_series()
    return names.gather(order), np.argsort(order.to_numpy())
