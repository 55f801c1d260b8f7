"""The passes after the survey: for the categories' levels, for their means, and for the bins."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from manifit._rows.actors import ClusterRunner
from manifit._rows.rows import add_each
from manifit._runtime.arrays import Array
from manifit._runtime.draws import new_key
from manifit._runtime.memory import require_memory
from manifit._runtime.progress import listener
from manifit._runtime.threads import spans, thread_count
from manifit._table.encode.base import ColumnEncoder, EncoderSettings
from manifit._table.encode.by_column import ENCODERS
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.frames import workable
from manifit._table.stacking import joined_frames
from manifit._trees.batched.pieces import Piece, Plan, Setup, padded, piece_of
from manifit._trees.batched.sharing import Share, SharedRows
from manifit._trees.batched.survey import Checked, Survey
from manifit._trees.boosting import Boosted, boost
from manifit._trees.categories import (
    STAGES,
    random_stages,
    staged_features,
    staged_sums,
    staged_tables,
)
from manifit._trees.features import Binning, Inputs
from manifit._trees.growing import BinnedRows, Grower, Schedule
from manifit._trees.inputs import FEW_LEVELS, level_counts, table_inputs

_FEWEST_TREES_A_RUN = 8  # On a cluster, each run takes a trip from the client.
_FEWEST_AT_ONCE = 4  # batches


def with_every_level(
    survey: Survey, encoders: Sequence[ColumnEncoder], settings: EncoderSettings
) -> list[ColumnEncoder]:
    """Return the sample's encoders, with the levels that only the other rows have."""
    categories = [own for own in encoders if isinstance(own, CategoryEncoder)]
    if not categories:
        return [*encoders]
    found = survey.runner.fold(survey.each(_unknown_cells, categories), _unite_cells)
    amended = {}
    for encoder, cells in zip(categories, found, strict=True):
        if len(cells):
            sampled = survey.sample.X.get_column(encoder.name).alias("cells").to_frame()
            column = joined_frames([sampled, cells]).to_series().alias(encoder.name)
            amended[encoder.name] = ENCODERS[encoder.kind](column, settings)
    return [amended.get(own.name, own) for own in encoders]


def _unknown_cells(rows: Checked, categories: Sequence[CategoryEncoder]) -> list[pl.DataFrame]:
    distinct = (workable(rows.X.get_column(own.name)).unique() for own in categories)
    pairs = zip(categories, distinct, strict=True)
    return [cells.filter(~own.knows(cells)).alias("cells").to_frame() for own, cells in pairs]


def _unite_cells(first: list[pl.DataFrame], second: list[pl.DataFrame]) -> list[pl.DataFrame]:
    return [joined_frames(pair).unique() for pair in zip(first, second, strict=True)]


def fit_binning(
    survey: Survey, plan: Plan, sample: Inputs, most_bins: int, rng: np.random.Generator
) -> tuple[Binning, list[Array]]:
    """Return the bins, and the means of each category's levels at each stage.

    The edges are those of the sample, and the categories' statistics are those of all the rows.
    """
    target, weight = plan.coding.coded(survey.sample)
    n_means, tables, means = plan.describe.of(target[:1]).shape[1], [], []
    if sample.codes:
        size = 8 * (STAGES + 1) * sum(level_counts(plan.encoders)) * (n_means + 1)
        require_memory(4 * size, "the means of these categories", "leave out the largest of them")
        for sums in survey.runner.fold(survey.each(_level_sums, plan), add_each):
            table, by_stage = staged_tables(sums)
            tables.append(table)
            means.append(by_stage)
    statistics = (
        staged_features(*own, random_stages(len(target), rng))
        for own in zip(sample.codes, tables, means, strict=True)
    )
    binning = Binning.of_sample(sample.numbers, weight, tables, statistics, n_means, most_bins, rng)
    return binning, means


def _level_sums(rows: Checked, plan: Plan) -> tuple[Array, ...]:
    categories = [own for own in plan.encoders if isinstance(own, CategoryEncoder)]
    categories = [own for own in categories if len(own.levels) > FEW_LEVELS]
    codes, dealt = table_inputs(rows.X.to_dict(), categories).codes, plan.dealt(rows)
    targets = plan.describe.of(dealt.target)
    return tuple(
        staged_sums(own, levels, targets, dealt.weight, dealt.stage)
        for own, levels in zip(codes, level_counts(categories), strict=True)
    )


def boost_in_batches(
    survey: Survey,
    plan: Plan,
    features: tuple[Binning, list[Array], Array],
    schedule: Schedule,
    bags: int,
    rng: np.random.Generator,
) -> Boosted:
    """Bin the batches, and boost. ``features`` has the bins, the means and the directions."""
    listener().progress("binning the rows")
    (binning, means, directions), loss, start = features, plan.coding.loss, plan.coding.start
    shape = schedule.rule.depth, start, schedule.blocks_a_tree
    setup = Setup(binning.lanes(directions), loss, *shape, [new_key(rng) for _ in range(bags)])
    pieces = survey.each(piece_of, plan, binning, means, bags)
    by_bag: Sequence[BinnedRows]
    if isinstance(survey.runner, ClusterRunner):
        team = survey.runner.team(partial(Share, setup), pieces, survey.lengths)
        by_bag = [SharedRows(team, bag) for bag in range(bags)]
    else:
        by_bag = setup.workspaces(_few_at_once(survey, pieces), [*map(padded, survey.lengths)])
    schedule = schedule._replace(fewest_a_run=_FEWEST_TREES_A_RUN)
    growers = [
        Grower(rows, survey.rows, loss, schedule, np.random.default_rng(new_key(rng)))
        for rows in by_bag
    ]
    sizes = survey.rows, sum(rows.held_out_weight() for rows in by_bag)
    return boost(growers, loss, start, schedule, sizes, rng, _report_trees)


def _few_at_once(survey: Survey, pieces: Sequence[Any]) -> Iterator[Piece]:
    for first, last in spans(len(pieces), max(thread_count(), _FEWEST_AT_ONCE)):
        yield from survey.runner.run(pieces[first:last])


def _report_trees(count: int) -> None:
    listener().progress("growing trees", count)
