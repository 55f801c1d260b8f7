"""Find groups of new rows that resemble nothing fitted.

One row says little: in many dimensions its noise hides a real difference. So each row is judged
with its nearest new rows. They are unfamiliar if most of them are more novel than fitted rows are,
or if they differ from the principal components in one shared direction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse.csgraph import connected_components

from manifit._core.candidate import FEWEST_SHARING
from manifit._graph.neighbors import nearest
from manifit._graph.weights import directed
from manifit._manifold.clusters.leiden import largest_first
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix
from manifit._workflow.map.batches import are_known
from manifit._workflow.map.novelty import GROUP, MOST_NOVEL
from manifit._workflow.map.placing import Judged, NewPoints
from manifit._workflow.map.residuals import shared_shares
from manifit._workflow.map.table_map import TableMap
from manifit._workflow.points import encoder_and_reducer

_MOST_ROWS = 20_000
_HIGH = 0.95  # the quantile of the fitted rows' novelty that most of a neighbourhood must pass
# A group holds this share of the rows, or else lies this far beyond the limit, and more if small.
_LARGE, _STRONG = 0.04, 1.25
# New rows of a known kind share more of their squared residuals than the fitted ones did, since the
# components miss a part of each kind. That part grows with the components for each fitted row.
_LEAST_SHARED, _MISSED = 0.02, 0.3


class Residuals(NamedTuple):
    """Encoded ``rows``, and the ``axes`` and ``centre`` that their residuals are measured from."""

    rows: Matrix
    axes: Array
    centre: Array

    @classmethod
    def of(cls, mapped: TableMap, rows: Matrix, lacking: Sequence[str]) -> "Residuals | None":
        """Leave out the categories and the ``lacking`` columns. Return None if too few are left.

        Neighbours of any kind share their levels, and all rows share the error of a filling.
        """
        encoder, reducer = encoder_and_reducer(mapped.encoder_)
        assert reducer is not None
        if not (left_out := {*lacking, *(own.name for own in mapped.schema_.categories)}):
            return cls(rows, reducer.components_, reducer.mean_)
        if mapped.schema_.kinds:
            sources = [own[0] for own in encoder._feature_sources()]
        else:
            sources = encoder.get_feature_names_out(mapped.schema_.names)
        kept = np.flatnonzero([name not in left_out for name in sources])
        if len(kept) <= 2 * reducer.n_components_:
            return None
        axes = np.ascontiguousarray(np.linalg.qr(reducer.components_[:, kept].T)[0].T)
        return cls(rows[:, kept], axes, reducer.mean_[kept])


def sample_of(mapped: TableMap, found: Judged, is_free: Array) -> Array:
    """Return the rows among which groups are sought. Fitted ones are familiar, and are left out.

    There are no more than were fitted, since more would fill the chance gaps between those.
    """
    rows = np.flatnonzero(((found.located.known < 0) | (found.novelty > 1)) & is_free)
    count = min(len(rows), len(mapped.points), _MOST_ROWS)
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def unfamiliar_groups(
    mapped: TableMap, points: NewPoints, found: Judged, sample: Array, residuals: Residuals | None
) -> Array:
    """Return each row's group, from 0 with the largest first, or -1 if it is in none.

    ``residuals`` are those of the ``sample``, if the map reduces its rows.
    """
    groups = np.full(len(found.novelty), -1)
    if len(sample) < FEWEST_SHARING:
        return groups
    X, metric = points.X[sample], mapped.estimator_._reference.metric
    others = nearest(X, None, min(GROUP, len(sample)) - 1, metric, np.random.default_rng(0)).indices
    around = np.column_stack([np.arange(len(sample)), others])
    # Each row's strength is 1 at the limit of what is usual, by whichever measure is higher.
    strength = found.novelty[sample]
    is_odd = _are_novel(strength, around, mapped)
    if residuals is not None:
        limit, limit_if_few = _shared_limits(mapped)
        shared = _shared_residuals(mapped, residuals, around, points.batches, limit)
        is_odd, strength = is_odd | (shared > limit), np.maximum(strength, shared / limit_if_few)
    links = directed(others, (is_odd[:, None] & is_odd[others]).astype(np.int8))
    links.eliminate_zeros()
    pieces = largest_first(connected_components(links, directed=False)[1], None)
    # A few stray rows touch each other by chance, and more so among many.
    sizes, count = np.bincount(pieces), 0
    for piece in np.flatnonzero(sizes >= FEWEST_SHARING):
        is_large = sizes[piece] >= max(_LARGE * len(sample), GROUP)
        if (
            is_large
            or np.median(strength[pieces == piece]) >= _STRONG + np.log(len(sample)) / sizes[piece]
        ):
            groups[sample[pieces == piece]], count = count, count + 1
    rest = np.setdiff1d(np.flatnonzero(found.located.known < 0), sample)
    if len(rest) and groups.max() >= 0:
        closest = nearest(X, points.X[rest], 1, metric, np.random.default_rng(0)).indices[:, 0]
        groups[rest] = groups[sample[closest]]
    return groups


def _are_novel(novelty: Array, around: Array, mapped: TableMap) -> Array:
    """Return which rows are novel themselves, or fairly so and among rows that mostly are."""
    if (fitted := mapped.novelty) is None:
        return novelty > 1
    # These rows equal no fitted one, so the low scores of rows with copies are no measure of them.
    distinct = fitted[mapped.estimator_._reference.kept]
    usual, high = np.quantile(distinct[distinct > 0], [0.5, _HIGH]) if distinct.any() else (0, 1)
    is_novel = (novelty > 1) | ((np.median(novelty[around], axis=1) > high) & (novelty > usual))
    # Texts with no known word all lie together, so they are a group only if there are newly many.
    is_unread, were_unread = novelty == MOST_NOVEL, np.mean(fitted == MOST_NOVEL)
    is_newly_common = not were_unread or is_unread.mean() > 2 * were_unread + _LARGE
    return is_novel if is_newly_common else is_novel & ~is_unread


def _shared_limits(mapped: TableMap) -> tuple[float, float]:
    """Return the most that familiar rows share of their residuals: in general, and if few."""
    scale, reducer = mapped._novelty, encoder_and_reducer(mapped.encoder_)[1]
    assert scale is not None
    assert reducer is not None
    missed = _MISSED * reducer.n_components_ / reducer.n_samples_
    limit = scale.shared_limit + _LEAST_SHARED + missed
    # The components miss a rare kind altogether, even if it was fitted.
    return limit, max(limit, scale.shared_most)


def _shared_residuals(
    mapped: TableMap, residuals: Residuals, around: Array, batches: pl.Series | None, limit: float
) -> Array:
    """Return how much each row shares of its residual with those ``around`` it."""
    scale = mapped._novelty
    assert scale is not None
    rows, axes, centre = residuals

    def shares(centre: Array) -> tuple[Array, Array]:
        """Return each group's share, and the same where the group's first row has a part in it."""
        among_all, with_first = shared_shares(rows, around, axes, centre, scale.residual_floor)
        return among_all, np.where(with_first > among_all / 3, among_all, 0)

    if mapped.harmony_ is None:
        return shares(centre)[1]
    if are_known(mapped.harmony_, batches):
        # What these batches add is known. If most rows share more than that, most rows are new.
        found = shares(centre)[1] - 2 * scale.batch_share
        if np.median(found) > limit:
            return found
    # Harmony sees only the components, so what a batch adds outside them is taken off here.
    among_all = shares(_mean(rows))[0]
    return shares(_mean(rows[among_all <= np.median(among_all)]))[1]


def _mean(rows: Matrix) -> Array:
    return np.ravel(dense(rows.mean(axis=0, dtype=np.float64)))
