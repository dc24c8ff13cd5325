"""How far a sheet's values reach. The parser fills the rectangle around them, so one far cell could take all memory."""

import re
from typing import IO
from xml.parsers import expat

from engine.data.frames.errors import TooLargeError

# Cells with a value that stand past column Z, or past row 999.
_FAR_COLUMN = re.compile(rb' r="([A-Z]{2,7})\d+"[^>/]*>')
_FAR_ROW = re.compile(rb' r="[A-Z]+(\d{4,12})"[^>/]*>')
_RECORD = re.compile(rb"([\x80-\xff]?[\0-\x7f])([\x80-\xff]{0,3}[\0-\x7f])")  # its type and its length
_SMALL_SHEET = 1 << 22  # cells


def check_span(width: int, height: int, size: int) -> None:
    if width * height > max(_SMALL_SHEET, size):
        raise TooLargeError(
            f"A sheet spans {width:,} columns and {height:,} rows, nearly all empty or repeated. Clear its stray cells."
        )


def xlsx_extent(block: bytes) -> tuple[int, int]:
    columns = (
        sum((c - 64) * 26**k for k, c in enumerate(name[::-1])) for name in set(_FAR_COLUMN.findall(block))
    )
    return max(columns, default=26), max(map(int, set(_FAR_ROW.findall(block))), default=999)


def xlsb_extent(sheet: bytes) -> tuple[int, int]:
    """Record 0 opens a row, and 2 to 11 are cells with a value. Each begins with its place."""
    width = height = row = at = 0
    while record := _RECORD.match(sheet, at):
        start, kind = record.end(), record[1][0]
        place, at = int.from_bytes(sheet[start : start + 4], "little") + 1, start
        at += sum((byte & 127) << 7 * k for k, byte in enumerate(record[2]))
        if kind == 0:
            row = place
        elif 2 <= kind <= 11:
            width, height = max(width, place), max(height, row)
    return width, height


def ods_extent(content: IO[bytes]) -> tuple[int, int]:
    """A row or a cell may stand for any number of copies of itself."""
    width = height = row = column = 0

    def opened(name: str, attributes: dict[str, str]) -> None:
        nonlocal width, height, row, column
        if name == "table:table":
            row = 0
        elif name == "table:table-row":
            row, column = row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif name.endswith("table-cell"):
            column += int(attributes.get("table:number-columns-repeated", 1))
            if any(attribute.startswith("office:") for attribute in attributes):
                width, height = max(width, column), max(height, row)

    parser = expat.ParserCreate()
    parser.StartElementHandler = opened
    parser.ParseFile(content)
    return width, height
