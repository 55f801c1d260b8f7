"""Which rows of a large table are held out. Each part decides alone, and always in the same way."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from manifit._core.validation import as_matrix
from manifit._graph.identity import row_hashes
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._selection.copies import counts_rows, originals_of
from manifit._selection.problem import Problem
from manifit._table.columns import date_text, flat, moments
from manifit._table.columns import numbers as as_numbers
from manifit._table.dates import date_order, last_year_of
from manifit._table.frames import frame_of, workable
from manifit._table.kinds import DATE, kind_of
from manifit._table.table import Table, reading_of
from manifit._table.text import levels

# A row trains, or stops the boosting, or is scored; or else it would give a scored row away.
TRAINS, VALIDATES, IS_SCORED, IS_UNUSED = range(4)
_ENOUGH_GROUPS, _SHARE_OF_FEW_GROUPS = 200, 0.1
_LEAST_STRETCH = 0.02  # of the rows, since a very short stretch of time says little of the next
_NEARLY_DISTINCT = 0.9


def draws_of(values: pl.DataFrame, seed: int) -> Array:
    """Return a number from 0 to 1 for each row, which looks random, and which equal rows share."""
    return (values.hash_rows(seed).to_numpy() >> np.uint64(11)) / 2.0**53


def row_draws(numbers: Array, seed: int) -> Array:
    """Return such a number for each of the rows with these numbers."""
    return draws_of(pl.DataFrame({"row": numbers.astype(np.int64)}), seed)


def group_draws(table: Table, name: str, seed: int) -> Array:
    """Return such a number for each row, which the rows of one group share."""
    return draws_of(levels(flat(table.column(name))).to_frame(), seed)


class HoldOut(NamedTuple):
    """The rule. A row's *unit* is its group, or else the row with its copies.

    Units whose draws are below the first of ``unit_cuts`` are scored, and those below the second
    validate. With a ``time``, the rows from the first of ``time_cuts`` on are scored, and those
    from the second validate. With both, a row must meet both conditions.
    """

    seed: int
    groups: str | None
    time: str | None
    content: Sequence[str] | None = None  # the columns by which copies are known; none for a matrix
    unit_cuts: tuple[float, float] = (0, 0)
    time_cuts: tuple[float, float] = (math.inf, math.inf)
    # If the time is a date, the order of its text and its last year. One part cannot tell these.
    date_rules: tuple[str | None, int | None] | None = None

    @classmethod
    def of(cls, problem: Problem, numbers: Array, share: float, seed: int) -> "HoldOut":
        """Choose the cuts on a random sample, so that about this share of the rows is scored."""
        table, known = problem.table, problem.target.rows
        rule = cls(seed, problem.groups, problem.time)
        if not (problem.groups or problem.time):
            rule = rule._replace(content=_columns_of_copies(problem, numbers))
        share = math.sqrt(share) if problem.groups and problem.time else share
        if problem.time:
            rule = rule._replace(date_rules=_date_rules(table, problem.time))
            times = rule.times(table)[known]  # The latest rows may not have a target yet.
            cuts = _cuts(-times[~np.isnan(times)], max(share, _LEAST_STRETCH), 1, problem.time)
            rule = rule._replace(time_cuts=(-cuts[0], -cuts[1]))
            if not problem.groups:
                return rule
        draws = rule._unit_draws(table, numbers)[known]
        units = len(np.unique(draws))
        if not problem.groups and units >= _NEARLY_DISTINCT * len(draws):
            return rule._replace(unit_cuts=(share, 2 * share))
        fewest = min(math.ceil(_SHARE_OF_FEW_GROUPS * units), _ENOUGH_GROUPS)
        return rule._replace(unit_cuts=_cuts(draws, share, fewest, str(problem.groups)))

    def roles(self, table: Table, numbers: Array) -> Array:
        """Return what each row of a table is for."""
        bands = []
        if self.groups or not self.time:
            bands.append(np.searchsorted(self.unit_cuts, self._unit_draws(table, numbers)))
        if self.time:  # A row with no time sorts last, and so trains.
            bands.append(np.searchsorted(np.negative(self.time_cuts), -self.times(table)))
        by_band = np.array([IS_SCORED, VALIDATES, TRAINS])
        return np.where(bands[0] == bands[-1], by_band[bands[0]], IS_UNUSED)

    def times(self, table: Table) -> Array:
        """Return a number that rises with each row's time, or NaN."""
        column = table.column(str(self.time))
        if self.date_rules:
            return moments(column, *self.date_rules)[0].dt.epoch("us").cast(pl.Float64).to_numpy()
        return as_numbers(column).cast(pl.Float64).to_numpy()

    def _unit_draws(self, table: Table, numbers: Array) -> Array:
        if self.groups:
            return group_draws(table, self.groups, self.seed)
        if self.content is None:
            return row_draws(numbers, self.seed)
        if not self.content:
            hashes = row_hashes(as_matrix(table.features()))
            return draws_of(pl.DataFrame({"row": hashes}), self.seed)
        # Copies should hash alike in every part, whatever type each part gave their cells.
        cells = frame_of([*map(table.column, self.content)])
        cells, as_text = cells.with_columns(cs.datetime().dt.epoch()), cs.categorical() | cs.enum()
        return draws_of(cells.cast({cs.numeric(): pl.Float64, as_text: pl.String}), self.seed)

    def in_words(self) -> str:
        """Say what the scored rows are."""
        groups = f'whole groups of "{self.groups}"' if self.groups else ""
        latest = f'among the latest in "{self.time}"' if self.time else ""
        return ", and ".join(filter(None, [groups, latest])) or "drawn at random"


def _columns_of_copies(problem: Problem, numbers: Array) -> list[str] | None:
    """Return the columns in which copies are equal, or None if equal rows recur by nature."""
    table, plan, kinds = problem.table, problem.plan, problem.survey.schema.columns
    originals = originals_of(plan.X, kinds, plan.y, plan.classes is not None)
    # Copies may differ in a running number.
    shared = [n for n, kind in kinds.items() if not counts_rows(workable(plan.X[n]), kind)]
    for content in (shared or [*kinds], [*kinds]):
        draws = HoldOut(0, None, None, content)._unit_draws(table, numbers)[problem.target.rows]
        if len(np.unique(draws)) >= _NEARLY_DISTINCT * len(np.unique(originals)):
            return content
    return None


def _date_rules(table: Table, name: str) -> tuple[str | None, int | None] | None:
    """Return how to read a column of dates, or None if it has numbers."""
    column = table.column(name)
    if column.dtype in (pl.Date, pl.Datetime):
        return reading_of(table).dates, None
    if kind_of(column) != DATE:
        return None
    text = date_text(column)
    return date_order(text) or reading_of(table).dates, last_year_of(text)


def _cuts(keys: Array, share: float, fewest: int, name: str) -> tuple[float, float]:
    """Return the last keys of the two lowest bands. Each has this share, and so many keys."""
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) < 3:
        raise InputError(
            f'column "{name}" has fewer than three values, and a large table needs some to score '
            "on, some to validate on, and some to train on"
        )
    shares = np.cumsum(counts) / len(keys)
    first = min(max(int(np.searchsorted(shares, share)), fewest - 1), len(distinct) - 3)
    second = max(int(np.searchsorted(shares, shares[first] + share)), first + fewest)
    return float(distinct[first]), float(distinct[min(second, len(distinct) - 2)])
