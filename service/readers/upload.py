"""Tell a file's format, and hand it to its reader."""

import errno
import gzip
import io
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from engine import InputError
from engine.data.frames.errors import ReadError, TooLargeError
from engine.data.frames.options import ReadLimits, ReadOptions
from engine.data.frames.reading import Reading, Table
from engine.data.frames.suspects import with_suspicions
from engine.data.frames.table import from_columns
from service.readers.columnar import read_arrow, read_parquet
from service.readers.delimited import read_delimited
from service.readers.json_text import is_json, read_json
from service.readers.matlab import read_mat
from service.readers.numpy_files import read_npy, read_npz
from service.readers.text import open_text
from service.readers.workbook import read_workbook

_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "zip",
    b"\x93NUMPY": "npy",
    b"PAR1\x15": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"\xd0\xcf\x11\xe0": "xls",
}
_UNREAD = {
    b"\x89HDF": "HDF5",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"\xfd7zXZ": "xz",
    b"BZh91AY": "bzip2",
    b"%PDF-": "PDF",
    b"\x80\x04\x95": "a Python pickle",
    b"\x80\x05\x95": "a Python pickle",
}
_ARRAY_READERS = {"npy": read_npy, "npz": read_npz, "mat": read_mat}
_TABLE_READERS = {"parquet": read_parquet, "arrow": read_arrow, "xlsx": read_workbook, "xls": read_workbook}
_BLOCK_BYTES = 1 << 20


def read_upload(
    path: Path, options: ReadOptions, limits: ReadLimits, measured: tuple[str, ...] = ()
) -> Table:
    size = path.stat().st_size
    if size > limits.max_upload_bytes:
        raise TooLargeError(
            f"The file has {size:,} bytes, and the limit is {limits.max_upload_bytes:,} (`max_upload_bytes`)."
        )
    reading = Reading(options, limits, measured=frozenset(measured))
    try:
        return with_suspicions(_read_file(path, reading), options)
    except ReadError:
        raise
    except InputError as error:
        raise ReadError(str(error)) from error
    except MemoryError as error:
        raise TooLargeError("The file needs more memory than there is. Upload a part of the data.") from error
    except UnicodeError as error:
        raise ReadError(
            f"The file is not {reading.layout.encoding} text throughout. Set `encoding`, or save it as UTF-8."
        ) from error
    except BaseException as error:
        if not _is_damage(error):
            raise
        cause = (str(error).splitlines() or [type(error).__name__])[0].replace(str(path), "the file")[:200]
        raise ReadError(
            f"The file cannot be read as {reading.layout.format}. It may be damaged or cut short: {cause}"
        ) from error


def _is_damage(error: BaseException) -> bool:
    """Parsers report damage with errors of every type. An errno is the machine's fault, as a full disk is."""
    if isinstance(error, OSError):
        return error.errno in (None, errno.EINVAL)
    # Each Rust library has a panic class of its own, and none is an Exception.
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def _read_file(path: Path, reading: Reading) -> Table:
    format = reading.layout.format = _find_format(path, reading)
    if format == "gzip":
        return _read_gzip(path, reading)
    if format in ("npy", "parquet", "arrow"):
        reading.refuse_options("key", because="the file holds only one table or array")
    if format in _ARRAY_READERS:
        return _ARRAY_READERS[format](path, reading)
    if format in _TABLE_READERS:
        return from_columns(_TABLE_READERS[format](path, reading), reading)
    file = open_text(path, reading)
    if format in ("json", "jsonl") or (reading.options.format is None and is_json(file)):
        return read_json(file, reading)
    reading.refuse_options("key", because="the file holds only one table")
    return from_columns(read_delimited(file, reading), reading)


def _find_format(path: Path, reading: Reading) -> str:
    with path.open("rb") as file:
        head = file.read(128)
    if not head:
        raise ReadError("The file is empty. With curl, send it as `--data-binary @FILE`.")
    for signature, name in _UNREAD.items():
        if head.startswith(signature):
            raise ReadError(f"The file is {name}, which is not read. Save it as CSV, Parquet or NPY.")
    if head[124:] in (b"\x00\x01IM", b"\x01\x00MI", b"\x00\x02IM") or head.startswith(b"MATLAB 5.0 M"):
        return "mat"
    format = next((name for signature, name in _SIGNATURES.items() if head.startswith(signature)), None)
    if format == "zip":
        return _zip_format(path, reading)
    named_mat = b"\0" in head[:4] and (reading.options.name or "").lower().endswith(".mat")  # version 4
    return format or reading.options.format or ("mat" if named_mat else "csv")


def _zip_format(path: Path, reading: Reading) -> str:
    reading.layout.format = "zip"
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    reading.allow_unpacked(sum(member.file_size for member in members))
    if any(member.filename == "xl/workbook.xml" for member in members):
        return "xlsx"
    if any(member.filename.endswith(".npy") for member in members):
        return "npz"
    raise ReadError(
        "The file is a zip archive, but neither XLSX nor NPZ. Unpack it and upload the data file."
    )


class _ShortReads(io.FileIO):
    """gzip reads far ahead, which would hide how little of a file its output has come from."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, 1 << 13))


def _read_gzip(path: Path, reading: Reading) -> Table:
    if reading.layout.compression:
        raise ReadError("The file is compressed twice. Unpack it and upload it again.")
    reading.layout.compression = "gzip"
    with TemporaryDirectory(prefix="ldsfit-") as folder:
        unpacked, size = Path(folder) / "unpacked", path.stat().st_size
        with _ShortReads(path) as packed, gzip.open(packed) as source, unpacked.open("wb") as target:
            while block := source.read(_BLOCK_BYTES):
                reading.allow_unpacking(target.tell() + len(block), packed.tell() / size, size)
                target.write(block)
        return _read_file(unpacked, reading)
