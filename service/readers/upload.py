"""Tell a file's format, and hand it to its reader."""

import bz2
import errno
import gzip
import io
import lzma
import re
import zipfile
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from engine import InputError
from engine.data.frames.columns import Columns, find_names
from engine.data.frames.errors import ReadError, TooLargeError, remedy
from engine.data.frames.options import ReadLimits, ReadOptions
from engine.data.frames.reading import Reading, Table
from engine.data.frames.suggestions import read_or_suggest
from engine.data.frames.suspects import with_suspicions
from engine.data.frames.table import from_columns
from engine.data.series import listed
from service.readers.delimited import read_delimited
from service.readers.json_text import is_json, read_json
from service.readers.text import open_text

# How each format's first bytes look, and its reader, which is imported when it is first needed.
_FORMATS = {
    "gzip": (rb"\x1f\x8b", ""),
    "bzip2": (rb"BZh\d1AY", ""),
    "xz": (rb"\xfd7zXZ", ""),
    "zip": (rb"PK\x03\x04", ""),
    "npy": (rb"\x93NUMPY", "numpy_files.read_npy"),
    "parquet": (rb"PAR1\x15", "columnar.read_columnar"),
    "arrow": (rb"ARROW1|\xff{4}", "columnar.read_columnar"),
    "xls": (rb"\xd0\xcf\x11\xe0", "workbook.read_workbook"),
    "mat": (rb"MATLAB \d\.\d M|.{124}(?:\0[\1\2]IM|\x01\0MI)", "matlab.read_mat"),
    "hdf5": (rb"\x89HDF", "hdf.read_hdf5"),
    "dta": (rb"<stata_dta>|[n-s][\1\2]\x01\0", "statistics.read_stata_or_spss"),
    "sav": (rb"\$FL[23]@", "statistics.read_stata_or_spss"),
    "rds": (rb"(?:RDX[23]\n)?X\n\0\0\0", "statistics.read_r"),
    "edf": (rb"0 {7}.{160}\d\d\.\d\d\.\w\w\d\d\.\d\d\.\d\d", "biosignals.read_edf"),
    "bdf": (rb"\xffBIOSEMI", "biosignals.read_edf"),
}
_READERS = {name: reader for name, (_, reader) in _FORMATS.items()} | {"npz": "numpy_files.read_npz"}
_READERS |= dict.fromkeys(("xlsx", "xlsb", "ods"), "workbook.read_workbook")
_WORKBOOKS = {"xl/workbook.xml": "xlsx", "xl/workbook.bin": "xlsb", "content.xml": "ods"}
_STREAMS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_UNREAD = {
    rb"\x28\xb5\x2f\xfd": "Zstandard",
    rb"%PDF-": "PDF",
    rb"\x80[\4\5]\x95": "a Python pickle",
    rb"CDF[\1\2\5]": "NetCDF 3",
}
_NO_DATA = re.compile(
    r"(^|/)(\.[^./]|__MACOSX|(readme|licen[cs]e)[^/]*$)|/$|\.(pdf|md|html?|png|docx?)$", re.IGNORECASE
)
_BLOCK_BYTES = 1 << 20


def read_upload(
    path: Path, options: ReadOptions, limits: ReadLimits, measured: tuple[str, ...] = ()
) -> Table:
    size = path.stat().st_size
    if size > limits.max_upload_bytes:
        raise TooLargeError(
            f"The file has {size:,} bytes, and the limit is {limits.max_upload_bytes:,} (`max_upload_bytes`)."
        )
    return read_or_suggest(partial(_attempt, path, limits, frozenset(measured)), options)


def _attempt(path: Path, limits: ReadLimits, measured: frozenset[str], options: ReadOptions) -> Table:
    reading = Reading(options, limits, measured=measured)
    try:
        return with_suspicions(_read_file(path, reading), options)
    except ReadError as error:
        if member := reading.layout.member:  # a key within the member follows the member's own
            for each in error.suggestions:
                each.options.update({"key": [member, *each.options["key"]]} if "key" in each.options else {})
        raise
    except InputError as error:
        raise ReadError(str(error)) from error
    except MemoryError as error:
        raise TooLargeError("The file needs more memory than there is. Upload a part of the data.") from error
    except BaseException as error:
        if not _is_damage(error):
            raise
        if isinstance(error, UnicodeError) and (encoding := reading.layout.encoding):
            raise ReadError(
                f"The file is not {encoding} text throughout. Set `encoding`, or save it as UTF-8."
            ) from error
        cause = (str(error).splitlines() or [type(error).__name__])[0].replace(str(path), "the file")[:200]
        raise ReadError(
            f"The file cannot be read as {reading.layout.format}. It may be damaged or cut short: {cause}"
        ) from error


def _is_damage(error: BaseException) -> bool:
    """Parsers report damage with errors of every type. An errno is the machine's fault, as a full disk is."""
    if isinstance(error, OSError):
        return error.errno in (None, errno.EINVAL)
    # Each Rust library has a panic class of its own, and none is an Exception.
    panic = type(error).__name__ == "PanicException"
    return panic or (isinstance(error, Exception) and not isinstance(error, ImportError))


def _read_file(path: Path, reading: Reading) -> Table:
    format = reading.layout.format = _find_format(path, reading)
    if format == "zip" or format in _STREAMS:
        return _read_packed(path, reading)
    if format in ("npy", "parquet", "arrow", "dta", "sav", "edf", "bdf"):
        reading.refuse_options("key", because="the file holds only one table or array")
    if format in _READERS:
        module, function = _READERS[format].split(".")
        found = getattr(import_module(f"service.readers.{module}"), function)(path, reading)
        return from_columns(found, reading) if isinstance(found, Columns) else found
    file = open_text(path, reading)
    if format in ("json", "jsonl") or (reading.options.format is None and is_json(file)):
        return read_json(file, reading)
    reading.refuse_options("key", because="the file holds only one table")
    return from_columns(read_delimited(file, reading), reading)


def _find_format(path: Path, reading: Reading) -> str:
    with path.open("rb") as file:
        head = file.read(256)
    if not head:
        raise ReadError("The file is empty. With curl, send it as `--data-binary @FILE`.")
    for signature, name in _UNREAD.items():
        if re.match(signature, head):
            raise ReadError(f"The file is {name}, which is not read. Save it as CSV, Parquet or NPY.")
    format = next((name for name, (start, _) in _FORMATS.items() if re.match(start, head, re.DOTALL)), None)
    if format == "zip":
        return _zip_format(path, reading)
    named_mat = b"\0" in head[:4] and (reading.options.name or "").lower().endswith(".mat")  # version 4
    return format or reading.options.format or ("mat" if named_mat else "csv")


def _zip_format(path: Path, reading: Reading) -> str:
    reading.layout.format = "zip"
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    names = {member.filename for member in members}
    format = next((format for part, format in _WORKBOOKS.items() if part in names), None)
    format = format or ("npz" if any(name.endswith(".npy") for name in names) else "zip")
    if format != "zip":
        reading.allow_unpacked(sum(member.file_size for member in members))
    return format


class _ShortReads(io.FileIO):
    """gzip reads far ahead, which would hide how little of a file its output has come from."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, 1 << 13))


def _read_packed(path: Path, reading: Reading) -> Table:
    """What is unpacked goes to a file of our naming, so a member's name is never a path."""
    layout, size = reading.layout, path.stat().st_size
    if layout.compression and (layout.compression != "zip" or layout.format == "zip"):
        raise ReadError("The file is compressed twice. Unpack it and upload it again.")
    layout.compression = layout.format
    with TemporaryDirectory(prefix="ldsfit-") as folder:
        unpacked = Path(folder) / "unpacked"
        with _ShortReads(path) as packed, unpacked.open("wb") as target:
            stream = _STREAMS.get(layout.format)
            with stream(packed) if stream else _member(zipfile.ZipFile(packed), reading) as source:
                while block := source.read(_BLOCK_BYTES):
                    reading.allow_unpacking(
                        target.tell() + len(block), packed.tell() / size if stream else 1, size
                    )
                    target.write(block)
        return _read_file(unpacked, reading)


def _member(archive: zipfile.ZipFile, reading: Reading) -> IO[bytes]:
    """The only data file, or the one that the first `key` names. Any further `key` is for that file."""
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    names = sorted((name for name in sizes if not _NO_DATA.search(name)), key=lambda name: -sizes[name])
    keys = reading.options.key
    if keys and (keys[0] in sizes or len(names) != 1):
        names, keys = find_names(keys[:1], list(sizes), "key"), keys[1:]
    if len(names) != 1:
        each = (remedy(f"read {name!r}", key=[name]) for name in names[:20])
        raise ReadError(
            f"The archive holds {listed(names, 20) or 'no data file'}, and `key` must choose one.", *each
        )
    if archive.getinfo(names[0]).flag_bits & 1:
        raise ReadError("The archive needs a password. Unpack it and upload the data file.")
    reading.allow_unpacked(sizes[names[0]])
    reading.layout.member, reading.options = names[0], reading.options.model_copy(update={"key": keys})
    return archive.open(names[0])
