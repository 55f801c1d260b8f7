"""Read records as rows of numbers, once for all the encoders of a model."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl

from manifit._model.records.cells import (
    NUMBERS,
    Level,
    LevelReader,
    NoShortPathError,
    ValueReader,
    is_missing,
)
from manifit._runtime.arrays import Array
from manifit._runtime.warning import recording
from manifit._table.encode.base import ColumnEncoder
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.encode.numeric import NumberEncoder
from manifit._table.encode.scaling import Scaling

Record = dict[str, Any]
_NUMBERS_OR_NONE = NUMBERS | {type(None)}
_LARGEST = 1e30  # With a value beyond this, float32 may overflow.


class RecordReader:
    """A row holds the numbers, the features of the truths and dates, and the categories' codes.

    Equal encoders share their places in it. ``missing`` are the user's own missing values.
    """

    def __init__(self, encoders: Sequence[ColumnEncoder], missing: Sequence[str]) -> None:
        self._alike: dict[str, list[ColumnEncoder]] = {}
        distinct = []
        for encoder in encoders:
            if encoder not in (alike := self._alike.setdefault(encoder.name, [])):
                alike.append(encoder)
                distinct.append(encoder)
        self._levels = [LevelReader(own) for own in distinct if type(own) is CategoryEncoder]
        values = [ValueReader(own) for own in distinct if type(own) is not CategoryEncoder]
        self._numbers = [own for own in values if type(own.encoder) is NumberEncoder]
        self._others = [own for own in values if type(own.encoder) is not NumberEncoder]
        self._number_names = [own.encoder.name for own in self._numbers]
        self._places: dict[int, range] = {}
        width = 0
        in_order = [own.encoder for own in self._numbers + self._others]
        for encoder in in_order + [own.encoder for own in self._levels]:
            count = 1 if type(encoder) is CategoryEncoder else len(encoder.feature_names())
            self._places[id(encoder)] = range(width, width := width + count)
        self._low, self._high = np.full(width, -_LARGEST), np.full(width, _LARGEST)
        self._missing_words = {word.strip().lower() for word in missing}
        self._missing_numbers = {*map(_as_number, self._missing_words)} - {None}

    def places_of(self, *encoders: ColumnEncoder) -> list[int]:
        """Return the places in a row of these encoders' features, or of a category's code."""
        shared = (next(e for e in self._alike[own.name] if e == own) for own in encoders)
        return [place for own in shared for place in self._places[id(own)]]

    def keep_within(self, fitted: Scaling, places: list[int]) -> None:
        """Leave to the long path any record that is far outside this range, as that warns of it."""
        low, high = fitted.low, fitted.high
        if len(low) != len(places):
            low, high = low.min(), high.max()
        self._low[places] = np.maximum(self._low[places], low)
        self._high[places] = np.minimum(self._high[places], high)

    def prepared(self, records: Sequence[Record]) -> Sequence[Record]:
        """Return the records with None for the user's missing values, if each stands alone."""
        if len(records) > 1:
            for name, (encoder, *_) in self._alike.items():
                _require_one_type([record[name] for record in records], encoder)
        if not self._missing_words:
            return records
        return [
            own | {name: self.unless_missing(own[name]) for name in self._alike} for own in records
        ]

    def record_in(self, frame: Any) -> Record:
        """Return the only row of a pandas or Polars frame, if a record would mean the same."""
        cells = frame.row(0) if isinstance(frame, pl.DataFrame) else frame.to_numpy(object)[0]
        record = dict(zip(list(frame.columns), cells, strict=True))
        if len(record) < len(cells) or self._missing_words:
            raise NoShortPathError
        # A frame has its own way to spell a number as a level, and its own zones and durations.
        levels = [record[own.encoder.name] for own in self._levels]
        if not all(type(cell) is str or is_missing(cell) for cell in levels):
            raise NoShortPathError
        for cell in (record[own.encoder.name] for own in (*self._numbers, *self._others)):
            is_usual = (
                type(cell) in NUMBERS or isinstance(cell, str | bool | date) or is_missing(cell)
            )
            if not is_usual or getattr(cell, "tzinfo", None):
                raise NoShortPathError
        return record

    def unless_missing(self, cell: Any) -> Any:
        """Return the cell, or None if it is one of the user's missing values."""
        if type(cell) in NUMBERS:
            return None if float(cell) in self._missing_numbers else cell
        if type(cell) is str and cell.strip().lower() in self._missing_words:
            return None
        if type(cell) is str and _as_number(cell) not in self._missing_numbers:
            return cell
        if cell is None or isinstance(cell, bool | date):
            return cell
        raise NoShortPathError

    def rows(self, records: Sequence[Record]) -> tuple[Array, list[list[Level]]]:
        """Return a row for each of the prepared records, and its level in each category."""
        rows, levels, is_alone = [], [], len(records) == 1
        for record in records:
            row = [record[name] for name in self._number_names]
            if not _NUMBERS_OR_NONE.issuperset(map(type, row)):
                pairs = zip(self._numbers, row, strict=True)
                row = [reader.values(cell, is_alone)[0] for reader, cell in pairs]
            for reader in self._others:
                row += reader.values(record[reader.encoder.name], is_alone)
            levels.append([own.level(record[own.encoder.name]) for own in self._levels])
            rows.append(row + [level.code for level in levels[-1]])
        matrix = np.array(rows, float)  # None becomes NaN.
        if np.count_nonzero((matrix < self._low) | (matrix > self._high)):
            raise NoShortPathError
        return matrix, levels

    def warn_of_unseen(self, levels: list[list[Level]]) -> None:
        """Give the encoders' warnings for the levels that ``rows`` found."""
        unseen = {at for row in levels for at, level in enumerate(row) if level.is_unseen}
        if unseen:
            with recording(passed_on=True):  # A blend's encoders would each repeat a warning.
                for at in sorted(unseen):
                    self._levels[at].warn_of_unseen([row[at] for row in levels])


def _require_one_type(cells: list[Any], encoder: ColumnEncoder) -> None:
    """Refuse cells that a column would convert to one type, since that may change their meaning."""
    types = {*map(type, cells)} - {type(None)}
    if types == {str, float}:  # Among text, pandas writes a missing value as NaN.
        types = {type(cell) for cell in cells if not is_missing(cell)}
    if type(encoder) is NumberEncoder and types <= NUMBERS:
        return
    zones = {cell.tzinfo for cell in cells if isinstance(cell, datetime)}
    if len(types) > 1 or len(zones) > 1:
        raise NoShortPathError


def _as_number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None
