"""Turn columns into numbers. All text columns are parsed as one, so a wide table costs no query a column."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.data.frames.cells import FLAGGED
from engine.data.frames.columns import Columns
from engine.data.frames.errors import ReadError, remedy
from engine.data.frames.reading import Reading
from engine.data.series import LARGEST_VALUE, Array, Indices, count_missing, listed
from engine.errors import InputError

# A whole number in groups of three, or in India's groups of two, for each decimal mark.
_GROUPED = {
    "point": r"^[-+]?[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?:[ '’]\d{3})+)(?:\.\d*)?$",
    "comma": r"^[-+]?[1-9]\d{0,2}(?:(?:\.\d{3})+|(?:[ '’]\d{3})+)(?:,\d*)?$",
}
_TWO_WAYS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_UNIT = re.compile(
    r"[-+−(]?([$€£¥])[-−( ]?[\d.,]+\)?|[-+−(]?[\d.,' ]*\d\)?\s?([$€£¥%]|°\w?|(?<=\s)[^\W\d][\w/²³]{0,7})"
)
_MOST_WORDS = 50  # any more are no marks of missing values
_MARKS = [remedy(f"read decimal {mark}s", decimal=mark) for mark in ("point", "comma")]
_TRUTH = {"true": "1", "false": "0"}


def to_numbers(
    columns: Columns, names: Sequence[str], reading: Reading, required: bool
) -> tuple[Array, list[str]]:
    """(rows, n) values and their names. Columns of labels are left out, unless they are `required`."""
    found = {name: columns.by_name[name] for name in names}
    others = [name for name in names if name in columns.not_floats]
    text = [name for name in others if not _is_numeric(found[name].dtype)]
    if text:
        strays = {}
        parsed, unread = _parse_columns(columns, text, reading)
        for name, values, words in zip(text, parsed, unread, strict=True):
            if not words.any():
                found[name] = pl.Series(name, values)
            elif not required and _is_label(found[name], values, words):
                del found[name]
            else:
                strays[name] = words
        if strays:
            raise _stray_words(columns, strays, {n: c for n, c in found.items() if n not in strays}, reading)
    if not found:
        return np.empty((columns.frame.height, 0)), []
    found |= {name: found[name].cast(pl.Float64) for name in others if name in found}
    return blank_codes(pl.DataFrame(list(found.values())).to_numpy(order="c"), reading), list(found)


def blank_codes(values: Array, reading: Reading) -> Array:
    """The values, with NaN for each number that `missing` names."""
    codes = []
    for word in reading.options.missing:
        with suppress(ValueError), np.errstate(over="ignore"):
            code = float(word.replace(",", ".").replace("−", "-"))
            codes.append(code)
            if np.isfinite(single := np.float32(code)):  # as a file of single precision holds it
                codes.append(float(single))
    if codes and (coded := np.isin(values, codes)).any():
        return np.where(coded, np.nan, values)
    return values


def missing_by_column(values: Array, names: Sequence[str], rows: Indices, reading: Reading) -> Indices:
    """(n,) missing cells, from the one scan that also refuses infinities."""
    try:
        return count_missing(values, np.array([len(values)]), names)
    except InputError:
        row, column = divmod(int((np.abs(values) > LARGEST_VALUE).argmax()), values.shape[1])
        raise ReadError(
            f"Row {rows[row]}, column {names[column]!r} holds {values[row, column]}. Values must be finite "
            f"and below {LARGEST_VALUE:.0e} in size.",
            remedy("take it as missing", missing=[*reading.options.missing, str(values[row, column])]),
        ) from None


def evident_mark(cells: pl.Series) -> str | None:
    """The decimal mark that most cells call for, of those that can be read in only one way."""
    cells = cells.filter(cells.str.contains("[.,]") & ~cells.str.contains(_TWO_WAYS)).head(10_000)
    point, comma = (_with_mark(cells, mark).count() for mark in ("point", "comma"))
    return None if point == comma == 0 else "point" if point >= comma else "comma"


def points_may_group(cells: pl.Series, owners: Indices, separator: str | None) -> bool:
    """Whether 1.234 may be a thousand. Nobody who prints fractions puts both 1.640 and 980 in one column."""
    if separator in ("comma", "semicolon"):
        return separator == "semicolon"
    return _padded_beside_bare(cells, owners)


def _padded_beside_bare(cells: pl.Series, owners: Indices) -> bool:
    padded, bare = (
        cells.str.contains(p).fill_null(False).to_numpy() for p in (r"[.,]\d\d0$", r"^-?[1-9]\d\d?\d?$")
    )
    return bool(np.isin(owners[bare], owners[padded]).any())


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.select(pl.when(column.is_not_null()).then(pl.lit(str(column.dtype)))).to_series()
    return column if column.dtype == pl.String else column.cast(pl.String)


def _is_numeric(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def _parse_columns(columns: Columns, names: list[str], reading: Reading) -> tuple[Array, NDArray[np.bool_]]:
    """(columns, rows) numbers, and where a cell is neither a number nor missing."""
    parts = [_without_unit(as_text(columns.by_name[name]), reading) for name in names]
    cells = pl.concat(parts, rechunk=True).str.strip_chars()
    if reading.options.flags:
        cells = cells.str.replace(FLAGGED, "${1}")
    numbers = cells.cast(pl.Float64, strict=False)
    odd = (numbers.is_null() & cells.is_not_null()).arg_true()
    cells = cells.scatter(odd, _respelled(cells.gather(odd), reading)) if len(odd) else cells
    mark = _decimal_mark(cells, columns, names, reading)
    if mark == "comma":
        numbers = _with_mark(cells, mark)
    elif len(odd):
        numbers = numbers.scatter(odd, _with_mark(cells.gather(odd), mark))
    unread = numbers.is_null() & cells.is_not_null()
    return numbers.to_numpy().reshape(len(names), -1), unread.to_numpy().reshape(len(names), -1)


def _respelled(cells: pl.Series, reading: Reading) -> pl.Series:
    """Null for the spellings of missing, and one spelling for signs and exponents."""
    cell = pl.first().str.to_lowercase()
    number = (
        cell.str.normalize("NFKC")
        .str.replace_all("[−–]", "-")
        .str.replace(r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", "-${1}${2}")
        .str.replace(r"^([-+]?\d*\.\d*)d([-+]?\d+)$", "${1}e${2}")
        .replace(_TRUTH)
    )
    distinct = cells.unique() if cells.head(1000).n_unique() < 100 else None
    query = pl.when(~cell.is_in(reading.missing_words)).then(number)
    if distinct is None:
        return cells.to_frame().select(query).to_series()
    return cells.replace_strict(
        distinct, distinct.to_frame().select(query).to_series(), return_dtype=pl.String
    )


def _with_mark(cells: pl.Series, mark: str) -> pl.Series:
    cell = pl.first()
    ungrouped = cell.str.replace_all("[, '’]" if mark == "point" else "[. '’]", "")
    plain = cell if mark == "point" else pl.when(~cell.str.contains(".", literal=True)).then(cell)
    text = pl.when(cell.str.contains(_GROUPED[mark])).then(ungrouped).otherwise(plain)
    if mark == "comma":
        text = text.str.replace(",", ".", literal=True)
    return cells.to_frame().select(text.cast(pl.Float64, strict=False)).to_series()


def _decimal_mark(cells: pl.Series, columns: Columns, names: list[str], reading: Reading) -> str:
    """One mark for the whole file. Cells that call for the other are then refused."""
    layout = reading.layout
    layout.decimal = reading.options.decimal or layout.decimal or evident_mark(cells)
    if layout.decimal or not (two_ways := cells.str.contains(_TWO_WAYS)).any():
        return layout.decimal or "point"
    for name in layout.time:  # seconds such as 0,25 are numbers of the same file
        if mark := evident_mark(as_text(columns.by_name[name].head(1000))):
            layout.decimal = mark
            return mark
    commas = two_ways & cells.str.contains(",", literal=True)
    owners = np.repeat(np.arange(len(names)), columns.frame.height)
    if not commas.any() and not points_may_group(cells, owners, layout.separator):
        return "point"
    index = int((commas if commas.any() else two_ways).arg_max() or 0)
    column, row = divmod(index, columns.frame.height)
    doubt = f"{columns.cell(names[column], row)}, where the mark may part thousands or decimals."
    grouped = layout.separator == "semicolon" and _padded_beside_bare(cells, owners)
    if layout.separator not in ("comma", "semicolon") or commas.sum() != two_ways.sum() or grouped:
        raise ReadError(doubt, *_MARKS)
    layout.decimal = "point" if layout.separator == "comma" else "comma"
    reading.warn(
        "decimal_mark",
        f"{doubt} The decimal mark was taken to be a {layout.decimal}, as is usual with {layout.separator}s "
        "between cells. If it is not, set `decimal`.",
        _MARKS[layout.decimal == "point"],
    )
    return layout.decimal


def _without_unit(column: pl.Series, reading: Reading) -> pl.Series:
    """The cells without their unit or currency, if they all have the same."""
    first = next((cell for cell in column.head(20) if cell and cell.lower() not in reading.missing_words), "")
    if not (match := _UNIT.fullmatch(first.strip())):
        return column
    unit = match[1] or match[2]
    bare = column.str.strip_chars()
    has_unit = bare.str.contains(unit, literal=True) if match[1] else bare.str.ends_with(unit)
    if not (has_unit | bare.str.to_lowercase().is_in(reading.missing_words)).all():
        return column
    numbers = column.str.replace(unit, "", literal=True)
    if unit in "$€£¥":  # Excel's accounting format shows zero as a dash
        numbers = numbers.str.replace(r"^\s*-\s*$", "0")
    return numbers.zip_with(has_unit.fill_null(False), column)


def _is_label(column: pl.Series, values: Array, words: NDArray[np.bool_]) -> bool:
    """Words only, or many different words among which a few happen to be numbers."""
    numbers = np.count_nonzero(~np.isnan(values))
    return not numbers or (10 * numbers < words.sum() and column.filter(words).n_unique() > 2)


def _stray_words(
    columns: Columns, strays: dict[str, NDArray[np.bool_]], sound: dict[str, pl.Series], reading: Reading
) -> ReadError:
    """One refusal for all the cells that are no numbers. `sound` are the columns that have none."""
    cells = pl.concat([as_text(columns.by_name[name]).filter(where) for name, where in strays.items()])
    words = cells.str.strip_chars().unique(maintain_order=True)
    name = next(iter(strays))
    index, word, remedies = int(strays[name].argmax()), words[0], []
    message = f"{columns.cell(name, index)}, which is not a number."
    if len(words) > 1:
        others = listed(words.str.head(30)[1:].to_list(), _MOST_WORDS)
        message += f" Other such cells hold {others}, in {listed(list(strays))}."
    if word == name:
        return ReadError(
            f"{message} Remove the repeated header. If it opens another series, add a column that names the series."
        )
    if "\n" in word:
        return ReadError(f"{message} A quotation mark in this row or above it is never closed.")
    if re.fullmatch(r"[-+]?[\d., ]*\d[.,]\d+", word):
        message, remedies = f"{message} Its decimal mark differs from that of the other cells.", [*_MARKS]
    elif words.str.contains(FLAGGED).any() and not reading.options.flags:
        remedies.append(remedy("drop the flags that follow numbers", flags=True))
    elif len(words) <= _MOST_WORDS:
        remedies.append(remedy("take such cells as missing", missing=[*reading.options.missing, *words]))
    if kept := [name for name, column in sound.items() if column.cast(pl.Float64).is_finite().any()]:
        label, moves = (
            f"leave out {listed(list(strays))}",
            np.diff(sound[kept[0]].cast(pl.Float64).to_numpy()),
        )
        if len(kept) > 1 and not reading.layout.time and len(moves) > 2 and np.ptp(moves) < 0.01 * moves[0]:
            remedies.append(remedy(f"{label}, with {kept[0]!r} as the time", time=kept[:1], columns=kept[1:]))
        remedies.append(remedy(label, columns=kept))
    return ReadError(message, *remedies)
