"""XLSX, XLSB, ODS and XLS."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl
import xlrd

from engine.data.frames.columns import Columns, find_names
from engine.data.frames.errors import ReadError, remedy
from engine.data.frames.reading import Reading
from engine.data.series import Array, listed
from service.readers.extents import check_span, ods_extent, xlsb_extent, xlsx_extent
from service.readers.heading import SAMPLE_ROWS, find_heading, holds_table

# A number as the parser renders it, and one that it would not render so: 1,5 or 1.50 or 007.
_AS_RENDERED = r"^(?:-?(?:0|[1-9]\d{0,14})(?:\.\d*[1-9])?|true|false)$"
_AS_TYPED = r"\d,\d|^\W*\d[\d\s'’]*(?:\.\d*)?(?:[eE][-+]?\d+)?\W*$"
# The parser knows the errors of Excel 2007, and stops at a later one.
_NEW_ERROR = re.compile(
    rb"<v>#(?:SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON|EXTERNAL|TIMEOUT)!</v>"
)
_BLOCK_BYTES = 1 << 22


@dataclass(frozen=True)
class _Sheet:
    name: str
    visible: bool
    text: pl.DataFrame  # every cell, with numbers rounded
    numbers: Callable[[int], list[pl.Series]]  # from this row on, the cells that the sheet holds as numbers


def read_workbook(path: Path, reading: Reading) -> Columns:
    sheet = _choose_sheet(
        (_xls_sheets if reading.layout.format == "xls" else _zipped_sheets)(path, reading), reading
    )
    reading.layout.key = sheet.name
    heading = find_heading(_first_rows(sheet.text, reading), reading)
    merged = map(_merge, sheet.text[heading.start :], sheet.numbers(heading.start))
    frame = pl.DataFrame(dict(zip(heading.names, merged, strict=True)))
    return Columns(frame, np.arange(heading.start, sheet.text.height) + 1, heading.unnamed)


def _zipped_sheets(path: Path, reading: Reading) -> Iterator[_Sheet]:
    book = fastexcel.read_excel(_checked(path))
    load = partial(book.load_sheet, header_row=None, skip_rows=0)

    # Each load parses the sheet and gives its cells as one type. Text has a number's first 9 decimals only.
    def numbers(name: str, text: pl.DataFrame, start: int) -> list[pl.Series]:
        is_number = text.select(pl.all().str.contains(_AS_RENDERED).fill_null(False))
        others = pl.concat(
            [cells.filter(~plain) for cells, plain in zip(text[start:], is_number[start:], strict=True)]
        )
        if reading.options.decimal == "comma" or others.str.contains(_AS_TYPED).any():
            # Numbers were typed as text, so 1.234 may be a thousand. As a truth value, text is null.
            is_number = load(name, dtypes="boolean").to_polars().select(pl.all().is_not_null())
        floats = load(name, dtypes="float").to_polars()
        return [column.set(~plain, None)[start:] for column, plain in zip(floats, is_number, strict=True)]

    for name in _wanted(book.sheet_names, reading):
        sheet = load(name, dtypes="string")
        reading.allow_cells(sheet.height * sheet.width)
        text = sheet.to_polars()
        yield _Sheet(name, sheet.visible == "visible", text, partial(numbers, name, text))


def _xls_sheets(path: Path, reading: Reading) -> Iterator[_Sheet]:
    """By xlrd, since fastexcel takes all memory on some damaged files of this format."""
    book = xlrd.open_workbook(
        file_contents=path.read_bytes(), logfile=io.StringIO(), on_demand=True, ragged_rows=True
    )
    for name in _wanted(book.sheet_names(), reading):
        sheet = book.sheet_by_name(name)
        check_span(sheet.ncols, sheet.nrows, path.stat().st_size)
        reading.allow_cells(sheet.nrows * sheet.ncols)
        text: list[list[str | None]] = [[None] * sheet.nrows for _ in range(sheet.ncols)]
        numbers = np.full((sheet.ncols, sheet.nrows), np.nan)
        for i, row in enumerate(sheet.get_rows()):
            for j, cell in enumerate(row):
                text[j][i] = _xls_text(cell, book.datemode)
                if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_BOOLEAN):
                    numbers[j, i] = cell.value
        frame = pl.DataFrame([pl.Series(str(j), column, pl.String) for j, column in enumerate(text)])
        yield _Sheet(name, not sheet.visibility, frame, partial(_from_row, numbers))


def _from_row(numbers: Array, start: int) -> list[pl.Series]:
    return [pl.Series(column[start:], nan_to_null=True) for column in numbers]


def _xls_text(cell: xlrd.sheet.Cell, epoch: int) -> str | None:
    if cell.ctype == xlrd.XL_CELL_DATE:
        return str(xlrd.xldate_as_datetime(cell.value, epoch))
    if cell.ctype == xlrd.XL_CELL_NUMBER:
        return str(cell.value).removesuffix(".0")
    return None if cell.ctype == xlrd.XL_CELL_ERROR else str(cell.value) or None


def _wanted(names: list[str], reading: Reading) -> list[str]:
    return find_names(reading.options.key, names, "key") or names


def _choose_sheet(sheets: Iterator[_Sheet], reading: Reading) -> _Sheet:
    """The only sheet, or the only visible one that holds a table of numbers."""
    names, tables = [], []
    for sheet in sheets:
        names.append(sheet.name)
        if sheet.visible and holds_table(_first_rows(sheet.text, reading), reading):
            tables.append(sheet.name)
            chosen = sheet
    if len(names) == 1:
        return sheet
    if len(tables) != 1:
        each = (remedy(f"read {name!r}", key=[name]) for name in tables or names)
        raise ReadError(f"The workbook has the sheets {listed(names, 20)}, and `key` must choose one.", *each)
    return chosen


def _first_rows(text: pl.DataFrame, reading: Reading) -> list[list[str]]:
    return [
        [cell or "" for cell in row] for row in text.head((reading.options.skip or 0) + SAMPLE_ROWS).rows()
    ]


def _merge(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Numbers where every cell is one. Otherwise text, in which the numbers keep all their digits."""
    if numbers.count() == text.count():
        return numbers
    # 2.345 becomes 2345e-3, which means the same whichever decimal mark the cells of text use.
    digits = numbers.cast(pl.String)
    decimals = digits.str.extract(r"\.(\d+)$").str.len_bytes().cast(pl.String)
    unmarked = (digits.str.replace(".", "", literal=True) + "e-" + decimals).fill_null(digits)
    return unmarked.zip_with((numbers != numbers.round()).fill_null(False), text)


def _checked(path: Path) -> bytes:
    """The file as the parser can take it."""
    mended = set()
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                extents, overlap = [(0, 0)], b""
                if member.filename == "content.xml":
                    extents.append(ods_extent(file))
                elif (
                    re.fullmatch(r"xl/\w+sheets/[^/]+\.bin", member.filename)
                    and "Index" not in member.filename
                ):
                    extents.append(xlsb_extent(file.read()))
                while block := file.read(_BLOCK_BYTES):
                    block, overlap = overlap + block, block[-200:]
                    extents.append(xlsx_extent(block))
                    if b"!</v>" in block and _NEW_ERROR.search(block):
                        mended.add(member.filename)
            check_span(
                max(width for width, _ in extents), max(height for _, height in extents), member.file_size
            )
        if not mended:
            return path.read_bytes()
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
            for name in archive.namelist():
                content = archive.read(name)
                target.writestr(name, _NEW_ERROR.sub(b"<v>#N/A</v>", content) if name in mended else content)
    return copy.getvalue()
