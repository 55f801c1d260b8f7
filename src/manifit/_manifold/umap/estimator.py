"""The UMAP estimator."""

import sys
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import column_or_1d

from manifit._core.docstrings import shared_docs
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import (
    check_callback,
    check_choice,
    check_matrix,
    check_number,
    check_seed,
    in_memory,
    require_length,
)
from manifit._graph.neighborhoods import Neighborhoods
from manifit._graph.neighbors import GRAPH_DOCS, NeighborGraph, nearest
from manifit._graph.search import Neighbors
from manifit._manifold.base import NeighborMap
from manifit._manifold.tsne import placement
from manifit._manifold.tsne.start import given_start, pca_start
from manifit._manifold.umap.curve import curve_for
from manifit._manifold.umap.density import DensityTerm, local_radii, target_radii
from manifit._manifold.umap.layout import Forces, descend
from manifit._manifold.umap.memberships import fuzzy_graph, supervised_graph
from manifit._manifold.umap.placement import place_by_density
from manifit._manifold.umap.start import spectral_start
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.draws import new_key
from manifit._runtime.errors import InputError, counted
from manifit._runtime.memory import require_memory
from manifit._runtime.spelling import neighbors_option
from manifit._runtime.threads import serial_blas, use_threads
from manifit._runtime.warning import warn

_SPECTRAL = ("spectral", "auto", "tswspectral", "recursive")
_DENSITY_EPOCHS = 100  # that densMAP adds by default
_PLACING_UNIT = 0.1  # about the distance between neighbours on the map, as a share of ``spread``


def _default_epochs(rows: int) -> int:
    return 500 if rows <= 4000 else 300 if rows <= 10_000 else 100


def _commonest(codes: Array, data: Neighborhoods) -> Array:
    """Return each distinct row's commonest class among its copies, or -1 if none has a label."""
    rows = np.flatnonzero(codes >= 0)
    places, shape = (data.inverse[rows], codes[rows] + 1), (len(data), codes.max() + 2)
    return sparse.csr_array((np.ones(len(rows)), places), shape).argmax(axis=1) - 1


@shared_docs(GRAPH_DOCS)
class UMAP(NeighborMap):
    """Map rows by uniform manifold approximation and projection.

    It has the parameters and the objective of umap-learn. Unlike there, one seed gives one map on
    any number of threads, and equal rows get equal coordinates. Of umap-learn's options it lacks
    other output metrics and numeric targets. A parameter that it lacks is refused by name.

    Parameters
    ----------
    n_neighbors : int, default=15
        The size of a row's neighbourhood, counting the row itself. More keeps broader structure.
    metric : str or callable, default="euclidean"
        The distance between rows, as for :func:`neighbor_graph`. A graph passed to ``fit`` brings
        its own metric.
    metric_kwds : dict, default=None
        Arguments for the metric, such as ``{"p": 3}``.
    n_epochs : int, default=None
        The passes over the graph. None means 500, or 300 past 4,000 rows, or 100 past 10,000.
        densMAP takes 100 more.
    learning_rate : float, default=1.0
        The first epoch's rate. It falls to zero, as the square of the epochs that are left.
    init : {"spectral", "pca", "random"} or array, default="spectral"
        Where the points start. An array has the shape of the map. umap-learn's ``"auto"``,
        ``"tswspectral"`` and ``"recursive"`` all give the spectral start.
    min_dist : float, default=0.1
        How close neighbours may be drawn. Less gives tighter clumps.
    spread : float, default=1.0
        The distance over which their attraction then fades. It must be at least ``min_dist``.
    set_op_mix_ratio : float, default=1.0
        At 1, an edge counts if either end chooses it. At 0, both must, which isolates outliers.
    local_connectivity : float, default=1.0
        How many of a row's nearest are taken as certain neighbours.
    repulsion_strength : float, default=1.0
        The weight of the random rows that push a point away.
    negative_sample_rate : int, default=5
        The number of those rows, for each edge.
    a, b : float, default=None
        Two points at a distance d are neighbours by ``1 / (1 + a·d^2b)``. By default a and b follow
        from ``min_dist`` and ``spread``.
    target_metric : {"categorical"}, default="categorical"
        How labels are compared.
    target_weight : float, default=0.5
        How strongly labels supervise the map, from 0 to 1. At 1, no edge joins two classes.
    densmap : bool, default=False
        Whether to draw dense groups of rows small and sparse ones large, as densMAP does. Fewer
        neighbours then stay together. Unlike umap-learn's, such a map can place new rows.
    dens_lambda : float, default=2.0
        The weight of the correlation between the rows' local radii in the data and on the map.
    dens_frac : float, default=0.3
        That correlation counts once the learning rate has fallen to this share of its first value.
    dens_var_shift : float, default=0.1
        It is added to the variance of the map's radii, which steadies the correlation.
    output_dens : bool, default=False
        Whether ``fit_transform`` returns ``(embedding_, rad_orig_, rad_emb_)``, for any UMAP.
    low_memory : bool, default=True
        Accepted from umap-learn's code, with no effect.
    transform_seed : int, default=42
        Accepted from umap-learn's code, with no effect.
    verbose : bool, default=False
        Whether to print the progress.
    callback : callable, default=None
        Called as ``callback(epoch, n_epochs, points)`` every ten epochs. Return True to stop.
    random_state : int, RandomState or None, default=None
        Seeds the neighbour search, the start and the descent.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The rows' coordinates.
    graph_ : sparse matrix
        The edges' weights, among the distinct rows in the order of their first appearance.
    rad_orig_, rad_emb_ : ndarray of shape (n_rows,) or None
        Each row's local radius in the data and on the map: the logarithm of its weighted mean
        squared distance to its neighbours there. They need ``densmap`` or ``output_dens``.
    n_neighbors_ : int
        The size of neighbourhood that was used. It is less than asked if the rows are too few.
    n_iter_ : int
        The epochs that were run.
    n_features_in_, feature_names_in_

    References
    ----------
    McInnes, Healy and Melville (2018). UMAP: uniform manifold approximation and projection for
    dimension reduction. arXiv:1802.03426.

    Narayan, Berger and Cho (2021). Assessing single-cell transcriptomic variability through
    density-preserving data visualization. Nature Biotechnology 39.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from manifit import UMAP, map_quality
    >>> X = load_digits().data
    >>> map_quality(X, UMAP(random_state=0).fit_transform(X)).trustworthiness > 0.98
    True
    """

    _stored = NeighborMap._stored | stored(
        "graph_", "n_neighbors_", "n_iter_", "rad_orig_", "rad_emb_"
    )
    _reported = ("n_neighbors_",)
    _pairwise_parameters = ("metric",)

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: str | Callable[..., float] = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        *,
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        init: str | ArrayLike = "spectral",
        min_dist: float = 0.1,
        spread: float = 1.0,
        set_op_mix_ratio: float = 1.0,
        local_connectivity: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: int = 5,
        a: float | None = None,
        b: float | None = None,
        target_metric: str = "categorical",
        target_weight: float = 0.5,
        densmap: bool = False,
        dens_lambda: float = 2.0,
        dens_frac: float = 0.3,
        dens_var_shift: float = 0.1,
        output_dens: bool = False,
        low_memory: bool = True,
        transform_seed: int = 42,
        verbose: bool = False,
        callback: Callable[[int, int, Array], bool | None] | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.min_dist = min_dist
        self.spread = spread
        self.set_op_mix_ratio = set_op_mix_ratio
        self.local_connectivity = local_connectivity
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.a = a
        self.b = b
        self.target_metric = target_metric
        self.target_weight = target_weight
        self.densmap = densmap
        self.dens_lambda = dens_lambda
        self.dens_frac = dens_frac
        self.dens_var_shift = dens_var_shift
        self.output_dens = output_dens
        self.low_memory = low_memory
        self.transform_seed = transform_seed
        self.verbose = verbose
        self.callback = callback
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self, X: MatrixLike, y: ArrayLike | None = None, *, graph: NeighborGraph | None = None
    ) -> Self:
        """Map the rows of ``X``.

        Parameters
        ----------
        y : array of shape (n_rows,), default=None
            Classes for a supervised map, with -1 for a row with none. They pull the classes apart,
            so the map is then no evidence that the classes differ.
        """
        forces = self._checked_forces()
        search_rng = check_seed(self.random_state)
        rng = np.random.default_rng(new_key(search_rng))  # The same with a graph and without.
        with use_threads(self.n_jobs), serial_blas():
            X = check_matrix(X, self, min_rows=2)
            codes = None if y is None else self._label_codes(y, X.shape[0])
            data = Neighborhoods(X, graph, self.metric, search_rng, self.metric_kwds)
            self.graph_, self.n_neighbors_, self.n_iter_ = sparse.csr_array((1, 1)), 1, 0
            self.rad_orig_: Array | None = None
            self.rad_emb_: Array | None = None
            wants_radii = self.densmap or self.output_dens
            if data.all_equal:
                self._store_single_point(data)
                if wants_radii:
                    self.rad_orig_, self.rad_emb_ = np.full((2, X.shape[0]), -np.inf)
                return self
            found = data.take(self._neighbor_count(data))
            W = fuzzy_graph(found, self.local_connectivity, self.set_op_mix_ratio)
            self.graph_ = W  # The radii come from W, since labels do not change the data's density.
            if codes is not None:
                self.graph_ = supervised_graph(W, _commonest(codes, data), self.target_weight)
            points = self._layout(data, forces, self._density_term(found, W), rng)
            self._store_map(points, data, found)
            if wants_radii:
                self.rad_orig_ = local_radii(found, W)[data.inverse]
                self.rad_emb_ = self._radii_on_map(points, rng)[data.inverse]
        return self

    def fit_transform(
        self, X: MatrixLike, y: Any = None, *, graph: NeighborGraph | None = None
    ) -> Any:
        """Fit the map, and return the rows' coordinates, as a copy of ``embedding_``.

        With ``output_dens``, return a tuple of those, ``rad_orig_`` and ``rad_emb_``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_features)
            The rows to map, in any form that :meth:`fit` takes.
        y : array of shape (n_rows,), default=None
            Classes that supervise the map, as for :meth:`fit`.
        """
        points = super().fit_transform(X, y, graph=graph)
        return (points, self.rad_orig_, self.rad_emb_) if self.output_dens else points

    def _checked_forces(self) -> Forces:
        """Check every parameter that needs no data, and return the objective's constants."""
        check_number("n_neighbors", self.n_neighbors, 2, integer=True)
        check_number("n_components", self.n_components, 1, integer=True)
        check_number("negative_sample_rate", self.negative_sample_rate, 0, 1000, integer=True)
        if self.n_epochs is not None:
            check_number("n_epochs", self.n_epochs, integer=True)
        check_number("spread", self.spread, 1e-6, 1e6)
        check_number("min_dist", self.min_dist)
        if self.min_dist > self.spread:
            raise InputError(f"min_dist is {self.min_dist}, but spread is only {self.spread}")
        for name in ("learning_rate", "local_connectivity", "repulsion_strength"):
            check_number(name, getattr(self, name), 0, 1e6)
        for name in ("dens_lambda", "dens_var_shift"):
            check_number(name, getattr(self, name), 0, 1e6)
        for name in ("densmap", "output_dens"):
            if (value := getattr(self, name)) not in (False, True):
                raise InputError(f"{name} must be True or False, not {value!r}")
        for name in ("set_op_mix_ratio", "target_weight", "dens_frac"):
            check_number(name, getattr(self, name), 0, 1)
        check_choice("target_metric", self.target_metric, ("categorical",))
        check_callback(self.callback)
        if (self.a is None) != (self.b is None):
            raise InputError("give both a and b, or neither")
        if self.a is None or self.b is None:
            a, b = curve_for(self.min_dist, self.spread)
        else:
            check_number("a", a := self.a, 0, 1e6, above=True)
            check_number("b", b := self.b, 0, 10, above=True)
        return Forces(
            float(a), float(b), float(self.repulsion_strength), int(self.negative_sample_rate)
        )

    def _label_codes(self, y: ArrayLike, rows: int) -> Array | None:
        """Return each row's class, or -1. A pipeline may hand on a quantity, which is ignored."""
        labels = column_or_1d(in_memory(y, "y"))
        require_length(labels, rows, "y")
        if labels.dtype.kind == "f" and (labels % 1 > 0).any():
            warn("y is a quantity, and only classes can supervise UMAP, so it was ignored")
            return None
        names, codes = np.unique(labels.astype(str), return_inverse=True)
        return np.where(np.isin(names, ["-1", "-1.0", "nan", "None"])[codes], -1, codes)

    def _neighbor_count(self, data: Neighborhoods) -> int:
        """Return the other rows in a neighbourhood, and set ``n_neighbors_``."""
        count = min(self.n_neighbors - 1, data.available)
        self.n_neighbors_ = count + 1
        if self.n_neighbors_ < self.n_neighbors:
            warn(
                f"{neighbors_option()} was lowered from {self.n_neighbors} to {self.n_neighbors_}, "
                f"because each distinct row has only {counted(count, 'neighbour')} to draw on"
            )
        return count

    def _start(self, data: Neighborhoods, rng: np.random.Generator) -> Array:
        """Return the distinct rows' starting positions, with each axis from 0 to 10."""
        shape = len(data), self.n_components
        require_memory(32 * shape[0] * shape[1], f"a map of {self.n_components:,} dimensions")
        if not isinstance(self.init, str):
            given = given_start(self.init, len(data.inverse), self.n_components)
            start = given[data.kept].astype(np.float64)
        else:
            check_choice("init", self.init, (*_SPECTRAL, "pca", "random"))
            if self.init in _SPECTRAL:
                start = spectral_start(self.graph_, self.n_components, rng)
            elif self.init == "pca" and not data.precomputed:
                start = pca_start(data.rows, self.n_components, rng)
            else:
                start = rng.random(shape)
        start = (start - start.min(axis=0)) / np.ptp(start, axis=0).clip(1e-300)
        return 10 * start + rng.normal(scale=1e-4, size=shape)  # Points that coincide cannot repel.

    def _density_term(self, found: Neighbors, W: Matrix) -> DensityTerm | None:
        if not self.densmap:
            return None
        settings = map(float, (self.dens_lambda, self.dens_frac, self.dens_var_shift))
        return DensityTerm(target_radii(found, W), *settings)

    def _radii_on_map(self, points: Array, rng: np.random.Generator) -> Array:
        """Return the local radii of the distinct rows' points, among their nearest points."""
        found = nearest(points, None, self.n_neighbors_ - 1, "euclidean", rng)
        return local_radii(found, fuzzy_graph(found, 1.0, 1.0))

    def _layout(
        self,
        data: Neighborhoods,
        forces: Forces,
        density: DensityTerm | None,
        rng: np.random.Generator,
    ) -> Array:
        """Run the descent, and report its progress on the way."""
        points, epochs = self._start(data, rng), self.n_epochs
        if epochs is None:
            epochs = _default_epochs(len(data)) + (_DENSITY_EPOCHS if density else 0)
        steps = descend(self.graph_, points, forces, epochs, self.learning_rate, rng, density)
        for self.n_iter_, points in steps:
            if self.verbose:
                print(f"UMAP: epoch {self.n_iter_} of {epochs}", file=sys.stderr)
            if self.callback and self.callback(self.n_iter_, epochs, points[data.inverse]):
                break
        return points

    def _placing_neighbors(self) -> int:
        return placement.NEIGHBORS

    def _place(self, X: Matrix, found: Neighbors, points: Array) -> Array:
        if self.densmap and self.rad_emb_ is not None:
            fitted, map_radii = self._reference, self.rad_emb_[self._reference.kept]
            own = found.distances[:, : fitted.n_neighbors].mean(axis=1, dtype=np.float64)
            wanted = np.interp(own, np.sort(fitted.radii), np.sort(map_radii))
            return place_by_density(found, points, map_radii, wanted)
        # The placement is t-SNE's, and expects neighbours to lie about one unit apart.
        unit = _PLACING_UNIT * self.spread
        return placement.place(found, points / unit) * unit
