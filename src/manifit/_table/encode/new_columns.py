"""The aligned columns of some new rows, with the work on them that several encoders can share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from manifit._runtime.arrays import Array
from manifit._table.encode.base import ColumnEncoder
from manifit._table.encode.by_column import indexed_columns
from manifit._table.encode.filling import Numbers, filled_numbers
from manifit._table.schema import Schema


class NewColumns(dict[str, pl.Series]):
    """The used columns by name. Each category's cells are compared as text only once."""

    def __init__(self, X: Any, kinds: Mapping[str, str]) -> None:
        super().__init__(Schema(dict(kinds)).align(X).to_dict())
        self.update(indexed_columns(self, kinds))
        self._filled: list[tuple[Sequence[ColumnEncoder], Array, Numbers]] = []

    @classmethod
    def of(cls, X: Any, kinds: Mapping[str, str]) -> "NewColumns":
        """Return the columns of a table, unless they have been prepared already."""
        return X if isinstance(X, cls) else cls(X, kinds)

    def numbers(self, encoders: Sequence[ColumnEncoder], fill_values: Array | None) -> Numbers:
        """Return what ``filled_numbers`` does. The caller must not change it."""
        if fill_values is None:
            return filled_numbers(self, encoders, None)
        for others, other_values, numbers in self._filled:
            if others == encoders and np.array_equal(other_values, fill_values):
                return numbers
        numbers = filled_numbers(self, encoders, fill_values)
        self._filled.append((encoders, fill_values, numbers))
        return numbers
