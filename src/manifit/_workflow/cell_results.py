"""The results of ``map``, ``label`` and ``predict``, in the forms that scanpy expects."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from manifit._core.map_method import MapSettings
from manifit._graph.neighbors import NeighborGraph
from manifit._graph.search import Neighbors
from manifit._graph.weights import directed
from manifit._manifold.umap.memberships import fuzzy_graph
from manifit._runtime.arrays import Array
from manifit._table.frames import as_column, is_vector, workable
from manifit._table.table import Table, label_names
from manifit._table.traits import name_from
from manifit._table.write.single_cell import CellGraph, CellResults
from manifit._workflow.labelling import Labelling
from manifit._workflow.map.mapping import TableMap
from manifit._workflow.steps import steps_of

_NEIGHBORS = 15  # the default of UMAP and of scanpy, both of which count the cell itself
# For any other map, the method's name is that of its class in lower case.
_METHODS = {"LocallyLinearEmbedding": "lle", "LaplacianEigenmaps": "eigenmaps"}


def mapped_cells(table: Table, mapped: TableMap, settings: MapSettings) -> CellResults:
    """Return every map, the neighbour graph, and any clusters with their names."""
    columns = _joined_labels(table)
    if clusters := mapped.clusters:
        # The number keeps two clusters apart if their traits give them the same name.
        names = [f"{number}: {name_from(own)}" for number, own in enumerate(clusters.traits)]
        columns.append(_classes(pl.Series("cluster", clusters.labels)))
        columns.append(pl.Series("cluster_name", names, pl.Enum(names))[clusters.labels])
    return CellResults(columns, mapped.points, _graph(mapped.graph, settings))


def labelled_cells(table: Table, found: Labelling) -> CellResults:
    """Return the labels with their gaps filled, as a new column, and how sure each is."""
    filled = [
        _classes(table.column(name)[rows].alias(f"{name}_filled"))
        for name, rows in found.copies.items()
    ]
    scores = [values.alias(name) for name, values in found.results.items()]
    return CellResults([*_joined_labels(table), *filled, *scores], {})


def predicted_cells(table: Table, model: Any, results: dict[str, Array]) -> CellResults:
    """Return what ``apply_model`` found, with any coordinates under their method's name."""
    last, columns, axes = steps_of(model)[-1], _joined_labels(table), []
    for name, values in results.items():
        if name.startswith("map_"):
            axes.append(values)
        elif name == "cluster" or (name == "prediction" and is_classifier(last)):
            columns.append(_classes(as_column(values, name)))
        else:
            columns.append(as_column(values, name))
    method = _METHODS.get(type(last).__name__, type(last).__name__.lower())
    return CellResults(columns, {method: np.column_stack(axes)} if axes else {})


def _joined_labels(table: Table) -> list[pl.Series]:
    """Return the columns of ``--labels``, which the input file does not hold."""
    return [column for column in map(table.column, label_names(table)) if not is_vector(column)]


def _classes(given: pl.Series) -> pl.Series:
    """Return classes as categories of text. Numbers keep their order, so that 10 follows 9."""
    column = workable(given)
    if not column.dtype.is_numeric():
        return column.cast(pl.String).alias(given.name)
    if column.dtype.is_float():  # Whole numbers with gaps among them are stored as floats.
        whole = column.cast(pl.Int64, strict=False)
        column = whole if whole.eq_missing(column).all() else column
    levels = column.drop_nulls().unique().sort().cast(pl.String)
    return column.cast(pl.String).cast(pl.Enum(levels)).alias(given.name)


def _graph(graph: NeighborGraph, settings: MapSettings) -> CellGraph:
    """Return the nearest few of the graph's neighbours, with the weights that UMAP gives them."""
    others = min(max((settings.neighbors or _NEIGHBORS) - 1, 1), graph.n_neighbors)
    found = Neighbors(graph.indices[:, :others], graph.distances[:, :others], graph.recall)
    parameters = {
        "n_neighbors": others + 1,
        "method": "umap",
        "metric": graph.metric,
        "random_state": settings.seed,
    }
    weights = fuzzy_graph(found, local_connectivity=1, union_share=1)
    return CellGraph(directed(found.indices, found.distances), weights, parameters)
