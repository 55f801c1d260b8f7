"""Fit a ``TableMap``: from a table's rows to their places, with one neighbour search."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from manifit._core.map_method import MapSettings
from manifit._core.validation import check_number
from manifit._graph.neighbors import NeighborGraph
from manifit._manifold.clusters.estimator import Leiden
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.progress import listener
from manifit._runtime.warning import recording
from manifit._table.kinds import IGNORED
from manifit._table.table import Table, reading_of
from manifit._workflow.map.batches import batch_codes, batch_labels, fit_harmony, one_batch_notes
from manifit._workflow.map.drawing import Drawing, View
from manifit._workflow.map.methods import checked_methods, shared_graph
from manifit._workflow.map.naming import traits_by_level
from manifit._workflow.map.novelty import NoveltyScale
from manifit._workflow.map.scoring import note_on_components, quality_of
from manifit._workflow.map.table_map import TableMap
from manifit._workflow.map.usual import UsualCells
from manifit._workflow.points import Points, points_of


def fit_map(
    mapped: TableMap, table: Table, view: View, warnings: Mapping[str, Any], checkpoint: Any
) -> None:
    """Encode the rows, map them by each method, score the maps, and find any clusters."""
    seed, has_clusters = mapped.random_state, mapped.resolution is not None
    settings = MapSettings(mapped.distance, mapped.perplexity, mapped.neighbors, checkpoint, seed)
    methods = checked_methods(mapped.method, settings)
    check_number("perplexity", mapped.perplexity, above=True)
    check_number("resolution", mapped.resolution or 0, 0, 1e9)
    check_number("random_state", seed, 0, 2**32 - 1, integer=True)
    # The clusters must not depend on the method.
    reduce = has_clusters or any(method.wants_few_columns for method in methods.values())
    points, X, notes = _points(mapped, table, view.aside, reduce)
    graph = shared_graph(X, [*methods.values()], settings, has_clusters)

    # A map of corrected rows is not meant to keep the distances that the batches made.
    rows = points.encoded if mapped.harmony_ is None else X
    mapped.maps_, mapped.qualities_, estimators, remarks = {}, {}, [], {}
    for name, method in methods.items():
        listener().progress(method.title)
        with recording(passed_on=True) as own_warnings:
            fitted = method.fit(X, graph, settings, partial(listener().progress, method.title))
        estimators.append(fitted.model)
        mapped.maps_[name], remarks[name] = fitted.points, [*own_warnings, *fitted.notes]
        notes += fitted.notes
        if len(table) > 2:
            mapped.qualities_[name] = quality_of(rows, X, fitted.points, graph, settings)
    if rows is not X:
        notes.append(note_on_components(mapped.points, graph, rows.shape[1]))

    schema, batch = points.schema, mapped.batch
    hidden = [*view.ignored, *(name for name, kind in schema.kinds.items() if kind == IGNORED)]
    batches = None if batch is None else batch_codes(batch_labels(table, batch))
    columns, usual = table.features(view.aside), UsualCells.of(table, schema, hidden)
    mapped._novelty = NoveltyScale.of(points, columns, usual, X, graph, batches, seed)
    if has_clusters:
        notes += _find_clusters(mapped, X, graph, table, hidden, schema.columns, batches)
    mapped._keep(reading_of(table), schema, points.encoder, estimators[0])
    listener().notes(notes)
    mapped._drawing = Drawing(table, schema.kinds, view, graph, [*warnings, *notes], remarks)


def _points(
    mapped: TableMap, table: Table, aside: list[str], reduce: bool
) -> tuple[Points, Matrix, list[str]]:
    """Return the rows as points, those points without their batches' effects, and notes."""
    points = points_of(
        table,
        aside,
        mapped.types,
        mapped.distance,
        mapped.random_state,
        reduce,
        has_batches=mapped.batch is not None,
        scale=mapped.scale,
        text_model=mapped.text_model,
    )
    if mapped.batch is None:
        return points, points.X, points.notes
    mapped.harmony_, X, notes = fit_harmony(points.X, table, mapped.batch, mapped.random_state)
    return points, X, [*points.notes, *notes]


def _find_clusters(
    mapped: TableMap,
    X: Matrix,
    graph: NeighborGraph,
    table: Table,
    hidden: list[str],
    kinds: dict[str, str],
    batches: Array | None,
) -> list[str]:
    """Find and name the clusters of each level, and return notes on their batches."""
    listener().progress("clusters")
    leiden = Leiden(
        mapped.resolution or 0.0, n_neighbors=mapped.neighbors, random_state=mapped.random_state
    )
    levels = leiden._fit_levels(X, graph, is_nested=True)
    traits = traits_by_level(table, [own.labels for own in levels], hidden, kinds, batches)
    mapped._broad, (mapped._labels, mapped._traits, mapped._separation), mapped._fine = (
        (level.labels, [[*map(tuple, own)] for own in of_level], level.separation)
        for level, of_level in zip(levels, traits, strict=True)
    )
    mapped._distinct = leiden.distinct_
    return one_batch_notes(table, leiden.labels_, mapped.batch)
