"""Which columns look as if they name a repeated entity, or put the rows in time.

These are only suspects, judged by their values and never by their names. ``probe.py`` tests whether
shuffled folds really flatter the score. That test cannot tell a customer from a town, since a model
does worse on a new town too. What tells them apart is the table's shape: an entity has few rows
beside the number of entities, and those rows belong together in some other way as well.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._selection.folds import sortable_times
from manifit._table.frames import workable
from manifit._table.kinds import DATE, NUMBER, TEXT, kind_of

_FEWEST_ENTITIES, _FEWEST_TIMES = 10, 6
_FEW_ROWS = 8  # A level with so few rows, on average, is too small to be learnt as a category.
_MANY_SIGNS = 3
_NEARLY_ALL = 0.95
_YEARS = 1700, 2100
_MOST_COLUMNS = 100  # that are looked at
_MOST_SUSPECTS = 2  # of each sort


class Suspect(NamedTuple):
    """A column, with each row's entity or its rank in time."""

    name: str
    keys: Array
    is_time: bool
    is_plain: bool  # whether it is a time that orders the table, or an entity by many signs
    fixes_the_target: bool = False


def suspects_of(
    frame: pl.DataFrame, kinds: Mapping[str, str], y: Array, dates: str | None
) -> list[Suspect]:
    """Return the likeliest entities, and then the likeliest times. ``kinds`` may leave some out."""
    flat = (
        column for column in frame.get_columns()[:_MOST_COLUMNS] if not column.dtype.is_nested()
    )
    columns = {column.name: workable(column) for column in flat}
    codes = {name: _codes(column) for name, column in columns.items()}
    times, years, labels = {}, {}, {}
    for name, column in columns.items():
        kind = kinds.get(name) or kind_of(column)
        if codes[name].max() + 1 < _FEWEST_TIMES or column.null_count() > len(y) / 10:
            continue
        if kind == DATE and (ranks := _ranks_in_time(column, dates)) is not None:
            times[name] = ranks
        elif kind == NUMBER and column.dtype.is_numeric() and column.is_between(*_YEARS).all():
            years[name] = codes[name]
        elif kind != TEXT and (not column.dtype.is_float() or (column == column.round()).all()):
            labels[name] = codes[name]
    for part in (own for name in times for own in _calendar_parts(columns[name])):
        labels = {name: keys for name, keys in labels.items() if not _is_fixed_by(keys, part)}
    periods = [*times.values(), *years.values()]
    signs, targets = {}, np.unique(y, return_inverse=True)[1]
    for name, keys in labels.items():
        others = [own for other, own in codes.items() if other != name]
        is_word = not columns[name].dtype.is_numeric()
        signs[name] = _signs_of_an_entity(keys, targets, others, periods, is_word)
    entities: list[str] = []
    for name in sorted((name for name in signs if signs[name]), key=lambda n: -labels[n].max()):
        # A customer's postcode repeats as the customer does, but is only a fact about them.
        if not any(_is_fixed_by(labels[name], labels[finer]) for finer in entities):
            entities.append(name)
    entities.sort(key=lambda name: -signs[name])
    # A date or a year may be one of birth or of building. The row's own time orders the table.
    own_times = {
        name
        for name, keys in (times | years).items()
        if _is_sorted(keys)
        or any(_identify_rows(keys, own) for own in labels.values() if _repeats(own))
    }
    times |= {name: keys for name, keys in years.items() if name in own_times}
    by_order = sorted(times, key=lambda name: name not in own_times)
    return [
        *(
            Suspect(
                name,
                labels[name],
                False,
                signs[name] >= _MANY_SIGNS,
                _is_fixed_by(targets, labels[name]),
            )
            for name in entities[:_MOST_SUSPECTS]
        ),
        *(
            Suspect(name, times[name], True, name in own_times)
            for name in by_order[:_MOST_SUSPECTS]
        ),
    ]


def _codes(column: pl.Series) -> Array:
    """Number a column's values from 0, in their order. Missing ones come first."""
    ranks = (column.cast(pl.String) if column.dtype == pl.Categorical else column).rank("dense")
    return (ranks.fill_null(0).to_numpy() - (not ranks.has_nulls())).astype(np.int64)


def _ranks_in_time(column: pl.Series, dates: str | None) -> Array | None:
    try:
        return _codes(sortable_times(column, dates))
    except InputError:  # It is no feature, so its faults do not matter.
        return None


def _calendar_parts(column: pl.Series) -> list[Array]:
    """Return the parts of dates that recur, by which no entity is fixed."""
    if not column.dtype.is_temporal():
        column = column.cast(pl.String).str.head(10).str.to_date("%Y-%m-%d", strict=False)
    parts = column.dt.ordinal_day(), column.dt.strftime("%m-%d"), column.dt.week()
    return [*map(_codes, parts)]


def _signs_of_an_entity(
    keys: Array, y: Array, others: list[Array], periods: list[Array], is_word: bool
) -> int:
    """Count the ways in which each level's rows belong together. With none, it is no entity."""
    sizes = np.bincount(keys)
    if len(sizes) < _FEWEST_ENTITIES or not _repeats(keys):
        return 0
    # A few shops with a row for each of many days are a category, and the time is what counts.
    is_panel = any(own.max() < 2.5 * len(sizes) and _identify_rows(keys, own) for own in periods)
    if sizes.mean() > len(sizes):
        return int(is_panel)
    return sum(
        [
            is_panel,
            is_word and sizes.mean() <= _FEW_ROWS,
            int(np.count_nonzero(np.diff(keys)))
            < len(sizes) / _NEARLY_ALL,  # Its rows lie together.
            np.bincount(sizes)[2:].max() >= 0.8 * len(sizes),  # All have one number of rows.
            _is_fixed_by(y, keys),
            sum(_is_fixed_by(own, keys) for own in others) >= 1 + (sizes.mean() > _FEW_ROWS),
        ]
    )


def _repeats(keys: Array) -> bool:
    """Return whether a third of the rows or more share their value, and no value has a fifth."""
    sizes = np.bincount(keys)
    return bool(sizes[sizes > 1].sum() >= len(keys) / 3 and sizes.max() <= len(keys) / 5)


def _pairs(keys: Array) -> float:
    """Return the number of pairs of rows with one key."""
    sizes = np.unique(keys, return_counts=True)[1].astype(float)
    return float(sizes @ (sizes - 1) / 2)


def _shared_pairs(first: Array, second: Array) -> tuple[float, float]:
    """Return how many pairs of rows agree in both columns, and how many would by chance."""
    all_pairs = len(first) * (len(first) - 1) / 2
    return _pairs(first * (second.max() + 1) + second), _pairs(first) * _pairs(second) / all_pairs


def _is_fixed_by(values: Array, keys: Array) -> bool:
    """Return whether rows with one key nearly always have one value, and not by chance."""
    (agreeing, by_chance), pairs = _shared_pairs(keys, values), _pairs(keys)
    return pairs - by_chance >= 10 and pairs - agreeing <= (1 - _NEARLY_ALL) * (pairs - by_chance)


def _identify_rows(first: Array, second: Array) -> bool:
    """Return whether two columns hardly ever repeat together, as they would by chance."""
    agreeing, by_chance = _shared_pairs(first, second)
    return by_chance >= 10 and agreeing <= (1 - _NEARLY_ALL) * by_chance


def _is_sorted(keys: Array) -> bool:
    steps = np.sign(np.diff(keys))
    return bool(abs(steps.sum()) >= _NEARLY_ALL * np.count_nonzero(steps))
