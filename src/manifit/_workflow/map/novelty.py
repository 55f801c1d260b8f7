"""How unlike a map's rows a row of a table is.

A map sees only the encoded and reduced row. So a row's novelty is the largest of three scores: its
isolation among the fitted points, the size of what the components drop of it, and whether it has a
text with no known word. A value that the map cannot encode adds to that.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manifit._core.stored import stored
from manifit._graph.neighborhoods import Neighborhoods
from manifit._graph.neighbors import NeighborGraph
from manifit._graph.reference import NewRows, Reference, novelty_unit_of
from manifit._manifold.pca import PCA
from manifit._runtime.arrays import Array, Matrix
from manifit._table.encode.terms import plain_text
from manifit._table.encode.words import TopicEncoder
from manifit._workflow.map.residuals import if_left_out, shared_shares, squared_residuals
from manifit._workflow.map.usual import UsualCells
from manifit._workflow.points import Points, encoder_and_reducer

MOST_NOVEL = 1000.0
GROUP = 10  # rows, whose residuals are compared with each other
_NEAREST = 5  # fitted rows, whose residuals a row's is compared with
_USUAL_SHARE = 0.1  # If so many fitted rows have no known word in a column, that is nothing new.
_SAMPLED_GROUPS, _ROWS_OF_A_BATCH = 500, 100
_UNSEEN = 2.0  # Adding this puts a row well above 1, and keeps the order among such rows.


@dataclass(frozen=True)
class NoveltyScale:
    """The ``fitted`` rows' novelty, each as if it had been left out, and the units for new rows."""

    fitted: Array
    unit: float
    texts: list[str]  # the columns in which a text with no known word is the most novel
    usual: UsualCells
    residuals: Array | None = None  # the fitted rows' squared ones, if the rows were reduced
    residual_floor: float = 0.0  # Squares well under this are small beside the rows' distances.
    residual_unit: float = 1.0
    shared_limit: float = 0.0  # the share of their residuals that 99% of fitted groups stay below
    shared_most: float = 0.0  # the share of the group that had most, in a sample of them
    batch_share: float = 0.0  # the most of their residuals that the rows of one batch share

    _stored = stored(
        "fitted",
        "unit",
        "texts",
        "usual",
        "residuals",
        "residual_floor",
        "residual_unit",
        "shared_limit",
        "shared_most",
        "batch_share",
    )

    @classmethod
    def of(
        cls,
        points: Points,
        columns: Any,
        usual: UsualCells,
        X: Matrix,
        graph: NeighborGraph,
        batches: Array | None,
        seed: int,
    ) -> "NoveltyScale":
        """Score the fitted rows, whose features are ``columns``.

        ``X`` are their points as they were searched for the ``graph``.
        """
        (encoder, reducer), rng = encoder_and_reducer(points.encoder), np.random.default_rng(seed)
        # A map by PCA has no reference of its own, and the scores must not depend on the method.
        data = Neighborhoods(X, graph, graph.metric, rng)
        found = None if data.all_equal else data.take(min(_NEAREST + 1, data.available))
        reference = Reference.of(data, found)
        assert reference.left_out is not None
        scores = reference.left_out
        unknown = unknown_texts(encoder, columns, points.encoded)
        is_alone = len(points.schema.columns) == 1
        texts = [name for name, own in unknown.items() if is_alone or own.mean() < _USUAL_SHARE]
        scale = cls(scores, 1.0, texts, usual)
        if reducer is not None:
            squares = squared_residuals(points.encoded, points.X, reducer.mean_)
            squares = if_left_out(squares, points.X, reducer)
            floor = float(np.median(reference.radii) ** 2)
            scale = replace(scale, residuals=squares, residual_floor=floor)
            ratios = scale._residual_ratios(squares, graph.indices)
            rows = rng.choice(len(scores), min(len(scores), _SAMPLED_GROUPS), replace=False)
            groups = np.column_stack([rows, graph.indices[rows, : GROUP - 1]])
            limit, most, axes = 0.0, 0.0, reducer.components_
            if len(groups := groups[graph.distances[rows, 0] > 0]) and groups.shape[1] > 1:
                shares = shared_shares(points.encoded, groups, axes, reducer.mean_, floor)[0]
                limit, most = np.quantile(shares, [0.99, 1]).clip(0).tolist()
            scale = replace(
                scale, residual_unit=novelty_unit_of(ratios), shared_limit=limit, shared_most=most
            )
            if batches is not None:
                share = _batch_share(points.encoded, batches, reducer, floor, rng)
                scale = replace(scale, batch_share=share)
            scores = np.maximum(scores, ratios / scale.residual_unit)
        scale = replace(scale, unit=novelty_unit_of(scores))
        unseen = usual.unseen_if_left_out(points.schema, columns)
        return replace(scale, fitted=scale._finished(scores, unknown, unseen))

    def novelty(
        self,
        reference: Reference,
        located: NewRows,
        squares: Array | None,
        unknown: dict[str, Array],
        unseen: dict[str, Array],
    ) -> Array:
        """Score new rows, given their squared residuals, unknown texts and unseen values."""
        scores, is_new = reference.novelty(located), located.known < 0
        if squares is not None:
            neighbors = reference.kept[located.neighbors.indices]
            ratios = self._residual_ratios(squares[is_new], neighbors)
            scores[is_new] = np.maximum(scores[is_new], ratios / self.residual_unit)
        return self._finished(scores, unknown, unseen)

    def _residual_ratios(self, squares: Array, neighbors: Array) -> Array:
        assert self.residuals is not None
        usual = self.residuals[neighbors[:, :_NEAREST]].mean(axis=1) + self.residual_floor
        return np.sqrt((squares + self.residual_floor) / usual.clip(1e-300))

    def _finished(
        self, scores: Array, unknown: dict[str, Array], unseen: dict[str, Array]
    ) -> Array:
        added = _UNSEEN * np.any([*unseen.values()], axis=0)
        scores = np.minimum(scores / self.unit + added, MOST_NOVEL)
        for name in self.texts:
            scores[unknown[name]] = MOST_NOVEL
        return scores


def _batch_share(
    encoded: Matrix, batches: Array, reducer: PCA, floor: float, rng: np.random.Generator
) -> float:
    """Return the most that random rows of any one batch share of their residuals, on average."""
    most = 0.0
    for batch in np.flatnonzero(np.bincount(batches) >= GROUP):
        rows = rng.permutation(np.flatnonzero(batches == batch))[:_ROWS_OF_A_BATCH]
        shares = shared_shares(encoded, rows[None], reducer.components_, reducer.mean_, floor)[0]
        most = max(most, float(shares[0]))
    return most


def unknown_texts(encoder: Any, columns: Any, encoded: Array) -> dict[str, Array]:
    """Return, for each text that is encoded by its words, the rows that have no known one."""
    unknown = {}
    for text in (own for own in encoder._encoders if isinstance(own, TopicEncoder)):
        first = encoder._feature_sources().index((text.name,))
        is_blank = np.count_nonzero(encoded[:, first : first + text.axes.shape[1]], axis=1) == 0
        rows = np.flatnonzero(is_blank)
        is_blank[rows] = (plain_text(columns[text.name][rows]) != "").to_numpy()
        unknown[text.name] = is_blank
    return unknown
