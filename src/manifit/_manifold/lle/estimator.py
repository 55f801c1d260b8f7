"""Locally linear embedding.

    minimise  Σ |yᵢ - Σ wᵢⱼ yⱼ|²  over orthonormal coordinates Y

The weights w are those that best rebuild each row from its neighbours. The other methods sum other
local costs, from ``patches.py``. The solvers and their stopping rule are in ``_graph/spectra.py``.
"""

from contextlib import suppress
from typing import Self

import numpy as np
from scipy import sparse

from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_choice, check_matrix, check_number, check_seed
from manifit._graph.neighborhoods import Neighborhoods
from manifit._graph.neighbors import GRAPH_DOCS, NeighborGraph
from manifit._graph.search import Neighbors
from manifit._graph.spectra import EigenRequest, alignment_spectrum, reconstruction_spectrum
from manifit._graph.weights import directed
from manifit._manifold.base import NeighborMap
from manifit._manifold.lle import patches
from manifit._manifold.lle.choice import CANDIDATES, Geodesics
from manifit._manifold.pieces import PiecewiseMap, map_pieces
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.errors import InputError, counted
from manifit._runtime.spelling import by_caller, neighbors_option
from manifit._runtime.threads import serial_blas, use_threads
from manifit._runtime.warning import warn

_PEER_DEFAULT = 5  # scikit-learn's count, which shrinks to fit a tiny table
_TRIAL_ROWS = 10_000


@shared_docs(GRAPH_DOCS, UNSUPERVISED)
class LocallyLinearEmbedding(NeighborMap):
    """Unroll a manifold by keeping how each row is built from its neighbours.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        The neighbours that each row is built from. Too few or too many ruin the map. ``"auto"``
        tries 5 to 30, on at most 10,000 rows, and keeps the count whose map best preserves
        distances along the neighbour graph.
    reg : float, default=1e-3
        The ridge that is added to each local Gram matrix, as a share of its trace.
    eigen_solver : str, default="auto"
        Accepted from scikit-learn code, with no effect.
    tol : float, default=1e-6
        The largest eigen residual to accept, relative to its eigenvalue.
    max_iter : int, default=300
        The most Lanczos steps.
    method : {"standard", "modified", "hessian", "ltsa"}, default="standard"
        The local fit. The last three distort less on a smooth, well-sampled manifold, and cost
        more. With d components, they need at least ``d + 1``, ``d (d + 3) / 2 + 1`` and ``d + 2``
        neighbours, in that order.
    hessian_tol : float, default=1e-4
        Accepted from scikit-learn code, with no effect.
    modified_tol : float, default=1e-12
        With ``"modified"``, a Householder reflection whose vector is shorter than this is skipped.
    neighbors_algorithm : str, default="auto"
        Accepted from scikit-learn code, with no effect.
    random_state : int, RandomState or None, default=None
        Seeds the eigensolver's start, the samples of ``"auto"``, and the search of large data.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The rows' coordinates. Each axis has unit length and a positive largest entry.
    weights_ : sparse matrix of shape (n_rows, n_rows)
        The standard reconstruction weights: ``weights_ @ X`` is close to ``X``.
    eigenvalues_ : ndarray of shape (n_components,)
        Each axis's cost, ascending. For a graph in several pieces, they are those of the largest.
    reconstruction_error_ : float
        The sum of ``eigenvalues_``.
    n_neighbors_
    neighbor_scores_ : dict
        With ``"auto"``, each count that was tried and its score, of at most 1. Otherwise empty.
    n_pieces_, n_iter_, certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Roweis and Saul (2000). Nonlinear dimensionality reduction by locally linear embedding.
    Science 290.

    Zhang and Wang (2006). MLLE: modified locally linear embedding using multiple weights. NIPS 19.

    Donoho and Grimes (2003). Hessian eigenmaps: locally linear embedding techniques for
    high-dimensional data. Proceedings of the National Academy of Sciences 100.

    Zhang and Zha (2004). Principal manifolds and nonlinear dimensionality reduction via tangent
    space alignment. SIAM Journal on Scientific Computing 26(1).

    Examples
    --------
    >>> from scipy.stats import spearmanr
    >>> from sklearn.datasets import make_swiss_roll
    >>> from manifit import LocallyLinearEmbedding
    >>> X, along = make_swiss_roll(2000, random_state=0)
    >>> flat = LocallyLinearEmbedding(random_state=0).fit_transform(X)
    >>> bool(abs(spearmanr(flat[:, 0], along).statistic) > 0.99)
    True
    """

    _stored = NeighborMap._stored | stored(
        "weights_",
        "eigenvalues_",
        "reconstruction_error_",
        "n_neighbors_",
        "neighbor_scores_",
        "n_pieces_",
        "n_iter_",
        "certificate_",
        piece_labels="_pieces",
    )
    _reported = ("n_neighbors_",)

    def __init__(
        self,
        *,
        n_neighbors: int | str = "auto",
        n_components: int = 2,
        reg: float = 1e-3,
        eigen_solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 300,
        method: str = "standard",
        hessian_tol: float = 1e-4,
        modified_tol: float = 1e-12,
        neighbors_algorithm: str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.reg = reg
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.method = method
        self.hessian_tol = hessian_tol
        self.modified_tol = modified_tol
        self.neighbors_algorithm = neighbors_algorithm
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None, *, graph: NeighborGraph | None = None) -> Self:
        """Map the rows of ``X``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_features)
            The rows themselves. LLE cannot work from their distances.
        """
        check_choice("method", self.method, ("standard", "modified", "hessian", "ltsa"))
        check_number("reg", self.reg)
        rng = check_seed(self.random_state)
        with use_threads(self.n_jobs), serial_blas():
            X = check_matrix(X, self, min_rows=2)
            request = EigenRequest.checked(self, X.shape[0], rng)
            data = Neighborhoods(X, graph, "euclidean", rng)
            if data.precomputed:
                raise InputError(
                    "LLE needs the rows themselves, and not a graph of given distances"
                )
            self.neighbor_scores_: dict[int, float] = {}
            if data.all_equal:
                self.n_neighbors_, W = 0, sparse.csr_array((1, 1))
                self._store_solution(map_pieces(W, W, reconstruction_spectrum, request), W, data)
                self._store_single_point(data)
                return self
            self.n_neighbors_ = self._neighbor_count(data, request)
            found = data.take(self.n_neighbors_)
            solved, W = self._embed(data.rows, found.indices, request)
            self._store_solution(solved, W, data)
            self._store_map(solved.points, data, found)
        return self

    def _fewest_neighbors(self) -> int:
        """Return the fewest neighbours that the method's local fit can work with."""
        d = self.n_components
        fewest = {"standard": 1, "modified": d + 1, "ltsa": d + 2, "hessian": d * (d + 3) // 2 + 1}
        return fewest[self.method]

    def _neighbor_count(self, data: Neighborhoods, request: EigenRequest) -> int:
        """Return the number of neighbours to use, which ``"auto"`` chooses by trial."""
        fewest = self._fewest_neighbors()
        if isinstance(self.n_neighbors, str):
            check_choice("n_neighbors", self.n_neighbors, ("auto",))
            scores = self._score_candidates(data, max(fewest, self.n_components + 1), request)
            k = max(scores, key=lambda count: scores[count], default=data.available)
            self.neighbor_scores_ = scores
        else:
            k = data.count_for(self.n_neighbors, _PEER_DEFAULT)
        if k < fewest:
            raise InputError(
                f'method="{self.method}" needs at least {fewest} neighbours for '
                f"{counted(self.n_components, 'component')}, and has {k}; "
                f"raise {neighbors_option()}"
            )
        return k

    def _score_candidates(
        self, data: Neighborhoods, fewest: int, request: EigenRequest
    ) -> dict[int, float]:
        """Return the score of each candidate count that the data and the graph allow."""
        shift = max(fewest - CANDIDATES[0], 0)
        counts = [k + shift for k in CANDIDATES if k + shift <= data.available]
        if not counts:
            return {}
        if len(data) > _TRIAL_ROWS:
            sample = data.rows[np.sort(request.rng.choice(len(data), _TRIAL_ROWS, replace=False))]
            data = Neighborhoods(sample, None, data.metric, request.rng)
        found = data.take(counts[-1])
        paths = Geodesics(found, request.rng)
        rough = request._replace(tol=1e-3)  # A trial map need not be accurate.
        scores = {}
        for k in counts:
            with suppress(InputError):  # too few neighbours to join the rows
                trial, _ = self._embed(data.rows, found.indices[:, :k], rough)
                scores[k] = paths.agreement(trial.points)
        return scores

    def _embed(
        self, X: Matrix, indices: Array, request: EigenRequest
    ) -> tuple[PiecewiseMap, Matrix]:
        """Return the map, and the standard reconstruction weights."""
        weights = patches.over_patches(lambda G, _: patches.barycentric(G, self.reg), X, X, indices)
        W = directed(indices, weights)
        if self.method == "standard":
            return map_pieces(W, W, reconstruction_spectrum, request), W
        return map_pieces(W, self._alignment(X, indices), alignment_spectrum, request), W

    def _alignment(self, X: Matrix, indices: Array) -> Matrix:
        """Return the alignment matrix, which is the sum of the patches' cost matrices."""
        (n, k), d = indices.shape, self.n_components
        if self.method == "modified":
            ratios = patches.over_patches(lambda G, _: patches.flatness(G), X, X, indices)
            median_ratio = np.median(ratios[:, k - d - 1])
            counts = ((ratios < median_ratio) | (ratios == 0)).sum(axis=1).clip(1)

            def modified_costs(grams: Array, span: slice) -> Array:
                return patches.modified_costs(grams, counts[span], self.reg, self.modified_tol)

            costs = patches.over_patches(modified_costs, X, X, indices)
            return patches.assemble(np.column_stack([np.arange(n), indices]), costs)
        # A row in nobody's patch would be free to go anywhere, so it joins its own.
        members, orphans = indices.copy(), np.bincount(indices.ravel(), minlength=n) == 0
        members[orphans, -1] = np.flatnonzero(orphans)
        fit = patches.ltsa_costs if self.method == "ltsa" else patches.hessian_costs
        costs = patches.over_patches(lambda G, _: fit(G, d), X, X, members)
        return patches.assemble(members, costs)

    def _store_solution(self, solved: PiecewiseMap, W: Matrix, data: Neighborhoods) -> None:
        """Store the weights, eigenvalues and certificate, and warn of a loosely joined graph."""
        solved.warn_of_pieces()
        if solved.extra_nullity:
            warn(
                f"with {counted(self.n_neighbors_, 'neighbour')}, "
                f"{counted(solved.extra_nullity, 'group')} of rows lean only on each other, so "
                f"their place is loosely fixed; raise {neighbors_option()}, or "
                + by_caller('set it to "auto"', "leave it out")
            )
        W, n = W[data.inverse], len(data.inverse)
        self.weights_ = sparse.csr_array((W.data, data.kept[W.indices], W.indptr), shape=(n, n))
        self.eigenvalues_, self._pieces = solved.eigenvalues[0], solved.labels
        self.reconstruction_error_ = float(self.eigenvalues_.sum())
        self.n_pieces_, self.n_iter_ = len(solved.origins), solved.n_iter
        remedy = by_caller("raise max_iter, n_neighbors or reg", "raise --neighbors")
        self._set_certificate("eigen residual", solved.residual, self.tol, solved.n_iter, remedy)

    def _place(self, X: Matrix, found: Neighbors, points: Array) -> Array:
        """Rebuild each row from its neighbours in one piece, and its position from theirs."""
        nearest = found.indices[:, :1]
        indices = np.where(
            self._pieces[found.indices] == self._pieces[nearest], found.indices, nearest
        )
        rows = self._reference.rows
        weights = patches.over_patches(
            lambda G, _: patches.barycentric(G, self.reg), rows, X, indices
        )
        return np.einsum("ij,ijk->ik", weights, points[indices])
