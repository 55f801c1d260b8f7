"""Exact interventional Shapley values of symmetric trees.

A tree asks the same few questions of every row, so a row is just its pattern of answers, which is
its leaf. For each set of the tree's columns, the *worth* of that set is the mean value of the leaf
that has the row's answers on those columns, and a background row's on the others. A column's share
is a weighted sum of the worths, and depends only on the leaf. So it is worked out once for each
leaf that occurs, however many rows and background rows there are.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from math import factorial

import numpy as np

from manifit._runtime.arrays import Array, read_only
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.threads import parallel_reduce, spans
from manifit._table.encode.base import ColumnEncoder
from manifit._table.encode.categories import CategoryEncoder
from manifit._trees.base import BoostedTrees
from manifit._trees.features import Inputs
from manifit._trees.histograms import BLOCK
from manifit._trees.inputs import FEW_LEVELS, column_sources
from manifit._trees.unseen import Levels, unseen_levels

_TREES_A_CALL, _ROWS_A_CALL = 128, 8192


@cache
def _weights() -> Array:
    """Return ``weights[n, j, set]``: the weight of what column j of n adds to a set with it."""
    weights = np.zeros((9, 8, 256))
    for n in range(1, 9):
        # This is the chance that just some k of the others come before a column.
        chances = np.array([factorial(k) * factorial(n - k - 1) / factorial(n) for k in range(n)])
        is_in = np.arange(1 << n) >> np.arange(n)[:, None] & 1
        weights[n, :n, : 1 << n] = is_in * chances[is_in.sum(axis=0) - is_in]
    return weights


class BinnedTrees:
    """A fitted model as a function of its bins. Scores are in the units of its output."""

    def __init__(self, model: BoostedTrees) -> None:
        model._check_shapes()
        self._model = model
        self._unit, self._origin = getattr(model, "_scale", 1.0), getattr(model, "_mean", 0.0)
        self._splits = read_only(model._features), read_only(model._cuts)
        self.unseen: list[Levels] = []  # the columns that ``bins`` found such levels in

    def bins(self, *tables: Inputs) -> list[Array]:
        """Return a row of bins for each row of each table, and then its marks of unseen levels."""
        binning = self._model._binning
        self.unseen, marks = unseen_levels(binning, *tables)
        bins = [binning.bins(inputs) for inputs in tables]
        return [*map(np.hstack, zip(bins, marks, strict=True))] if marks else bins

    def has_unseen(self, bins: Array) -> Array:
        """Return which of these rows of bins have an unseen level."""
        return np.asarray(bins[:, bins.shape[1] - len(self.unseen) :].any(axis=1))

    def sources(self, encoders: Sequence[ColumnEncoder], places: Mapping[str, int]) -> Array:
        """Return the place of the column behind each bin, given those of a table's columns."""
        binning = self._model._binning
        columns = np.arange(len(binning.places))
        if encoders:
            names = column_sources(encoders)
            many = (
                e for e in encoders if isinstance(e, CategoryEncoder) and len(e.levels) > FEW_LEVELS
            )
            for encoder, table in zip(many, binning.level_tables, strict=True):
                names += [encoder.name] * table.shape[1]
            columns = np.array([places[name] for name in names])
        sources = np.full(binning.blocks * BLOCK, columns[0])  # A spare bin is always zero.
        sources[binning.places[binning.places >= 0]] = columns[binning.places >= 0]
        return np.append(sources, sources[[levels.places[0] for levels in self.unseen]])

    def scores(self, bins: Array) -> tuple[Array, Array]:
        """Return the model's scores for each output, and the trees' sums that ``shapley`` splits.

        They differ only in the rows with unseen levels.
        """
        bins, marks = np.split(bins, [bins.shape[1] - len(self.unseen)], axis=1)
        sums = self._model._sums(bins)
        scores, rows = sums.copy(), np.flatnonzero(marks.any(axis=1))
        if len(rows):
            scores[rows] = self._model._mean_scores(bins[rows], self.unseen, marks[rows])
        return scores * self._unit + self._origin, sums * self._unit + self._origin

    def shapley(
        self, bins: Array, background: Array, owners: Array, width: int, output: int
    ) -> Array:
        """Split one output among ``width`` columns. ``owners`` has the column of each bin."""
        features, cuts = self._splits
        values, players = (
            self._model._values[:, output].astype(float),
            owners[features].astype(np.intp),
        )
        reference = np.ascontiguousarray(background.T)

        def some_rows(first: int, last: int) -> Array:
            own = np.ascontiguousarray(bins[first:last].T)

            def some_trees(span: tuple[int, int]) -> Array:
                shares, trees = np.zeros((width, last - first)), slice(*span)
                _add_shares(
                    own,
                    reference,
                    features[trees],
                    cuts[trees],
                    values[trees],
                    players[trees],
                    _weights(),
                    shares,
                )
                return shares

            return parallel_reduce(some_trees, spans(len(values), _TREES_A_CALL)).T

        return (
            np.concatenate([some_rows(*span) for span in spans(len(bins), _ROWS_A_CALL)])
            * self._unit
        )


@subkernel
def _find_leaves(bins: Array, features: Array, cuts: Array, leaves: Array) -> None:
    for i in range(len(leaves)):
        leaves[i] = 0
    for level in range(len(features)):
        own, cut = bins[features[level]], cuts[level]
        for i in range(len(leaves)):
            leaves[i] += leaves[i] + (own[i] > cut)


@subkernel
def _list_sets(players: Array, columns: Array, masks: Array) -> int:
    """List a tree's distinct columns, and each set's bits of a leaf. Count them."""
    count, depth = 0, len(players)
    masks[0] = 0
    for level in range(depth):
        bits, is_first = 0, True
        for other in range(depth):
            if players[other] == players[level]:
                bits |= 1 << (depth - 1 - other)
                is_first &= other >= level
        if is_first:
            columns[count] = players[level]
            for without in range(1 << count):
                masks[without + (1 << count)] = masks[without] | bits
            count += 1
    return count


@subkernel
def _list_leaves(leaves: Array, counts: Array, distinct: Array, shares: Array) -> int:
    """List the leaves that occur and the share of the rows in each. Count them."""
    for leaf in range(len(counts)):
        counts[leaf] = 0
    for i in range(len(leaves)):
        counts[leaves[i]] += 1
    found = 0
    for leaf in range(len(counts)):
        distinct[found], shares[found] = leaf, counts[leaf] / len(leaves)
        found += counts[leaf] > 0
    return found


@subkernel
def _worth(values: Array, answers: int, mask: int, leaves: Array, shares: Array) -> float:
    """Return the mean value with these ``answers``, and the background's outside the ``mask``."""
    worth = 0.0
    for at in range(len(leaves)):
        worth += shares[at] * values[np.uint64(answers | (leaves[at] & ~mask))]
    return worth


@kernel(allocates=True)
def _add_shares(
    bins: Array,
    background: Array,
    features: Array,
    cuts: Array,
    values: Array,
    players: Array,
    weights: Array,
    out: Array,
) -> None:
    """Add each tree's shares to ``out[column, row]``. ``players`` are its splits' columns."""
    depth, size = features.shape[1], values.shape[1]
    leaves, others = np.empty(bins.shape[1], np.uint8), np.empty(background.shape[1], np.uint8)
    columns, masks = np.empty(depth, np.intp), np.empty(size, np.intp)
    reached, their_leaves = np.empty(size, np.intp), np.empty(size, np.intp)
    their_shares, worths, counts = np.empty(size), np.empty(size), np.empty(size, np.intp)
    # The worths of ``known[set, answers]`` are kept for the tree whose number is in ``stamps``.
    known, stamps = np.empty((size, size)), np.full((size, size), -1, np.int32)
    table = np.empty((depth, size))
    for tree in range(len(features)):
        count = _list_sets(players[tree], columns, masks)
        _find_leaves(bins, features[tree], cuts[tree], leaves)
        _find_leaves(background, features[tree], cuts[tree], others)
        theirs = _list_leaves(others, counts, their_leaves, their_shares)
        for leaf in reached[: _list_leaves(leaves, counts, reached, worths)]:
            for chosen in range(1 << count):
                answers = leaf & masks[chosen]
                if stamps[chosen, answers] != tree:
                    stamps[chosen, answers] = tree
                    known[chosen, answers] = _worth(
                        values[tree], answers, masks[chosen], their_leaves[:theirs], their_shares
                    )
                worths[chosen] = known[chosen, answers]
            for j in range(count):
                share, own_weights, bit = 0.0, weights[count, j], np.uint64(1 << j)
                for at in range(np.uint64(1 << (count - 1))):
                    # These are the sets that lack column j: ``at`` with a zero put in at bit j.
                    without = at + (at & ~(bit - np.uint64(1)))
                    share += own_weights[without + bit] * (worths[without + bit] - worths[without])
                table[j, leaf] = share
        for j in range(count):
            own, shares = out[columns[j]], table[j]
            for i in range(len(leaves)):
                own[i] += shares[leaves[i]]
