"""Predict a row whose level no training row had, as the mean over the levels that they did have.

Where each level has a feature or a rank of its own, no split stands for the others, and such a row
would follow one of them. So it is copied with each level in turn, weighted by that level's share.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, log_softmax, logsumexp

from manifit._rows.rows import dense
from manifit._runtime.arrays import Array
from manifit._runtime.threads import spans
from manifit._table.encode.categories import CategoryEncoder
from manifit._trees.features import Binning, Inputs
from manifit._trees.inputs import FEW_LEVELS, column_sources

_MOST_COPIES = 64  # of a row. Its further unseen levels count as the commonest ones.
_BLOCK_ROWS = 256  # that are copied at once


class Levels(NamedTuple):
    """The features of one column, with their ``bins`` at each level, and each level's share."""

    places: Array
    bins: Array
    shares: Array


def unseen_levels(binning: Binning, *tables: Inputs) -> tuple[list[Levels], list[Array]]:
    """Return the columns that have unseen levels, and for each table a mask of those cells."""
    found, masks = [], []
    if binning.upper_shares is not None:
        with np.errstate(all="ignore"):
            totals = sum(np.ravel(own.numbers.sum(axis=0)) for own in tables)
        for j in np.flatnonzero(~np.isfinite(totals) & np.isfinite(binning.upper_shares)):
            shares = np.array([1 - binning.upper_shares[j], binning.upper_shares[j]])
            found.append(Levels(binning.places[[j]], np.array([[1], [2]]), shares))
            masks.append([~np.isfinite(dense(own.numbers[:, [j]])[:, 0]) for own in tables])
        for at, table in enumerate(binning.level_tables):
            unseen = [own.codes[at] == len(table) - 1 for own in tables]
            if any(map(np.any, unseen)) and (levels := _levels_of(binning, tables[0], at)):
                found.append(levels)
                masks.append(unseen)
    return found, [np.column_stack(own) for own in zip(*masks, strict=True)]


def _levels_of(binning: Binning, inputs: Inputs, at: int) -> Levels | None:
    """Return the levels of a category with statistics, if each has a feature or a rank too."""
    categories = (own for own in inputs.encoders if isinstance(own, CategoryEncoder))
    name = [own.name for own in categories if len(own.levels) > FEW_LEVELS][at]
    marks = np.flatnonzero([source == name for source in column_sources(inputs.encoders)])
    count, has_ranks = len(binning.level_tables[at]) - 1, np.isnan(binning.level_tables[at]).any()
    if not (len(marks) or has_ranks):
        return None
    numbers = np.zeros((count, inputs.numbers.shape[1]))
    numbers[np.arange(len(marks)), marks] = 1
    codes = [np.arange(count) * (other == at) for other in range(len(inputs.codes))]
    places = binning.places[np.r_[marks, [*binning.parts(inputs)][at + 1]]]
    places, totals = places[places >= 0], binning.level_tables[at][:-1, -1]
    return Levels(places, binning.bins(Inputs(numbers, codes))[:, places], totals / totals.sum())


def mean_scores(
    score: Callable[[Array], Array],
    bins: Array,
    columns: Sequence[Levels],
    unseen: Array,
    is_class: bool,
    log_link: bool,
) -> Array:
    """Return the scores of each row's mean prediction, which for classes is of probabilities."""
    parts = []
    for first, last in spans(len(bins), _BLOCK_ROWS):
        copies, owners, weights = _copies(bins[first:last], columns, unseen[first:last])
        scores, starts = score(copies), np.flatnonzero(np.diff(owners, prepend=-1))
        if log_link:
            parts.append(np.logaddexp.reduceat(scores + np.log(weights)[:, None], starts))
            continue
        if not is_class:
            parts.append(np.add.reduceat(scores * weights[:, None], starts))
            continue
        is_binary = scores.shape[1] == 1
        logs = log_expit(scores * [-1, 1]) if is_binary else log_softmax(scores, axis=1)
        means = np.logaddexp.reduceat(logs + np.log(weights)[:, None], starts)
        # The scores of many classes keep their own level, which no probability depends on.
        level = np.add.reduceat(logsumexp(scores, axis=1) * weights, starts)[:, None]
        parts.append(np.diff(means) if is_binary else means + level)
    return np.concatenate(parts)


def _copies(bins: Array, columns: Sequence[Levels], unseen: Array) -> tuple[Array, Array, Array]:
    """Return the copies of the rows, with the row that each comes from, and its weight."""
    owners: Array = np.arange(len(bins))
    weights: Array = np.ones(len(bins))
    for levels, marked in zip(columns, unseen.T.astype(bool), strict=True):
        order = np.argsort(-levels.shares, kind="stable")[: np.count_nonzero(levels.shares)]
        is_copied = marked & (np.bincount(owners) * len(order) <= _MOST_COPIES)
        counts = np.where(is_copied[owners], len(order), 1)
        bins, owners, weights = (own.repeat(counts, axis=0) for own in (bins, owners, weights))
        level = order[np.arange(len(owners)) - (counts.cumsum() - counts).repeat(counts)]
        bins[np.ix_(marked[owners], levels.places)] = levels.bins[level[marked[owners]]]
        weights = weights * np.where(is_copied[owners], levels.shares[level], 1)
    return bins, owners, weights
