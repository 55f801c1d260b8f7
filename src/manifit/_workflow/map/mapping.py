"""From a table to its maps and their scores, with one neighbour search."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from sklearn.pipeline import Pipeline

from manifit._core import registry
from manifit._core.map_method import MapMethod, MapSettings
from manifit._core.validation import check_choice, check_matrix, check_number
from manifit._graph.neighbors import NeighborGraph, check_neighbor_count, neighbor_graph
from manifit._manifold.base import NeighborMap
from manifit._manifold.clusters.estimator import DEFAULT_NEIGHBORS, Leiden
from manifit._manifold.quality import MapQuality, map_quality
from manifit._report.clusters import NamedClusters
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, listing
from manifit._runtime.progress import Progress, silent
from manifit._runtime.spelling import option
from manifit._runtime.warning import recording
from manifit._table.table import Table
from manifit._workflow.map.clustering import named_clusters
from manifit._workflow.points import PointSettings, points_of

_SCORED_ROWS = 2000  # gives trustworthiness and continuity to about 0.001
_SCORED_NEIGHBORS = 10


class TableMap(NamedTuple):
    """A table's coordinates by each method's name, and the pipeline that gave the first."""

    points: dict[str, Array]
    model: Pipeline
    graph: NeighborGraph
    quality: dict[str, MapQuality]  # empty for too few rows to judge
    notes: list[str]
    clusters: NamedClusters | None
    remarks: dict[str, list[str]]  # the warnings and the notes that each method gave


def map_table(
    table: Table,
    names: Sequence[str],
    features: PointSettings,
    settings: MapSettings,
    progress: Progress = silent,
) -> TableMap:
    """Encode the rows, map them by each of the named methods, and score the maps."""
    methods = _checked_methods(names, settings)
    reduce = any(method.wants_few_columns for method in methods.values())
    reduce |= settings.resolution is not None  # The clusters must not depend on the method.
    X, steps, notes = points_of(table, features, progress, reduce)
    for method in methods.values():
        if method.check_checkpoint:
            method.check_checkpoint(check_matrix(X), settings)
    progress("neighbours", 0, None)
    if settings.neighbors is not None:
        check_neighbor_count(settings.neighbors, len(table))
    wanted = [method.graph_neighbors(settings) for method in methods.values()]
    if settings.resolution is not None:
        wanted.append(settings.neighbors or DEFAULT_NEIGHBORS)
    count = min(max(wanted), len(table) - 1)
    graph = neighbor_graph(X, count, metric=settings.distance, random_state=settings.seed)
    models, points, quality, remarks = [], {}, {}, {}
    for name, method in methods.items():
        progress(method.title, 0, None)
        with recording(passed_on=True) as warnings:
            fitted = method.fit(X, graph, settings, partial(progress, method.title))
        remarks[name] = [*warnings, *fitted.notes]
        models.append(fitted.model)
        points[name] = fitted.points
        notes += fitted.notes
        if len(table) > 2:
            progress("scoring the map", 0, None)
            quality[name] = _quality(X, fitted.points, graph, settings)
    clusters = None
    if settings.resolution is not None:
        progress("clusters", 0, None)
        leiden = Leiden(
            settings.resolution, n_neighbors=settings.neighbors, random_state=settings.seed
        )
        leiden.fit(X, graph=graph)
        clusters = named_clusters(table, leiden, features.ignore, steps[0][1].kinds_)
        if isinstance(models[0], NeighborMap):
            models[0]._clusters = leiden.labels_
    model = Pipeline([*steps, ("map", models[0])])
    return TableMap(points, model, graph, quality, notes, clusters, remarks)


def _checked_methods(names: Sequence[str], settings: MapSettings) -> dict[str, MapMethod]:
    for name in names:
        check_choice("method", name, registry.MAPS)
    check_number("perplexity", settings.perplexity, above=True)
    check_number("resolution", settings.resolution or 0, 0, 1e9)
    methods = {name: registry.map_method(name) for name in names}
    if settings.checkpoint and not any(method.check_checkpoint for method in methods.values()):
        able = [m.title for m in map(registry.map_method, registry.MAPS) if m.check_checkpoint]
        fault = f"{option('checkpoint')} is for {' and '.join(able)}"
        raise InputError(f"{fault}; {listing([*methods])} has no steps to resume")
    return methods


def _quality(X: Matrix, points: Array, graph: NeighborGraph, settings: MapSettings) -> MapQuality:
    return map_quality(
        X,
        points,
        metric=settings.distance,
        graph=graph if graph.n_neighbors >= _SCORED_NEIGHBORS else None,
        max_rows=_SCORED_ROWS,
        random_state=settings.seed,
    )


def added_columns(mapped: TableMap) -> dict[str, Array]:
    """Return ``map_1`` and ``map_2``, other maps' columns by their methods, and any clusters."""
    columns: dict[str, Array] = {}
    for name, values in mapped.points.items():
        columns |= coordinates(values, name if columns else "map")
    return columns | ({"cluster": mapped.clusters.labels} if mapped.clusters else {})


def coordinates(points: Array, name: str = "map") -> dict[str, Array]:
    """Return the columns that a map adds to a table."""
    return {f"{name}_{axis}": column for axis, column in enumerate(points.T, 1)}
