"""A date's features: where it lies in time, and in each cycle that the fitted dates cover."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from manifit._core.stored import stored
from manifit._runtime.arrays import Array
from manifit._runtime.errors import CellError
from manifit._table import columns, kinds
from manifit._table.dates import century_note, date_order, last_year_of
from manifit._table.encode.base import ColumnEncoder, EncoderSettings
from manifit._table.frames import workable
from manifit._table.text import distinct_cells, places_among
from manifit._table.zones import are_zoned, from_clock, on_clock, shared_zone

_MICROSECONDS_A_DAY = 86_400e6
_CYCLES = {"season": 365.2425, "hour": 1.0}  # in days


@dataclass(frozen=True)
class DateEncoder(ColumnEncoder):
    """The days since 1970, and then a feature for each of the other ``parts``."""

    parts: list[str]  # the suffixes of the features' names; the first is empty
    order: str | None  # of the day and the month
    last_year: int | None  # of the century that two-digit years lie in
    own_clock: bool  # whether the cycles follow each row's own clock, or else UTC
    zone: str | None  # that all the fitted times were in, and whose clock then counts for every row

    _stored = stored("name", "parts", "order", "last_year", "own_clock", "zone")
    kind = kinds.DATE
    heading = "dates, as time and its cycles"

    @classmethod
    def fit(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        try:
            return cls._fit(_distinct(column), settings)
        except CellError:  # Only the whole column shows which row is at fault.
            return cls._fit(column, settings)

    @classmethod
    def _fit(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        order, last_year = settings.dates, None
        if not column.dtype.is_temporal():
            text = columns.date_text(column)
            order, last_year = date_order(text) or order, last_year_of(text)
        utc, local = columns.moments(column, order, last_year)
        parts, zone = _parts_for(local.drop_nulls()), shared_zone(_cells(column), utc, local)
        return cls(column.name, parts, order, last_year, own_clock=True, zone=zone)

    def feature_names(self) -> list[str]:
        return [self.name + part for part in self.parts]

    def encode(self, column: pl.Series) -> Array:
        if 1 < len(distinct := _distinct(column)) < len(column):
            with suppress(CellError):  # It is raised again below, with its row.
                return self._encode(distinct)[places_among(workable(column), distinct).to_numpy()]
        return self._encode(column)

    def _encode(self, column: pl.Series) -> Array:
        utc, local = columns.moments(column, self.order, self.last_year)
        if self.zone:  # A time that names no zone is on that zone's clock.
            zoned = are_zoned(_cells(column))
            utc = utc.zip_with(zoned, from_clock(local, self.zone))
            local = on_clock(utc, self.zone).zip_with(zoned, local)
        cycles = (_cycle(local if self.own_clock else utc, part) for part in self.parts[1:])
        return np.column_stack([feature.to_numpy() for feature in (_days(utc), *cycles)])

    def assumptions(self, column: pl.Series) -> list[str]:
        if self.last_year is None:
            return []
        return [century_note(self.name, columns.moments(column, self.order, self.last_year)[1])]


def _distinct(column: pl.Series) -> pl.Series:
    """Return each date of a long text only once, since text is slow to parse."""
    if column.dtype != pl.String:
        return column
    return distinct_cells(workable(column)).alias(column.name)


def _cells(column: pl.Series) -> pl.Series:
    return workable(column if column.dtype.is_temporal() else column.cast(pl.String))


def _days(moments: pl.Series) -> pl.Series:
    return moments.dt.epoch("us") / _MICROSECONDS_A_DAY


def _parts_for(moments: pl.Series) -> list[str]:
    """A cycle counts once the dates go round it twice, and fall in more than two places on it."""
    days, parts = _days(moments), [""]
    span = np.ptp(days.to_numpy()) if len(days) else 0
    for name, length in _CYCLES.items():
        if span >= 2 * length and ((days / length) % 1).round(4).n_unique() > 2:
            parts += [f":{name}_sin", f":{name}_cos"]
    if span >= 14 and (moments.dt.weekday() > 5).n_unique() > 1:
        parts.append(":weekend")
    return parts


def _cycle(moments: pl.Series, part: str) -> pl.Series:
    if part == ":weekend":
        return (moments.dt.weekday() > 5).cast(pl.Float64)
    name, wave = part.removeprefix(":").split("_")
    angle = _days(moments) / _CYCLES[name] % 1 * math.tau
    return angle.sin() if wave == "sin" else angle.cos()
