"""A fitted map of a table: what it holds, and how it is shown. ``fitting.py`` fits it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn import config_context
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from manifit._core import registry
from manifit._core.charts import Embedding, Figure
from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.lazy import as_one_part, row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._manifold.base import NeighborMap
from manifit._manifold.clusters.separation import DISTINCT
from manifit._manifold.harmony.estimator import Harmony
from manifit._manifold.quality import MapQuality
from manifit._model.parts import ROWS, TableEstimator
from manifit._report.clusters import NamedClusters
from manifit._report.pages import Page
from manifit._rows.cluster import is_dask
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.files import PathLike
from manifit._runtime.text_tables import text_table
from manifit._runtime.threads import use_threads
from manifit._runtime.warning import recording
from manifit._table.frames import as_column, frame_of
from manifit._table.names import as_names
from manifit._table.read.options import Options
from manifit._table.read.sources import as_table
from manifit._table.reading import Reading
from manifit._table.table import Table
from manifit._table.traits import Trait
from manifit._workflow import files
from manifit._workflow.map import clustering, placing
from manifit._workflow.map.drawing import Drawing, View, page_of, view_of
from manifit._workflow.map.novelty import NoveltyScale
from manifit._workflow.map.scoring import scores_of

_Level = tuple[Array, list[list[tuple[Any, ...]]], Array]  # the labels, traits and separations


@shared_docs(ROWS, UNSUPERVISED)
class TableMap(TransformerMixin, TableEstimator):
    """A map of a table, with all that it takes to place new rows on it.

    :func:`map_table` and ``manifit map`` give one, and :func:`load` gives it back. A notebook
    displays its page. Indexing gives the fitted steps, as for a ``Pipeline``.

    Parameters
    ----------
    method, ignore, types, distance, perplexity, neighbors, scale, text_model, random_state, n_jobs
        As for :func:`map_table`.
    resolution : float, default=None
        That of the clusters. By default none are sought.
    batch : str, default=None
        The name of the column whose effect is to be removed.
    features, reading
        As for :class:`TableModel`.

    Attributes
    ----------
    points : ndarray of shape (n_rows, 2)
        The rows' places, on the map of the first method.
    quality : MapQuality or None
        How faithful that map is. It is None for too few rows to judge.
    clusters : ndarray of shape (n_rows,) or None
        Each row's cluster.
    levels : polars.DataFrame or None
        Each row's ``cluster``, ``cluster_broad`` and ``cluster_fine``, and the name of each.
    novelty : ndarray of shape (n_rows,) or None
        How unlike the others each row is, as if it had been left out. About 1% score above 1.
    traits : polars.DataFrame or None
        What sets each cluster apart, as from :func:`cluster_traits`, with its ``separation``.
    maps_, qualities_ : dict
        The points and the quality of every method, by its name.
    harmony_ : Harmony or None
        The correction of the batches. Its ``mixing_`` says how well they mixed.
    reading_, schema_, encoder_, estimator_, notes_
        As for :class:`TableModel`. The estimator is that of the first method.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from manifit import TableMap
    >>> X = load_iris().data
    >>> TableMap("pca").fit(X).transform(X[:5]).shape
    (5, 2)
    """

    _stored = TableEstimator._stored | stored(
        "maps_",
        "qualities_",
        "harmony_",
        novelty_scale="_novelty",
        broad_clusters="_broad",
        fine_clusters="_fine",
        cluster_labels="_labels",
        cluster_traits="_traits",
        cluster_separation="_separation",
        cluster_is_distinct="_distinct",
    )
    _last_step = "map"

    maps_: dict[str, Array]
    qualities_: dict[str, MapQuality]
    harmony_: Harmony | None = None
    _novelty: NoveltyScale | None = None
    _broad: _Level | None = None
    _fine: _Level | None = None
    _labels: Array | None = None
    _traits: list[list[tuple[Any, ...]]] | None = None
    _separation: Array | None = None
    _distinct: Array | None = None
    _drawing: Drawing | None = None  # It has the table, which no file or copy of the map may hold.

    def __init__(
        self,
        method: str | Sequence[str] = "tsne",
        *,
        resolution: float | None = None,
        batch: str | None = None,
        features: Sequence[str] | None = None,
        ignore: str | Sequence[str] = (),
        types: Mapping[str, str] | None = None,
        distance: str = "euclidean",
        perplexity: float = 30,
        neighbors: int | None = None,
        scale: str = "auto",
        text_model: str | None = None,
        reading: Reading | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.resolution = resolution
        self.batch = batch
        self.features = features
        self.ignore = ignore
        self.types = types
        self.distance = distance
        self.perplexity = perplexity
        self.neighbors = neighbors
        self.scale = scale
        self.text_model = text_model
        self.reading = reading
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Encode the rows, map them by each method, score the maps, and find any clusters."""
        with recording(passed_on=True) as warnings:
            table = self._training_table(
                as_table(X, Options.for_distances()) if self.reading is None else X
            )
            view = view_of(table, ignore=as_names(self.ignore), batch=self.batch)
            return self._fit(table, view, warnings)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit the map to the rows ``X``, and return their ``points``."""
        return self.fit(X).points.copy()

    @all_or_nothing
    def _fit(
        self, table: Table, view: View, warnings: Mapping[str, Any], checkpoint: Any = None
    ) -> Self:
        """Fit to a table. The caller's record of ``warnings`` goes on the page."""
        from manifit._workflow.map.fitting import fit_map  # A saved map need not import it.

        with use_threads(self.n_jobs), config_context(transform_output="default"):
            fit_map(self, table, view, warnings, checkpoint)
        return self

    @classmethod
    def _around(cls, model: Any) -> Any:
        around = super()._around(model)
        if not hasattr(around, "maps_"):
            last, methods = around.estimator_, {n: registry.map_method(n) for n in registry.MAPS}
            of_class = (name for name, own in methods.items() if isinstance(last, own.estimator))
            names = (name for name in of_class if methods[name].recognises(last))
            around.method, around.qualities_ = next(names, type(last).__name__.lower()), {}
            around.maps_ = {around.method: last.embedding_} if hasattr(last, "embedding_") else {}
        return around

    @property
    def points(self) -> Array:
        """The rows' places, on the map of the first method."""
        if not getattr(self, "maps_", None):
            raise AttributeError("this map holds no points; fit it, or call transform")
        return next(iter(self.maps_.values()))

    @property
    def quality(self) -> MapQuality | None:
        """How faithful that map is."""
        check_is_fitted(self)
        return next(iter(self.qualities_.values()), None)

    @property
    def clusters(self) -> Array | None:
        """Each row's cluster, if any were sought."""
        return self._labels

    @property
    def levels(self) -> pl.DataFrame | None:
        """Each row's cluster at each level of detail, and its name."""
        columns = clustering.cluster_columns(self._levels())
        return (
            frame_of([as_column(own, name) for name, own in columns.items()]) if columns else None
        )

    @property
    def traits(self) -> pl.DataFrame | None:
        """What sets each cluster apart."""
        levels = self._named_levels()
        return clustering.traits_table(clustering.main_of(levels)) if levels else None

    @property
    def novelty(self) -> Array | None:
        """How unlike the others each row is."""
        return None if self._novelty is None else self._novelty.fitted

    def _named_levels(self) -> list[NamedClusters]:
        """Return the levels, unless the map's file kept only the numbers of its clusters."""
        return [] if self._traits is None else self._levels()

    def _levels(self) -> list[NamedClusters]:
        """Return the clusters of each level that the map has, with the broadest first."""
        main: Any = None if self._labels is None else (self._labels, self._traits, self._separation)
        levels = []
        for column, level in zip(clustering.LEVELS, (self._broad, main, self._fine), strict=True):
            if level is not None:
                labels, stored_traits, separation = level
                stored_traits = stored_traits or [[]] * (labels.max() + 1)
                traits = [[Trait(*trait) for trait in own] for own in stored_traits]
                distinct = self._distinct if level is main else separation >= DISTINCT
                levels.append(NamedClusters(labels, traits, separation, distinct, column=column))
        return levels

    @property
    def steps(self) -> list[tuple[str, Any]]:
        """The fitted steps with their names. That of ``harmony_`` takes the rows' ``batch``."""
        *first, last = super().steps
        return [*first, *([("harmony", self.harmony_)] if self.harmony_ else []), last]

    def transform(self, X: Any) -> Array:
        """Place rows on the map, which does not move.

        A map with batches takes a Dask collection as one part, to place a new batch as a whole.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The columns ``map_1`` and ``map_2`` of :func:`predict`, which adds their novelty.
        """
        if self.harmony_ is None:
            return self._places_by_part(X)
        return self._places_by_part(as_one_part(X)) if is_dask(X) else self._places(X)

    @row_by_row
    def _places_by_part(self, X: Any) -> Array:
        return self._places(X)

    def _places(self, X: Any) -> Array:
        with use_threads(self.n_jobs), config_context(transform_output="default"):
            return self.estimator_.transform(placing.points_of_new(self, self._read(X)).X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of :meth:`transform`, as ``set_output`` gives them.

        Parameters
        ----------
        input_features : array of str, default=None
            Not used.
        """
        check_is_fitted(self)
        count = len(self.estimator_.get_feature_names_out())
        return np.array([f"map_{axis + 1}" for axis in range(count)], object)

    def page(self, path: PathLike | None = None) -> Page | None:
        """Make the offline page of ``manifit map``. That of a loaded map has no columns to show.

        Parameters
        ----------
        path : str or path, default=None
            Where to write it. A ``.png``, ``.svg`` or ``.pdf`` gets a figure in its place.

        Returns
        -------
        Page or None
            It has the text in ``html`` and a method ``save(path)``. A figure returns None.
        """
        check_is_fitted(self)
        files.check_page(path, files.FIGURES)
        if not self.maps_:
            raise InputError("this map holds no points to draw; pass new rows to predict(page=)")
        maps = {registry.map_method(name).title: points for name, points in self.maps_.items()}
        levels = clustering.differing(self._named_levels())
        if path is not None and Path(path).suffix.lower() in files.FIGURES:
            from manifit._report.map_figure import write_maps  # Matplotlib is slow to import.

            colors = self._drawing.view.colors if self._drawing else []
            write_maps(maps, colors, levels, Path(path))
            return None
        page = page_of(self.maps_, self.qualities_, levels, self.novelty, self._drawing)
        if path is not None:
            page.save(path)
        return page

    def _added_columns(self) -> dict[str, Array]:
        """Return ``map_1`` and ``map_2``, the columns of other methods, and the other results."""
        columns: dict[str, Array] = {}
        for name, points in self.maps_.items():
            columns |= placing.coordinates(points, name if columns else "map")
        return columns | self._row_results()

    def _row_results(self) -> dict[str, Array]:
        """Return the columns of any clusters, and the novelty."""
        columns = clustering.cluster_columns(self._levels())
        return columns if self.novelty is None else columns | {"novelty": self.novelty}

    def _placed_columns(self, table: Table, allow_missing: bool) -> dict[str, Array]:
        """Return what ``manifit predict`` writes of new rows."""
        with use_threads(self.n_jobs):
            return placing.placed_columns(self, table, allow_missing)

    def _text(self) -> str:
        """Return the scores and the clusters, as ``manifit map`` prints them."""
        rows = []
        for name, quality in self.qualities_.items():
            title = [f"{registry.map_method(name).title}:"] if len(self.maps_) > 1 else []
            rows += [[*title, *score] for score in scores_of(quality)]
        tables = [text_table(rows, left=range(4))] if rows else []
        if levels := self._named_levels():
            tables.append(clustering.clusters_in_words(levels))
        return "\n\n".join(tables)

    def _rows_held(self) -> list[str]:
        holds_more = isinstance(self.estimator_, NeighborMap)
        return ["each row's place"] if self.maps_ and not holds_more else []

    def _figure(self) -> Figure | None:
        return Embedding(self.points) if self.maps_ else super()._figure()

    def _repr_html_(self) -> str | None:
        page = self.page() if getattr(self, "maps_", None) else None
        return page._repr_html_() if page else None

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        html = self._repr_html_()  # in place of scikit-learn's diagram
        return {"text/plain": repr(self)} | ({"text/html": html} if html else {})

    def __getstate__(self) -> dict[str, Any]:
        return {name: own for name, own in super().__getstate__().items() if name != "_drawing"}
