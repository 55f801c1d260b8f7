"""A table's columns as the inputs of an ONNX graph, and what each column's encoder makes of one."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np

from manifit._core.onnx_builder import Graph, Tensor, concatenate
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import by_caller
from manifit._table import kinds
from manifit._table.encode.base import ColumnEncoder
from manifit._table.encode.calendar import DateEncoder
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.encode.numeric import NumberEncoder
from manifit._table.encode.onnx_dates import date_features
from manifit._table.encode.onnx_levels import level_codes, truth_values
from manifit._table.read.missing import missing_among_words
from manifit._table.reading import Reading

# The dtype of each kind of column that can be exported, and the description of its input.
_INPUTS = {
    kinds.NUMBER: (np.float64, "a number, or NaN if it is missing"),
    kinds.VECTOR: (np.float64, "a vector of numbers, with NaN for any that is missing"),
    kinds.CATEGORY: (object, 'a category, or "" if it is missing'),
    kinds.CODE: (object, 'a code, or "" if it is missing'),
    kinds.BOOLEAN: (object, '"true" or "false", "yes" or "no", "1" or "0", or "" if it is missing'),
    kinds.DATE: (object, 'a date in ISO 8601, such as "2024-12-31", or "" if it is missing'),
}


def input_name(column: str) -> str:
    """Return the name of a column's input. It is the column's own, unless that is empty."""
    return column or "(no name)"


class Columns:
    """The inputs of a graph by their names. Encoders that read a column alike share the work."""

    def __init__(self, graph: Graph, reading: Reading) -> None:
        self.graph, self._inputs = graph, dict[str, Tensor]()
        self._encoded: dict[str, Tensor] = {}
        self._missing_numbers = []
        given = [word.strip().lower() for word in reading.missing]
        self._missing_words = [*missing_among_words(reading.not_missing, has_nulls=False), *given]
        for word in given:
            with suppress(ValueError):
                self._missing_numbers.append(float(word))

    def declare(self, name: str, kind: str, shape: Sequence[int] = ()) -> None:
        """Add a column's input, or refuse a kind that no graph can encode."""
        if kind not in _INPUTS:
            remedy = by_caller(f'ignore=["{name}"]', f'--ignore "{name}"')
            raise InputError(
                f'column "{name}" is {kind}, which cannot be exported; fit again with {remedy}'
            )
        dtype, description = _INPUTS[kind]
        values = self.graph.input(input_name(name), dtype, shape, description)
        for number in self._missing_numbers if kind == kinds.NUMBER else ():
            values = values.replaced(values.equals(number), np.nan)
        self._inputs[name] = values

    @property
    def names(self) -> list[str]:
        """The names of the columns, in the order of the fit."""
        return [*self._inputs]

    def with_number(self, name: str, values: Tensor) -> "Columns":
        """Return these columns and one that the graph has computed."""
        more = copy(self)
        more._inputs = self._inputs | {name: values}
        more._encoded = self._encoded.copy()
        more._encoded.pop(repr(NumberEncoder(name)), None)
        return more

    def cells(self, name: str, kind: str) -> Tensor:
        """Return the input of a column that a step takes to be of this kind."""
        if name not in self._inputs or self._inputs[name].dtype != _INPUTS[kind][0]:
            raise InputError(
                f'the parts of this model take column "{name}" for different kinds, and an input '
                "has one; give all of them the same types"
            )
        return self._inputs[name]

    def as_matrix(self) -> Tensor:
        """Return all the columns as the matrix of a step that has no encoder."""
        return without_gaps(self.numbers(map(NumberEncoder, self.names)))

    def codes(self, encoder: CategoryEncoder) -> Tensor:
        """Return each row's level. An unseen one joins the rare ones, or with none is -1."""
        if (key := repr(replace(encoder, drop_first=False))) not in self._encoded:
            text = self.cells(encoder.name, encoder.kind)
            self._encoded[key] = level_codes(encoder, text, self._missing_words)
        return self._encoded[key]

    def numbers(self, encoders: Iterable[ColumnEncoder]) -> Tensor:
        """Return the features of columns that are no categories, with NaN for a missing value."""
        matrix = concatenate([self._features(encoder) for encoder in encoders])
        fault = "a number is infinite; pass NaN for a missing value"
        return matrix.refusing(matrix.op("IsInf", dtype=bool), fault)

    def _features(self, encoder: ColumnEncoder) -> Tensor:
        if (key := repr(encoder)) not in self._encoded:
            values = self.cells(encoder.name, encoder.kind)
            if isinstance(encoder, DateEncoder):
                values = date_features(encoder, values, self._missing_words)
            elif encoder.kind == kinds.BOOLEAN:
                values = truth_values(encoder.name, values, self._missing_words).with_axis()
            elif encoder.kind == kinds.NUMBER:
                values = values.with_axis()
            self._encoded[key] = values
        return self._encoded[key]


def without_gaps(matrix: Tensor) -> Tensor:
    """Return a matrix for a step that takes no missing values, and fail a run that has any."""
    faults = (matrix - matrix).is_nan()
    return matrix.refusing(faults, "a number is NaN or infinite, and this model takes neither")
