"""What a column's encoder makes of one cell.

Plain cells are read here, in Python. Any other goes through the encoder itself, in a column of its
own, and the result is remembered.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from manifit._runtime.errors import InputError
from manifit._runtime.warning import silenced
from manifit._table.columns import TRUTHS
from manifit._table.dates import DAY_FIRST
from manifit._table.encode.base import ColumnEncoder
from manifit._table.encode.calendar import _CYCLES, _MICROSECONDS_A_DAY, DateEncoder
from manifit._table.encode.categories import EMPTY, CategoryEncoder
from manifit._table.encode.numeric import BooleanEncoder, NumberEncoder
from manifit._table.in_memory import table_of
from manifit._table.text import as_text, levels

INTEGERS = frozenset({int, np.int64, np.int32, np.int16, np.int8, np.uint8})
NUMBERS = INTEGERS | {float, np.float64, np.float32}
_SCALARS = (str, int, float, np.generic, Decimal, date, time, timedelta)
_REMEMBERED_CELLS, _LONGEST_TEXT = 2048, 1000  # These bound the memory that a column takes.
_TRUTHS = {word: 1.0 - place for pair in TRUTHS for place, word in enumerate(pair)}
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_SPACES = re.compile(r"\s+")
_TRAILING_ZEROS = re.compile(r"^(-?\d+)(?:\.0*|(\.\d*?)0+)$")
_ISO_DATE = re.compile(
    r"[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:[0-5]\d)?)?", re.ASCII
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})( .*)?", re.ASCII)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)

Values = tuple[float, ...]


class NoShortPathError(Exception):
    """These records, or this model, must take the long path."""


def is_missing(cell: Any) -> bool:
    """Return whether a cell is None, NaN, or one of pandas' missing values."""
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def _remembering(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return a function of a cell that keeps its latest results. Any thread may call it."""
    # Cells that are equal may still differ, as 1 and True do, or one moment in two zones.
    cached = lru_cache(_REMEMBERED_CELLS)(lambda cell, spelling=None: function(cell))

    def remembered(cell: Any) -> Any:
        if type(cell) is str and len(cell) <= _LONGEST_TEXT:
            return cached(cell)
        if is_missing(cell):
            return cached(None)
        if not isinstance(cell, _SCALARS) or len(spelling := repr(cell)) > _LONGEST_TEXT:
            raise NoShortPathError
        return cached(cell, spelling)

    return remembered


def _column_of(cell: Any) -> pl.Series:
    return table_of([{"cell": cell}]).frame.to_series()


class ValueReader:
    """Reads a number, a truth or a date as its features, which are NaN if it is missing."""

    def __init__(self, encoder: ColumnEncoder) -> None:
        if type(encoder) not in _PLAIN_READERS:
            raise NoShortPathError
        self.encoder, self._plain = encoder, _PLAIN_READERS[type(encoder)]
        self._missing = (math.nan,) * len(encoder.feature_names())
        self._by_encoder = _remembering(self._encoded)

    def values(self, cell: Any, is_alone: bool) -> Values:
        """Return the features of a cell, which may be the only one in its column."""
        if (values := self._plain(self.encoder, cell)) is not None:
            return values
        if is_missing(cell):
            return self._missing
        if not is_alone:  # The other cells may settle what it means, as they do for 01/02/2024.
            raise NoShortPathError
        return self._by_encoder(cell)

    def _encoded(self, cell: Any) -> Values:
        try:
            return tuple(self.encoder.encode(_column_of(cell))[0].tolist())
        except InputError as error:
            raise NoShortPathError from error


def _plain_number(encoder: NumberEncoder, cell: Any) -> Values | None:
    is_plain = type(cell) in NUMBERS or (type(cell) is str and _PLAIN_NUMBER.fullmatch(cell))
    return (float(cell),) if is_plain else None


def _plain_truth(encoder: BooleanEncoder, cell: Any) -> Values | None:
    truth = _TRUTHS.get(str(cell).lower()) if type(cell) in (str, bool, int) else None
    return None if truth is None else (truth,)


def _plain_date(encoder: DateEncoder, cell: Any) -> Values | None:
    if type(cell) is str and encoder.order:
        cell = _year_first(cell, encoder.order)
    if (moment := _moment_of(cell, encoder.zone)) is None:
        return None
    if encoder.zone and moment.tzinfo:
        moment = moment.astimezone(ZoneInfo(encoder.zone))
    elif encoder.zone:
        moment = moment.replace(tzinfo=ZoneInfo(encoder.zone))
        if moment.replace(fold=0).utcoffset() != moment.replace(fold=1).utcoffset():
            return None  # The clocks were changing.
    local = moment.replace(tzinfo=None)
    utc = local - (moment.utcoffset() or timedelta())
    clock = local if encoder.own_clock else utc
    return (_days(utc), *[_cycle(clock, part) for part in encoder.parts[1:]])


def _year_first(text: str, order: str) -> str:
    """Rewrite a date such as 31/01/2024 in ISO's order, and keep any other text."""
    if not (found := _YEAR_LAST.fullmatch(text)):
        return text
    first, mark, second, year, clock = found.groups("")
    if mark == "." and order != DAY_FIRST:  # Dots imply that the day is first.
        return text
    day, month = (first, second) if order == DAY_FIRST else (second, first)
    return f"{year}-{month:0>2}-{day:0>2}{clock}"


def _moment_of(cell: Any, fitted_zone: str | None) -> datetime | None:
    """Return the moment of a date, a datetime or ISO 8601 text, if it leaves nothing in doubt."""
    if type(cell) is str and _ISO_DATE.fullmatch(cell):
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            return None
    elif type(cell) is date:
        moment = datetime.combine(cell, time())
    elif isinstance(cell, datetime) and not is_missing(cell):
        if cell.tzinfo not in (None, UTC) and not fitted_zone:
            return None  # Which clock a column keeps depends on the kind of its zone.
        moment = datetime.combine(cell.date(), cell.timetz())  # It may be pandas' own subclass.
    else:
        return None
    # Libraries disagree about the zones of other years.
    first, last = (1970, 2037) if fitted_zone else (1000, 2999)
    return moment if first <= moment.year <= last else None


def _days(moment: datetime) -> float:
    """Polars divides by multiplying. The last bit must agree, as it may decide a tree's split."""
    return (moment - _EPOCH) // _MICROSECOND * (1 / _MICROSECONDS_A_DAY)


def _cycle(moment: datetime, part: str) -> float:
    if part == ":weekend":
        return float(moment.isoweekday() > 5)
    name, wave = part.removeprefix(":").split("_")
    angle = _days(moment) * (1 / _CYCLES[name]) % 1 * math.tau
    return math.sin(angle) if wave == "sin" else math.cos(angle)


_PLAIN_READERS: dict[type, Callable[[Any, Any], Values | None]] = {
    NumberEncoder: _plain_number,
    BooleanEncoder: _plain_truth,
    DateEncoder: _plain_date,
}


class Level(NamedTuple):
    """A cell as ``text``, the ``name`` of its level, and the ``code`` that it gets.

    An unseen level has the code of the pool of rare ones, or with no pool NaN.
    """

    text: str
    name: str
    code: float
    is_unseen: bool


class LevelReader:
    """Reads a cell of a category. ``level(cell)`` gives its ``Level``."""

    def __init__(self, encoder: CategoryEncoder) -> None:
        self.encoder, self.level = encoder, _remembering(self._level)
        self._codes = {name: float(code) for code, name in enumerate(encoder.levels)}
        self._stems = {*map(_stem, encoder.levels)}
        self._unseen_code = len(encoder.levels) - 1.0 if encoder.has_pool else math.nan
        self._by_exact_names = replace(encoder, exact=True)

    def _level(self, cell: Any) -> Level:
        if (text := _plain_text(cell)) is not None:
            name = self._name_of(text)
            if name in self._codes:
                return Level(text, name, self._codes[name], False)
            if _stem(name) not in self._stems:
                return Level(text, name, self._unseen_code, True)
        return self._level_by_encoder(cell)

    def _name_of(self, plain_text: str) -> str:
        """Return the level that ``levels`` would give for printable text."""
        name = plain_text.strip()
        if self.encoder.exact:
            return name or EMPTY
        if not name or name.lower() in self.encoder.missing:
            return EMPTY
        name = _SPACES.sub(" ", unicodedata.normalize("NFKC", name.lower()))
        return _TRAILING_ZEROS.sub(r"\1\2", name)

    def _level_by_encoder(self, cell: Any) -> Level:
        encoder = self.encoder
        try:
            column = _column_of(cell)
            with silenced():
                code = float(encoder.codes(column)[0])
        except InputError as error:
            raise NoShortPathError from error
        text = as_text(column)[0] or ""
        name = (text.strip() if encoder.exact else levels(column, encoder.missing)[0]) or EMPTY
        is_unseen = name not in self._codes and not encoder.knows(column)[0]
        return Level(text, name, self._unseen_code if is_unseen else code, is_unseen)

    def warn_of_unseen(self, found: list[Level]) -> None:
        """Give any warning that the encoder would give for a column of these levels."""
        names: list[str | None] = [level.name for level in sorted(found) if level.is_unseen]
        self._by_exact_names._warn_of_unseen(names, np.array([own.is_unseen for own in found]))


def _plain_text(cell: Any) -> str | None:
    """Return a cell as a column would spell it, if that is sure and is printable."""
    if cell is None:
        return ""
    if type(cell) is str:
        return cell if cell.isprintable() else None
    if type(cell) is bool:
        return str(cell).lower()
    is_whole = type(cell) in INTEGERS or (type(cell) is float and cell.is_integer())
    return str(cell) if is_whole and abs(float(cell)) < 1e15 else None


def _stem(name: str) -> str:
    """Return what a level shares with every other spelling that an encoder may match to it."""
    return name.lower().removesuffix(".0").lstrip("0")
