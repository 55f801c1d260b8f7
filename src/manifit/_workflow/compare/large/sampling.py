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
from manifit._runtime.errors import InputError, counted, listing
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.warning import silenced
from manifit._selection.problem import Problem
from manifit._table.columns import numbers
from manifit._table.frames import workable
from manifit._table.table import Table
from manifit._table.text import levels
from manifit._workflow.compare.large.holding_out import (
    IS_SCORED,
    IS_UNUSED,
    TRAINS,
    HoldOut,
    group_draws,
    row_draws,
)
from manifit._workflow.compare.large.source import LargeTable, PartReader, Rows
from manifit._workflow.compare.settings import CompareSettings

_SCORED_SHARE = 0.5  # of the sample's rows, that are held out beside it
_FEWEST_SCORED = 10
_FEWEST_OF_A_CLASS = 20  # A class with fewer rows in the sample gets up to so many more.
_MANY_ENTITIES, _MOST_SUSPECTS, _PROBED_SHARE = 0.02, 2, 0.2  # The shares are of the sample's rows.


class Sample(NamedTuple):
    """The ``problem`` of the sampled and the scored rows, which have these ``numbers``.

    Held-out rows of the ``unseen_classes``, which no training row has, are not among them.
    """

    large: LargeTable
    problem: Problem
    rule: HoldOut
    numbers: Array
    unseen_classes: list[str]
    unused_share: float  # of the rows, that are not held out and yet would give those away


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
    rows = random_sample(large, seed + 1)
    with silenced():  # The final sample gives the same warnings.
        first = settings.problem(large.reader.table(rows))
        if not (settings.shuffle or first.groups or first.time):
            first = _with_hidden_groups(large, first, settings)
    rule = HoldOut.of(first, rows.numbers, _SCORED_SHARE * share, seed)
    roles = rule.roles(first.table, rows.numbers)
    counts = np.bincount(roles, minlength=IS_SCORED + 1).clip(1)
    chances = share * len(rows.numbers) * np.array([1, _SCORED_SHARE]) / counts[[TRAINS, IS_SCORED]]
    target, common = first.target.name, None
    if first.plan.classes is not None:
        training = first.table.column(target).filter(roles == TRAINS)
        sizes = Counter(levels(workable(training)).drop_nulls())
        common = [level for level, size in sizes.items() if size >= _FEWEST_OF_A_CLASS]
    found = large.runner.run(
        large.each(_drawn, _Draw(rule, chances[0], chances[1], target, common))
    )
    *by_part, scored_by_part = zip(*found, strict=True)
    # The parts' own word is kept, since joining them may change a column's type, and so its draws.
    (drawn, needed), scored = map(Rows.joined, by_part), np.concatenate(scored_by_part)
    needed = needed.at(_needed(large.reader.table(needed).column(target), common))
    rows = Rows.joined([drawn, needed.at(np.flatnonzero(~np.isin(needed.numbers, drawn.numbers)))])
    groups = [rule.groups] if rule.groups else []
    plain = {"groups": None, "time": None, "shuffle": True, "ignore": [*settings.ignore, *groups]}
    settings = settings._replace(**plain)
    problem = settings.problem(large.reader.table(rows))
    unseen, their_rows = _unseen_classes(problem, rule, np.isin(rows.numbers, scored))
    if unseen:
        rows = rows.at(np.delete(np.arange(len(rows.numbers)), their_rows))
        problem = settings._replace(task=problem.target.task).problem(large.reader.table(rows))
    problem = _split(problem, rule, np.isin(rows.numbers, scored), first)
    return Sample(large, problem, rule, rows.numbers, unseen, float(np.mean(roles == IS_UNUSED)))


def random_sample(large: LargeTable, seed: int) -> Rows:
    """Return about ``sample_rows`` of the rows."""
    runner, share = large.runner, large.sample_rows / large.rows
    handles = [runner.defer(_random_rows, large.reader, share, seed, *own) for own in large.parts]
    return Rows.joined(runner.run(handles))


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


def _drawn(rows: Rows, table: Table, draw: _Draw) -> tuple[Rows, Rows, Array]:
    """Return a part's random rows, training rows that may be needed, and scored rows' numbers."""
    roles, draws = draw.rule.roles(table, rows.numbers), row_draws(rows.numbers, draw.rule.seed + 3)
    chances = np.select([roles == TRAINS, roles == IS_SCORED], [draw.of_training, draw.of_scored])
    training = np.flatnonzero(roles == TRAINS)
    needed = training[_needed(table.column(draw.target)[training], draw.common_classes)]
    drawn = np.flatnonzero(draws < chances)
    return rows.at(drawn), rows.at(needed), rows.numbers[drawn[roles[drawn] == IS_SCORED]]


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


def _unseen_classes(problem: Problem, rule: HoldOut, is_scored: Array) -> tuple[list[str], Array]:
    """Return the classes that only scored rows have, and those rows. No model can learn them."""
    y, rows = problem.plan.y, problem.target.rows
    if problem.plan.classes is None:
        return [], rows[:0]
    is_scored = is_scored[rows]
    is_unseen = ~np.isin(y, np.unique(y[~is_scored]))
    unseen = [*map(str, np.unique(y[is_unseen]))]
    if unseen and np.sum(is_scored & ~is_unseen) < _FEWEST_SCORED:
        raise InputError(
            f"the held-out rows, which are {rule.in_words()}, have classes that no other rows "
            f"have: {listing(unseen)}; to hold out random rows, pass {option('shuffle', True)}"
        )
    return unseen, rows[is_unseen]


def _split(problem: Problem, rule: HoldOut, is_scored: Array, first: Problem) -> Problem:
    """Return the problem with one fold, whose test rows are the scored ones."""
    table, rows, grouping = problem.table, problem.target.rows, None
    train, test = np.flatnonzero(~is_scored[rows]), np.flatnonzero(is_scored[rows])
    if len(test) < _FEWEST_SCORED or len(np.unique(problem.plan.y[train])) < 2:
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
