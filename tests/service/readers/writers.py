"""Write series in each format, with other libraries than those that read them."""

import gzip
import io
import json
import struct
import tempfile
import zipfile
from pathlib import Path

import h5py
import matio
import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import rdata
import scipy.io
import xlwt


def long_frame(series):
    """One row for each step of each (steps, n) array."""
    names = [f"v{j}" for j in range(series[0].shape[1])]
    parts = [
        pd.DataFrame(values, columns=names).assign(series=f"s{index}", time=np.arange(len(values)))
        for index, values in enumerate(series)
    ]
    return pd.concat(parts, ignore_index=True)[["series", "time", *names]]


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def on_disk(write):
    """For a writer that needs a path."""
    with tempfile.TemporaryDirectory() as folder:
        write(str(path := Path(folder) / "file"))
        return path.read_bytes()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def hdf5(arrays, **options):
    file = io.BytesIO()
    with h5py.File(file, "w") as root:
        for name, array in arrays.items():
            root.create_dataset(name, data=array, **options)
    return file.getvalue()


def mat(contents, version="v7"):
    return on_disk(lambda path: matio.save_to_mat(path, contents, version))


def _plain(frame):
    return frame.reset_index(drop=True).astype(dict.fromkeys(frame.select_dtypes("str"), object))


def _xlsb(frame, gap=1):
    """The fewest records that make a binary workbook."""

    def record(kind, body=b""):
        return (
            (bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7]))
            + bytes([len(body)])
            + body
        )

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    cells = record(0x94, struct.pack("<4I", 0, len(frame), 0, frame.shape[1] - 1)) + record(0x91)
    for i, row in enumerate([list(frame.columns), *(each.values() for each in _records(frame))]):
        cells += record(0, struct.pack("<I", i * gap) + bytes(21))
        for j, cell in enumerate(row):
            if cell is not None:
                kind, body = (6, text(cell)) if isinstance(cell, str) else (5, struct.pack("<d", cell))
                cells += record(kind, struct.pack("<II", j * gap, 0) + body)
    link = '<Relationship Id="r1" Target="worksheets/s.bin"/>'
    sheets = record(0x9C, struct.pack("<II", 0, 1) + text("r1") + text("data"))
    return zipped(
        {
            "xl/workbook.bin": record(0x83) + sheets + record(0x90) + record(0x84),
            "xl/_rels/workbook.bin.rels": f"<Relationships>{link}</Relationships>",
            "xl/worksheets/s.bin": record(0x81) + cells + record(0x92),
        }
    )


def _records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _xls(frame):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for i, row in enumerate([list(frame.columns), *(record.values() for record in _records(frame))]):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell)
    return saved(book.save)


def _arrow_stream(frame):
    table, buffer = pa.Table.from_pandas(frame), io.BytesIO()
    with pa.ipc.new_stream(buffer, table.schema) as writer:
        writer.write_table(table)
    return buffer.getvalue()


def _padded(frame):
    rows = [frame.columns, *frame.itertuples(index=False)]
    return "".join("".join(f"{cell!s:>26}" for cell in row) + "\n" for row in rows).encode()


TABLES = {
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "csv with decimal commas": lambda frame: frame.to_csv(index=False, sep=";", decimal=",").encode(),
    "tsv in utf-16": lambda frame: frame.to_csv(index=False, sep="\t", na_rep="NA").encode("utf-16"),
    "padded text": _padded,
    "gzip": lambda frame: gzip.compress(frame.to_csv(index=False).encode(), mtime=0),
    "json rows": lambda frame: json.dumps(_records(frame)).encode(),
    "json columns": lambda frame: json.dumps(frame.to_dict("list")).encode(),
    "json lines": lambda frame: "\n".join(map(json.dumps, _records(frame))).encode(),
    "parquet": lambda frame: frame.to_parquet(),
    "arrow": lambda frame: saved(frame.reset_index(drop=True).to_feather),
    "arrow stream": lambda frame: _arrow_stream(frame.reset_index(drop=True)),
    "xlsx": lambda frame: saved(lambda file: frame.to_excel(file, index=False)),
    "xls": _xls,
    "xlsb": _xlsb,
    "ods": lambda frame: saved(lambda file: frame.to_excel(file, index=False, engine="odf")),
    "zip": lambda frame: zipped({"data/a.csv": frame.to_csv(index=False), "README.txt": "About"}),
    "dta": lambda frame: saved(lambda file: frame.to_stata(file, write_index=False, version=118)),
    "sav": lambda frame: on_disk(lambda path: pyreadstat.write_sav(frame, path)),
    "rds": lambda frame: on_disk(lambda path: rdata.write_rds(path, _plain(frame))),
}
ARRAYS = {
    "npy": lambda array: saved(lambda file: np.save(file, array)),
    "npz": lambda array: saved(lambda file: np.savez_compressed(file, data=array)),
    "mat": lambda array: saved(lambda file: scipy.io.savemat(file, {"data": array})),
    "compressed mat": lambda array: saved(
        lambda f: scipy.io.savemat(f, {"data": array}, do_compression=True)
    ),
    "mat 7.3": lambda array: mat({"data": array}, "v7.3"),
    "hdf5": lambda array: hdf5({"run/data": array}, compression="gzip"),
    "json": lambda array: json.dumps(np.where(np.isnan(array), None, array).tolist()).encode(),
}
