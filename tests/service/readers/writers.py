"""Write series in each format, with other libraries than those that read them."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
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
}
ARRAYS = {
    "npy": lambda array: saved(lambda file: np.save(file, array)),
    "npz": lambda array: saved(lambda file: np.savez_compressed(file, data=array)),
    "mat": lambda array: saved(lambda file: scipy.io.savemat(file, {"data": array})),
    "compressed mat": lambda array: saved(
        lambda f: scipy.io.savemat(f, {"data": array}, do_compression=True)
    ),
    "json": lambda array: json.dumps(np.where(np.isnan(array), None, array).tolist()).encode(),
}
