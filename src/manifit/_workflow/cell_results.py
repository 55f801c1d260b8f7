"""The results of ``map``, ``label`` and ``predict``, in the forms that scanpy expects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from manifit._graph.neighbors import NeighborGraph
from manifit._graph.search import Neighbors
from manifit._graph.weights import directed
from manifit._manifold.umap.memberships import fuzzy_graph
from manifit._runtime.arrays import Array
from manifit._table.frames import as_column, is_vector, workable
from manifit._table.names import as_names
from manifit._table.table import Table, label_names
from manifit._table.traits import names_of
from manifit._table.write.single_cell import CellGraph, CellResults
from manifit._workflow.map.table_map import TableMap

_NEIGHBORS = 15  # the default of UMAP and of scanpy, both of which count the cell itself


def mapped_cells(table: Table, mapped: TableMap) -> CellResults:
    """Return every map, the neighbour graph, and any clusters with their names."""
    columns = _joined_labels(table)
    if clusters := mapped._named_clusters():
        names = [f"{number}: {name}" for number, name in enumerate(names_of(clusters.traits))]
        columns.append(_classes(pl.Series("cluster", clusters.labels)))
        columns.append(pl.Series("cluster_name", names, pl.Enum(names))[clusters.labels])
    graph = mapped._drawing and _graph(mapped._drawing.graph, mapped.neighbors, mapped.random_state)
    return CellResults(columns, mapped.maps_, graph)


def labelled_cells(table: Table, filled: pl.Series, scores: Mapping[str, pl.Series]) -> CellResults:
    """Return the ``filled`` labels as a new column, and how sure each is."""
    columns = [*_joined_labels(table), _classes(filled.alias(f"{filled.name}_filled"))]
    return CellResults(columns + [values.alias(name) for name, values in scores.items()], {})


def predicted_cells(table: Table, model: Any, results: dict[str, Array]) -> CellResults:
    """Return the columns of ``predict``, with any coordinates under their method's name."""
    columns, axes = _joined_labels(table), []
    for name, values in results.items():
        if name.startswith("map_"):
            axes.append(values)
        elif name == "cluster" or (name == "prediction" and model.decision_):
            columns.append(_classes(as_column(values, name)))
        else:
            columns.append(as_column(values, name))
    return CellResults(columns, {as_names(model.method)[0]: np.column_stack(axes)} if axes else {})


def _joined_labels(table: Table) -> list[pl.Series]:
    """Return the columns of ``--labels``, which the input file does not hold."""
    return [column for column in map(table.column, label_names(table)) if not is_vector(column)]


def _classes(given: pl.Series) -> pl.Series:
    """Return classes as categories of text. Numbers keep their order, so that 10 follows 9."""
    column = workable(given)
    if not column.dtype.is_numeric():
        return column.cast(pl.String).alias(given.name)
    if column.dtype.is_float():  # Whole numbers with missing values are stored as floats.
        whole = column.cast(pl.Int64, strict=False)
        column = whole if whole.eq_missing(column).all() else column
    levels = column.drop_nulls().unique().sort().cast(pl.String)
    return column.cast(pl.String).cast(pl.Enum(levels)).alias(given.name)


def _graph(graph: NeighborGraph, neighbors: int | None, seed: int) -> CellGraph:
    """Return the nearest few of the graph's neighbours, with the weights that UMAP gives them."""
    others = min(max((neighbors or _NEIGHBORS) - 1, 1), graph.n_neighbors)
    found = Neighbors(graph.indices[:, :others], graph.distances[:, :others], graph.recall)
    parameters = {
        "n_neighbors": others + 1,
        "method": "umap",
        "metric": graph.metric,
        "random_state": seed,
    }
    weights = fuzzy_graph(found, local_connectivity=1, union_share=1)
    return CellGraph(directed(found.indices, found.distances), weights, parameters)
