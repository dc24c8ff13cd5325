"""XLSX and XLS."""

import re
import zipfile
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from engine.series import listed
from service.readers.columns import Columns, find_names
from service.readers.errors import ReadError, TooLargeError
from service.readers.heading import SAMPLE_ROWS, find_heading, holds_table
from service.readers.reading import Reading

# Cells with a value that stand past column Z, or past row 999.
_FAR_COLUMN = re.compile(rb' r="([A-Z]{2,7})\d+"[^>/]*>')
_FAR_ROW = re.compile(rb' r="[A-Z]+(\d{4,12})"[^>/]*>')
_BLOCK_BYTES = 1 << 22
_SMALL_SHEET = 1 << 25  # cells


def read_workbook(path: Path, reading: Reading) -> Columns:
    if reading.layout.format == "xlsx":
        _check_extent(path, reading)
    book = fastexcel.read_excel(path.read_bytes())
    name, text = _choose_sheet(book, reading)
    reading.layout.key = name
    heading = find_heading(_first_rows(text, reading), reading)
    # As text, numbers are rounded to nine decimals, so they are read a second time as numbers.
    numbers = _load(book, name, "float").to_polars()
    merged = [_merge(*pair) for pair in zip(text[heading.start :], numbers[heading.start :], strict=True)]
    frame = pl.DataFrame(dict(zip(heading.names, merged, strict=True)))
    return Columns(frame, np.arange(heading.start, text.height) + 1, heading.unnamed)


def _load(book: fastexcel.ExcelReader, name: str, dtype: "fastexcel.DType") -> fastexcel.ExcelSheet:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _choose_sheet(book: fastexcel.ExcelReader, reading: Reading) -> tuple[str, pl.DataFrame]:
    """The sheet that `key` names, or the only visible one that holds a table of numbers."""
    key = reading.options.key
    names = book.sheet_names if key is None else find_names([key], book.sheet_names, "key")
    tables = {}
    for name in names:
        sheet = _load(book, name, "string")
        reading.allow_cells(sheet.height * sheet.width)
        text = sheet.to_polars()
        if len(names) == 1 or (
            sheet.visible == "visible" and holds_table(_first_rows(text, reading), reading)
        ):
            tables[name] = text
        if len(tables) > 1:
            break
    if len(tables) != 1:
        raise ReadError(f"The workbook has the sheets {listed(names, 20)}. Choose one with `key`.")
    return tables.popitem()


def _first_rows(text: pl.DataFrame, reading: Reading) -> list[list[str]]:
    return [
        [cell or "" for cell in row] for row in text.head((reading.options.skip or 0) + SAMPLE_ROWS).rows()
    ]


def _merge(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Numbers where every cell is one. Otherwise text, in which the numbers keep all their digits."""
    is_number = numbers.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
    if is_number.sum() == text.count() and not (numbers.abs() > 2**53).any():
        return numbers
    is_fraction = is_number & ((numbers != numbers.round()) | (numbers.abs() < 1)).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_fraction, text)


def _check_extent(path: Path, reading: Reading) -> None:
    """The parser fills the rectangle around a sheet's cells, so one far cell could take all memory."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            width, height = 26, 999
            with archive.open(member) as file:
                overlap = b""
                while block := file.read(_BLOCK_BYTES):
                    block, overlap = overlap + block, block[-200:]
                    width = max([width, *map(_column_number, set(_FAR_COLUMN.findall(block)))])
                    height = max([height, *map(int, set(_FAR_ROW.findall(block)))])
            if width * height > max(_SMALL_SHEET, member.file_size):
                raise TooLargeError(
                    f"A sheet spans {width:,} columns and {height:,} rows, nearly all empty. Clear its stray cells."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
