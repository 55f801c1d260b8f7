"""The time zone of a column, and times on the clock of a given zone."""

from functools import cache
from zoneinfo import ZoneInfo

import polars as pl

_ENDS_IN_ZONE = r"(?i):\d\d(?:[.,]\d+)? *(?:[ap]m)? *(?:z|utc|gmt|[-+]\d\d:?(?:\d\d)?)\s*$"
# Polars knows zones only by name. These have offsets, in minutes, that are no whole hours.
_ODD_OFFSETS = {
    -570: "Pacific/Marquesas",
    210: "Asia/Tehran",
    270: "Asia/Kabul",
    330: "Asia/Kolkata",
    345: "Asia/Kathmandu",
    390: "Asia/Yangon",
    570: "Australia/Darwin",
}


@cache
def is_known_zone(name: str) -> bool:
    """Return whether the time zone database has this name."""
    try:
        return name == "UTC" or bool(ZoneInfo(name))
    except (KeyError, ValueError, OSError):
        return False


def are_zoned(column: pl.Series) -> pl.Series:
    """Return which cells, of times or of text, say what zone they are in."""
    if column.dtype == pl.String:
        return column.str.contains(_ENDS_IN_ZONE).fill_null(False)
    return column.is_not_null() & bool(getattr(column.dtype, "time_zone", None))


def shared_zone(column: pl.Series, utc: pl.Series, local: pl.Series) -> str | None:
    """Return the one zone that all the cells are in, given their times in UTC and as written."""
    if column.dtype != pl.String:
        return getattr(column.dtype, "time_zone", None)
    offsets = (local - utc).dt.total_minutes().drop_nulls().unique()
    if len(offsets) != 1 or not are_zoned(column).filter(utc.is_not_null()).all():
        return None
    hours, minutes = divmod(offsets[0], 60)
    zone = _ODD_OFFSETS.get(offsets[0]) if minutes else f"Etc/GMT{-hours:+}" if hours else "UTC"
    return zone if zone and is_known_zone(zone) and (on_clock(utc, zone) == local).all() else None


def in_zone(utc: pl.Series, zone: str) -> pl.Series:
    """Return times that are in UTC but do not say so, as times of the zone."""
    return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


def on_clock(utc: pl.Series, zone: str) -> pl.Series:
    """Return what the zone's clock showed at these times."""
    return in_zone(utc, zone).dt.replace_time_zone(None)


def from_clock(local: pl.Series, zone: str) -> pl.Series:
    """Return in UTC the first time that the zone's clock showed each of these, or skipped it."""

    def placed(times: pl.Series) -> pl.Series:
        return times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")

    found = placed(local).fill_null(placed(local.dt.offset_by("1h")))
    return found.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
