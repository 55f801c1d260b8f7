"""The t-SNE estimator."""

import sys
import zlib
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import (
    check_callback,
    check_choice,
    check_matrix,
    check_number,
    check_seed,
)
from manifit._graph.identity import fingerprint, row_hashes
from manifit._graph.neighborhoods import Neighborhoods
from manifit._graph.neighbors import GRAPH_DOCS, NeighborGraph, available_neighbors
from manifit._graph.search import Neighbors
from manifit._manifold.base import NeighborMap
from manifit._manifold.tsne import placement
from manifit._manifold.tsne.affinities import joint_probabilities
from manifit._manifold.tsne.checkpoint import Checkpoint
from manifit._manifold.tsne.descent import REPORT_EVERY, Layout, Phase, as_planes
from manifit._manifold.tsne.start import given_start, pca_start, random_start
from manifit._manifold.tsne.tree import Tree
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.errors import InputError, counted
from manifit._runtime.files import PathLike
from manifit._runtime.memory import require_memory
from manifit._runtime.threads import serial_blas, use_threads
from manifit._runtime.warning import warn

_NEIGHBORS_PER_PERPLEXITY = 3  # beyond which a Gaussian's weights are negligible
_EARLY_STEPS = 100
# A checkpoint is resumed only if all of these are unchanged.
_SETTINGS = (
    "n_components",
    "perplexity",
    "early_exaggeration",
    "exaggeration",
    "learning_rate",
    "max_iter",
    "angle",
)


@shared_docs(GRAPH_DOCS, UNSUPERVISED)
class TSNE(NeighborMap):
    """Map rows so that near ones stay near, by t-distributed stochastic neighbour embedding.

    Trust who is next to whom. The sizes of clusters, and the gaps between them, mean little.

    Parameters
    ----------
    n_components : {1, 2, 3}, default=2
        The number of dimensions of the map.
    perplexity : float, default=30.0
        About how many neighbours each row attends to. If it is more than a third of the neighbours
        that the data or the graph has, it is lowered to that, with a warning.
    early_exaggeration : float, default=12.0
        Multiplies the attraction in the first 100 steps, or the first quarter if that is shorter.
    exaggeration : float, default=1.0
        Multiplies the attraction in the remaining steps. On large data, 2 to 4 gives tighter
        clusters.
    learning_rate : float or "auto", default="auto"
        The step size, in scikit-learn's units. ``"auto"`` is ``n_rows / exaggeration / 4``, with
        each phase's own exaggeration.
    max_iter : int, default=600
        The number of steps in both phases together. All are taken, unless ``callback`` stops them.
    n_iter_without_progress : int, default=300
        Accepted from scikit-learn code, with no effect.
    min_grad_norm : float, default=1e-7
        Accepted from scikit-learn code, with no effect.
    metric : str or callable, default="euclidean"
        The distance between rows, as for :func:`neighbor_graph`, or a function of two rows. A
        graph passed to ``fit`` brings its own metric.
    metric_params : dict, default=None
        Keyword arguments for the metric. With any, the search is exact and slower.
    init : {"pca", "random"} or array of shape (n_rows, n_components), default="pca"
        Where the points start. Precomputed distances have no principal components, so with them
        ``"pca"`` starts at random.
    verbose : int, default=0
        If it is not 0, the stages and the divergence are printed to standard error.
    random_state : int, RandomState or None, default=None
        Seeds the start and the neighbour search. One seed on one machine gives the same map, bit
        for bit, at any ``n_jobs``.
    method : {"barnes_hut", "exact"}, default="barnes_hut"
        ``"exact"`` sums both forces over all pairs of rows, whatever ``angle`` and the graph hold.
        It suits a few thousand rows.
    angle : float, default=0.7
        From 0 to 1. A group of points acts as one when its diameter is below this share of its
        distance. 0 is exact, and takes quadratic time.
    callback : callable, default=None
        Called every ten steps as ``callback(step, max_iter, embedding)``. If it returns True, the
        fit stops there.
    checkpoint : str or path, default=None
        A file that keeps the progress. Fitted again, to the same rows with the same settings, the
        map goes on from there and ends just as it would have.

    Attributes
    ----------
    embedding_
    kl_divergence_ : float
        The final objective, over the distinct rows.
    perplexity_ : float
        The perplexity that was used.
    learning_rate_ : float
        The learning rate of the last phase.
    n_iter_ : int
        The steps that were taken.
    n_features_in_, feature_names_in_

    References
    ----------
    van der Maaten and Hinton (2008). Visualizing data using t-SNE. Journal of Machine Learning
    Research 9.

    van der Maaten (2014). Accelerating t-SNE using tree-based algorithms. Journal of Machine
    Learning Research 15.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from manifit import TSNE, map_quality
    >>> X = load_digits().data[:500]
    >>> points = TSNE(random_state=0).fit_transform(X)
    >>> points.shape
    (500, 2)
    >>> map_quality(X, points).trustworthiness > 0.98
    True
    """

    _stored = NeighborMap._stored | stored(
        "kl_divergence_", "perplexity_", "learning_rate_", "n_iter_"
    )
    _reported = ("kl_divergence_",)
    _pairwise_parameters = ("metric",)

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float = 12.0,
        exaggeration: float = 1.0,
        learning_rate: float | str = "auto",
        max_iter: int = 600,
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        init: str | ArrayLike = "pca",
        verbose: int = 0,
        random_state: Seed = None,
        method: str = "barnes_hut",
        angle: float = 0.7,
        callback: Callable[[int, int, Array], bool | None] | None = None,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.exaggeration = exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.n_iter_without_progress = n_iter_without_progress
        self.min_grad_norm = min_grad_norm
        self.metric = metric
        self.metric_params = metric_params
        self.init = init
        self.verbose = verbose
        self.random_state = random_state
        self.method = method
        self.angle = angle
        self.callback = callback
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None, *, graph: NeighborGraph | None = None) -> Self:
        """Map the rows of ``X``."""
        self._check_parameters()
        with use_threads(self.n_jobs), serial_blas():
            X = check_matrix(X, self, min_rows=2)
            checkpoint = checkpoint_of(self, X)
            seed = self.random_state
            if checkpoint and seed is None:
                seed = checkpoint.seed
            search_rng = check_seed(seed)
            start_rng = search_rng.spawn(1)[0]  # The start is the same with a graph and without.
            data = Neighborhoods(X, graph, self.metric, search_rng, self.metric_params)
            if data.all_equal:
                self.kl_divergence_, self.perplexity_ = 0.0, 1.0
                self.learning_rate_, self.n_iter_ = 0.0, 0
                self._store_single_point(data)
                return self
            start = self._start(data, start_rng)
            found = self._neighbors(data)
            layout, places = self._layout(found, start, checkpoint)
            # The neighbours are as large as the affinities. To free them before the descent, the
            # map is stored now, and its coordinates are filled in afterwards.
            self._store_map(start, data, found)
            del found
            self._descend(layout, places[data.inverse], checkpoint)
            self.embedding_[:] = layout.points[places[data.inverse]]
            self.kl_divergence_ = layout.kl_divergence()
        return self

    def _check_parameters(self) -> None:
        check_number("n_components", self.n_components, 1, integer=True)
        if self.n_components > 3:
            raise InputError(
                f"t-SNE maps to 1, 2 or 3 dimensions, not {self.n_components}; for more, use PCA"
            )
        check_number("perplexity", self.perplexity, above=True)
        check_number("early_exaggeration", self.early_exaggeration, above=True)
        check_number("exaggeration", self.exaggeration, above=True)
        if self.learning_rate != "auto":
            check_number("learning_rate", self.learning_rate, above=True)
        check_number("max_iter", self.max_iter, 1, integer=True)
        check_choice("method", self.method, ("barnes_hut", "exact"))
        check_number("angle", self.angle, 0, 1)
        check_callback(self.callback)

    def _start(self, data: Neighborhoods, rng: np.random.Generator) -> Array:
        """Return the distinct rows' starting positions."""
        if isinstance(self.init, str):
            check_choice("init", self.init, ("pca", "random"))
            if self.init == "random" or data.precomputed:
                return random_start(len(data), self.n_components, rng)
            return pca_start(data.rows, self.n_components, rng)
        given = given_start(self.init, len(data.inverse), self.n_components)
        if not 0 < np.ptp(given, axis=0).max() < 1e8:
            raise InputError("init must spread the rows, over less than 1e8; about 1e-4 is best")
        return given[data.kept] - given.mean(axis=0)

    def _neighbors(self, data: Neighborhoods) -> Neighbors:
        """Return the neighbours to use, and set ``perplexity_``, lowered if they are too few."""
        k, is_exact = (
            max(1, int(_NEIGHBORS_PER_PERPLEXITY * self.perplexity)),
            self.method == "exact",
        )
        most = available_neighbors(data.rows, data.metric) if is_exact else data.available
        self.perplexity_ = float(self.perplexity)
        if k > most:
            k = most
            self.perplexity_ = min(self.perplexity_, max(k / _NEIGHBORS_PER_PERPLEXITY, 1.0))
            warn(
                f"perplexity was lowered from {self.perplexity:g} to {self.perplexity_:.3g}, "
                f"because each distinct row has only {counted(k, 'neighbour')} to draw on"
            )
        self._log(f"finding {most if is_exact else k} neighbours for each of {len(data):,} rows")
        if not is_exact:
            return data.take(k)
        require_memory(32 * len(data) * most, "exact t-SNE", 'use method="barnes_hut"')
        return data.search(None, most, "exact")

    def _layout(
        self, found: Neighbors, start: Array, checkpoint: Checkpoint | None
    ) -> tuple[Layout, Array]:
        """Return the layout at its start or checkpoint, and each distinct row's place in it."""
        # Rows that start near each other are stored near each other, which the caches reward.
        order = Tree(tuple(as_planes(start))).order
        affinities = joint_probabilities(found, self.perplexity_, order)
        layout = Layout(affinities, start[order], 0.0 if self.method == "exact" else self.angle / 2)
        if checkpoint:
            checksums = [zlib.crc32(array.data) for array in (*affinities, layout.planes)]
            checkpoint.require({"start or neighbours": checksums})
            if checkpoint.state:
                layout.resume(checkpoint.state)
                self._log(f"resuming after step {layout.n_steps}")
        return layout, np.argsort(order)

    def _schedule(self, n: int) -> list[Phase]:
        """Return the two phases. Their rates include the gradient's constant factor of 4."""
        early = min(_EARLY_STEPS, self.max_iter // 4)
        phases = (early, self.early_exaggeration), (self.max_iter - early, self.exaggeration)
        if isinstance(self.learning_rate, str):
            return [Phase(steps, factor, n / factor) for steps, factor in phases]
        return [Phase(steps, factor, 4 * self.learning_rate) for steps, factor in phases]

    def _descend(self, layout: Layout, places: Array, checkpoint: Checkpoint | None) -> None:
        """Run the descent, saving checkpoints and reporting progress on the way."""
        phases = self._schedule(layout.n)
        self.learning_rate_ = phases[-1].learning_rate / 4
        for phase in layout.run(phases):
            step, self.learning_rate_ = layout.n_steps, phase.learning_rate / 4
            if checkpoint and checkpoint.due:
                checkpoint.save(layout.state)
            if self.verbose and step in (phases[0].steps, self.max_iter):
                self._log(f"step {step}: KL divergence {layout.kl_divergence():.4f}")
            due = step % REPORT_EVERY == 0 or step == self.max_iter
            if self.callback and due and self.callback(step, self.max_iter, layout.points[places]):
                break
        self.n_iter_ = layout.n_steps
        if checkpoint:
            checkpoint.save(layout.state)

    def _log(self, message: str) -> None:
        if self.verbose:
            print(f"t-SNE: {message}", file=sys.stderr)

    def _placing_neighbors(self) -> int:
        return placement.NEIGHBORS

    def _place(self, X: Matrix, found: Neighbors, points: Array) -> Array:
        return placement.place(found, points)


def checkpoint_of(model: TSNE, X: Matrix) -> Checkpoint | None:
    """Open the model's checkpoint, if it has one. One of other rows or settings is refused."""
    if model.checkpoint is None:
        return None
    settings = {name: getattr(model, name) for name in _SETTINGS}
    facts = {name: v if isinstance(v, str) else float(v) for name, v in settings.items()}
    return Checkpoint(model.checkpoint, {"data": fingerprint(row_hashes(X)), **facts})
