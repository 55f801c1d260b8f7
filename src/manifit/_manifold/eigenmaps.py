"""Laplacian eigenmaps.

    minimise  Σ wᵢⱼ |yᵢ - yⱼ|²  over coordinates Y with YᵀDY = I

The solver and its stopping rule are in ``_graph/spectra.py``.
"""

from typing import Self

import numpy as np
from scipy import sparse

from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import (
    check_choice,
    check_matrix,
    check_new_rows,
    check_number,
    check_seed,
)
from manifit._graph.identity import row_hashes
from manifit._graph.neighborhoods import Neighborhoods
from manifit._graph.neighbors import GRAPH_DOCS, NeighborGraph
from manifit._graph.reference import positions_of
from manifit._graph.search import Neighbors
from manifit._graph.spectra import EigenRequest, laplacian_spectrum
from manifit._graph.weights import AFFINITIES, Weighting, check_weights_given, directed, symmetric
from manifit._manifold.base import NeighborMap
from manifit._manifold.pieces import map_pieces
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import by_caller
from manifit._runtime.threads import serial_blas, use_threads

_DEFAULT_NEIGHBORS = 15


@shared_docs(GRAPH_DOCS, UNSUPERVISED)
class LaplacianEigenmaps(NeighborMap):
    """Map rows to the smoothest coordinates on their neighbour graph.

    The axes solve ``(D - W) v = λ D v`` for the smallest λ after the constant vector's, where W
    holds the edges' weights and D their sums. Each has ``vᵀDv = 1`` and a positive largest entry.

    Parameters
    ----------
    n_neighbors : int, default=None
        The neighbours that each row is joined to. None means 15, or as many as the data has.
    affinity : {"connectivity", "heat", "self-tuning", "precomputed"}, default="connectivity"
        The weight of an edge of length d. ``"connectivity"`` gives 1, and ``"heat"`` gives
        ``exp(-gamma d²)``. ``"self-tuning"`` suits uneven density: it gives
        ``exp(-4 d² / (rᵢ rⱼ))``, where r is each end's distance to its last neighbour. An edge
        that only one end chose counts half. With ``"precomputed"``, X is the symmetric matrix W,
        and its diagonal is ignored.
    gamma : float, default=None
        The coefficient of the ``"heat"`` kernel. With None, the median edge weighs 1/e.
    tol : float, default=1e-5
        The largest eigen residual to accept, relative to its eigenvalue.
    max_iter : int, default=2000
        The most steps that the eigensolver may take.
    random_state : int, RandomState or None, default=None
        Seeds the eigensolver's start, and the neighbour search of large data.

    Attributes
    ----------
    embedding_
    eigenvalues_ : ndarray of shape (n_components,)
        Each axis's λ, ascending. For a graph in several pieces, they are those of the largest.
    affinity_matrix_ : sparse matrix
        W, among the distinct rows in the order of their first appearance.
    n_neighbors_ : int
        The number of neighbours that was used. It is 0 with ``affinity="precomputed"``.
    n_pieces_, n_iter_, certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Belkin and Niyogi (2003). Laplacian eigenmaps for dimensionality reduction and data
    representation. Neural Computation 15(6).

    Zelnik-Manor and Perona (2004). Self-tuning spectral clustering. NIPS 17.

    Examples
    --------
    >>> import numpy as np
    >>> from manifit import LaplacianEigenmaps
    >>> path = np.eye(4, k=1) + np.eye(4, k=-1)
    >>> LaplacianEigenmaps(affinity="precomputed").fit(path).eigenvalues_.round(6)
    array([0.5, 1.5])
    """

    _stored = NeighborMap._stored | stored(
        "eigenvalues_",
        "affinity_matrix_",
        "n_neighbors_",
        "n_pieces_",
        "n_iter_",
        "certificate_",
        edge_weighting="_weighting",
        row_hashes="_hashes",
        piece_labels="_pieces",
        piece_origins="_origins",
        piece_stretches="_stretches",
    )
    _reported = ("n_neighbors_",)
    _pairwise_parameters = ("affinity", "metric")

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | None = None,
        affinity: str = "connectivity",
        gamma: float | None = None,
        metric: str = "euclidean",
        tol: float = 1e-5,
        max_iter: int = 2000,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.affinity = affinity
        self.gamma = gamma
        self.metric = metric
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None, *, graph: NeighborGraph | None = None) -> Self:
        """Map the rows of ``X``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_features)
            The rows. If ``metric`` or ``affinity`` is ``"precomputed"``, it is the square matrix
            of their distances or their weights.
        """
        check_choice("affinity", self.affinity, (*AFFINITIES, "precomputed"))
        if self.gamma is not None:
            check_number("gamma", self.gamma, above=True)
        rng = check_seed(self.random_state)
        with use_threads(self.n_jobs), serial_blas():
            X = check_matrix(X, self, min_rows=2)
            request = EigenRequest.checked(self, X.shape[0], rng)
            if self.affinity == "precomputed":
                if graph is not None:
                    raise InputError('with affinity="precomputed" X is the graph; pass no other')
                self.n_neighbors_, self._hashes = 0, row_hashes(X)
                self.embedding_ = self._solve(check_weights_given(X), request).astype(X.dtype)
                return self
            data = Neighborhoods(X, graph, self.metric, rng)
            if data.all_equal:
                self.n_neighbors_ = 0
                self._solve(sparse.csr_array((1, 1)), request)
                self._store_single_point(data)
                return self
            self.n_neighbors_ = data.count_for(self.n_neighbors, _DEFAULT_NEIGHBORS)
            found = data.take(self.n_neighbors_)
            self._weighting = Weighting.of(self.affinity, found, self.gamma)
            W = symmetric(found.indices, self._weighting(found))
            self._store_map(self._solve(W, request), data, found)
        return self

    def _solve(self, W: Matrix, request: EigenRequest) -> Array:
        """Solve the eigenproblem of the weights, store its results, and return the points."""
        solved = map_pieces(W, W, laplacian_spectrum, request)
        solved.warn_of_pieces()
        self.affinity_matrix_, self.eigenvalues_ = W, solved.eigenvalues[0]
        self.n_pieces_, self.n_iter_ = len(solved.origins), solved.n_iter
        self._pieces, self._origins = solved.labels, solved.origins
        # Averaging over neighbours shrinks an axis by 1 - λ. Near λ = 1 undoing that adds noise.
        self._stretches = 1 / np.maximum(1 - solved.eigenvalues, 0.1)
        remedy = by_caller("raise max_iter or tol", "raise --neighbors")
        self._set_certificate("eigen residual", solved.residual, self.tol, solved.n_iter, remedy)
        return solved.points

    @row_by_row
    def transform(self, X: MatrixLike) -> Array:
        """Place rows on the fitted map by Nyström's formula. A fitted row gets its own position.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_features)
            The rows. If ``metric`` or ``affinity`` is ``"precomputed"``, it holds their distances
            or their weights, with a column for each fitted row.
        """
        if self.affinity != "precomputed":
            return super().transform(X)
        X = check_new_rows(X, self)
        known = positions_of(X, self._hashes)
        W = check_weights_given(X, fitted=self.affinity_matrix_)
        if (alone := (known < 0) & (W.sum(axis=1) == 0)).any():
            raise InputError(f"row {alone.argmax()} has no weight to any fitted row, so no place")
        placed = self._nystrom_extension(W, self.embedding_)
        return np.where(known[:, None] < 0, placed, self.embedding_[known]).astype(X.dtype)

    @row_by_row
    def novelty(self, X: MatrixLike) -> Array:
        """Measure how unlike the fitted rows each row is.

        This needs distances, so it is refused with ``affinity="precomputed"``. A fitted row gets 0,
        and 99% of rows like the fitted ones score below 1.
        """
        if self.affinity != "precomputed":
            return super().novelty(X)
        raise InputError("novelty needs distances, which precomputed weights do not give")

    def _place(self, X: Matrix, found: Neighbors, points: Array) -> Array:
        return self._nystrom_extension(
            directed(found.indices, self._weighting(found), len(points)), points
        )

    def _nystrom_extension(self, W: Matrix, points: Array) -> Array:
        """Return the weighted mean of each row's neighbours, stretched about its piece's origin.

        Only the neighbours in the same piece as the heaviest one count.
        """
        piece = self._pieces[W.argmax(axis=1)]
        W.data[self._pieces[W.indices] != np.repeat(piece, np.diff(W.indptr))] = 0
        means = W @ points / W.sum(axis=1).clip(np.finfo(float).tiny)[:, None]
        return self._origins[piece] + (means - self._origins[piece]) * self._stretches[piece]

    def _extra_columns(self, X: MatrixLike) -> dict[str, Array]:
        # Given affinities have no distances to measure novelty by.
        return {} if self.affinity == "precomputed" else super()._extra_columns(X)
