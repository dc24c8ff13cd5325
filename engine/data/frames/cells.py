"""What a cell or a column's name looks like. This only guides the reading, and parses nothing."""

import re
import unicodedata
from enum import Enum, auto

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "+nan", "<na>", "nat", "null", "none", "nil", "missing", "\\n"}
    | {"-", "--", "---", "–", "—", ".", "..", "...", "?", ":"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#num!", "#null!", "#ref!", "#name?", "#spill!", "#calc!"}
)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

SERIES_NAMES = frozenset(
    {"series", "trial", "unique", "id", "subject", "participant", "replicate", "run", "episode", "trajectory"}
)
TIME_NAMES = ("datetime", "timestamp", "date", "ds", "time", "timestep", "timepoint", "datum", "zeit")
# These also name measurements, such as a stock index or a step input, so their values must bear them out.
LIKELY_TIME_NAMES = (
    *("step", "index", "t", "frame", "sample", "tick", "period", "epoch", "ms", "sec", "second", "seconds"),
    *("minute", "minutes", "hour", "hours", "day", "days", "week", "month", "quarter", "year"),
    *("x-axis", "xvalue"),  # as oscilloscopes and LabVIEW call it
)
LIKELY_ID_NAMES = frozenset({"session", "patient", "experiment", "batch", "unit", "station", "site", "group"})
KEY_NAMES = SERIES_NAMES | {*TIME_NAMES, *LIKELY_TIME_NAMES, "variable", "value"}

_MONTH = f"(?:{'|'.join(MONTHS)})[a-z]*\\.?"
_CLOCK = r"\d{1,3}(?::\d\d(?::\d\d)?|\.\d\d\.\d\d)(?:[.,]\d+|:\d{3})?(?: ?[ap]\.? ?m\.?)?"
_DATE = (
    r"\d{1,4}(?P<mark>[-/.])\d{1,2}(?P=mark)\d{1,4}|\d{4}(?:[-/m]|[- ]?[qw])\d\d?|(?:\d\d?/|q\d[- ])\d{4}"
    rf"|(?:[a-z]+,? )?(?:\d{{1,4}}[a-z.]{{0,2}}[-/ ]?)?{_MONTH}[-/ ]?\d[-\d/, a-z]{{0,10}}"
    rf"|\d{{4}}[- ]?{_MONTH}"
)
FLAGGED = (
    r"^([-+]?[\d.,]*\d|:) ?(?:[a-zA-Z]{1,3}|\*+|\([a-zA-Z]\))$"  # as statistics offices mark an estimate
)
_ZONE = r"(?: ?[a-z]{1,4})?(?: ?[-+]\d\d:?(?:\d\d)?)?"
_CLOCK_ZONE = r"(?:z| ?(?:[a-z]{1,3}t|utc|me[sz]z?|msk)| ?[-+]\d\d:\d\d(?<=:\d\d:\d\d[-+]\d\d:\d\d))?"
_OTHER_STAMPS = (
    r"(?:19|20)\d{6}(?:[t_-]\d{6}z?|[t_:]\d{4})|\d{4}-\d\d-\d\d(?:t\d\d|[ t_-]\d\d-\d\d-\d\d)"
    rf"|[a-z]{{3}} {_MONTH} +\d\d? {_CLOCK}{_ZONE} \d{{4}}"
)
_WHEN = re.compile(
    rf"(?:{_DATE})(?:(?:[ t_,:]+| - ){_CLOCK}{_ZONE})?|{_CLOCK}{_CLOCK_ZONE}|{_OTHER_STAMPS}", re.IGNORECASE
)
_NUMBER = re.compile(
    r"[-+−($€£¥ ]{0,3}(?:\d{1,3}(?:[,.'’ ]\d{3})+(?:[.,]\d+)?|\d+(?:[.,]\d*)?|[.,]\d+|inf(?:inity)?)"
    r"(?:[ed][-+−]?\d+)?[-)$€£¥% ]{0,3}|[$€£¥] *-|- *[$€£¥]",
    re.IGNORECASE,
)
_SUFFIX = re.compile(r"\s*[(\[].*|[ _./](?:id|no|number|s|ms|sec|seconds|min|utc|local)$")


class Kind(Enum):
    EMPTY = auto()
    MISSING = auto()
    VALUE = auto()  # a number, a date or a time of day
    WORD = auto()


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).lstrip("\ufeff").strip()


def kind_of(cell: str, missing: frozenset[str] = MISSING) -> Kind:
    text = unicodedata.normalize("NFKC", cell[:100]).strip().lower()
    if not text:
        return Kind.EMPTY
    if text in missing:
        return Kind.MISSING
    return Kind.VALUE if _NUMBER.fullmatch(text) or _WHEN.fullmatch(text) else Kind.WORD


def is_date_or_clock(cell: str) -> bool:
    text = unicodedata.normalize("NFKC", cell[:100]).strip()
    return bool(_WHEN.fullmatch(text)) and not _NUMBER.fullmatch(text)


def is_time_heading(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*(18|19|20)\d\d\s*", cell)) or is_date_or_clock(cell)


def is_comment(row: list[str]) -> bool:
    """A row that opens with a comment mark, unless that is a cell such as #N/A or a label such as #1."""
    if not row or not (first := row[0].lstrip()).startswith(("#", "%", "//")):
        return False
    return kind_of(first) is Kind.WORD and not (first[1:].isdigit() and len(row) > 1)


def is_row_title(cell: str) -> bool:
    """Whether the cell opens a row that describes the columns, even in numbers, as `Transform:` does."""
    title = cell.strip().lower()
    return (title.endswith(":") and len(title) > 1) or title in ("transform", "factors", "unit", "units")


def plain_name(name: str) -> str:
    """A name without its case, spaces or unit: `Time (s)` is `time`, and `Subject_ID` is `subject`."""
    return _SUFFIX.sub("", name[:100].strip().lower()).replace("_", "").replace(" ", "")
