"""Read dates in ISO 8601 within an ONNX graph, and give them the features of ``DateEncoder``.

Trees may split between two values that differ only by rounding, such as the sines of 3:00 and 9:00.
So the arithmetic follows that of the encoder to the last bit. Times are in microseconds since 1970.
"""

import math
from collections.abc import Iterable
from decimal import Decimal, localcontext
from functools import cache

import numpy as np
import polars as pl

from manifit._core.onnx_builder import Tensor, concatenate
from manifit._runtime.arrays import Array
from manifit._table.encode.calendar import _CYCLES, _MICROSECONDS_A_DAY, DateEncoder
from manifit._table.encode.onnx_levels import SPACE, any_of
from manifit._table.zones import on_clock

_ZONE = r"(?:Z|[-+]\d\d(?::\d\d)?)"
_TIME = rf"[T ](?:[01]?\d|2[0-4]):[0-5]\d(?::[0-6]\d(?:\.\d+)?)?{_ZONE}?"
_DATE = rf"\d{{4}}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[1-3]\d)(?:{_TIME})?"
_ZONE_DAYS = -25_567, 47_482  # A zone's rules are recorded from 1900 until 2100.
_MINUTES_A_DAY = 1440


def date_features(encoder: DateEncoder, text: Tensor, missing: Iterable[str]) -> Tensor:
    """Return what ``encoder.encode`` does. A cell that is no date, and not missing, fails a run."""
    is_missing = text.matches(f"{SPACE}*{any_of({*missing, 'nat'})}{SPACE}*")
    is_date = text.matches(_DATE)
    local, offset, is_past_month = _parsed(text.replaced(~is_date, "1970-01-01"))
    local = local.refusing(
        is_past_month | ~(is_date | is_missing),
        f'column "{encoder.name}" has a cell that is no date like 2024-12-31 or 2024-12-31T23:59',
    )
    utc = local - offset
    if encoder.zone:
        changes, offsets = _zone_rules(encoder.zone)
        # A time that the clocks skip or repeat takes the offset from before they change.
        on_the_clock = changes + np.maximum(offsets[:-1], offsets[1:])
        names_none = ~text.matches(f".*:.*{_ZONE}")
        utc = utc.replaced(names_none, local - _offset_at(local, on_the_clock, offsets))
        local = local.replaced(~names_none, utc + _offset_at(utc, changes, offsets))
    cycles = (_cycle(local if encoder.own_clock else utc, part) for part in encoder.parts[1:])
    features = concatenate([own.with_axis() for own in (_days(utc), *cycles)])
    return features.replaced(is_missing.with_axis(), np.nan)


def _fields(text: Tensor, delimiter: str, count: int) -> list[Tensor]:
    """Split each cell into its first ``count`` fields. Any that it lacks are "0"."""
    fields = (text + f"{delimiter}0" * count).op("StringSplit", delimiter=delimiter)
    return [fields.take(at, axis=1) for at in range(count)]


def _clock(text: Tensor) -> Tensor:
    hours, minutes, seconds = (field.astype(float) for field in _fields(text, ":", 3))
    return (((hours * 60 + minutes) * 60 + seconds) * 1e6).op("Round")


def _parsed(text: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the times as written, their offsets from UTC, and which days their months lack."""
    year, month, rest, behind = _fields(text, "-", 4)
    rest, ahead = _fields(rest, "+", 2)
    rest, after_t = _fields(_fields(rest, "Z", 1)[0], "T", 2)
    day, after_space = _fields(rest, " ", 2)
    months = year.astype(float) * 12 + month.astype(float) - 1
    days = _first_day(months) + day.astype(float) - 1
    local = days * _MICROSECONDS_A_DAY + (_clock(after_t) + _clock(after_space))
    return local, _clock(ahead) - _clock(behind), days >= _first_day(months + 1)


def _first_day(months: Tensor) -> Tensor:
    """Return the day, counted from 1970, that begins each month, counted from the year 0.

    Years are taken to start in March, which puts the leap day last.
    """
    years, month = (months - 2) // 12, (months - 2) % 12
    leap_days = years // 4 - years // 100 + years // 400
    return years * 365 + leap_days + (month * 153 + 2) // 5 - 719_468


def _zone_rules(zone: str) -> tuple[Array, Array]:
    """Return the times in UTC at which a zone's offset changes, and its offsets around them."""

    def offsets_at(seconds: Array) -> Array:
        utc = pl.Series(seconds * 10**6).cast(pl.Datetime("us"))
        return (on_clock(utc, zone) - utc).dt.total_microseconds().to_numpy()

    offsets = offsets_at(midnights := np.arange(*_ZONE_DAYS, dtype=np.int64) * 86_400)
    days = np.flatnonzero(np.diff(offsets))
    before, after = midnights[days], midnights[days + 1]
    while (after - before > 1).any():
        is_early = offsets_at(middle := (before + after) // 2) == offsets[days]
        before, after = np.where(is_early, middle, before), np.where(is_early, after, middle)
    return after * 1e6, np.append(offsets[days], offsets[-1]).astype(float)


def _offset_at(times: Tensor, changes: Array, offsets: Array) -> Tensor:
    """Return the offset that holds at each time, by a binary search among the ``changes``."""
    steps = 2 ** np.arange(len(changes).bit_length())[::-1]
    padded = times.graph.tensor(np.r_[-np.inf, changes, np.full(len(changes), np.inf)])
    passed = times.graph.tensor(0, np.int64)
    for step in steps:
        passed += (times >= padded.take(passed + step)).astype(np.int64) * step
    return times.graph.tensor(offsets).take(passed)


def _days(times: Tensor) -> Tensor:
    return times * (1 / _MICROSECONDS_A_DAY)  # Polars divides by a number in this way.


def _cycle(times: Tensor, part: str) -> Tensor:
    if part == ":weekend":  # 1970 began on a Thursday.
        return ((times // _MICROSECONDS_A_DAY + 3) % 7 >= 5).astype(float)
    name, wave = part.removeprefix(":").split("_")
    turns = _days(times) * (1 / _CYCLES[name]) % 1
    if name == "hour":
        return _rounded_wave(turns, is_cosine=wave == "cos")
    return (turns * math.tau + (math.pi / 2 if wave == "cos" else 0)).op("Sin")


def _rounded_wave(turns: Tensor, is_cosine: bool) -> Tensor:
    """Return the sine or cosine of a share of a day, correctly rounded, as no runtime's own is.

    It is a short Taylor series about the nearest minute, whose wave is known to more digits.
    """
    minute = (turns * _MINUTES_A_DAY).op("Round")
    step = turns * math.tau - minute / _MINUTES_A_DAY * math.tau
    sine, cosine, *errors = (
        turns.graph.tensor(own).take(minute.astype(np.int64)) for own in _waves_by_minute()
    )
    value, slope, error = (cosine, -sine, errors[1]) if is_cosine else (sine, cosine, errors[0])
    square = step * step
    rise = slope * (step + step * square * (square / 120 - 1 / 6))
    return value + (rise + (error + value * square * (square / 24 - 1 / 2)))


@cache
def _waves_by_minute() -> list[Array]:
    """Return each minute's sine and cosine, and then what rounding has taken from each."""
    exact = []
    with localcontext(prec=50):
        for angle in np.arange(_MINUTES_A_DAY + 1) / _MINUTES_A_DAY * math.tau:
            terms = [Decimal(1)]
            for power in range(1, 70):
                terms.append(terms[-1] * Decimal(angle) / power)
            waves = [sum(terms[first::4]) - sum(terms[first + 2 :: 4]) for first in (1, 0)]
            exact.append([*waves, *(wave - Decimal(float(wave)) for wave in waves)])
    columns = np.array(exact, float).T
    return [*columns[:2], *columns[2:].astype(np.float32)]
