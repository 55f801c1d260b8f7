"""From a table's maps to their page."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from manifit._core import registry
from manifit._graph.neighbors import NeighborGraph
from manifit._manifold.quality import MapQuality
from manifit._report.clusters import NamedClusters
from manifit._report.map_page import full_map_page
from manifit._report.packing import require_image_room
from manifit._report.pages import Page
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, unknown_name
from manifit._runtime.spelling import option
from manifit._table import kinds
from manifit._table.columns import vectors
from manifit._table.frames import as_column, is_vector
from manifit._table.names import Names, as_names, unused_name
from manifit._table.table import Table, encodable_columns, has_column, label_names
from manifit._workflow.map.scoring import scores_of

_SMALL_MATRIX = 200_000  # values, up to which a matrix's columns go on the page too
_BEFORE_NOVELTY = 7  # columns of the table
_MOST_NUMBERED = 200_000  # columns of a matrix with no names, that can be called x0, x1 and so on


class View(NamedTuple):
    """How the rows are to be shown. The columns ``aside`` are shown first, and are no features.

    The ``ignored`` ones among them name no cluster either, so a saved map has none of their values.
    """

    colors: list[pl.Series]
    hover: list[pl.Series]
    aside: list[str]
    ignored: list[str]
    pictures: Array | None


class Drawing(NamedTuple):
    """What a page shows beside the points. ``remarks`` are those notes that concern one method."""

    table: Table
    kinds: Mapping[str, str]
    view: View
    graph: NeighborGraph
    notes: list[str]
    remarks: Mapping[str, list[str]]


def view_of(
    table: Table,
    colors: Sequence[str] = (),
    hover: Sequence[str] = (),
    ignore: Sequence[str] = (),
    batch: str | None = None,
    image: str | None = None,
) -> View:
    """Check the named columns, before any long work. The default colour is the file's labels."""
    colored = _shown(table, colors or label_names(table)[:1])
    hovered = _shown(table, hover)
    batches, ignored = ([table.column(n).name for n in own] for own in (as_names(batch), ignore))
    in_frame = (column.name for column in colored if has_column(table, column.name))
    aside = [*dict.fromkeys([*in_frame, *batches, *ignored, *label_names(table)])]
    if image is None:
        return View(colored, hovered, aside, ignored, None)
    return View(colored, hovered or colored, aside, ignored, _pictures(table, aside, image))


def _shown(table: Table, wanted: Sequence[str]) -> list[pl.Series]:
    """Return columns of the table or of its matrix, such as genes. Commas may separate names."""
    in_matrix = _matrix_names(table)
    names, columns = Names([*table.frame.columns, *in_matrix]), {}
    for name in (part for n in wanted for part in ([n] if names.find(n) else n.split(","))):
        if has_column(table, name := names.find(name) or name.strip()) or not in_matrix:
            column = table.column(name)
        elif (found := names.find(name)) is not None:
            column = as_column(dense(table.matrix[:, [in_matrix.index(found)]])[:, 0], found)
        elif table.frame.width or table._matrix_columns:
            known = [*table.frame.columns, *in_matrix]
            raise InputError(f"{table.source}: {unknown_name('column', name, known)}")
        else:
            column = table.column(name)  # This refuses it, and says how to add labels.
        columns[column.name] = column
    return [*columns.values()]


def _matrix_names(table: Table) -> list[str]:
    if table.matrix is None:
        return []
    numbered = (f"x{j}" for j in range(min(table.matrix.shape[1], _MOST_NUMBERED)))
    return [*(table._matrix_columns or numbered)]


def page_of(
    maps: Mapping[str, Array],
    qualities: Mapping[str, MapQuality],
    levels: Sequence[NamedClusters],
    novelty: Array | None,
    drawing: Drawing | None,
) -> Page:
    """Return the page of each method's points. With no ``drawing``, it has none of the table."""
    titles = {name: registry.map_method(name).title for name in maps}
    map_notes = {titles[name]: [*(drawing.remarks[name] if drawing else ())] for name in maps}
    for name, quality in qualities.items():
        map_notes[titles[name]] += ["{} {}: {}".format(*score) for score in scores_of(quality)]
    points = {titles[name]: own for name, own in maps.items()}
    title = next(iter(points)) if len(maps) == 1 else "Maps"
    shared = partial(full_map_page, points, clusters=levels, map_notes=map_notes)
    given = _annotations(drawing.table, drawing.view, drawing.kinds, levels) if drawing else {}
    added = {} if novelty is None else {unused_name("novelty", given): pl.Series(novelty.round(3))}
    # The page takes only so many columns, and shows the first few under the pointer.
    columns = dict(islice(given.items(), _BEFORE_NOVELTY)) | added | given
    shared = partial(shared, data=pl.DataFrame(columns) if columns else None, added=[*added])
    if drawing is None:
        return shared(color=None, title=title, notes=[])
    table, view = drawing.table, drawing.view
    of_one_map = {remark for remarks in drawing.remarks.values() for remark in remarks}
    notes = [note for note in drawing.notes if note not in of_one_map]
    if table.matrix is not None and math.prod(table.matrix.shape) > _SMALL_MATRIX:
        remedy = f"{option('color')} or {option('hover')} adds a column of it"
        notes.append(f"the matrix is too large for the page; {remedy}")
    return shared(
        color=view.colors[0].name if view.colors else None,
        hover=[column.name for column in view.hover] or None,
        graph=drawing.graph,
        images=view.pictures,
        title=f"{title} of {table.source}",
        notes=notes,
    )


def _annotations(
    table: Table, view: View, found: Mapping[str, str], levels: Sequence[NamedClusters]
) -> dict[str, pl.Series]:
    """Return the columns for the page: those that name or group the rows first, constants last."""
    given = encodable_columns(table)  # Times keep their own offsets.
    ranks = {kinds.IDENTIFIER: 1, kinds.IGNORED: 1, kinds.NUMBER: 3, kinds.CONSTANT: 4}
    ranked = sorted(given, key=lambda name: ranks.get(found[name], 2) if name in found else 0)
    in_order = [*view.colors, *(given[name] for name in [*view.aside, *ranked]), *view.hover]
    columns = {column.name: given.get(column.name, column) for column in in_order}
    if table.matrix is not None and math.prod(table.matrix.shape) <= _SMALL_MATRIX:
        asked = {*columns} - {*given}
        for name, values in zip(_matrix_names(table), dense(table.matrix).T, strict=True):
            if name not in asked:
                columns[unused_name(name, columns)] = as_column(values, name)
    elif table.matrix is not None and levels and not found:
        # Each cluster's first markers can then colour the map.
        firsts = {t.feature: None for level in levels for own in level.traits for t in own[:2]}
        in_matrix = {*_matrix_names(table)}
        markers = _shown(table, [name for name in firsts if name in in_matrix])
        columns |= {column.name: column for column in markers}
    return columns


def _pictures(table: Table, ignore: Sequence[str], shape: str) -> Array:
    """Return the rows' numeric features as pictures, of a ``shape`` such as 28x28 or 32x32x3."""
    if not re.fullmatch(r"[1-9]\d*[x×][1-9]\d*([x×]3)?", shape):
        raise InputError(
            f'{option("image")} takes a height and a width, such as 28x28 or 32x32x3, not "{shape}"'
        )
    sides, values = [*map(int, re.split("[x×]", shape))], table.features(ignore)
    if isinstance(values, pl.DataFrame):
        parts = [
            vectors(c) if is_vector(c) else c.to_numpy()
            for c in values
            if is_vector(c) or (c.dtype.is_numeric() and kinds.kind_of(c) != kinds.IDENTIFIER)
        ]
        values = np.column_stack([np.empty((len(table), 0), np.uint8), *parts])
    if values.shape[1] != math.prod(sides):
        raise InputError(
            f"{option('image', shape)} needs {math.prod(sides):,} numeric features, and there are "
            f"{values.shape[1]:,}; pick the pixels with {option('features')} or {option('ignore')}"
        )
    require_image_room(math.prod(values.shape))
    return dense(values).reshape(-1, *sides)
