"""The page that draws a map."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from manifit._core import registry
from manifit._core.charts import EMPTY, OTHER, PALETTE
from manifit._core.map_method import NEIGHBORS_ONLY
from manifit._core.validation import check_matrix
from manifit._graph.neighbors import NeighborGraph, neighbor_graph
from manifit._report.clusters import CAVEAT, NamedClusters
from manifit._report.levels import main_level, packed_levels
from manifit._report.packing import (
    packed,
    packed_column,
    packed_counts,
    packed_images,
    packed_points,
)
from manifit._report.pages import Page, render
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.errors import InputError, counted, listing, unknown_name
from manifit._runtime.files import PathLike
from manifit._table.frames import as_column, as_frame, is_vector
from manifit._table.names import unused_name
from manifit._table.traits import clusters_and_codes, traits_of

_HOVER = 8  # columns, unless they are named
_MAX_COLUMNS, _MAX_CELLS = 1000, 8_000_000  # beyond the colour and the hover
_NEIGHBORS, _MANY_ROWS = 10, 200_000  # Past so many rows, half as many neighbours are kept.


class SumWording(NamedTuple):
    """The words around the sum of a row's reasons."""

    caption: str  # It says what they add up to.
    conversion: str  # It leads from the total to the row's answer, unless they are the same.
    accuracy: str


class RowReasons(NamedTuple):
    """Each row's main reasons, the largest first: the columns ``names[places]`` add ``values``."""

    names: Sequence[str]
    places: Array  # of shape (n_rows, n_reasons)
    values: Array  # of the same shape
    bases: Array  # what each row's reasons start from
    totals: Array  # what they come to, with those of all the other columns
    answers: Array  # each row's predicted number, or its probability of the explained class
    wordings: Sequence[SumWording]
    wording_places: Array  # each row's place among the wordings
    threshold: float | None  # that the probability must reach, if one decides the class


class HeldOut(NamedTuple):
    """What a report's map knows of its rows, which are some of a table's."""

    numbers: Array  # each row's number in the table, counted from 1
    errors: Array  # whether each prediction is wrong or, for a number, how far off it is
    outcome_columns: Sequence[str]  # those of the page that follow from the target or the error
    reasons: RowReasons | None


def map_page(
    embedding: Any,
    path: PathLike | None = None,
    *,
    data: Any = None,
    color: str | ArrayLike | None = None,
    hover: Sequence[str] | None = None,
    X: MatrixLike = None,
    graph: NeighborGraph | None = None,
    images: ArrayLike | None = None,
    selected: ArrayLike | None = None,
    clusters: Any = None,
    title: str = "Map",
    notes: Sequence[str] = (),
) -> Page:
    """Draw a map to explore, as one offline HTML page.

    Parameters
    ----------
    embedding : array of shape (n_rows, 2), a fitted map, or a dict of them by name
        If there are more columns, the first two are drawn. A selection is kept from map to map.
    path : str or path, default=None
        Where to write the page. By default it is only returned.
    data : data frame or dict of columns, default=None
        Columns for colour, search and the selection's table: up to 1,000, and 8 million cells.
    color : str or array, default=None
        A column of ``data``, or a value for each row.
    hover : sequence of str, default=None
        The columns to show under the pointer. The default is the first eight.
    X : array or sparse matrix, default=None
        The mapped rows. A click then shows a row's true neighbours, and the map can be coloured by
        how many of them it keeps.
    graph : NeighborGraph, default=None
        Those rows' neighbour graph, which does the same and saves the search.
    images : array of shape (n_rows, height, width) or (n_rows, height, width, 3), default=None
        A picture of each row, to show under the pointer.
    selected : array of bool, default=None
        The rows that stand out at first.
    clusters : a fitted :class:`Leiden`, or array of shape (n_rows,), default=None
        The clusters are named on the map, by what sets them apart in ``data`` or else in ``X``.
    title : str, default="Map"
        The page's heading.
    notes : sequence of str, default=()
        Lines to show beside the map.

    Returns
    -------
    Page
        It has the text in ``html`` and a method ``save(path)``. A notebook displays it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from manifit import PCA, map_page
    >>> X, species = load_iris(return_X_y=True)
    >>> page = map_page(PCA(2).fit_transform(X), color=species, X=X, title="Irises")
    >>> "<title>Irises</title>" in page.html
    True
    """
    maps = named_maps(embedding)
    levels = _named(clusters, X if data is None else data, len(next(iter(maps.values()))))
    page = full_map_page(
        maps,
        data=data,
        color=color,
        hover=hover,
        X=X,
        graph=graph,
        images=images,
        selected=selected,
        clusters=levels,
        title=title,
        notes=notes,
    )
    if path is not None:
        page.save(path)
    return page


def full_map_page(
    embedding: Any,
    *,
    data: Any,
    color: str | ArrayLike | None,
    title: str,
    notes: Sequence[str],
    hover: Sequence[str] | None = None,
    X: MatrixLike = None,
    graph: NeighborGraph | None = None,
    images: ArrayLike | None = None,
    selected: ArrayLike | None = None,
    clusters: Sequence[NamedClusters] = (),
    added: Sequence[str] = (),
    selected_are_new: bool = False,
    map_notes: Mapping[str, Sequence[str]] | None = None,
    held_out: HeldOut | None = None,
) -> Page:
    """Return the page of ``map_page``, with what only the commands can add.

    The ``clusters`` are levels of detail, with the broadest first. ``added`` names those columns
    of ``data`` that are results, in which a search for a bare word does not look.
    ``selected_are_new`` says that the ``selected`` rows were placed on a map of the others. They
    then stay on top, and a column that is empty in all the others counts only for them.
    Each of the ``map_notes`` shows only with its named map. ``held_out`` is for a report's map.
    """
    maps = named_maps(embedding)
    rows = len(next(iter(maps.values())))
    hover = [hover] if isinstance(hover, str) else hover
    columns, hovered, omissions = _columns(data, color, hover, rows)
    neighbors = _neighbors(X, graph, rows)
    if selected is not None and np.shape(selected) != (rows,):
        raise InputError(f"selected needs a truth value for each of the {rows:,} rows")
    taken = {column.name for column in columns}
    content = {
        "levels": packed_levels(clusters, taken),
        "mainLevel": main_level(clusters),
        "maps": [
            _map(name, points, neighbors, clusters) | {"notes": [*(map_notes or {}).get(name, ())]}
            for name, points in maps.items()
        ],
        "columns": [packed_column(c) | {"isAdded": c.name in added} for c in columns],
        "addedNames": _added_names(taken),
        "hover": hovered,
        "colored": color is not None,
        "neighbors": None if neighbors is None else packed_counts(neighbors),
        "images": None if images is None else packed_images(images, rows),
        "selected": None if selected is None else packed_counts(np.asarray(selected, bool)),
        "selectedAreNew": selected_are_new,
        "heldOut": held_out and _packed_held_out(held_out),
        "palette": {"levels": PALETTE, "other": OTHER, "empty": EMPTY},
    }
    caveats = [CAVEAT] if any(any(level.are_doubtful()) for level in clusters) else []
    notes, size = [*caveats, *notes, *omissions], counted(rows, "row")
    return Page(render("map.html", title=title, size=size, notes=notes, content=content))


def named_maps(embedding: Any) -> dict[str, Array]:
    """Return the coordinates by name, from any form that ``map_page`` takes."""
    given = embedding if isinstance(embedding, Mapping) else {"map": embedding}
    maps = {
        str(name): dense(check_matrix(getattr(found, "embedding_", found), name="embedding"))
        for name, found in given.items()
    }
    if len(counts := {len(points) for points in maps.values()}) != 1:
        raise InputError(f"the maps must be of the same rows, but have {listing([*counts])}")
    return maps


def _columns(
    data: Any, color: Any, hover: Sequence[str] | None, rows: int
) -> tuple[list[pl.Series], list[int], list[str]]:
    """Return the page's columns with the colour first, the hover's places, and what it lacks."""
    given = [] if data is None else as_frame(data).get_columns()
    columns = {column.name: column for column in given if not is_vector(column)}
    if color is not None and not isinstance(color, str):
        name = str(getattr(color, "name", None) or unused_name("colour", columns))
        columns[name], color = as_column(color, name), name
    wanted = [*dict.fromkeys([*([] if color is None else [color]), *(hover or ())])]
    for name in wanted:
        if name not in columns:
            raise unknown_name("column", name, columns)
    for column in columns.values():
        if len(column) != rows:
            raise InputError(f'the map has {rows:,} rows, but "{column.name}" has {len(column):,}')
    names = [*dict.fromkeys([*wanted, *columns])]
    room = max(len(wanted), min(_MAX_COLUMNS, _MAX_CELLS // rows), 3)
    hovered = range(len(wanted) if hover else min(len(names), room, _HOVER))
    omissions = []
    if names[room:]:
        omissions.append(f"too many columns for one page; it lacks {listing(names[room:])}")
    if vectors := [column.name for column in given if is_vector(column)]:
        omissions.append(f"a page holds no columns of vectors, so it lacks {listing(vectors)}")
    return [columns[name] for name in names[:room]], [*hovered], omissions


def _added_names(taken: set[str]) -> dict[str, Any]:
    """Return names for the columns that the page adds, which differ from the table's own."""
    row, *axes = (unused_name(name, taken) for name in ("row", "map_1", "map_2"))
    return {"row": row, "axes": axes}


def _packed_held_out(held_out: HeldOut) -> dict[str, Any]:
    errors, reasons = np.asarray(held_out.errors), held_out.reasons
    return {
        "numbers": packed_counts(np.asarray(held_out.numbers)),
        "errors": packed(np.abs(errors.astype(float)), "<f8"),
        "isClassifier": errors.dtype.kind == "b",
        "outcomeColumns": [*held_out.outcome_columns],
        "reasons": reasons and _packed_reasons(reasons),
    }


def _packed_reasons(reasons: RowReasons) -> dict[str, Any]:
    return {
        "names": [*reasons.names],
        "places": packed_counts(np.asarray(reasons.places)),
        "values": packed(reasons.values, "<f4"),
        "bases": packed(reasons.bases, "<f8"),
        "totals": packed(reasons.totals, "<f8"),
        "answers": packed(reasons.answers, "<f8"),
        "wordings": [own._asdict() for own in reasons.wordings],
        "wordingPlaces": packed_counts(np.asarray(reasons.wording_places)),
        "threshold": reasons.threshold,
    }


def _neighbors(X: MatrixLike, graph: NeighborGraph | None, rows: int) -> Array | None:
    count = min(_NEIGHBORS if rows <= _MANY_ROWS else _NEIGHBORS // 2, rows - 1)
    if graph is None and X is not None and count:
        graph = neighbor_graph(X, count, random_state=0)
    if graph is not None and len(graph.indices) != rows:
        raise InputError(
            f"the map has {rows:,} rows, but X or its graph has {len(graph.indices):,}"
        )
    return None if graph is None else graph.indices[:, :count]


def _named(clusters: Any, features: Any, rows: int) -> list[NamedClusters]:
    if clusters is None:
        return []
    if features is None:
        raise InputError("clusters are named by their columns, so pass data or X too")
    labels, codes = clusters_and_codes(clusters)
    if len(codes) != rows:
        raise InputError(f"the map has {rows:,} rows, but clusters has {len(codes):,}")
    separation, distinct = (getattr(clusters, name, None) for name in ("separation_", "distinct_"))
    titles = ["(empty)" if label is None else str(label) for label in labels]
    return [NamedClusters(codes, traits_of(features, codes), separation, distinct, titles)]


def _map(
    name: str, points: Array, neighbors: Array | None, levels: Sequence[NamedClusters]
) -> dict[str, Any]:
    caveats = {method.title: method.caveat for method in map(registry.map_method, registry.MAPS)}
    content = {"name": name, "caveat": caveats.get(name, NEIGHBORS_ONLY), **packed_points(points)}
    content["anchors"] = [level.anchors(points) for level in levels]
    if neighbors is None:
        return content
    drawn = neighbor_graph(points[:, :2], neighbors.shape[1], random_state=0).indices
    kept = sum((neighbors == column[:, None]).any(axis=1) for column in drawn.T)
    return content | {"kept": packed_counts(np.asarray(kept))}
