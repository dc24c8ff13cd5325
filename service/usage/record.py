"""A reply as an object, from its JSON or from the engine's own record."""

from dataclasses import is_dataclass
from keyword import iskeyword
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel

from service.results import members

if TYPE_CHECKING:
    import pandas as pd


class Record(SimpleNamespace):
    """A JSON object with its fields as attributes. A keyword gains an underscore, as in `lambda_`."""

    AS_SENT = frozenset({"options", "layout", "labels"})  # these stay plain dictionaries

    @classmethod
    def of(cls, reply: Any) -> Self:
        given = reply if isinstance(reply, dict) else members(reply)
        fields = {name: _decoded(value, name in cls.AS_SENT) for name, value in given.items()}
        return cls(**{name + "_" * iskeyword(name): value for name, value in fields.items()})


class Reply(Record):
    """Of an analysis or a study."""

    __slots__ = ("_name",)

    @classmethod
    def to(cls, name: str, reply: Any) -> Self:
        record = cls.of(reply)
        record._name = name
        return record

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).to, (self._name, vars(self))

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each value, and columns for its names and its date."""
        from service.usage.tables import frame_of, table_of

        return frame_of(table_of(self._name, self))


class Draws(np.ndarray):
    """Simulated values, series × steps × variables."""

    reply: Reply

    def to_frame(self) -> "pd.DataFrame":
        return self.reply.to_frame()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)  # what is computed from them is plain


def _decoded(value: Any, as_sent: bool = False) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if as_sent:
        return value
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == object else value
    if isinstance(value, dict) and value.keys() == {"shape", "indices", "values"}:
        return _sparse(**value)
    if isinstance(value, dict) or is_dataclass(value):
        return Record.of(value)
    if not isinstance(value, list | tuple):
        return value
    if not value or isinstance(value[0], str | Record):
        return list(value)
    if isinstance(value[0], dict) or is_dataclass(value[0]):
        return [_decoded(item) for item in value]
    array = np.array(value)
    if array.dtype.kind == "U" or (array.dtype == object and any(isinstance(x, str) for x in array.flat)):
        return value  # dates stay text
    return array.astype(np.float64) if array.dtype == object else array  # null becomes NaN


def _sparse(shape: Any, indices: Any, values: Any) -> Any:
    from scipy import sparse  # slow to import, and the command line has no use for it

    return sparse.coo_array((np.array(values, float), tuple(np.array(indices, np.int64))), shape=tuple(shape))
