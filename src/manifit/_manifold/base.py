"""What the maps on a neighbour graph share: their fitted rows, and placing new rows among them."""

from typing import Any

import numpy as np

from manifit._core.charts import Embedding, Figure
from manifit._core.docstrings import shared_docs
from manifit._core.estimator import Transformer
from manifit._core.lazy import lazy_beside_lazy_y, row_by_row
from manifit._core.stored import stored
from manifit._core.validation import check_new_rows
from manifit._graph.neighborhoods import Neighborhoods
from manifit._graph.neighbors import GRAPH_DOCS, NeighborGraph
from manifit._graph.reference import NewRows, Reference, by_stored_distances
from manifit._graph.search import Neighbors
from manifit._runtime.arrays import Array, Matrix, MatrixLike
from manifit._runtime.errors import counted
from manifit._runtime.threads import use_threads
from manifit._runtime.warning import warn


@shared_docs(GRAPH_DOCS)
class NeighborMap(Transformer):
    """The base of the maps that are built on a neighbour graph.

    A subclass's ``fit`` calls ``_store_map``, and its ``_place`` positions new rows.
    """

    n_components: int
    n_jobs: int | None
    _stored = stored("embedding_", fitted_rows="_reference")

    def _store_map(self, points: Array, data: Neighborhoods, found: Neighbors) -> None:
        """Store every row's coordinates, given those of the distinct rows."""
        self.embedding_ = points[data.inverse].astype(data.rows.dtype)
        self._reference = Reference.of(data, found)

    def _store_single_point(self, data: Neighborhoods) -> None:
        """Store the map of rows that are all equal, and warn of it."""
        warn("all rows are equal, so the map is a single point")
        self.embedding_ = np.zeros((len(data.inverse), self.n_components), data.rows.dtype)
        self._reference = Reference.of(data, None)

    @lazy_beside_lazy_y
    def fit_transform(
        self, X: MatrixLike, y: Any = None, *, graph: NeighborGraph | None = None
    ) -> Array:
        """Fit the map, and return the rows' coordinates, as a copy of ``embedding_``.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_features)
            The rows to map, in any form that :meth:`fit` takes.
        y : array of shape (n_rows,), default=None
            Classes that supervise a :class:`UMAP`. The other maps ignore them.
        """
        return self.fit(X, y, graph=graph).embedding_.copy()

    @row_by_row
    @by_stored_distances
    def transform(self, X: MatrixLike) -> Array:
        """Place rows on the fitted map, which does not move.

        A fitted row gets its own position. Every other row gets a place too, however unlike the
        fitted rows it is, so check :meth:`novelty`.
        """
        with use_threads(self.n_jobs):
            X = check_new_rows(X, self)
            return self._places(self._reference.locate(X, self._placing_neighbors()))

    def _places(self, located: NewRows) -> Array:
        """Return the coordinates of rows whose fitted neighbours are known."""
        known, new, found = located
        points = self.embedding_[self._reference.kept]
        placed = points[known].astype(new.dtype)
        if new.shape[0] and points.any():
            placed[known < 0] = self._place(new, found, points.astype(np.float64))
        return placed

    @row_by_row
    @by_stored_distances
    def novelty(self, X: MatrixLike) -> Array:
        """Measure how unlike the fitted rows each row is.

        The score is the row's distance from its five nearest fitted rows, divided by their distance
        from their own, in a unit that 99% of the fitted rows stay below. A fitted row gets 0,
        and has its own score in ``novelty_``. Well above 1, a row's place on the map means little.
        """
        with use_threads(self.n_jobs):
            X = check_new_rows(X, self)
            return self._reference.novelty(self._reference.locate(X, self._reference.n_neighbors))

    @property
    def novelty_(self) -> Array:
        """Each fitted row's :meth:`novelty`, as if it had been left out. Outliers score above 1."""
        if (scores := self._reference.left_out) is None:
            raise AttributeError("this map keeps no novelty of its own rows; fit it again")
        return scores

    def _placing_neighbors(self) -> int:
        """Return how many fitted neighbours ``_place`` needs for each new row."""
        return max(self.n_neighbors_, 1)

    def _place(self, X: Matrix, found: Neighbors, points: Array) -> Array:
        """Return the new rows' coordinates, given their neighbours and the fitted ``points``."""
        raise NotImplementedError

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _figure(self) -> Figure:
        return Embedding(self.embedding_)

    def _output_facts(self) -> list[str]:
        return [f"a map of {counted(len(self.embedding_), 'row')}"]

    def _extra_columns(self, X: MatrixLike) -> dict[str, Array]:
        return {"novelty": self.novelty(X)}
