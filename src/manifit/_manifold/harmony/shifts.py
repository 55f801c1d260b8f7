"""The one shift that lays a batch over a reference, from which its local effects start.

The difference of the means is wrong when the two hold different kinds of row, or different shares
of them. So both are summed up by centres, in which the rows' noise cancels. Pairs of centres
propose their differences. A shift scores the share of the batch that it lays on the reference, or
the share of the reference that it covers, since either may have kinds that the other lacks. Of the
shifts that score about as well as the best, the shortest is taken.
"""

from typing import NamedTuple

import numpy as np

from manifit._manifold.harmony.outlines import Outline, squared_distances
from manifit._runtime.arrays import Array

_PROPOSERS, _KEPT_OF_EACH, _STEPS = 6, 3, 6


class _Matches(NamedTuple):
    """For each shift: how well each centre matches, from 0 to 1; its score; and a better shift."""

    closeness: Array
    scores: Array
    improved: Array


def _matches(batch: Outline, reference: Outline, shifts: Array) -> _Matches:
    moved = (batch.centres - shifts[:, None]).reshape(-1, shifts.shape[1])
    squares = squared_distances(moved, reference.centres)
    nearest = squares.argmin(axis=1)
    squares = squares.reshape(len(shifts), len(batch.sizes), -1)
    squares -= reference.spread / batch.sizes[:, None]  # what the noise in a mean adds
    closeness, covered = (
        1 / (1 + np.square(np.maximum(squares.min(axis=axis), 0) / reference.width))
        for axis in (2, 1)
    )
    scores = np.maximum(closeness @ batch.shares, covered @ reference.shares)
    pulls = np.square(closeness) * batch.sizes
    offsets = (moved - reference.centres[nearest]).reshape(*closeness.shape, -1)
    steps = (pulls[:, None] @ offsets)[:, 0] / pulls.sum(axis=1, keepdims=True)
    return _Matches(closeness, scores, shifts + steps)


def _matches_several_kinds(batch: Outline, reference: Outline, closeness: Array) -> Array:
    """Return, for each shift, whether the centres that it matches are far apart."""
    weights = np.square(closeness) * batch.sizes
    weights /= weights.sum(axis=1, keepdims=True)
    squares = np.square(batch.centres).sum(axis=1) - reference.spread / batch.sizes
    variances = weights @ squares - np.square(weights @ batch.centres).sum(axis=1)
    return variances >= reference.variance / 4


def _proposers(batch: Outline) -> Array:
    """Return a few centres that are large and far apart, and so are of several kinds."""
    squares = squared_distances(batch.centres, batch.centres)
    chosen = [int(batch.sizes.argmax())]
    for _ in range(min(_PROPOSERS, len(squares)) - 1):
        chosen.append(int(np.argmax(batch.sizes * squares[chosen].min(axis=0))))
    return batch.centres[chosen]


def best_shift(batch: Outline, reference: Outline, reach: float = np.inf) -> Array:
    """Return the batch's shift from the reference.

    Any one kind of row can be laid over any other, so such a match proves little. It gives way to a
    shorter shift that matches a smaller part, and its squared length must be within ``reach``.
    """
    proposed = _proposers(batch)[:, None] - reference.centres
    none = np.zeros(proposed.shape[2])
    _, scores, shifts = _matches(batch, reference, proposed.reshape(-1, len(none)))
    best = np.argsort(-scores.reshape(proposed.shape[:2]), kind="stable")[:, :_KEPT_OF_EACH]
    kept = np.take_along_axis(shifts.reshape(proposed.shape), best[..., None], axis=1)
    shifts = np.vstack([none, batch.mean - reference.mean, *kept])
    for _ in range(_STEPS):
        closeness, scores, shifts = _matches(batch, reference, shifts)
    lengths = np.square(shifts).sum(axis=1)
    is_proven = _matches_several_kinds(batch, reference, closeness) & (scores >= 0.5)
    allowed = is_proven | (lengths <= reach)
    if not allowed.any():
        return none
    enough = 0.85 * scores[is_proven].max() if is_proven.any() else 0.25 * scores[allowed].max()
    return shifts[np.argmin(np.where(allowed & (scores >= enough), lengths, np.inf))]
