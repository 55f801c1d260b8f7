"""From a table to a map."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl
from sklearn.pipeline import Pipeline

from manifit._core.arrays import Array
from manifit._core.errors import counted
from manifit._core.frames import is_vector
from manifit._core.validation import check_choice, check_number
from manifit._graph.neighbors import NeighborGraph, check_neighbor_count, neighbor_graph
from manifit._io.table import Table
from manifit._manifold.eigenmaps import LaplacianEigenmaps
from manifit._manifold.lle.estimator import LocallyLinearEmbedding
from manifit._manifold.pca import PCA
from manifit._manifold.quality import MapQuality, map_quality
from manifit._manifold.tsne.estimator import TSNE
from manifit._workflow.columns import BOOLEAN, CATEGORY, DATE, IDENTIFIER, IGNORED, NUMBER
from manifit._workflow.features import features_of
from manifit._workflow.progress import Progress, silent

METHODS = {"tsne": "t-SNE", "lle": "LLE", "eigenmaps": "Laplacian eigenmap", "pca": "PCA"}
_GRAPH_NEIGHBORS = 30  # enough for LLE's choice, the eigenmap and the scores
_SCORED_ROWS = 2000  # gives trustworthiness and continuity to about 0.001
_MANY_COLUMNS = 50


class TableMap(NamedTuple):
    """A table's coordinates, and the pipeline that gave them."""

    method: str
    points: Array
    model: Pipeline
    quality: MapQuality | None  # None for too few rows to judge
    annotations: pl.DataFrame  # the columns most worth showing beside the map
    notes: list[str]


def map_table(
    table: Table,
    *,
    method: str = "tsne",
    ignore: Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    distance: str = "euclidean",
    scale: str = "auto",
    perplexity: float = 30,
    neighbors: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> TableMap:
    """Encode and map the rows, and score the map, with one neighbour search."""
    check_choice("method", method, METHODS)
    check_number("perplexity", perplexity, above=True)
    X, steps, notes = features_of(
        table,
        ignore,
        distance=distance,
        scale=scale,
        types=types or {},
        seed=seed,
        progress=progress,
        reduce=method != "pca",
    )
    progress("neighbours", 0, None)
    count = max(int(3 * perplexity), 1) if method == "tsne" else _GRAPH_NEIGHBORS
    if neighbors is not None:
        check_neighbor_count(neighbors, len(table))
        count = neighbors if method == "tsne" else max(count, neighbors)
    graph = neighbor_graph(X, min(count, len(table) - 1), metric=distance, random_state=seed)
    progress(METHODS[method], 0, None)
    mapper, points = _fitted(method, X, graph, perplexity, neighbors, seed, progress)
    if getattr(mapper, "neighbor_scores_", None):
        tried = mapper.neighbor_scores_
        notes.append(
            f"chose {counted(mapper.n_neighbors_, 'neighbour')} from {min(tried)} to {max(tried)}: "
            f"its map best keeps distances along the data ({max(tried.values()):.2f} of 1)"
        )
    quality = None
    if len(table) > 2:
        progress("scoring the map", 0, None)
        shared = graph if graph.n_neighbors >= 10 else None
        quality = map_quality(
            X, points, metric=distance, graph=shared, max_rows=_SCORED_ROWS, random_state=seed
        )
    annotations = _annotations(table, ignore, steps[0][1].kinds_)
    model = Pipeline([*steps, ("map", mapper)])
    return TableMap(METHODS[method], points, model, quality, annotations, notes)


def _fitted(
    method: str,
    X: Array,
    graph: NeighborGraph,
    perplexity: float,
    neighbors: int | None,
    seed: int,
    progress: Progress,
) -> tuple[Any, Array]:
    mapper: Any
    if method == "pca":
        mapper = PCA(min(2, *X.shape), random_state=seed)
        return mapper, mapper.fit_transform(X)
    if method == "lle":
        mapper = LocallyLinearEmbedding(n_neighbors=neighbors or "auto", random_state=seed)
    elif method == "eigenmaps":
        mapper = LaplacianEigenmaps(n_neighbors=neighbors, metric=graph.metric, random_state=seed)
    else:
        mapper = TSNE(perplexity=perplexity, metric=graph.metric, random_state=seed)
        mapper.callback = lambda step, steps, _: progress(METHODS[method], step, steps)
    points = mapper.fit_transform(X, graph=graph)
    return mapper.set_params(callback=None) if method == "tsne" else mapper, points


def _annotations(table: Table, ignored: Sequence[str], kinds: dict[str, str]) -> pl.DataFrame:
    """Columns that name or group the rows, and the numeric ones unless there are a great many."""
    labels, categories, numeric = (
        [name for name, found in kinds.items() if found in wanted]
        for wanted in ((IDENTIFIER, IGNORED), (CATEGORY, BOOLEAN, DATE), (NUMBER,))
    )
    aside = [name for name in table.frame.columns if name not in kinds]
    names = [*ignored, *aside, *labels, *categories, *numeric * (len(numeric) <= _MANY_COLUMNS)]
    return pl.DataFrame(
        [c for name in dict.fromkeys(names) if not is_vector(c := table.frame[name])]
    )


def coordinates(points: Array) -> dict[str, Array]:
    """The columns that a map adds to a table."""
    return {f"map_{axis}": column for axis, column in enumerate(points.T, 1)}


def quality_rows(quality: MapQuality | None) -> list[tuple[str, float, str]]:
    """Each score's name, value and meaning."""
    if quality is None:
        return []
    return [
        (
            "recall",
            quality.recall,
            f"share of each row's {quality.n_neighbors} nearest that stay so",
        ),
        ("trustworthiness", quality.trustworthiness, "rows drawn close are close"),
        ("continuity", quality.continuity, "close rows are drawn close"),
        ("global structure", quality.distance_correlation, "rank correlation of all distances"),
    ]
