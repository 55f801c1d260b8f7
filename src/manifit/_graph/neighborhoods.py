"""A map's view of its data: the distinct rows, and the neighbours of each among them.

Copies of a row would fill each other's neighbourhoods and carry no shape, so a map is fitted to
the distinct rows and every copy takes its original's place.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from manifit._graph.identity import Distinct, fingerprint, row_hashes
from manifit._graph.neighbors import (
    NeighborGraph,
    available_neighbors,
    check_neighbor_count,
    nearest,
)
from manifit._graph.pairwise import check_distances
from manifit._graph.search import Neighbors
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, counted


class Neighborhoods:
    """Neighbours among the distinct rows of ``X``, from the caller's graph or a new search.

    ``rows`` are the rows to fit, ``kept`` their numbers in ``X``, and ``inverse`` gives each row
    of ``X`` its position among them. A given graph's metric overrides ``metric``.
    """

    def __init__(
        self,
        X: Matrix,
        graph: NeighborGraph | None,
        metric: Any,
        rng: np.random.Generator,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.hashes = row_hashes(X)
        if graph is not None:
            check_graph(graph, self.hashes)
            metric, metric_params = graph.metric, None
        self.metric, self.metric_params = metric, metric_params
        self._graph, self._rng = graph, rng
        self.precomputed = metric == "precomputed"
        if self.precomputed:
            check_distances(X)
        if self.precomputed and sparse.issparse(X):
            # Nothing could replace a dropped copy among the few stored neighbours, so all stay.
            copies = Distinct.of(_groups_at_zero_distance(X))
            self.kept, self.inverse = np.arange(X.shape[0]), copies.first[copies.inverse]
        else:
            copies = Distinct.of(self.hashes)
            self.kept, self.inverse = copies
        self.all_equal = len(copies.first) == 1
        self.rows = X
        if len(self.kept) < X.shape[0]:
            self.rows = X[np.ix_(self.kept, self.kept)] if self.precomputed else X[self.kept]

    def __len__(self) -> int:
        return len(self.kept)

    @property
    def counts(self) -> Array:
        """How many rows of ``X`` each of ``rows`` stands for."""
        return (
            np.bincount(self.inverse) if len(self) < len(self.inverse) else np.ones(len(self), int)
        )

    @property
    def available(self) -> int:
        """The most neighbours that ``take`` can give."""
        limit = available_neighbors(self.rows, self.metric)
        return limit if self._graph is None else min(limit, self._graph.n_neighbors)

    def count_for(self, wanted: int | None, default: int) -> int:
        """Return the number of neighbours to use.

        The default shrinks to fit small data. Any other count is refused if it does not fit.
        """
        if wanted is None or wanted == default:
            return min(default, available_neighbors(self.rows, self.metric))
        noun = "row" if len(self) == len(self.inverse) else "distinct row"
        check_neighbor_count(wanted, len(self), noun)
        return wanted

    def take(self, k: int) -> Neighbors:
        """Return each distinct row's ``k`` nearest, from the caller's graph if there is one."""
        graph = self._graph
        if graph is None:
            return self.search(None, k)
        _require_neighbors(graph, k)
        if len(self) == len(graph.indices):
            indices, distances = (np.array(a[:, :k]) for a in (graph.indices, graph.distances))
            return Neighbors(indices, distances, graph.recall)
        return self._without_copies(graph, k)

    def search(self, queries: Matrix | None, k: int, method: str = "auto") -> Neighbors:
        """Return the ``k`` distinct rows nearest to each query, by a new search."""
        return nearest(
            self.rows,
            queries,
            k,
            self.metric,
            self._rng,
            method=method,
            metric_params=self.metric_params,
        )

    def _without_copies(self, graph: NeighborGraph, k: int) -> Neighbors:
        """Return the graph's neighbours less any copies. Rows left short are searched again."""
        indices = graph.indices[self.kept]
        original = self.kept[self.inverse[indices]] == indices
        first = np.argsort(~original, axis=1, kind="stable")[:, :k]
        indices = self.inverse[np.take_along_axis(indices, first, axis=1)].astype(np.int32)
        distances = np.take_along_axis(graph.distances[self.kept], first, axis=1)
        short = np.flatnonzero(original.sum(axis=1) < k)
        if len(short):
            found = self.search(self.rows[short], k + 1)
            others = np.argsort(found.indices == short[:, None], axis=1, kind="stable")[:, :k]
            indices[short] = np.take_along_axis(found.indices, others, axis=1)
            distances[short] = np.take_along_axis(found.distances, others, axis=1)
        return Neighbors(indices, distances, graph.recall)


def check_graph(graph: object, hashes: Array, k: int = 1) -> None:
    """Require a graph of the rows with these hashes, with ``k`` neighbours or more."""
    if not isinstance(graph, NeighborGraph):
        raise InputError(
            f"graph must come from neighbor_graph(X), not be a {type(graph).__name__}; pass a "
            'matrix of distances as X, with metric="precomputed"'
        )
    if graph.fingerprint != fingerprint(hashes):
        raise InputError(
            f"the graph was built from other data ({counted(len(graph.indices), 'row')}; X has "
            f"{len(hashes):,}): its values or their order differ; call neighbor_graph on this X"
        )
    _require_neighbors(graph, k)


def _require_neighbors(graph: NeighborGraph, k: int) -> None:
    if k > graph.n_neighbors:
        raise InputError(
            f"the graph has {counted(graph.n_neighbors, 'neighbour')} a row, but {k} are "
            f"needed; build it with neighbor_graph(X, {k}), or lower n_neighbors"
        )


def _groups_at_zero_distance(D: Matrix) -> Array:
    """Return a label for each row, which rows that are joined by stored zeros share."""
    touching = sparse.csr_array((D.data <= 0, D.indices, D.indptr), shape=D.shape, copy=True)
    touching.eliminate_zeros()
    return connected_components(touching, directed=False)[1]
