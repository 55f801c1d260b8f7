"""Dates in text, however they are spelt.

Two things can be in doubt: whether the day or the month is first, and a two-digit year's century.
"""

import datetime

import polars as pl

from manifit._runtime.errors import counted
from manifit._table.numbers import half_width
from manifit._table.text import by_distinct

DAY_FIRST, MONTH_FIRST = ORDERS = ("day-first", "month-first")
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name: str(number)
    for number, month in enumerate(_NAMES.split(), 1)
    for name in (month, month[:3], month[:4])
}
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?<mark>[-/. ]) *"
    r"(?<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/., ]+(?<c>\d{1,4}))?"
    r"(?:[t, ]+(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))? *(?<half>[ap]m)?"
    r" *(?:z|utc|gmt|(?<zone>[-+]\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
# Chinese, Japanese and Korean put a unit after each number, and may add the weekday.
_MONTH = r"^(\d{4}) *[年년] *(\d\d?) *[月월]"
_UNITS = {
    _MONTH + "$": "$1-$2-1",
    _MONTH + r" *(\d\d?) *[日号일] *(?:\(.\)|星期.|周.|.曜日|.요일)? *": "$1-$2-$3 ",
    r"(\d) *[时時点시] *(\d\d) *[分분] *(\d\d) *[秒초]$": "$1:$2:$3",
    r"(\d) *[时時点시] *(\d\d) *[分분]$": "$1:$2",
}


def _without_units(text: pl.Series) -> pl.Series:
    if not text.str.contains("[年년]").any():
        return text
    for pattern, plain in _UNITS.items():
        text = text.str.replace(pattern, plain)
    return text.str.strip_chars_end()


def _fields(text: pl.Series) -> pl.DataFrame:
    """Split each cell. ``open`` marks those whose first two numbers could be either way round."""
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    fields = (
        _without_units(half_width(text))
        .str.to_lowercase()
        .str.extract_groups(_DATE)
        .struct.unnest()
    )
    leading = a.str.contains(r"^\d{4}$")
    numbers = (a + b).str.contains(r"^\d+$") & ~leading
    # Without this, a version such as 1.2.10 would be a date.
    whole = (c.str.len_chars() == 4) | (
        (c.str.len_chars() == 2)
        & (~numbers | (pl.col("mark") == "/") | ((a + b).str.len_chars() == 4))
    )
    monthly = (b.str.len_chars() == 2) & (pl.col("mark") == "-")
    valid = pl.when(leading).then(c.is_not_null() | monthly).otherwise(whole).fill_null(False)
    return fields.with_columns(leading=leading, open=numbers & valid, valid=valid)


def date_order(text: pl.Series) -> str | None:
    """Return the order that some cell proves, or None. Dots imply that the day is first."""
    fields = _fields(text.unique()).filter("open")
    days, months = ((fields[name].cast(pl.Int64) > 12).sum() for name in "ab")
    if days or months:
        return DAY_FIRST if days >= months else MONTH_FIRST
    return DAY_FIRST if (fields["mark"] == ".").any() else None


def doubtful_dates(text: pl.Series) -> pl.Series:
    """Return which cells mean another date under each order."""
    return (parse_dates(text, DAY_FIRST) != parse_dates(text, MONTH_FIRST)).fill_null(False)


def last_year_of(text: pl.Series) -> int | None:
    """Choose the hundred years that the two-digit years lie in, and return the last of them.

    The years are kept as close together as they can be, and as late as they can be if they start
    within 5 years from now and end within 30. If there are no such years, return None.
    """
    fields = _fields(text.unique()).filter(pl.col("valid") & ~pl.col("leading"))
    years = fields["c"].filter(fields["c"].str.len_chars() == 2).cast(pl.Int64).unique().to_list()
    if not years:
        return None
    now = datetime.date.today().year
    spans = []
    for end in range(now - 30, now + 31):
        placed = [end - (end - year) % 100 for year in years]
        if min(placed) <= now + 5:
            spans.append((min(placed), max(placed)))
    first, last = min(spans, key=lambda span: (span[1] - span[0], -span[0]))
    # New rows may lie on either side, so the break falls midway through the unused years.
    return min(last + (99 - (last - first)) // 2, now + 30)


def parse_dates(
    text: pl.Series, order: str | None, last_year: int | None = None, *, in_utc: bool = True
) -> pl.Series:
    """Return the cells as dates with times, and null for a cell that is no date.

    A time with an offset is brought to UTC or, without ``in_utc``, left as its own clock shows it.
    """
    last_year = last_year or datetime.date.today().year + 10
    return by_distinct(text, lambda cells: _parsed(cells, order or DAY_FIRST, last_year, in_utc))


def has_offsets(text: pl.Series) -> bool:
    """Return whether any cell's clock differs from UTC."""
    return bool(text.str.contains(r"(?i):\d\d(?:[.,]\d+)? *(?:[ap]m)? *[-+]0*:?0*[1-9]").any())


def _parsed(text: pl.Series, order: str, last_year: int, in_utc: bool) -> pl.Series:
    def number(name: str) -> pl.Expr:
        return pl.col(name).replace(_MONTHS).cast(pl.Int64, strict=False)

    a, b, c, leading = number("a"), number("b"), number("c"), pl.col("leading")
    swapped = pl.col("a").is_in([*_MONTHS]) | (pl.col("open") & (order == MONTH_FIRST))
    in_century = last_year - (last_year - c) % 100
    year = pl.when(leading).then(a).when(c < 100).then(in_century).otherwise(c)
    month = pl.when(swapped).then(a).otherwise(b)
    day = pl.when(leading).then(c.fill_null(1)).when(swapped).then(b).otherwise(a)
    hour, half = number("hour").fill_null(0), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    sign = pl.when(pl.col("zone").str.starts_with("-")).then(-1).otherwise(1)
    offset = number("zone").fill_null(0) * 60 + sign * number("zone_minute").fill_null(0)
    seconds = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    seconds += 60 * (60 * hour + number("minute").fill_null(0) - (offset if in_utc else 0))
    date = pl.format("{}-{}-{}", year, month, day).str.to_datetime(
        "%Y-%m-%d", strict=False, time_unit="us"
    )
    moment = date + pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64))
    found = _fields(text).select(pl.when(pl.col("valid") & (hour <= 24)).then(moment))
    return found.to_series().alias(text.name)


def century_note(name: str, dates: pl.Series) -> str:
    """Return the note that says where a column's two-digit years were placed."""
    years = dates.dt.year()
    return (
        f'the century was assumed for {counted(dates.count(), "date")} in "{name}", which then run '
        f"from {years.min()!s} to {years.max()!s}; if that is wrong, write the years in full"
    )
