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

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_map, spans
from manifit._workflow.explain.moves import moves_of
from manifit._workflow.explain.parts import Part

_BATCH_MOVES, _BATCH_VALUES = 1 << 14, 1 << 22  # at most, in the rows that walk together
_BATCHES_A_REPORT = 64  # of progress


class Shares(NamedTuple):
    """A row's ``values`` add up to its output less its ``base``."""

    values: Array
    variances: Array
    base: Array


def shares_of(
    part: Part, outputs: Array, width: int, pairs: int, report: Callable[[int], None]
) -> Shares:
    """Split one of the ``outputs`` for each row. With no ``pairs``, nothing is sampled.

    ``report`` hears how many of the rows are done.
    """
    every = np.arange(len(outputs))
    starts, start_scores = (found.T[outputs] for found in part.evaluate(part.background))
    base, values = starts.mean(axis=1), np.zeros((len(outputs), width))
    if part.shapley:
        for output in np.unique(outputs):
            own = np.flatnonzero(outputs == output)
            values[own] = part.shapley(part.rows[own], int(output), width)
    variances = np.zeros(values.shape)
    if not len(sampled := np.flatnonzero(part.sampled)):
        return Shares(values, variances, base)
    ends, end_scores = (found[every, outputs] for found in part.evaluate(part.rows))
    # Any multiple of the control variate gives the same mean. This one leaves least to sample.
    rises = end_scores[:, None] - start_scores
    slopes = ((ends[:, None] - starts) * rises).sum(axis=1) / (rises**2).sum(axis=1).clip(1e-300)
    values[sampled] *= slopes[sampled, None]
    if pairs := pairs if part.shapley else max(pairs, 2):
        walks = _Walks(part, width, pairs)

        def some_rows(rows: Array) -> None:
            origins = starts[rows] - slopes[rows, None] * start_scores[rows]
            goals = ends[rows] - slopes[rows] * end_scores[rows]
            changes = walks.changes(part.rows[rows], outputs[rows], slopes[rows], origins, goals)
            means, variances[rows] = walks.estimate(changes)
            values[rows] += means

        batches = [sampled[first:last] for first, last in spans(len(sampled), walks.batch_rows)]
        for first, last in spans(len(batches), _BATCHES_A_REPORT):
            report(int(batches[first][0]))
            parallel_map(some_rows, batches[first:last])
    # The walks may have left out some background rows. The least sure values make up for that.
    doubt = (variances if pairs else np.abs(values))[sampled] + 1e-300
    left_over = (ends - base - values.sum(axis=1))[sampled, None]
    values[sampled] += left_over * (doubt / doubt.sum(axis=1)[:, None])
    return Shares(values, variances, base)


class _Walks:
    """The walks that every row takes: for each pair's start, its rounds, in both directions."""

    def __init__(self, part: Part, width: int, pairs: int) -> None:
        rng, count = np.random.default_rng(0), len(part.background)
        pairs -= pairs % count if pairs > count else 0  # Each background row counts equally.
        self._covered = min(pairs / count, 1)
        rounds = 2 if self._covered > 0.5 else 1
        self._shape = pairs, rounds, 2, width
        self._used = rng.permutation(count)[:pairs]  # the background rows
        self._starts = (np.arange(pairs) % count).repeat(2 * rounds)  # among those
        forward = rng.permuted(np.tile(np.arange(width), (rounds * pairs, 1)), axis=1)
        forward = forward.reshape(rounds, pairs, width).swapaxes(0, 1)
        orders = np.stack([forward, forward[..., ::-1]], axis=2)
        self._orders = np.ascontiguousarray(orders.reshape(-1, width))
        self._background, self._owners = part.background[self._used], part.owners
        self._walker = part.walker(self._background, width)
        self.batch_rows = max(
            min(_BATCH_MOVES, _BATCH_VALUES // len(part.owners)) // orders.size, 1
        )

    def changes(
        self, rows: Array, outputs: Array, slopes: Array, origins: Array, goals: Array
    ) -> Array:
        """Return ``changes[row, walk, column]`` in the part less its control variate.

        ``origins`` has that difference at every background row, and ``goals`` at the rows.
        """
        moves, walk, lasts = moves_of(
            rows, self._background, self._owners, self._starts, self._orders
        )
        changes = np.zeros((len(rows), *self._orders.shape))
        if len(walk):
            row, firsts = moves.row, np.flatnonzero(moves.is_first)
            found, scores = self._walker(rows, moves)
            wanted = np.arange(len(row)) * found.shape[1] + outputs[row]
            left = found.take(wanted) - slopes[row] * scores.take(wanted)
            before = np.roll(left, 1)
            before[firsts] = origins[row[firsts], self._used[moves.start[firsts]]]
            changes[row, walk, moves.column] = left - before
        # A walk's last move is what remains of its whole change. A walk with no move has none.
        wholes = goals[:, None] - origins[:, self._used[self._starts]]
        rests = np.where(lasts < 0, 0, wholes - changes.sum(axis=2))
        np.put_along_axis(changes, lasts[..., None], rests[..., None], axis=2)
        return changes

    def estimate(self, changes: Array) -> tuple[Array, Array]:
        """Return each row's mean change for each column, and the variance of that mean."""
        pairs, rounds = self._shape[:2]
        by_pair = changes.reshape(len(changes), *self._shape).mean(axis=3)
        by_start = by_pair.mean(axis=2)
        spread = by_start.var(axis=1, ddof=1)
        if rounds > 1:
            of_orders = by_pair.var(axis=2, ddof=1).mean(axis=1) / rounds
            spread = (1 - self._covered) * spread + self._covered * of_orders
        return by_start.mean(axis=1), spread / pairs
