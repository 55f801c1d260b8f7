"""From a table to a map."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl
from sklearn.pipeline import Pipeline

from manifit._core.arrays import Array
from manifit._core.errors import counted
from manifit._core.validation import check_choice
from manifit._graph.neighbors import neighbor_graph
from manifit._io.table import Table, naming_places
from manifit._manifold.pca import PCA
from manifit._manifold.tsne.estimator import TSNE
from manifit._workflow.columns import CATEGORY, IDENTIFIER, NUMBER
from manifit._workflow.encoder import TableEncoder
from manifit._workflow.progress import Progress, silent

# Wide rows are reduced first: that removes noise from the distances, and speeds the search.
_WIDE, _REDUCED = 100, 50
METHODS = {"tsne": "t-SNE", "pca": "PCA"}


class TableMap(NamedTuple):
    """A table's coordinates, and the pipeline that gave them."""

    method: str
    points: Array
    model: Pipeline
    annotations: pl.DataFrame  # the columns most worth showing beside the map
    notes: list[str]


def map_table(
    table: Table,
    *,
    method: str = "tsne",
    ignore: Sequence[str] = (),
    distance: str = "euclidean",
    scale: str = "auto",
    perplexity: float = 30,
    neighbors: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> TableMap:
    """Encode, reduce and map the rows."""
    check_choice("method", method, METHODS)
    check_choice("distance", distance, ("euclidean", "cosine"))
    progress("encoding", 0, None)
    encoder = TableEncoder(scale=scale)
    with naming_places(table):
        X = encoder.fit_transform(table.features(without=ignore))
    steps: list[tuple[str, Any]] = [("encode", encoder)]
    notes = [*table.notes, *encoder.notes_]
    annotations = _annotations(table, ignore, encoder.kinds_)
    if method == "pca":
        steps.append(("map", PCA(min(2, *X.shape), random_state=seed)))
        return TableMap(
            METHODS[method], steps[-1][1].fit_transform(X), Pipeline(steps), annotations, notes
        )
    # Centring would change the angles, so cosine distances are taken on the rows as they are.
    if min(X.shape) > _WIDE and distance == "euclidean":
        progress("principal components", 0, None)
        reducer = PCA(_REDUCED, random_state=seed)
        X = reducer.fit_transform(X)
        steps.append(("reduce", reducer))
        kept = reducer.explained_variance_ratio_.sum()
        notes.append(
            f"reduced to {counted(_REDUCED, 'principal component')}, {kept:.0%} of the variance"
        )
    progress("neighbours", 0, None)
    graph = (
        None
        if neighbors is None
        else neighbor_graph(X, neighbors, metric=distance, random_state=seed)
    )
    tsne = TSNE(perplexity=perplexity, metric=distance, random_state=seed)
    tsne.set_params(callback=lambda step, steps, _: progress("t-SNE", step, steps))
    points = tsne.fit_transform(X, graph=graph)
    steps.append(("map", tsne.set_params(callback=None)))
    return TableMap(METHODS[method], points, Pipeline(steps), annotations, notes)


def _annotations(table: Table, ignored: Sequence[str], kinds: dict[str, str]) -> pl.DataFrame:
    """Columns that name or group the rows, and the numeric ones unless there are a great many."""
    labels, categories, numeric = (
        [name for name, found in kinds.items() if found == kind]
        for kind in (IDENTIFIER, CATEGORY, NUMBER)
    )
    names = [*ignored, *labels, *categories, *(numeric if len(numeric) <= _REDUCED else [])]
    return pl.DataFrame([table.frame[name] for name in dict.fromkeys(names)])


def coordinates(points: Array) -> dict[str, Array]:
    """The columns that a map adds to a table."""
    return {f"map_{axis}": column for axis, column in enumerate(points.T, 1)}
