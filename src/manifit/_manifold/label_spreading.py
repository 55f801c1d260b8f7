"""Classification from a few labels, over the neighbour graph."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from manifit._core.charts import Figure
from manifit._core.docstrings import shared_docs
from manifit._core.estimator import Estimator
from manifit._core.labels import check_partial_labels
from manifit._core.lazy import row_by_row
from manifit._core.model_charts import confidence_histogram
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.supervised import SemiSupervised
from manifit._core.validation import (
    check_choice,
    check_matrix,
    check_new_rows,
    check_number,
    check_seed,
)
from manifit._graph.neighborhoods import Neighborhoods
from manifit._graph.neighbors import GRAPH_DOCS, NeighborGraph
from manifit._graph.propagation import METHODS, Propagator, Spread
from manifit._graph.reference import Reference, by_stored_distances
from manifit._graph.weights import Weighting, symmetric
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.errors import counted
from manifit._runtime.spelling import by_caller, neighbors_option
from manifit._runtime.threads import serial_blas, use_threads
from manifit._runtime.warning import warn

_DEFAULT_NEIGHBORS, _DEFAULT_ALPHA = 10, 0.99
_AFFINITIES = {"self-tuning": "self-tuning", "knn": "connectivity", "rbf": "heat"}
_MAX_NOVELTY = 2  # A new row with more is too far from the fitted ones to be labelled.
_FOLDS = 5  # ``suspicion`` hides the labels in this many turns.


@shared_docs(GRAPH_DOCS)
class LabelSpreading(SemiSupervised, Estimator):
    """Extend a few labels to all the rows, smoothly over their neighbour graph.

    In ``y``, -1 marks a row with no label.

    Parameters
    ----------
    kernel : {"self-tuning", "knn", "rbf"}, default="self-tuning"
        The weight of an edge of length d. ``"self-tuning"`` is a Gaussian of each row's own width,
        ``"knn"`` gives every edge 1, and ``"rbf"`` gives ``exp(-gamma d²)``.
    method : {"auto", "harmonic", "spreading", "poisson"}, default="auto"
        ``"harmonic"`` holds the labels fixed. ``"spreading"`` trades them against smoothness, and
        so can overrule a wrong one. ``"poisson"`` suits the very fewest labels. ``"auto"`` takes
        Poisson when a typical class has one label, and spreading when it has a few or ``alpha``
        is given. It takes harmonic from 30 labels, and where spreading would not reach every row.
        From ``sqrt(n_rows) / 6`` labels up to 30, it takes harmonic on the weights' square roots.
    gamma : float, default=None
        The coefficient of the ``"rbf"`` kernel. With None, the median edge weighs 1/e.
    n_neighbors : int, default=None
        The neighbours that each row is joined to. None means 10, or as many as the data has.
    alpha : float, default=None
        For spreading, a number between 0 and 1: smoothness weighs ``alpha / (1 - alpha)`` times
        as much as the labels. None means 0.99.
    max_iter : int, default=5000
        The most steps of conjugate gradients.
    tol : float, default=1e-5
        The largest residual to accept, relative to the right-hand side.
    random_state : int, RandomState or None, default=None
        Seeds the neighbour search of large data.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that were given, sorted, and without -1.
    transduction_ : ndarray of shape (n_rows,)
        Each fitted row's most probable class.
    label_distributions_ : ndarray of shape (n_rows, n_classes)
        Each fitted row's probabilities. They order the rows by confidence, but are not calibrated.
    unknown_ : ndarray of bool, of shape (n_rows,)
        The rows that no label reaches. Their probabilities are equal, and their class is arbitrary.
    method_ : str
        The method that was used.
    n_neighbors_
    n_iter_ : int
        The steps that the solver took.
    certificate_ : Certificate
        The largest relative residual, and whether it is within ``tol``.
    n_features_in_, feature_names_in_

    References
    ----------
    Zhu, Ghahramani and Lafferty (2003). Semi-supervised learning using Gaussian fields and
    harmonic functions. ICML.

    Zhou, Bousquet, Lal, Weston and Schölkopf (2004). Learning with local and global consistency.
    NIPS 16.

    Calder, Cook, Thorpe and Slepčev (2020). Poisson learning: graph based semi-supervised learning
    at very low label rates. ICML.

    Examples
    --------
    >>> from manifit import LabelSpreading
    >>> X, y = [[0], [1], [2], [6], [7], [8]], [0, -1, -1, -1, -1, 1]
    >>> LabelSpreading(n_neighbors=3).fit(X, y).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    _stored = stored(
        "classes_",
        "transduction_",
        "label_distributions_",
        "unknown_",
        "method_",
        "n_neighbors_",
        "n_iter_",
        "certificate_",
        fitted_rows="_reference",
        edge_weighting="_weighting",
        graph_weights="_weights",
        row_vertices="_vertices",
        label_codes="_codes",
    )
    _reported = ("n_neighbors_", "method_")
    _pairwise_parameters = ("metric",)

    def __init__(
        self,
        kernel: str = "self-tuning",
        *,
        method: str = "auto",
        gamma: float | None = None,
        n_neighbors: int | None = None,
        alpha: float | None = None,
        metric: str = "euclidean",
        max_iter: int = 5000,
        tol: float = 1e-5,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.method = method
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.metric = metric
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, *, graph: NeighborGraph | None = None) -> Self:
        """Label all the rows of ``X``, from those that have a label in ``y``.

        ``y`` holds each row's class, or -1 if it has none.
        """
        self._check_parameters()
        with use_threads(self.n_jobs), serial_blas():
            X = check_matrix(X, self, min_rows=2)
            self.classes_, self._codes = check_partial_labels(y, X.shape[0], self)
            self._fit_graph(Neighborhoods(X, graph, self.metric, check_seed(self.random_state)))
            self.method_, spread = self._spread(self._propagator(self.tol), self._codes)
        self.label_distributions_ = spread.probabilities[self._vertices]
        self.transduction_ = self.classes_[self.label_distributions_.argmax(axis=1)]
        self.unknown_ = spread.unknown[self._vertices]
        self.n_iter_ = max(spread.n_iter, 1)
        if self.unknown_.any():
            fate = by_caller("unknown_ marks", "will stay empty")
            warn(
                f"no label reaches {counted(int(self.unknown_.sum()), 'row')}, which {fate}; "
                f"label some of them, or raise {neighbors_option()}"
            )
        self._set_certificate(
            "gradient norm", spread.residual, self.tol, spread.n_iter, "raise max_iter or tol"
        )
        return self

    def _check_parameters(self) -> None:
        check_choice("kernel", self.kernel, _AFFINITIES)
        check_choice("method", self.method, ("auto", *METHODS))
        check_number("tol", self.tol)
        check_number("max_iter", self.max_iter, 1, integer=True)
        if self.gamma is not None:
            check_number("gamma", self.gamma, above=True)
        if self.alpha is not None:
            check_number("alpha", self.alpha, 0, 0.999999, above=True)

    def _fit_graph(self, data: Neighborhoods) -> None:
        """Store the weighted graph, which has one vertex for each distinct row."""
        self._vertices, found = data.inverse, None
        self.n_neighbors_, self._weights = 0, sparse.csr_array((1, 1))
        if len(data) > 1:
            self.n_neighbors_ = data.count_for(self.n_neighbors, _DEFAULT_NEIGHBORS)
            found = data.take(self.n_neighbors_)
            self._weighting = Weighting.of(_AFFINITIES[self.kernel], found, self.gamma)
            self._weights = symmetric(found.indices, self._weighting(found))
        self._reference = Reference.of(data, found)

    def _propagator(self, tol: float) -> Propagator:
        return Propagator(self._weights, self.alpha or _DEFAULT_ALPHA, tol, self.max_iter)

    def _spread(self, propagator: Propagator, codes: Array) -> tuple[str, Spread]:
        """Return the method for these labels, and its result."""
        counts = propagator.count(codes, self._vertices, len(self.classes_))
        if self.method != "auto" or self.alpha is not None:
            method = "spreading" if self.method == "auto" else self.method
            return method, propagator.spread(method, counts)
        return propagator.spread_by_best_method(counts)

    def suspicion(self) -> Array:
        """Measure how strongly the other labels contradict each fitted row's own.

        The labels are hidden a fifth at a time, and the rest are spread again. A row's value is 1
        less the probability of its own label while that was hidden. It is NaN for a row with no
        label, or with no other label to judge it by.
        """
        check_is_fitted(self)
        codes, scores = self._codes, np.full(len(self._codes), np.nan)
        labelled = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))
        # A class's only label is never hidden. Sorting by class spreads each over all the folds.
        labelled = labelled[np.bincount(codes[labelled])[codes[labelled]] > 1]
        labelled = labelled[np.argsort(codes[labelled], kind="stable")]
        with use_threads(self.n_jobs), serial_blas():
            propagator = self._propagator(max(self.tol, 1e-4))
            for fold in range(min(_FOLDS, len(labelled))):
                hidden, rest = labelled[fold::_FOLDS], codes.copy()
                rest[hidden] = -1
                spread, at = self._spread(propagator, rest)[1], self._vertices[hidden]
                own = spread.probabilities[at, codes[hidden]]
                scores[hidden] = np.where(spread.unknown[at], np.nan, 1 - own)
        return scores

    @row_by_row
    @by_stored_distances
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return each row's probabilities, as the weighted mean of its fitted neighbours'.

        The probabilities of a row that :meth:`is_unknown` flags are all equal.
        """
        return self._probabilities_and_unknown(X)[0]

    @row_by_row
    @by_stored_distances
    def predict(self, X: MatrixLike) -> Array:
        """Return each row's most probable class.

        The class of a row that :meth:`is_unknown` flags is arbitrary.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @row_by_row
    @by_stored_distances
    def is_unknown(self, X: MatrixLike) -> Array:
        """Return a boolean for each row, which is True if the labels say nothing about it.

        Such a row is far from all the fitted ones, or among those that no label reaches.
        """
        return self._probabilities_and_unknown(X)[1]

    def _probabilities_and_unknown(self, X: MatrixLike) -> tuple[Array, Array]:
        with use_threads(self.n_jobs):
            X = check_new_rows(X, self)
            located = self._reference.locate(X, max(self.n_neighbors_, 1))
        kept, known, found = self._reference.kept, located.known, located.neighbors
        # New rows, where ``known`` is -1, get a placeholder here and their own values below.
        probabilities, unknown = self.label_distributions_[kept[known]], self.unknown_[kept[known]]
        if self.n_neighbors_:
            weights = np.where(self.unknown_[kept[found.indices]], 0.0, self._weighting(found))
            votes = np.einsum("ij,ijk->ik", weights, self.label_distributions_[kept[found.indices]])
            probabilities[known < 0] = votes / votes.sum(axis=1, keepdims=True).clip(1e-300)
            unknown[known < 0] = weights[:, 0] == 0
        unknown |= self._reference.novelty(located) > _MAX_NOVELTY
        probabilities[unknown] = 1 / len(self.classes_)
        return probabilities, unknown

    def _figure(self) -> Figure:
        return confidence_histogram(self)

    def _extra_columns(self, X: MatrixLike) -> dict[str, Array]:
        return {"unknown": self.is_unknown(X)}
