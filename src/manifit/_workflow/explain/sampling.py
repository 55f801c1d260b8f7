"""Shapley values of one part of a model, by sampling what its control variate misses.

A *walk* starts at a background row, and takes the explained row's columns one at a time in a random
order. A column's value is the mean change at its step. Walks come in pairs of opposite orders,
which is exact for interactions of two columns (Mitchell and others, 2022). Only the difference
between the part and a multiple of its control variate is sampled, and that varies far less than the
part itself.

A value errs for two reasons: the choice of orders, and the choice of background rows. The second
fades as the walks cover the background, so each row is then walked by two pairs, to tell the two
apart (the variance of a two-stage sample: Cochran, 1977, chapter 10).

Every row takes the same walks, so its values do not depend on the other rows.
"""

from typing import NamedTuple

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_spans
from manifit._workflow.explain.parts import Part

_BATCH_VALUES = 1 << 22  # in the mixed rows that are evaluated together


class Shares(NamedTuple):
    """A row's ``values`` add up to its output less its ``base``."""

    values: Array
    variances: Array
    base: Array


class _Walks(NamedTuple):
    starts: Array  # each walk's background row
    orders: Array  # the column that it takes at each step
    steps: Array  # the step at which it takes each feature


def shares_of(part: Part, outputs: Array, width: int, pairs: int) -> Shares:
    """Split one of the ``outputs`` for each row. With no ``pairs``, nothing is sampled."""
    every = np.arange(len(outputs))
    ends, end_scores = (found[every, outputs] for found in part.evaluate(part.rows))
    starts, start_scores = (found.T[outputs] for found in part.evaluate(part.background))
    base, values = starts.mean(axis=1), np.zeros((len(outputs), width))
    if part.shapley:
        for output in np.unique(outputs):
            own = np.flatnonzero(outputs == output)
            values[own] = part.shapley(part.rows[own], int(output), width)
    variances = np.zeros(values.shape)
    if part.is_exact:
        return Shares(values, variances, base)
    # Any multiple of the control variate gives the same mean. This one leaves least to sample.
    rises = end_scores[:, None] - start_scores
    slopes = ((ends[:, None] - starts) * rises).sum(axis=1) / (rises**2).sum(axis=1).clip(1e-300)
    values *= slopes[:, None]
    if pairs := pairs if part.shapley else max(pairs, 2):
        count = len(part.background)
        pairs -= pairs % count if pairs > count else 0  # Each background row counts equally.
        covered = min(pairs / count, 1)
        rounds = 2 if covered > 0.5 else 1
        walks = _walks(part, width, pairs, rounds)
        size = max(_BATCH_VALUES // (walks.orders.size * len(part.owners)), 1)

        def some_rows(first: int, last: int) -> None:
            rows = slice(first, last)
            origins = (starts[rows] - slopes[rows, None] * start_scores[rows])[:, walks.starts]
            changes = _changes(part, part.rows[rows], outputs[rows], slopes[rows], origins, walks)
            # The axes are the row, the direction, the round, the start and the column.
            by_pair = changes.reshape(len(changes), 2, rounds, pairs, width).mean(axis=1)
            values[rows] += by_pair.mean(axis=(1, 2))
            spread = by_pair.mean(axis=1).var(axis=1, ddof=1)
            if rounds > 1:
                of_orders = by_pair.var(axis=1, ddof=1).mean(axis=1) / rounds
                spread = (1 - covered) * spread + covered * of_orders
            variances[rows] = spread / pairs

        parallel_spans(some_rows, len(outputs), size)
    # The walks may have left out some background rows. The least sure values make up for that.
    doubt = (variances if pairs else np.abs(values)) + 1e-300
    values += (ends - base - values.sum(axis=1))[:, None] * (doubt / doubt.sum(axis=1)[:, None])
    return Shares(values, variances, base)


def _walks(part: Part, width: int, pairs: int, rounds: int) -> _Walks:
    rng = np.random.default_rng(0)
    starts = np.resize(rng.permutation(len(part.background)), pairs)
    starts = np.tile(starts, rounds)
    forward = rng.permuted(np.tile(np.arange(width), (len(starts), 1)), axis=1)
    orders = np.vstack([forward, forward[:, ::-1]])
    return _Walks(np.tile(starts, 2), orders, np.argsort(orders)[:, part.owners].astype(np.int32))


def _changes(
    part: Part, rows: Array, outputs: Array, slopes: Array, origins: Array, walks: _Walks
) -> Array:
    """Return ``changes[row, walk, column]`` in the part less its control variate."""
    reference = part.background[walks.starts]
    # A step is evaluated only if the column differs between the two rows.
    moves = np.zeros((len(rows), *walks.orders.shape), bool)
    row, walk, feature = np.nonzero(rows[:, None] != reference)
    moves[row, walk, walks.steps[walk, feature]] = True
    row, walk, step = np.nonzero(moves)
    changes = np.zeros(moves.shape)
    if len(row):
        mixed = np.where(
            walks.steps[walk] <= step[:, None].astype(np.int32), rows[row], reference[walk]
        )
        found, scores = (own[np.arange(len(row)), outputs[row]] for own in part.evaluate(mixed))
        left = found - slopes[row] * scores
        is_first = np.append(True, (np.diff(row) != 0) | (np.diff(walk) != 0))
        before = np.where(is_first, origins[row, walk], np.roll(left, 1))
        changes[row, walk, walks.orders[walk, step]] = left - before
    return changes
