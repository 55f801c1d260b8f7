"""Times of day and durations in text, as spreadsheets, pandas, Python and ISO 8601 write them."""

import polars as pl

from manifit._table.text import by_distinct

_SECONDS_A_DAY = 86_400
# Such as 6:11, 06:11:00.5, 6:11 pm, 31:00:00, "0 days 06:11:00", "-1 day, 23:00:00" or "3 days".
_CLOCK = (
    r"^(?:(?<days>-?\d+) days?,? *\+?)?"
    r"(?:(?<minus>-)?(?<hours>\d{1,4}):(?<minutes>[0-5]\d)(?::(?<seconds>[0-5]\d(?:\.\d+)?))?"
    r" *(?<half>[ap]m)?)?$"
)
# Such as P1DT6H11M0S.
_ISO = (
    r"^(?<minus>-)?p(?:(?<days>\d+)d)?"
    r"(?:t(?:(?<hours>\d+)h)?(?:(?<minutes>\d+)m)?(?:(?<seconds>\d+(?:\.\d+)?)s)?)?(?<half>)$"
)


def parse_seconds(text: pl.Series) -> pl.Series:
    """Return each cell's seconds since midnight or its length in seconds; null if it is neither."""
    return by_distinct(text, lambda cells: _seconds(cells, _CLOCK).fill_null(_seconds(cells, _ISO)))


def _seconds(text: pl.Series, pattern: str) -> pl.Series:
    fields = text.str.to_lowercase().str.extract_groups(pattern).struct.unnest()
    units = ("days", "hours", "minutes", "seconds")
    days, hours, minutes, seconds = (pl.col(unit).cast(pl.Float64).fill_null(0) for unit in units)
    half = pl.col("half").fill_null("")
    hours = pl.when(half == "").then(hours).otherwise(hours % 12 + 12 * (half == "pm"))
    total = _SECONDS_A_DAY * days + 3600 * hours + 60 * minutes + seconds
    signed = pl.when(pl.col("minus").is_null()).then(total).otherwise(-total)
    matched = pl.any_horizontal(pl.col(units).is_not_null())
    return fields.select(pl.when(matched).then(signed)).to_series().alias(text.name)


def as_times(text: pl.Series) -> pl.Series | None:
    """Return the cells as times of day, or else as durations; or None if some cell is neither."""
    seconds = parse_seconds(text)
    if seconds.null_count() > text.null_count():
        return None
    nanoseconds = (seconds * 1e6).round().cast(pl.Int64) * 1000
    of_day = text.str.contains(r"^\d\d?:").all() and (seconds < _SECONDS_A_DAY).all()
    return nanoseconds.cast(pl.Time) if of_day else (nanoseconds // 1000).cast(pl.Duration("us"))
