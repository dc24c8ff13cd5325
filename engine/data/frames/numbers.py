"""Turn columns into numbers. All text columns are parsed as one, so a wide table costs no query a column."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.data.frames.columns import Columns
from engine.data.frames.errors import ReadError
from engine.data.frames.reading import Reading
from engine.data.series import LARGEST_VALUE, Array, Indices, count_missing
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
_LONGEST_PREAMBLE = 30
_TRUTH = {"true": "1", "false": "0"}


def to_numbers(
    columns: Columns, names: Sequence[str], reading: Reading, required: bool
) -> tuple[Array, list[str]]:
    """(rows, n) values and their names. Columns of labels are left out, unless they are `required`."""
    found = {name: columns.by_name[name] for name in names}
    others = [name for name in names if name in columns.not_floats]
    text = [name for name in others if not _is_numeric(found[name].dtype)]
    if text:
        parsed, unread = _parse_columns(columns, text, reading)
        for name, values, words in zip(text, parsed, unread, strict=True):
            if not words.any():
                found[name] = pl.Series(name, values)
            elif not required and _is_label(found[name], values, words):
                del found[name]
            else:
                raise _stray_word(columns, name, int(words.argmax()))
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


def missing_by_column(values: Array, names: Sequence[str], rows: Indices) -> Indices:
    """(n,) missing cells, from the one scan that also refuses infinities."""
    try:
        return count_missing(values, np.array([len(values)]), names)
    except InputError:
        row, column = divmod(int((np.abs(values) > LARGEST_VALUE).argmax()), values.shape[1])
        raise ReadError(
            f"Row {rows[row]}, column {names[column]!r} holds {values[row, column]}. Values must be finite "
            f"and below {LARGEST_VALUE:.0e} in size. Mend the cell, or add `missing={values[row, column]}`."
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
        raise ReadError(f"{doubt} Set `decimal` to `point` or `comma`.")
    layout.decimal = "point" if layout.separator == "comma" else "comma"
    reading.warn(
        "decimal_mark",
        f"{doubt} The decimal mark was taken to be a {layout.decimal}, as is usual with {layout.separator}s "
        "between cells. If it is not, set `decimal`.",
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


def _stray_word(columns: Columns, name: str, index: int) -> ReadError:
    word = str(columns.by_name[name][index]).strip()[:60]
    advice = f"Mend the cell, add `missing={word}` if it marks a missing value, or choose other `columns`."
    if word == name:
        advice = "Remove the repeated header. If it opens another series, add a column that names the series."
    elif "\n" in word:
        advice = "A quotation mark in this row or above it is never closed."
    elif re.fullmatch(r"[-+]?[\d., ]*\d[.,]\d+", word):
        advice = "Its decimal mark differs from that of the other cells. Mend the cell, or set `decimal`."
    elif index < _LONGEST_PREAMBLE and columns.rows[0] > 1:
        advice += " If the header is in this row or further down, set `skip`."
    return ReadError(f"{columns.cell(name, index)}, which is not a number. {advice}")
