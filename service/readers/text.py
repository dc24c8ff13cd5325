"""Open a text file, and tell from its first lines how its cells are parted."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import TextIO

import chardet

from engine.data.frames.cells import Kind, is_comment, is_date_or_clock, kind_of
from engine.data.frames.errors import ReadError, TooLargeError, remedy
from engine.data.frames.reading import Reading
from service.readers.heading import SAMPLE_ROWS

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}  # the likeliest first
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_BLOCK_BYTES = 1 << 18
_DETECTED_BYTES = 1 << 21
_LONGEST_LINE = 1 << 25
_SAMPLE_CHARACTERS = 1 << 19


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    def open(self) -> TextIO:
        return self.path.open(encoding=self.encoding, newline="")

    def lines(self) -> Iterator[str]:
        with self.open() as file:
            for line in iter(partial(file.readline, _LONGEST_LINE), ""):
                if len(line) == _LONGEST_LINE:
                    raise TooLargeError(f"A line is longer than the limit of {_LONGEST_LINE:,} characters.")
                yield line


def open_text(path: Path, reading: Reading) -> TextFile:
    encoding = reading.options.encoding
    if encoding is None:
        sample = _telling_bytes(path)
        encoding = chardet.detect(sample, max_bytes=len(sample), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ReadError(
            "The file is neither text nor a known format, such as CSV, JSON, Parquet, XLSX, NPY, MAT or HDF5. "
            "Text that is not UTF-8, UTF-16 or Windows-1252 needs `encoding`.",
            remedy("read it as a MAT file of version 4", format="mat"),
        )
    reading.layout.encoding = encoding.lower().replace("ascii", "utf-8")
    return TextFile(path, reading.layout.encoding)


def _telling_bytes(path: Path) -> bytes:
    """ASCII fits nearly every encoding, so the sample starts at the first block that holds anything else."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, _BLOCK_BYTES), b"")
        if telling := next(dropwhile(bytes.isascii, blocks), None):
            return telling + file.read(_DETECTED_BYTES)
        file.seek(0)
        return file.read(_BLOCK_BYTES)


def first_lines(file: TextFile, skip: int) -> list[str]:
    """Enough lines to judge by, however long they are and however many comments come first."""
    lines: list[str] = []
    counted = characters = 0
    for line in file.lines():
        lines.append(line)
        if len(lines) > skip:
            counted += bool(line.strip()) and not line.startswith(("#", "%"))
            characters += len(line)
        long_enough = characters > _SAMPLE_CHARACTERS * (1 if counted >= 8 else 64)
        if counted == SAMPLE_ROWS or long_enough or len(lines) > skip + 100 * SAMPLE_ROWS:
            break
    return lines


def split(lines: Iterable[str], separator: str) -> "csv._reader":  # type: ignore[name-defined]
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_separator(lines: list[str], reading: Reading) -> str:
    """The separator that leaves the most text in cells that are numbers or dates."""
    if name := reading.options.separator or ("tab" if reading.options.format == "tsv" else None):
        return SEPARATORS[name]
    if lines and (declared := re.fullmatch(r'"?sep=([\t;|, ])"?[\r\n]*', lines[0])):
        return declared[1]
    filled = [line[:500] for line in lines[reading.options.skip :] if line.strip() and not is_comment([line])]
    body = filled[len(filled) // 2 :][-20:]
    scores: dict[str, int] = {}
    for separator in SEPARATORS.values():
        rows = [next(split([line], separator)) for line in body]
        if separator == " " and scores and 2 * sum(map(_hides_cells, rows)) > len(rows):
            continue  # the space only stands inside a time stamp of an unfamiliar kind
        if separator == " " and "\t" in scores and not any(map(_parts_numbers, body)):
            continue  # the space only stands before a flag or in a label
        if 2 * sum(len(row) > 1 for row in rows) > len(rows):
            values = (cell for row in rows for cell in row if kind_of(cell) is Kind.VALUE)
            scores[separator] = sum(len(cell.strip(" \t,")) for cell in values)
    best = max(scores, key=scores.__getitem__, default=",")
    return ";" if best in ", " and _is_one_column(filled, best) else best


def _hides_cells(row: list[str]) -> bool:
    """Whether a word is numbers with a separator between, such as 05h30,1.5,2."""
    words = (re.split("[,;|]", cell) for cell in row if kind_of(cell) is Kind.WORD)
    return any(Kind.VALUE in map(kind_of, parts[1:]) for parts in words)


def _parts_numbers(line: str) -> bool:
    """Whether a space stands between two numbers, in a cell between tabs."""
    words = (cell.split() for cell in line.split("\t") if kind_of(cell) is Kind.WORD)
    return any([*map(kind_of, parts)].count(Kind.VALUE) > 1 for parts in words)


def _is_one_column(lines: list[str], separator: str) -> bool:
    """Cells such as 1,5 or 1 500 only look like two, if a lone name heads them or one is like 1,05."""
    numbers = list(dropwhile(lambda line: kind_of(line.replace('"', "")) is Kind.WORD, lines))
    if not numbers or any(kind_of(line) is Kind.WORD or is_date_or_clock(line) for line in numbers):
        return False
    if len(numbers) < len(lines):
        return separator not in lines[-len(numbers) - 1].strip()
    return separator == "," and any(re.fullmatch(r"\s*(-0,|-?\d+,0)\d+\s*", line) for line in numbers)
