"""Find the header and the first row of data among the first rows of a text file or a sheet.

The last rows show what a row of data is like. Each row above the first such is proposed as the header, and stands if
its names sit over the columns, one each. The rows between it and the data must then be explained: as units or
codes, or as further levels of the names. What can be read in two ways is refused.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile

from engine.data.frames.cells import (
    FLAGGED,
    KEY_NAMES,
    Kind,
    is_comment,
    is_date_or_clock,
    is_row_title,
    is_time_heading,
    kind_of,
    plain_name,
)
from engine.data.frames.columns import name_columns
from engine.data.frames.errors import ReadError, remedy
from engine.data.frames.reading import Reading
from engine.data.frames.trim import skip_description

SAMPLE_ROWS = 200
_JUDGED_COLUMNS = 50
_JUDGED_ROWS = 30
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/°%²³].*|[kMmµμunchd]?(?:[smgVAWJNKlLCF]|Pa|Hz|Wh|bar|mol|Nm|mHg|S)|min|h|"
    r"(?i:(?:kilo|milli|micro)?(?:second|volt|amp|ampere|watt|met(?:er|re)|gram|pascal|newton|lit(?:er|re))s?|"
    r"sec|deg.*|rad|[rb]pm|a\.?u\.?|lux|usd|eur|pp[mb]|psi|db|percent|celsius|kelvin|units?|counts?|avg|smp|float\d*|double|int\d*)"
)
# Instruments name these columns and then leave them out of the rows.
_OPTIONAL = ("", "comment", "comments", "note", "notes", "start", "increment")
_HEADER_OR_NOT = remedy("take it as the header", header=True), remedy("take it as data", header=False)


@dataclass(frozen=True)
class Heading:
    names: list[str]
    unnamed: frozenset[str]
    start: int  # index of the first row of data


class _Sample:
    """The first rows, and what the later of them show about each column."""

    def __init__(self, rows: list[list[str]], reading: Reading) -> None:
        self.rows, self.options, self.missing = rows, reading.options, reading.missing_words
        self._kinds: dict[int, list[Kind]] = {}
        self.filled = [i for i, row in enumerate(rows) if any(map(str.strip, row)) and not is_comment(row)]
        later = self.filled[len(self.filled) // 2 :][-_JUDGED_ROWS:]
        # A long preamble may reach into the later half, so the body opens with the usual pattern of words.
        shapes = {
            i: tuple(k is Kind.WORD for k in self.kinds(i)) for i in later if Kind.VALUE in self.kinds(i)
        }
        usual = Counter(reversed(shapes.values())).most_common(1)
        self.body = [i for i in later if not usual or i >= min(i for i in shapes if shapes[i] == usual[0][0])]
        columns = list(zip(*map(self.kinds, self.body), strict=True))
        self.used = [j for j, kinds in enumerate(columns) if set(kinds) != {Kind.EMPTY}]
        self.numeric = [j for j in self.used if columns[j].count(Kind.VALUE) >= columns[j].count(Kind.WORD)]
        self.full = [rows[i] for i in self.body if i in shapes] or [rows[i] for i in self.body]
        widths = Counter(map(len, self.full))
        self.typical = max(self.full, key=lambda row: (widths[len(row)], len(row)), default=[])

    def kinds(self, index: int) -> list[Kind]:
        if index not in self._kinds:
            cells = self.rows[index][:_JUDGED_COLUMNS]
            kinds = [kind_of(cell, self.missing) for cell in cells]
            if Kind.VALUE in kinds:  # beside numbers, `1.75 e` is no name
                flagged = (
                    kind is Kind.WORD and re.match(FLAGGED, c.strip())
                    for c, kind in zip(cells, kinds, strict=True)
                )
                kinds = [Kind.MISSING if flag else kind for flag, kind in zip(flagged, kinds, strict=True)]
            self._kinds[index] = kinds + [Kind.EMPTY] * (_JUDGED_COLUMNS - len(cells))
        return self._kinds[index]

    def cells(self, index: int, kind: Kind) -> list[str]:
        """The row's cells of this kind that stand over numbers."""
        kinds, row = self.kinds(index), self.rows[index]
        return [row[j].strip() for j in self.numeric if kinds[j] is kind]

    def below(self, index: int) -> list[int]:
        return [i for i in self.filled if i > index][:_JUDGED_ROWS]

    def coverage(self, index: int) -> int:
        """How many columns the row could name. The first often has no name."""
        return sum(j == 0 or self.kinds(index)[j] is not Kind.EMPTY for j in self.used)

    def names_a_key(self, index: int) -> bool:
        others = {cell for i in self.body if i != index for cell in self.rows[i][:_JUDGED_COLUMNS]}
        return any(plain_name(c) in KEY_NAMES and c not in others for c in self.rows[index][:_JUDGED_COLUMNS])

    def is_data(self, index: int) -> bool:
        """Words do not stand where numbers belong, as they do in a header, units or `Rate: 100`."""
        numbers = self.cells(index, Kind.VALUE) and not self.cells(index, Kind.WORD)
        return bool(numbers) and not self.rows[index][0].rstrip().endswith(":")

    def is_mixed(self, index: int) -> bool:
        return len(self.cells(index, Kind.VALUE)) >= len(self.cells(index, Kind.WORD))

    def is_units(self, index: int) -> bool:
        """Whether the row is titled as `Transform:` is, or half its words are units and no other names a key."""
        row = self.rows[index]
        words = [
            cell.strip() for cell, kind in zip(row, self.kinds(index), strict=False) if kind is Kind.WORD
        ]
        others = [word for word in words if not _UNIT.fullmatch(word)]
        titled = is_row_title(row[0]) and 0 in self.numeric
        return titled or (
            2 * len(others) <= len(words) and not KEY_NAMES.intersection(map(plain_name, others))
        )

    def is_index(self, after: int) -> bool:
        """Whether the first column counts the rows of data."""
        firsts = [self.rows[i][0].strip() for i in self.body if i > after]
        return all(map(str.isdecimal, firsts)) and all(int(b) - int(a) == 1 for a, b in pairwise(firsts))


def find_heading(rows: list[list[str]], reading: Reading) -> Heading:
    skip = reading.options.skip or 0
    sample = _Sample([[] if index < skip else row for index, row in enumerate(rows)], reading)
    if not sample.filled:
        raise ReadError("The file holds no rows of data.")
    if (header := _header_row(sample)) is None:
        start = _first_row(sample)
        reading.skip_rows([i + 1 for i in range(start) if any(map(str.strip, rows[i]))])
        reading.named = False
        return Heading([f"x{j + 1}" for j in range(len(rows[start]))], frozenset(), start)
    described = list(takewhile(lambda i: _describes(sample, i), sample.below(header)[:4]))
    last = max([header, *described])
    if not sample.below(last):
        raise ReadError("The file has a header and no rows of data below it.")
    # With `period`, every row counts towards the cuts.
    start = next(
        i for i in range(last + 1, len(rows)) if i in sample.filled or (reading.options.period and rows[i])
    )
    given, levels = _joined_names(sample, header, described)
    names, unnamed = name_columns(given + [""] * (len(rows[start]) - len(given)), reading)
    reading.layout.header_row = header + 1
    reading.skip_rows([i + 1 for i in range(start) if i not in levels and any(map(str.strip, rows[i]))])
    for index in described:
        if index not in levels:
            instead = remedy(f"take the names from row {index + 1}", skip=index, header=True)
            doubted = not sample.is_units(index) and sample.cells(index, Kind.WORD)
            skip_description(index + 1, names, rows[index], reading, *[instead] * bool(doubted))
    return Heading(names, unnamed, start)


def holds_table(rows: list[list[str]], reading: Reading) -> bool:
    sample = _Sample(rows, reading)
    return sum(map(sample.is_data, sample.filled[-_JUDGED_ROWS:])) >= 2


def _header_row(sample: _Sample) -> int | None:
    options, first = sample.options, sample.filled[0]
    if options.header is False:
        return None
    if not sample.numeric or (options.skip is not None and options.header):
        return first
    opening = (i for i in sample.filled if sample.is_data(i) and not _is_setting(sample, i))
    data = next(opening, sample.filled[min(1, len(sample.filled) - 1)])
    least = max(len(sample.used) / 2, min(2, len(sample.used)))  # a row with fewer cells is a title
    above = [i for i in sample.filled if i < data and (options.skip is None or i == first)]
    proposed = [i for i in above if sample.coverage(i) >= least and sample.cells(i, Kind.WORD)]
    standing = [i for i in proposed if _aligned(sample, i) is not None]
    whole = any(sample.coverage(i) == len(sample.used) for i in standing)
    if not whole and _heads_times(sample, data):
        return data
    if not standing and ((options.header and not proposed) or _numbers_name(sample, data)):
        return data
    if proposed:
        return _best(sample, standing or proposed)
    commented = data > 0 and is_comment(row := sample.rows[data - 1])  # as numpy writes a header
    setting = commented and any(cell.rstrip().endswith(":") for cell in row)  # as Octave's `# columns: 2`
    return data - 1 if commented and not setting and _aligned(sample, data - 1) else None


def _is_setting(sample: _Sample, index: int) -> bool:
    """Whether names follow a row that is unlike the data: a lone number, or a title in an empty column."""
    lone = sample.coverage(index) < len(sample.used) and len(sample.cells(index, Kind.VALUE)) == 1
    titled = 0 not in sample.used and sample.kinds(index)[0] is Kind.WORD
    if not titled and not (lone and len(sample.numeric) > 1):
        return False
    named = [i for i in sample.filled if len(sample.cells(i, Kind.WORD)) >= len(sample.numeric)]
    return any(i in sample.below(index) for i in (named if titled else named[:1]))


def _best(sample: _Sample, rows: list[int]) -> int:
    """Of the widest rows that are no units: one with a familiar name, or the top one of the last block."""
    first = sample.rows[rows[-1]][0].strip()
    if 0 not in sample.numeric and any(map(str.isalpha, first)) and not _UNIT.fullmatch(first):
        # The labels have a name, so a shorter row is no header that leaves it out.
        rows = [i for i in rows if len(sample.rows[i]) >= len(sample.rows[rows[-1]])]
    aligned = {i: (_aligned(sample, i) or sample.rows[i]) + [""] * _JUDGED_COLUMNS for i in rows}
    width = {i: sum(j == 0 or bool(aligned[i][j].strip()) for j in sample.used) for i in rows}
    rows = [i for i in rows if width.get(i - 1, 0) < width[i] or not sample.is_units(i)]
    # A row such as `Rate, 100` is a setting, if names follow.
    rows = [i for i in rows if i == rows[-1] or sample.names_a_key(i) or not sample.is_mixed(i)]
    settings = {i for i in range(rows[-1]) if i not in rows and sample.cells(i, Kind.VALUE)}
    block = list(accumulate(not any(row) or i in settings for i, row in enumerate(sample.rows)))
    best = max(rows, key=lambda i: (width[i], sample.names_a_key(i), block[i], -i))
    if sample.options.header or sample.names_a_key(best):
        return best
    numbers = sample.cells(best, Kind.VALUE)
    labelled = sample.kinds(best)[0] is Kind.WORD and all(n.isdigit() or is_date_or_clock(n) for n in numbers)
    if sample.is_mixed(best) and not labelled:
        raise ReadError(
            f"Row {best + 1} mixes words and numbers, so it may be a header or data.", *_HEADER_OR_NOT
        )
    # A title or a setting has one or two cells, so above so few columns it looks like a header.
    rivals = [i for i in rows if i >= best and width[i] == width[best] <= 2]
    if len(rivals) > 1:
        raise ReadError(
            f"Rows {best + 1} and {rivals[-1] + 1} may each be the header.",
            *(remedy(f"take the names from row {i + 1}", skip=i, header=True) for i in reversed(rivals)),
        )
    return best


def _aligned(sample: _Sample, index: int) -> list[str] | None:
    """The row's names with one over each column, if that leaves no doubt which is whose."""
    names, data = [cell.strip() for cell in sample.rows[index]], sample.typical
    if is_comment(names):
        first = names[0].lstrip("#%/ ")
        names = (
            [first, *names[1:]]
            if first or (len(names) == len(data) and sample.is_index(index))
            else names[1:]
        )
        return names if len(names) == len(data) else None
    if len(names) > len(data):
        chosen = sample.options.columns and set(sample.options.columns) <= set(names[: len(data)])
        return (
            names[: len(data)] if chosen or all(n.lower() in _OPTIONAL for n in names[len(data) :]) else None
        )
    if not all("".join(row[len(names) :]).strip() for row in sample.full):
        return names
    if len(set(map(len, sample.full))) > 1:
        return None
    dated = [
        all(is_date_or_clock(row[j]) for row in sample.full) for j in range(min(len(data), _JUDGED_COLUMNS))
    ]
    parted = [j for j in range(1, len(dated)) if dated[j - 1] and dated[j] and ":" in data[j]]  # by a space
    if len(names) + len(parted) + 1 == len(data):  # R leaves out the cell above its row names
        if not (sample.is_index(index) or dated[0] or 0 not in sample.numeric):
            return None
        names.insert(0, "")
    for j in parted:
        names.insert(j, "clock")
    return names if len(names) == len(data) else None


def _heads_times(sample: _Sample, index: int) -> bool:
    """Whether the row is years or dates, each once and with a label, above rows that are not."""
    times = [
        sum(map(is_time_heading, sample.cells(i, Kind.VALUE))) for i in (index, *sample.below(index)[:3])
    ]
    values = sample.cells(index, Kind.VALUE)
    labelled = Kind.WORD in sample.kinds(index) or sample.kinds(index)[0] is Kind.EMPTY
    only_times = len(set(values)) == len(values) == times[0] > 1 + max(times[1:], default=_JUDGED_COLUMNS)
    return only_times and (labelled or is_date_or_clock(values[-1]))


def _numbers_name(sample: _Sample, index: int) -> bool:
    """Whether a row of numbers is the header: times, ids above an index, or pandas' 0, 1, 2, …"""
    if sample.names_a_key(index):
        return True
    cells, below = (
        [cell.strip() for cell in sample.rows[index]],
        [sample.rows[i] for i in sample.below(index)],
    )
    firsts = [row[0].strip() for row in below]
    if not cells[0] and set(sample.kinds(index)[1 : len(cells)]) == {Kind.VALUE} and len(below) >= 5:
        counts = ([str(start + k) for k in range(len(below))] for start in (0, 1))
        if firsts in counts or all(map(is_date_or_clock, firsts)):
            return True
    labelled = sample.kinds(index)[0] is not Kind.VALUE
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells[labelled:]):
        return False
    numbers = [int(cell) for cell in cells[labelled:]]
    fractions = any(row[labelled:] and not row[labelled].strip(" -").isdecimal() for row in below)
    indexed = not cells[0] and all(
        f.isdecimal() or kind_of(f) is Kind.WORD or is_date_or_clock(f) for f in firsts
    )
    if numbers == list(range(len(numbers))) and (indexed or (fractions and len(numbers) > 2)):
        return True
    years = all(map(is_time_heading, cells[labelled:])) and {b - a for a, b in pairwise(numbers)} in (
        {1},
        {-1},
    )
    rising = all(a < b for a, b in pairwise(numbers)) and (len(numbers) > 2 or numbers == [0, 1])
    if (rising and fractions) or (years and len(numbers) > 2):
        raise ReadError(
            f"Row {index + 1} holds whole numbers in order, so it may be a header or data.", *_HEADER_OR_NOT
        )
    return False


def _first_row(sample: _Sample) -> int:
    """Where a table with no header starts: below any titles, and any rows that are only words."""
    for i in sample.filled:
        worded = sample.cells(i, Kind.WORD) and not sample.cells(i, Kind.VALUE)
        title = (
            sample.kinds(i)[0] is Kind.WORD
            and not sample.is_data(i)
            and 2 * sample.coverage(i) <= len(sample.used)
        )
        if sample.options.skip is not None or not (worded or title):
            return i
    raise ReadError("The file has a header and no rows of data below it.")


def _describes(sample: _Sample, index: int) -> bool:
    """Whether a row under the header holds units, codes or more names."""
    row, kinds = sample.rows[index], sample.kinds(index)
    numbers = [j for j in sample.numeric if kinds[j] is Kind.VALUE and (j == 0 or row[j].strip() != "1")]
    ruled = len(row) > 1 and set("".join(row)) <= set("-=:+ ")  # a rule, or dashes for "no unit"
    titled = 0 in sample.numeric and is_row_title(row[0])
    return titled or ruled or (bool(sample.cells(index, Kind.WORD)) and not numbers)


def _carried(left: str, cell: str) -> str:
    return cell or left


def _joined_names(sample: _Sample, header: int, described: list[int]) -> tuple[list[str], list[int]]:
    """The names and the rows that gave them. While they repeat, the rows around the header are further levels."""
    if (names := _aligned(sample, header)) is None:
        row, data = sample.rows[header], sample.typical
        raise ReadError(
            f"Row {header + 1} has {len(row)} names, but the rows below have {len(data)} cells. A name or a number "
            "may hold the separator without quotes.",
            *[remedy("use the first names", columns=[n.strip() for n in row[: len(data)]])]
            * (len(row) > len(data)),
            remedy("do without names", header=False),
        )
    levels = {header: names}
    for index in [*described, header - 1]:
        joined = [name for name in zip(*levels.values(), strict=True) if any(name)]
        row = [cell.strip() for cell in sample.rows[index]] if index in sample.filled else []
        if len(set(joined)) < len(joined) and len(row) == len(names) and sum(map(bool, row)) > 1:
            # A merged cell gives its text to the first of its columns only.
            levels[index] = list(accumulate(row, _carried)) if index < header else row
    if len(levels) == 1:
        return names, [header]
    rows = [levels[index] for index in sorted(levels)]
    telling = [row for row in rows if len(set(row[1:])) > 1 or len(names) < 3] or rows
    names = [" ".join(filter(None, parts)) for parts in zip(*telling, strict=True)]
    # The first column has the names of the levels, or its own name in one of them.
    own = [row[0] for row in rows] + [sample.rows[i][0] for i in described]
    if rows[0][0] != rows[0][1] and (sample.is_index(header) or is_date_or_clock(sample.typical[0])):
        names[0] = ""
    names[0] = next((name for name in own if plain_name(name) in KEY_NAMES), names[0])
    return names, list(levels)
