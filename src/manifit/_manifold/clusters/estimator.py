"""The Leiden estimator."""

import math
from functools import partial
from typing import Self

import numpy as np
from sklearn.base import ClusterMixin

from manifit._core.charts import Figure, bar_chart
from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.estimator import Estimator
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_matrix, check_new_rows, check_number, check_seed
from manifit._graph.neighborhoods import Neighborhoods
from manifit._graph.neighbors import GRAPH_DOCS, NeighborGraph, check_neighbor_count
from manifit._graph.reference import Reference, by_stored_distances
from manifit._manifold.clusters.edges import Edges
from manifit._manifold.clusters.leiden import leiden
from manifit._manifold.clusters.levels import Level, broader, finer
from manifit._manifold.clusters.separation import DISTINCT
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.draws import new_key
from manifit._runtime.errors import counted
from manifit._runtime.threads import parallel_map, use_threads
from manifit._runtime.warning import warn

DEFAULT_NEIGHBORS = 15


@shared_docs(GRAPH_DOCS, UNSUPERVISED)
class Leiden(ClusterMixin, Estimator):
    """Find clusters in the rows' neighbour graph, and say how well each stands apart.

    Two rows share an edge if either is among the other's nearest. Every cluster is connected in
    that graph. Equal rows share a cluster, and each of them counts.

    Parameters
    ----------
    resolution : float, default=1.0
        More gives more and smaller clusters.
    n_neighbors : int, default=None
        The neighbours that each row is joined to. None means 15 or, under 225 rows, the
        square root of their number. A group of fewer rows than this may join another.
    random_state : int, RandomState or None, default=None
        Seeds the order in which the rows are visited, and the neighbour search of large data.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Each row's cluster. They are numbered from 0, with the largest first.
    modularity_ : float
        The objective, at this resolution. It is high even for data with no clusters.
    separation_ : ndarray of shape (n_clusters,)
        1 less the ratio of a cluster's edges to its closest neighbour, to those across its own
        widest part. At 0, its border is no more real than a cut through it. At 1, nothing touches
        it.
    distinct_ : ndarray of bool, of shape (n_clusters,)
        Whether the separation is at least 0.85. If not, the cluster may be an arbitrary part of a
        continuum.
    n_neighbors_, n_features_in_, feature_names_in_

    References
    ----------
    Traag, Waltman and van Eck (2019). From Louvain to Leiden: guaranteeing well-connected
    communities. Scientific Reports 9.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from manifit import Leiden
    >>> X, _ = make_blobs(300, n_features=10, centers=3, random_state=0)
    >>> Leiden(random_state=0).fit(X).distinct_
    array([ True,  True,  True])
    """

    _stored = stored(
        "labels_",
        "modularity_",
        "separation_",
        "distinct_",
        "n_neighbors_",
        fitted_rows="_reference",
    )
    _reported = ("modularity_",)
    _pairwise_parameters = ("metric",)

    def __init__(
        self,
        resolution: float = 1.0,
        *,
        n_neighbors: int | None = None,
        metric: str = "euclidean",
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.resolution = resolution
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None, *, graph: NeighborGraph | None = None) -> Self:
        """Cluster the rows of ``X``."""
        self._fit_levels(X, graph, is_nested=False)
        return self

    def _fit_levels(
        self, X: MatrixLike, graph: NeighborGraph | None, is_nested: bool
    ) -> list[Level]:
        """Fit, and return the clusters. If ``is_nested``, a broader level and a finer one too."""
        check_number("resolution", self.resolution, 0, 1e9)
        search_rng, resolution = check_seed(self.random_state), float(self.resolution)
        rng = np.random.default_rng(new_key(search_rng))  # The same with a graph and without.
        with use_threads(self.n_jobs):
            data = Neighborhoods(check_matrix(X, self, min_rows=2), graph, self.metric, search_rng)
            if data.all_equal:
                warn("all rows are equal, so they make one cluster")
                found, self.n_neighbors_, self.modularity_ = None, 0, 0.0
                only = Level(np.zeros(len(data), np.intp), np.zeros(1))
                levels = [only, only, only] if is_nested else [only]
            else:
                k = self._neighborhood_size(data)
                edges = Edges.of(found := data.take(self.n_neighbors_), data.counts, k)
                labels, self.modularity_ = leiden(edges.weights, resolution, rng, edges.counts)
                nested = [labels]
                if is_nested:
                    broad, fine = (own(edges, labels, resolution, rng) for own in (broader, finer))
                    nested = [broad, labels, fine]
                levels = parallel_map(partial(Level.of, edges), nested)
        levels = [Level(own.labels[data.inverse], own.separation) for own in levels]
        self.labels_, self.separation_ = levels[len(levels) // 2]
        self.distinct_ = self.separation_ >= DISTINCT
        self._reference = Reference.of(data, found)
        return levels

    def _neighborhood_size(self, data: Neighborhoods) -> int:
        """Return the neighbours of a row, counting copies, and set the number of distinct ones."""
        n, k = len(data.inverse), self.n_neighbors
        usual = min(DEFAULT_NEIGHBORS, max(math.isqrt(n), 4))
        if k is not None and k != usual:
            check_neighbor_count(k, n)
        self.n_neighbors_ = data.count_for(k and min(k, len(data) - 1), usual)
        return k or usual

    @row_by_row
    @by_stored_distances
    def predict(self, X: MatrixLike) -> Array:
        """Give each row the cluster of most of its fitted neighbours. A fitted row keeps its own.

        Returns
        -------
        ndarray of shape (n_rows,)
            The clusters. Every row gets one, however unlike the fitted rows it is.
        """
        with use_threads(self.n_jobs):
            X, k = check_new_rows(X, self), max(self.n_neighbors_, 1)
            return self._reference.vote(self._reference.locate(X, k), self.labels_, k)

    def _output_facts(self) -> list[str]:
        clusters = counted(len(self.distinct_), "cluster")
        return [f"{clusters}, of which {self.distinct_.sum():,} stand apart"]

    def _figure(self) -> Figure:
        names = [f"cluster {number}" for number in range(len(self.separation_))]
        return bar_chart(names, self.separation_, "separation")
