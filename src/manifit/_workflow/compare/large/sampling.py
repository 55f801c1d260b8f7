"""Draw the sample on which a large table's models race, and the rows on which they are scored.

A first sample decides the target, and any groups or time. A second then respects those.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._core.candidate import Grouping
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted
from manifit._runtime.progress import listener
from manifit._runtime.warning import silenced
from manifit._selection.problem import Problem
from manifit._table.columns import numbers
from manifit._table.frames import workable
from manifit._table.table import Table
from manifit._table.text import levels
from manifit._workflow.compare.large.holding_out import (
    IS_SCORED,
    TRAINS,
    HoldOut,
    group_draws,
    row_draws,
)
from manifit._workflow.compare.large.source import LargeTable, PartReader, Rows
from manifit._workflow.compare.settings import CompareSettings

_SCORED_SHARE = 0.5  # of the sample's rows, that are held out beside it
_FEWEST_OF_A_CLASS = 20  # A class with fewer rows in the sample gets up to so many more.
_MANY_ENTITIES, _MOST_SUSPECTS, _PROBED_SHARE = 0.02, 2, 0.2  # The shares are of the sample's rows.


class Sample(NamedTuple):
    """The ``problem`` of the sampled and the scored rows, which have these ``numbers``."""

    large: LargeTable
    problem: Problem
    rule: HoldOut
    numbers: Array


class _Draw(NamedTuple):
    """The chances that a row of each role is taken, and how to find those that must be."""

    rule: HoldOut
    of_training: float
    of_scored: float
    target: str
    common_classes: list[str] | None  # For a number, the least value is taken.


def sample_of(large: LargeTable, given: CompareSettings) -> Sample:
    """Read the table two to four times, and keep only the sample and the scored rows."""
    apart = [large.roles["time"]] if "time" in large.roles else []
    settings: Any = given._replace(**large.roles, ignore=[*given.ignore, *apart])  # type: ignore[arg-type]
    seed, share = settings.random_state, large.sample_rows / large.rows
    listener().progress("drawing a sample")
    reader, runner = large.reader, large.runner
    handles = [runner.defer(_random_rows, reader, share, seed + 1, *part) for part in large.parts]
    rows = Rows.joined(runner.run(handles))
    with silenced():  # The final sample gives the same warnings.
        first = settings.problem(large.reader.table(rows))
        if not (settings.shuffle or first.groups or first.time):
            first = _with_hidden_groups(large, first, settings)
    rule = HoldOut.of(first, rows.numbers, _SCORED_SHARE * share, seed)
    counts = np.bincount(rule.roles(first.table, rows.numbers), minlength=IS_SCORED + 1).clip(1)
    chances = share * len(rows.numbers) * np.array([1, _SCORED_SHARE]) / counts[[TRAINS, IS_SCORED]]
    target, common = first.target.name, None
    if first.plan.classes is not None:
        sizes = Counter(levels(workable(first.table.column(target))).drop_nulls())
        common = [level for level, size in sizes.items() if size >= _FEWEST_OF_A_CLASS]
    found = large.runner.run(
        large.each(_drawn, _Draw(rule, chances[0], chances[1], target, common))
    )
    drawn, needed = (Rows.joined(own) for own in zip(*found, strict=True))
    needed = needed.at(_needed(large.reader.table(needed).column(target), common))
    rows = Rows.joined([drawn, needed.at(np.flatnonzero(~np.isin(needed.numbers, drawn.numbers)))])
    groups = [rule.groups] if rule.groups else []
    plain = {"groups": None, "time": None, "shuffle": True, "ignore": [*settings.ignore, *groups]}
    problem = settings._replace(**plain).problem(large.reader.table(rows))
    return Sample(large, _split(problem, rule, rows.numbers, first), rule, rows.numbers)


def _random_rows(reader: PartReader, share: float, seed: int, *part: Any) -> Rows:
    rows = reader.rows(*part)
    return rows.at(np.flatnonzero(row_draws(rows.numbers, seed) < share))


def _whole_groups(rows: Rows, table: Table, name: str, share: float, seed: int) -> Rows:
    return rows.at(np.flatnonzero(group_draws(table, name, seed) < share))


def _with_hidden_groups(large: LargeTable, problem: Problem, settings: CompareSettings) -> Problem:
    """Look for entities in samples of whole ones, since a random sample has few rows of each."""
    table, counts = problem.table, {}
    for column in table.frame:
        is_label = column.dtype.is_integer() or column.dtype in (pl.String, pl.Categorical, pl.Enum)
        if is_label and column.name not in (problem.target.name, problem.weight, problem.exposure):
            counts[column.name] = column.drop_nulls().n_unique(), column.count()
    suspects = [n for n, (own, rows) in counts.items() if _MANY_ENTITIES * len(table) < own < rows]
    share = _PROBED_SHARE * large.sample_rows / large.rows
    for name in sorted(suspects, key=lambda name: -counts[name][0])[:_MOST_SUSPECTS]:
        handles = large.each(_whole_groups, name, share, settings.random_state + 2)
        rows = Rows.joined(large.runner.run(handles))
        try:
            found = settings.problem(large.reader.table(rows))
        except InputError:  # A sample that is too thin shows nothing.
            continue
        if found.groups:
            return problem._replace(groups=found.groups, flattery=found.flattery)
    return problem


def _drawn(rows: Rows, table: Table, draw: _Draw) -> tuple[Rows, Rows]:
    """Return a part's random rows, and those of its training rows that the sample may need."""
    roles, draws = draw.rule.roles(table, rows.numbers), row_draws(rows.numbers, draw.rule.seed + 3)
    chances = np.select([roles == TRAINS, roles == IS_SCORED], [draw.of_training, draw.of_scored])
    training = np.flatnonzero(roles == TRAINS)
    needed = training[_needed(table.column(draw.target)[training], draw.common_classes)]
    return rows.at(np.flatnonzero(draws < chances)), rows.at(needed)


def _needed(target: pl.Series, common_classes: Sequence[str] | None) -> Array:
    """Return some rows of each rare class. For a number, return its least, for the loss."""
    if common_classes is None:
        least = numbers(target).fill_nan(None).arg_min()
        return np.array([] if least is None else [least], int)
    found = levels(workable(target)).alias("level").to_frame().with_row_index("row")
    rare = found.filter(
        ~pl.col("level").is_in(pl.Series(common_classes, dtype=pl.String).implode())
    )
    return np.sort(rare.group_by("level").head(_FEWEST_OF_A_CLASS)["row"].to_numpy().astype(int))


def _split(problem: Problem, rule: HoldOut, row_numbers: Array, first: Problem) -> Problem:
    """Return the problem with one fold, whose test rows are the scored ones."""
    table, rows, grouping = problem.table, problem.target.rows, None
    is_scored = rule.roles(table, row_numbers)[rows] == IS_SCORED
    train, test = np.flatnonzero(~is_scored), np.flatnonzero(is_scored)
    if len(test) < 10 or len(np.unique(problem.plan.y[train])) < 2:
        raise InputError(
            f"too few of the held-out rows, which are {rule.in_words()}, or of the others have a "
            f'target in "{problem.target.name}"; leave out the rows that lack one'
        )
    if rule.groups or rule.time:
        keys = group_draws(table, rule.groups, rule.seed) if rule.groups else rule.times(table)
        ranks = np.unique(np.nan_to_num(keys[rows], nan=-np.inf), return_inverse=True)[1]
        grouping = Grouping(ranks, not rule.groups, rule.groups or "groups")
    plan = replace(problem.plan, splits=[(train, test)], spare_splits=[], grouping=grouping)
    note = f"one fold, of {counted(len(test), 'held-out row')} that are {rule.in_words()}"
    return problem._replace(
        plan=plan, groups=rule.groups, time=rule.time, folds_note=note, flattery=first.flattery
    )
