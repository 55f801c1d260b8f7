"""A date's features: where it lies in time, and in each cycle that the fitted dates cover."""

import math

import polars as pl

_DAY = 86_400e6  # microseconds
_CYCLES = {"season": 365.2425, "hour": 1.0}  # in days


def parts_for(moments: pl.Series) -> list[str]:
    """The suffixes of a column's features. A cycle counts once the dates go round it twice."""
    days = moments.dt.epoch("us").drop_nulls() / _DAY
    span = float(days.max() - days.min()) if len(days) else 0  # type: ignore[operator, arg-type]
    cycles = [
        name
        for name, length in _CYCLES.items()
        if span >= 2 * length and ((days / length) % 1).round(4).n_unique() > 2
    ]
    weekends = span >= 14 and (moments.drop_nulls().dt.weekday() > 5).n_unique() > 1
    return [
        "",
        *(f":{name}_{wave}" for name in cycles for wave in ("sin", "cos")),
        *[":weekend"] * weekends,
    ]


def date_part(moments: pl.Series, part: str) -> pl.Series:
    """The feature with this suffix; with none, the days since 1970."""
    days = moments.dt.epoch("us") / _DAY
    if part == ":weekend":
        return (moments.dt.weekday() > 5).cast(pl.Float64)
    if not part:
        return days
    angle = days / _CYCLES[part[1:-4]] % 1 * math.tau
    return angle.sin() if part.endswith("sin") else angle.cos()
