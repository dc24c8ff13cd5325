"""A tree of values as a version 5 MAT file, which MATLAB and Octave load."""

import re
from typing import IO, Any

import numpy as np
from scipy import sparse
from scipy.io.matlab import _mio5 as mat

_UTF16 = 17  # the format's code for this type of data
_FIELD = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")


def write_structs(tree: dict[str, Any], file: IO[bytes]) -> None:
    contents = mat.MatFile5Writer(file, unicode_strings=True, long_field_names=True, oned_as="column")
    contents.write_file_header()
    for name, value in tree.items():
        _Writer(contents).write_top(_converted(value), name.encode(), is_global=False)


class _Writer(mat.VarWriter5):
    """Octave cuts short the UTF-8 text that `savemat` writes, such as "°C". All three read UTF-16."""

    def write_char(self, text: np.ndarray, codec: str = "ascii") -> None:
        units = np.frombuffer(text.item().encode("utf-16"), np.uint16)[1:]
        if text.item().isascii() or len(units) > len(text.item()):  # scipy cannot read surrogate pairs back
            super().write_char(text, codec)
        else:
            self.write_header((1, len(units)), mat.mxCHAR_CLASS)
            self.write_element(units, mdtype=_UTF16)


def _converted(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"diagonal"} and isinstance(value["diagonal"], np.ndarray):
        return sparse.diags_array(value["diagonal"], format="csc")
    if isinstance(value, dict) and not (value and all(_FIELD.fullmatch(str(name)) for name in value)):
        value = [{"name": name, "value": item} for name, item in value.items()]  # keyed by users' columns
    if isinstance(value, dict):
        return {name: _converted(item) for name, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return np.fromiter(map(_converted, value.ravel().tolist()), dtype=object).reshape(value.shape)
    if isinstance(value, list) and not all(isinstance(item, int | float | np.number) for item in value):
        return np.fromiter(map(_converted, value), dtype=object)  # a cell array
    if value is None:
        return np.zeros((0, 0))
    # MATLAB's integers round whatever they are combined with.
    return value if isinstance(value, str | bool) else np.asarray(value, dtype=np.float64)
