"""Find the header and the first row of data among the first rows of a text file or a sheet."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

from engine.data.frames.cells import KEY_NAMES, Kind, is_comment, is_date_or_clock, kind_of, plain_name
from engine.data.frames.columns import name_columns
from engine.data.frames.errors import ReadError
from engine.data.frames.reading import Reading
from engine.data.frames.trim import skip_description

SAMPLE_ROWS = 200
_JUDGED_COLUMNS = 50
_JUDGED_ROWS = 30
_ROW_TITLES = ("transform", "factors", "unit", "units")  # of a row that describes the columns in numbers


@dataclass(frozen=True)
class Heading:
    names: list[str]
    unnamed: frozenset[str]
    start: int  # index of the first row of data


class _Sample:
    """The first rows, and what the later of them show about each column."""

    def __init__(self, rows: list[list[str]], reading: Reading) -> None:
        self.rows, self.missing = rows, reading.missing_words
        self.filled = [i for i, row in enumerate(rows) if any(map(str.strip, row)) and not is_comment(row)]
        self.body = self.filled[len(self.filled) // 2 :][-_JUDGED_ROWS:]
        columns = list(zip(*map(self.kinds, self.body), strict=True))
        self.used = [j for j, kinds in enumerate(columns) if set(kinds) != {Kind.EMPTY}]
        self.numeric = [j for j in self.used if columns[j].count(Kind.VALUE) >= columns[j].count(Kind.WORD)]

    def kinds(self, index: int) -> list[Kind]:
        cells = self.rows[index][:_JUDGED_COLUMNS]
        return [kind_of(cell, self.missing) for cell in cells] + [Kind.EMPTY] * (_JUDGED_COLUMNS - len(cells))

    def count(self, index: int, kind: Kind) -> int:
        kinds = self.kinds(index)
        return sum(kinds[j] is kind for j in self.numeric)

    def coverage(self, index: int) -> int:
        """How many columns the row could name. The first often has no name."""
        kinds = self.kinds(index)
        return sum(j == 0 or kinds[j] is not Kind.EMPTY for j in self.used)

    def dates(self, index: int) -> int:
        return sum(map(is_date_or_clock, self.rows[index][:_JUDGED_COLUMNS]))

    def spans(self, index: int) -> bool:
        """Whether the row fills too many columns to be a title."""
        return 2 * self.coverage(index) >= len(self.used) and self.coverage(index) >= min(2, len(self.used))

    def names_a_key(self, index: int) -> bool:
        below = {cell for i in self.body if i != index for cell in self.rows[i][:_JUDGED_COLUMNS]}
        return any(plain_name(c) in KEY_NAMES and c not in below for c in self.rows[index][:_JUDGED_COLUMNS])

    def is_data(self, index: int) -> bool:
        """Words do not stand where numbers belong, as they do in a header, units or `Rate: 100`."""
        if self.count(index, Kind.WORD) or not self.count(index, Kind.VALUE):
            return False
        return not self.rows[index][0].rstrip().endswith(":")


def find_heading(rows: list[list[str]], reading: Reading) -> Heading:
    skip = reading.options.skip or 0
    sample = _Sample([[] if index < skip else row for index, row in enumerate(rows)], reading)
    if not sample.filled:
        raise ReadError("The file holds no rows of data.")
    header = _header_row(sample, reading)
    if header is None:
        start, given = _first_row(sample, reading), []
        described = []
    else:
        described = _describing_rows(sample, header)
        start = next((i for i in sample.filled if i > max([header, *described])), len(rows))
        given = _header_cells(sample, header, described)
        reading.layout.header_row = header + 1
    if start == len(rows):
        raise ReadError("The file has a header and no rows of data below it.")
    if header is not None and reading.options.period:  # every row counts towards the cuts
        start = next(i for i in range(max([header, *described]) + 1, start + 1) if rows[i])
    _report_skipped(sample, header, described, start, reading)
    width = max(len(given), len(rows[start]))
    if header is None:
        reading.named = False
        return Heading([f"x{j + 1}" for j in range(width)], frozenset(), start)
    names, unnamed = name_columns(given + [""] * (width - len(given)), reading)
    for index in described:
        skip_description(index + 1, names, rows[index], reading)
    return Heading(names, unnamed, start)


def holds_table(rows: list[list[str]], reading: Reading) -> bool:
    sample = _Sample(rows, reading)
    return sum(map(sample.is_data, sample.filled[-_JUDGED_ROWS:])) >= 2


def _header_row(sample: _Sample, reading: Reading) -> int | None:
    options, first = reading.options, sample.filled[0]
    if options.header is False:
        return None
    if not sample.numeric or (options.skip is not None and options.header):
        return first
    data = _first_full_row(sample)
    above = [i for i in sample.filled if i < data]
    if options.skip is not None:
        above = above[:1]
    wide = [i for i in above if sample.spans(i) and sample.count(i, Kind.WORD)]
    if wide:
        # The widest row; then one with a familiar name; then the top row of the block nearest the data.
        block = list(accumulate(not any(row) for row in sample.rows))
        best = max(wide, key=lambda i: (sample.coverage(i), sample.names_a_key(i), block[i], -i))
        return best if options.header else _checked_header(sample, best)
    if options.header or sample.names_a_key(data) or _heads_an_index(sample, data):
        return data
    if _is_numbered_header(sample, data):
        return data
    if sample.dates(data) > 1 + max(map(sample.dates, sample.body[-3:])):
        return data  # time runs across the table
    commented = data - 1  # as numpy writes a header
    if commented >= 0 and is_comment(row := sample.rows[commented]):
        names = _uncommented(row, sample.rows[data])
        is_setting = any(name.endswith(":") for name in names)  # as Octave's `# columns: 2`
        return commented if len(names) == len(sample.rows[data]) and not is_setting else None
    return None


def _first_full_row(sample: _Sample) -> int:
    """The first row of data, passing over a title or a setting that happens to be a number."""
    for index in sample.filled:
        if sample.is_data(index) and not _precedes_header(sample, index):
            return index
    return sample.filled[min(1, len(sample.filled) - 1)]


def _precedes_header(sample: _Sample, index: int) -> bool:
    if sample.coverage(index) == len(sample.used) or sample.count(index, Kind.VALUE) > 1:
        return False
    if any(sample.count(i, Kind.WORD) >= len(sample.numeric) for i in sample.filled if i < index):
        return False
    following = [i for i in sample.filled if i > index][:_JUDGED_ROWS]
    return any(sample.count(i, Kind.WORD) >= max(2, len(sample.numeric)) for i in following)


def _checked_header(sample: _Sample, index: int) -> int:
    """Refuse a row that may as well be data with a stray word in it."""
    cells = zip(sample.rows[index], sample.kinds(index), strict=False)
    numbers = [cell.strip() for cell, kind in cells if kind is Kind.VALUE]
    labelled = sample.kinds(index)[0] is Kind.WORD and all(map(str.isdigit, numbers))
    if numbers and not (
        labelled or sample.names_a_key(index) or sample.count(index, Kind.WORD) > len(numbers)
    ):
        raise _unclear_header(index, "mixes words and numbers")
    return index


def _heads_an_index(sample: _Sample, index: int) -> bool:
    """Whether only the first cell is empty, above dates or row numbers. The names may be ids of sensors."""
    first, *others = sample.kinds(index)[: len(sample.rows[index])]
    below = [sample.rows[i][0].strip() for i in sample.filled if i > index][:_JUDGED_ROWS]
    if first is not Kind.EMPTY or set(others) != {Kind.VALUE} or len(below) < 5:
        return False
    counts = ([str(start + k) for k in range(len(below))] for start in (0, 1))
    return below in counts or all(map(is_date_or_clock, below))


def _is_numbered_header(sample: _Sample, index: int) -> bool:
    """Whether the row is 0, 1, 2, …, as pandas heads unnamed columns. Other rising counts are unclear."""
    cells = [cell.strip() for cell in sample.rows[index]]
    labelled = sample.kinds(index)[0] is not Kind.VALUE
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells[labelled:]):
        return False
    numbers = [int(cell) for cell in cells[labelled:]]
    below = [sample.rows[i][labelled:] for i in sample.body if i != index]
    fractions = any(row and not row[0].strip(" -").isdecimal() for row in below)
    firsts = [sample.rows[i][0].strip() for i in sample.body if i != index]
    indexed = cells[0] == "" and all(
        f.isdecimal() or kind_of(f) is Kind.WORD or is_date_or_clock(f) for f in firsts
    )
    if numbers == list(range(len(numbers))) and (indexed or (fractions and len(numbers) > 2)):
        return True
    years = 1800 < numbers[0] < 2100 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    rising = all(a < b for a, b in pairwise(numbers)) and (len(numbers) > 2 or numbers == [0, 1])
    if rising and (fractions or years):
        raise _unclear_header(index, "holds rising whole numbers")
    return False


def _unclear_header(index: int, reason: str) -> ReadError:
    return ReadError(
        f"Row {index + 1} {reason}, so it may be a header or data. Set `header` to true or false."
    )


def _first_row(sample: _Sample, reading: Reading) -> int:
    """Where a table with no header starts: below any rows that are only words."""
    if reading.options.skip is not None:
        return sample.filled[0]
    data = (i for i in sample.filled if sample.count(i, Kind.VALUE) or not sample.count(i, Kind.WORD))
    return next(
        (i for i in data if sample.kinds(i)[0] is not Kind.WORD or _is_wide(sample, i)), len(sample.rows)
    )


def _is_wide(sample: _Sample, index: int) -> bool:
    return sample.is_data(index) or 2 * sample.coverage(index) > len(sample.used)


def _describing_rows(sample: _Sample, header: int) -> list[int]:
    """The rows of units or codes that stand right under the header."""
    found: list[int] = []
    for index in [i for i in sample.filled if i > header][:3]:
        row, kinds = sample.rows[index], sample.kinds(index)
        title = row[0].strip().lower()
        numbers = [j for j in sample.numeric if kinds[j] is Kind.VALUE and (j == 0 or row[j].strip() != "1")]
        titled = 0 in sample.numeric and (title.endswith(":") or title in _ROW_TITLES)
        ruled = len(row) > 1 and set("".join(row)) <= set("-=:+ ")  # a rule, or dashes for "no unit"
        if not (titled or ruled or (sample.count(index, Kind.WORD) and not numbers)):
            break
        found.append(index)
    return found


def _header_cells(sample: _Sample, header: int, described: list[int]) -> list[str]:
    cells, data = sample.rows[header], sample.rows[sample.body[0]]
    if is_comment(cells):
        return _uncommented(cells, data)
    named = [cell for cell in cells if cell.strip()]
    if described and len(set(named)) < len(named):  # groups above, and their members below
        return [f"{group} {member}" for group, member in zip(cells, sample.rows[described[0]], strict=False)]
    body = [sample.rows[i] for i in sample.body if i > header]
    if body and all("".join(row[len(cells) :]).strip() for row in body):
        return _completed(cells, body, header)
    return cells


def _completed(cells: list[str], body: list[list[str]], header: int) -> list[str]:
    """A header that is shorter than its rows. Only two habits tell which column has no name."""
    firsts = [row[0].strip() for row in body]
    if all(len(row) == len(cells) + 1 for row in body):
        if all(is_date_or_clock(row[0]) and is_date_or_clock(row[1]) for row in body):
            return [cells[0], "clock", *cells[1:]]  # a space parts the date from its time of day
        counted = all(map(str.isdecimal, firsts)) and all(int(b) - int(a) == 1 for a, b in pairwise(firsts))
        if counted or all(kind_of(first) is Kind.WORD or is_date_or_clock(first) for first in firsts):
            return ["", *cells]  # R leaves out the cell above its row names
    raise ReadError(
        f"Row {header + 1} has {len(cells)} names, but the rows below have {len(body[0])} cells. A number "
        "may hold the separator without quotes. Mend the header, or set `separator` or `header=false`."
    )


def _uncommented(row: list[str], data: list[str]) -> list[str]:
    first = row[0].lstrip("#%/ ")
    return row[1:] if not first and len(row) > len(data) else [first, *row[1:]]


def _report_skipped(
    sample: _Sample, header: int | None, described: list[int], start: int, reading: Reading
) -> None:
    reading.skip_rows([i + 1 for i in range(start) if i != header and any(map(str.strip, sample.rows[i]))])
