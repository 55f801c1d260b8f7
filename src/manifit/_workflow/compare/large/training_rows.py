"""A large table's training rows, a part at a time, as each family of models takes them."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._core.candidate import FEWEST_SHARING
from manifit._core.predictions import Truth
from manifit._rows.partitions import LocalRunner, Parts
from manifit._runtime.arrays import Array
from manifit._selection.amounts import amounts_in
from manifit._selection.log_target import LogTargetRegressor
from manifit._selection.target import truth_like
from manifit._table.encode.base import EncoderSettings
from manifit._table.encode.by_column import ENCODERS
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.frames import workable
from manifit._table.schema import Schema
from manifit._table.stacking import joined_frames
from manifit._table.table import Table
from manifit._table.text import as_text
from manifit._trees.batched.batches import Batch, Batches
from manifit._trees.encoder import TreeEncoder
from manifit._workflow.compare.large.holding_out import TRAINS, VALIDATES, HoldOut, row_draws
from manifit._workflow.compare.large.sampling import Sample
from manifit._workflow.compare.large.source import Rows, on_part


class _Aim(NamedTuple):
    """What a worker needs to read a part's target as the sample's was read."""

    rule: HoldOut
    schema: Schema
    target: str
    classes: Array | None
    codes: Sequence[float]
    weight: str | None
    exposure: str | None
    logs: LogTargetRegressor | None
    weight_unit: float = 1.0
    share: float = 1.0  # of the training rows, that are used

    @classmethod
    def of(cls, sample: Sample, model: Any) -> "_Aim":
        problem = sample.problem
        target, logs = problem.target, model if isinstance(model, LogTargetRegressor) else None
        read = target.name, problem.plan.classes, target.codes, problem.weight, problem.exposure
        aim = cls(sample.rule, problem.survey.schema, *read, logs)
        weight = aim.truth(problem.table, target.rows, target.values).rates()[1]
        return aim if weight is None else aim._replace(weight_unit=float(weight.mean()))

    def truth(self, table: Table, rows: Array, y: Array) -> Truth:
        """Return the truth of these rows, whose targets are y."""
        named = (self.weight, "weight"), (self.exposure, "exposure")
        weight, exposure = (
            amounts_in(table.column(name), noun, rows) if name else None for name, noun in named
        )
        return Truth(y, weight, exposure)


def _batch(rows: Rows, table: Table, aim: _Aim) -> Batch:
    """Return a whole part, in which a row that is not to be learnt from has a weight of 0."""
    roles = aim.rule.roles(table, rows.numbers)
    known, y = truth_like(table.column(aim.target), aim.classes, aim.codes)
    is_used = np.isin(roles[known], (TRAINS, VALIDATES))
    if aim.share < 1:
        is_used &= row_draws(rows.numbers[known], aim.rule.seed + 4) < aim.share
    if aim.classes is not None:  # A class that has only one row is left out, as in memory.
        is_used, y = is_used & (y >= 0), aim.classes[y]
    truth = aim.truth(table, known, y)
    is_used &= True if truth.exposure is None else truth.exposure > 0
    (y, amounts), used = truth.at(is_used).rates(), known[is_used]
    y = aim.logs.logs(y) if aim.logs is not None and len(y) else y
    stand_in = 1.0 if aim.classes is None else aim.classes[0]
    targets, weight = np.full(len(table), stand_in, y.dtype), np.zeros(len(table))
    targets[used], weight[used] = y, 1 if amounts is None else amounts / aim.weight_unit
    return Batch(aim.schema.align(table), targets, weight, None, roles == VALIDATES)


def batches_for_trees(sample: Sample, model: Any, encoder: TreeEncoder, share: float) -> Batches:
    """Return this share of the rows for the trees of a ``model``, which may take logarithms."""
    large, aim = sample.large, _Aim.of(sample, model)._replace(share=share)
    read = partial(on_part, (large.reader, _batch, (aim,)))
    return Batches(read, large.parts, large.lengths, encoder._encoders, on_cluster=True)


def with_common_levels(encoder: TreeEncoder, sample: Sample) -> TreeEncoder:
    """Give the sample's encoder the levels that enough of all the rows share."""
    categories = [own for own in encoder._encoders if isinstance(own, CategoryEncoder)]
    if not (categories := [own for own in categories if own.rare_share or own.is_code]):
        return encoder
    large, plan = sample.large, sample.problem.plan
    handles = large.each(_unknown_counts, sample.problem.survey.schema, categories)
    settings = EncoderSettings.unpooled(encoder.dates)._replace(min_frequency=FEWEST_SHARING)
    for category, found in zip(categories, large.runner.fold(handles, _added), strict=True):
        # The sample has a few of these rows too, which must not count twice.
        sampled = workable(plan.X.get_column(category.name))
        cells = found.select(pl.col("cell").repeat_by(pl.col("rows").clip(0, FEWEST_SHARING)))
        unknown = cells["cell"].explode(empty_as_null=False)
        parts = [as_text(sampled.filter(category.knows(sampled))), unknown]
        column = pl.concat([own.alias(category.name) for own in parts[: 1 + bool(len(found))]])
        place = [own.name for own in encoder._encoders].index(category.name)
        encoder._encoders[place] = ENCODERS[category.kind](column, settings)
    return encoder


def _unknown_counts(
    rows: Rows, table: Table, schema: Schema, categories: Sequence[CategoryEncoder]
) -> list[pl.DataFrame]:
    X, counts = schema.align(table), []
    for category in categories:
        found = workable(X.get_column(category.name)).alias("cell").value_counts(name="rows")
        found = found.filter(~category.knows(found["cell"]))
        counts.append(
            found.with_columns(as_text(found["cell"]).alias("cell"), pl.col("rows").cast(int))
        )
    return counts


def _added(first: list[pl.DataFrame], second: list[pl.DataFrame]) -> list[pl.DataFrame]:
    return [joined_frames(pair).group_by("cell").sum() for pair in zip(first, second, strict=True)]


def parts_for_a_line(sample: Sample, model: Any, encoder: Any) -> tuple[Parts, Parts, Parts | None]:
    """Return X, y and any weights for a linear ``model``, whose features the encoder gives."""
    large, aim = sample.large, _Aim.of(sample, model)
    runner, targets = large.runner, large.each(_used_targets, aim)
    # A few numbers for each row are kept, so that each pass reads the table only for its features.
    is_local = isinstance(runner, LocalRunner)
    targets = [*(runner.run(targets) if is_local else runner.keep(targets, 0))]
    lengths = runner.run([runner.defer(_count, own) for own in targets])
    filled = [at for at, length in enumerate(lengths) if length]
    features, lengths = training_parts(sample, model, encoder), [*filter(None, lengths)]
    specimen = encoder.transform(sample.problem.plan.X[:1])
    shape, names = (sum(lengths), specimen.shape[1]), getattr(specimen, "columns", ())
    X = Parts(
        runner, [runner.defer(itemgetter(0), features[at]) for at in filled], lengths, shape, names
    )
    y, weight = (
        Parts(
            runner, [runner.defer(itemgetter(k), targets[at]) for at in filled], lengths, shape[:1]
        )
        for k in (0, 1)
    )
    return X, y, weight if aim.weight or aim.exposure else None


def training_parts(sample: Sample, model: Any, encoder: Any) -> list[Any]:
    """Return a handle on each part's features, targets and weights."""
    return sample.large.each(_used_rows, _Aim.of(sample, model), encoder)


def _used_rows(rows: Rows, table: Table, aim: _Aim, encoder: Any) -> tuple[Any, Array, Array]:
    batch = _batch(rows, table, aim)
    used = np.flatnonzero(batch.sample_weight)
    return encoder.transform(batch.X)[used], batch.y[used], batch.sample_weight[used]


def _used_targets(rows: Rows, table: Table, aim: _Aim) -> tuple[Array, Array]:
    batch = _batch(rows, table, aim)
    is_used = batch.sample_weight > 0
    return batch.y[is_used], batch.sample_weight[is_used]


def _count(targets: tuple[Array, Array]) -> int:
    return len(targets[0])
