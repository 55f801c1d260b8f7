"""How faithful a table's map is, in numbers and in words."""

import numpy as np

from manifit._core.map_method import MapSettings
from manifit._graph.neighbors import NeighborGraph, nearest
from manifit._manifold.quality import MapQuality, map_quality, quality_of_wide_rows
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.progress import listener

_SCORED_ROWS = 2000  # gives trustworthiness and continuity to about 0.001
_SCORED_NEIGHBORS = 10


def quality_of(
    rows: Matrix, X: Matrix, points: Array, graph: NeighborGraph, settings: MapSettings
) -> MapQuality:
    """Score a map against the ``rows``, of which ``X`` and its graph may hold only components."""
    listener().progress("scoring the map")
    if rows is not X:
        return quality_of_wide_rows(rows, points, settings.seed)
    return map_quality(
        X,
        points,
        metric=settings.distance,
        graph=graph if graph.n_neighbors >= _SCORED_NEIGHBORS else None,
        max_rows=_SCORED_ROWS,
        random_state=settings.seed,
    )


def note_on_components(points: Array, graph: NeighborGraph, columns: int) -> str:
    """Say how many neighbours in the components the map keeps, which noise does not decide."""
    k, rows = (
        min(_SCORED_NEIGHBORS, graph.n_neighbors),
        slice(None, None, len(points) // _SCORED_ROWS + 1),
    )
    drawn = nearest(points, points[rows], k + 1, "euclidean", np.random.default_rng(0)).indices
    kept = (graph.indices[rows, :k, None] == drawn[:, None]).any(axis=2).mean()
    return (
        f"the scores are against all {columns:,} columns, noise included; of each row's {k} "
        f"nearest in the components, the map keeps {kept:.0%}"
    )


def scores_of(quality: MapQuality) -> list[tuple[str, str, str]]:
    """Return the name, the value and the meaning of each measure of a map's quality."""
    kept = f"share of each row's {quality.n_neighbors} nearest that stay so"
    if len(scored := quality.row_recall[~np.isnan(quality.row_recall)]) < len(quality.row_recall):
        kept += f"; ± {scored.std() / np.sqrt(len(scored)):.3f}, from {len(scored):,} rows"
    scores = [
        ("recall", quality.recall, kept),
        ("trustworthiness", quality.trustworthiness, "rows drawn close are close"),
        ("continuity", quality.continuity, "close rows are drawn close"),
        ("global structure", quality.distance_correlation, "rank correlation of all distances"),
    ]
    return [(name, f"{value:.3f}", meaning) for name, value, meaning in scores]
