"""What a fitted neighbour method keeps of its rows, so that it can place new ones among them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from scipy import sparse

from manifit._core.stored import stored
from manifit._core.validation import check_new_rows
from manifit._graph.identity import row_hashes
from manifit._graph.neighborhoods import Neighborhoods
from manifit._graph.neighbors import nearest
from manifit._graph.pairwise import check_distances, stored_neighbors
from manifit._graph.search import Neighbors
from manifit._graph.weights import directed
from manifit._runtime.arrays import Array, Matrix

_DENSITY_NEIGHBORS = 5
_NOVELTY_QUANTILE = 0.99  # the share of the fitted rows whose novelty is at most 1

Method = TypeVar("Method", bound=Callable[..., Any])


class NewRows(NamedTuple):
    """Rows that are given after a fit, split into those that it saw and those that are new."""

    known: Array  # each row's position among the fitted rows, or -1 if it is new
    rows: Matrix  # the new ones alone
    neighbors: Neighbors  # of the new ones, among the fitted rows


@dataclass(frozen=True)
class Reference:
    """The distinct fitted rows. With precomputed distances, ``rows`` is None."""

    rows: Matrix
    kept: Array  # their numbers in the X that was fitted
    hashes: Array
    metric: Any
    metric_params: dict[str, Any] | None
    radii: Array  # each row's mean distance to its nearest few
    n_neighbors: int
    novelty_unit: float  # the isolation that 99% of the fitted rows stay below
    counts_copies: bool = True  # whether the copies of a few rows can win a vote on clusters
    left_out: Array | None = None  # the novelty of each row of X, as if it had not been fitted

    _stored = stored(
        "rows",
        "hashes",
        "metric",
        "metric_params",
        "radii",
        "n_neighbors",
        "novelty_unit",
        "counts_copies",
        "left_out",
        distinct_rows="kept",
    )

    @classmethod
    def of(cls, data: Neighborhoods, found: Neighbors | None) -> "Reference":
        """Record a fit's rows. ``found`` holds their neighbours, or is None if all are equal."""
        k, radii, unit, novelty = 1, np.zeros(len(data)), 1.0, np.zeros(len(data))
        if found is not None:
            k = min(found.indices.shape[1], _DENSITY_NEIGHBORS)
            radii = found.distances[:, :k].mean(axis=1, dtype=np.float64)
            isolation = _isolation_if_left_out(found, radii, k)
            unit = novelty_unit_of(isolation)
            # A row's copies are its nearest neighbours, at no distance.
            is_other = np.arange(k) < (k + 1 - data.counts)[:, None]
            share = (found.distances[:, :k] * is_other).mean(axis=1) / radii.clip(1e-300)
            novelty = np.multiply(isolation, share / unit, out=novelty, where=share > 0)
        rows = None if data.precomputed else data.rows.copy()  # The caller may change X.
        described = data.kept, data.hashes[data.kept], data.metric, data.metric_params
        return cls(rows, *described, radii, k, unit, left_out=novelty[data.inverse])

    def locate(self, X: Matrix, k: int) -> NewRows:
        """Look the rows up, and find up to ``k`` fitted neighbours of each one that is new.

        The search is exact, so a row's result does not depend on the rows that come with it.
        """
        known = positions_of(X, self.hashes)
        new, k = X[np.flatnonzero(known < 0)], min(k, len(self.kept))
        if not new.shape[0]:
            return NewRows(known, new, Neighbors(np.empty((0, k), int), np.empty((0, k)), 1.0))
        if self.rows is None:
            check_distances(new, fitted=self.radii)
            new = new[:, self.kept]
            k = min(k, stored_neighbors(new, skip_own=False))
        options: dict[str, Any] = {"method": "exact", "metric_params": self.metric_params}
        found = nearest(self.rows, new, k, self.metric, np.random.default_rng(0), **options)
        return NewRows(known, new, found)

    def vote(self, located: NewRows, labels: Array, k: int, voters: Array | None = None) -> Array:
        """Give each row the label of most of its ``k`` fitted neighbours, or a fitted row its own.

        ``labels`` has a whole number from 0 for each row of the X that was fitted. ``voters`` marks
        the neighbours that count, if not all do.
        """
        (known, new, found), fitted = located, labels[self.kept]
        # A cluster of the copies of a few rows could never win a vote of distinct rows.
        is_few = (np.bincount(fitted) < k) & (np.bincount(labels) > k) & self.counts_copies
        labels = fitted[known]
        if new.shape[0]:
            voters = np.ones(found.indices.shape, bool) if voters is None else voters
            # Nearer neighbours count a little more, which settles ties.
            votes = np.linspace(2, 1, voters.shape[1]) * voters
            tally = directed(fitted[found.indices], votes, fitted.max() + 1)
            tally.sum_duplicates()
            closest = fitted[found.indices[np.arange(len(voters)), voters.argmax(axis=1)]]
            labels[known < 0] = np.where(is_few[closest], closest, tally.argmax(axis=1))
        return labels

    def novelty(self, located: NewRows) -> Array:
        """Return each row's isolation, in units of ``novelty_unit``. A fitted row scores 0."""
        scores = np.zeros(len(located.known))
        isolation = _isolation(located.neighbors, self.radii, self.n_neighbors)
        scores[located.known < 0] = isolation / self.novelty_unit
        return scores


def by_stored_distances(method: Method) -> Method:
    """Call a method of new rows apart for each number of sparse distances that they store.

    A search gives all its rows as many neighbours as the shortest has.
    """

    @wraps(method)
    def apply(self: Any, X: Any) -> Array:
        if not sparse.issparse(X) or not self._is_fitted() or self._reference.rows is not None:
            return method(self, X)
        X = check_new_rows(X, self)
        stored_neighbors(X, skip_own=False)  # It names any row that has none.
        counts = np.diff(X[:, self._reference.kept].indptr)
        parts = [method(self, X[np.flatnonzero(counts == count)]) for count in np.unique(counts)]
        return np.concatenate(parts)[np.argsort(np.argsort(counts, kind="stable"))]

    return cast(Method, apply)


def positions_of(X: Matrix, fitted: Array) -> Array:
    """Return where each row's hash stands among the ``fitted`` hashes, or -1 if it is absent."""
    hashes = row_hashes(X)
    # Sorting all the fitted hashes is slow, so only those whose lowest bits match are sorted.
    size = 1 << min(len(hashes).bit_length() + 6, 24)
    is_present, mask = np.zeros(size, bool), np.uint64(size - 1)
    is_present[(hashes & mask).view(np.int64)] = True
    picked = np.flatnonzero(is_present[(fitted & mask).view(np.int64)])
    if not len(picked):
        return np.full(len(hashes), -1)
    order = picked[np.argsort(fitted[picked], kind="stable")]
    at = order[np.searchsorted(fitted[order], hashes).clip(max=len(order) - 1)]
    return np.where(fitted[at] == hashes, at, -1)


def novelty_unit_of(scores: Array) -> float:
    """Return the score that 99% of the fitted rows stay below, or 1 if that is more."""
    return max(float(np.quantile(scores, _NOVELTY_QUANTILE, method="lower")), 1)


def _isolation(found: Neighbors, radii: Array, k: int) -> Array:
    """Return each row's mean distance to its nearest rows, divided by theirs to their own."""
    own = found.distances[:, :k].mean(axis=1, dtype=np.float64)
    return _ratios(own, radii[found.indices[:, :k]].mean(axis=1))


def _isolation_if_left_out(found: Neighbors, radii: Array, k: int) -> Array:
    """Return that for the fitted rows. A neighbour that lists the row takes its next instead."""
    nearest, distances = found.indices[:, :k], found.distances[:, :k]
    of_neighbors = radii[nearest]
    if found.indices.shape[1] > k:
        is_listed = (nearest[nearest] == np.arange(len(radii))[:, None, None]).any(axis=2)
        of_neighbors += is_listed * (found.distances[:, k][nearest] - distances) / k
    return _ratios(radii, of_neighbors.mean(axis=1))


def _ratios(own: Array, of_neighbors: Array) -> Array:
    return np.divide(own, of_neighbors, out=np.where(own > 0, np.inf, 0), where=of_neighbors > 0)
