"""From a table's maps to a page or a figure, and to lines that score them."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from manifit._core import registry
from manifit._manifold.quality import MapQuality
from manifit._report.map_page import full_map_page
from manifit._report.packing import require_image_room
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, unknown_name
from manifit._table import kinds
from manifit._table.columns import vectors
from manifit._table.frames import as_column, is_vector
from manifit._table.names import Names, unused_name
from manifit._table.table import Table, has_column, label_names, reading_of
from manifit._workflow.map.mapping import TableMap

FIGURES = (".png", ".svg", ".pdf")
_SMALL_MATRIX = 200_000  # values, up to which a matrix's columns go on the page too
_MOST_NUMBERED = 200_000  # columns of a matrix with no names, that can be called x0, x1 and so on


class View(NamedTuple):
    """How the rows are to be shown. The columns ``aside`` are shown first, and are no features."""

    colors: list[pl.Series]
    hover: list[pl.Series]
    aside: list[str]
    pictures: Array | None


class Score(NamedTuple):
    """One measure of one map. ``prefix`` names the map if there are several."""

    prefix: str
    name: str
    value: float
    meaning: str


def view_of(
    table: Table,
    colors: Sequence[str],
    hover: Sequence[str],
    ignore: Sequence[str],
    image: str | None,
) -> View:
    """Check the named columns, before any long work. The default colour is the file's labels."""
    colored = _shown(table, colors or label_names(table)[:1])
    hovered, ignored = _shown(table, hover), [table.column(name).name for name in ignore]
    in_frame = (column.name for column in colored if has_column(table, column.name))
    aside = [*dict.fromkeys([*in_frame, *ignored, *label_names(table)])]
    if image is None:
        return View(colored, hovered, aside, None)
    return View(colored, hovered or colored, aside, _pictures(table, aside, image))


def _shown(table: Table, wanted: Sequence[str]) -> list[pl.Series]:
    """Return columns of the table or of its matrix, such as genes. Commas may separate names."""
    in_matrix = _matrix_names(table)
    names, columns = Names([*table.frame.columns, *in_matrix]), {}
    for name in (part for n in wanted for part in ([n] if names.find(n) else n.split(","))):
        if has_column(table, name := names.find(name) or name.strip()) or not in_matrix:
            column = table.column(name)
        elif (found := names.find(name)) is not None:
            column = as_column(dense(table.matrix[:, [in_matrix.index(found)]])[:, 0], found)
        elif table.frame.width or reading_of(table).matrix_columns:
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
    return [*(reading_of(table).matrix_columns or numbered)]


def scores_of(mapped: TableMap) -> list[Score]:
    """Return each map's measures of quality, with what they mean."""
    scores = []
    for name, quality in mapped.quality.items():
        prefix = f"{registry.map_method(name).title}: " if len(mapped.points) > 1 else ""
        scores += _scores(quality, prefix)
    return scores


def _scores(quality: MapQuality, prefix: str = "") -> list[Score]:
    kept = f"share of each row's {quality.n_neighbors} nearest that stay so"
    ranks = "rank correlation of all distances"
    return [
        Score(prefix, "recall", quality.recall, kept),
        Score(prefix, "trustworthiness", quality.trustworthiness, "rows drawn close are close"),
        Score(prefix, "continuity", quality.continuity, "close rows are drawn close"),
        Score(prefix, "global structure", quality.distance_correlation, ranks),
    ]


def draw(table: Table, mapped: TableMap, view: View, path: Path, warnings: Sequence[str]) -> None:
    """Write a figure or a page, as the suffix of ``path`` says."""
    maps = {registry.map_method(name).title: points for name, points in mapped.points.items()}
    if path.suffix.lower() in FIGURES:
        from manifit._report.map_figure import write_maps  # Matplotlib is slow to import.

        write_maps(maps, view.colors, mapped.clusters, path)
        return
    of_one_map = {remark for remarks in mapped.remarks.values() for remark in remarks}
    notes = [note for note in [*warnings, *mapped.notes] if note not in of_one_map]
    if table.matrix is not None and math.prod(table.matrix.shape) > _SMALL_MATRIX:
        notes.append("the matrix is too large for the page; --color or --hover adds a column of it")
    full_map_page(
        maps,
        data=_annotations(table, view, mapped),
        color=view.colors[0].name if view.colors else None,
        hover=[column.name for column in view.hover] or None,
        clusters=mapped.clusters,
        graph=mapped.graph,
        images=view.pictures,
        title=f"{next(iter(maps)) if len(maps) == 1 else 'Maps'} of {table.source}",
        notes=notes,
        map_notes={registry.map_method(n).title: _map_notes(mapped, n) for n in mapped.points},
    ).save(path)


def _map_notes(mapped: TableMap, name: str) -> list[str]:
    """Return the warnings, notes and scores that belong to one method's map."""
    scores = _scores(mapped.quality[name]) if name in mapped.quality else []
    return [*mapped.remarks[name], *(f"{s.name} {s.value:.3f}: {s.meaning}" for s in scores)]


def _annotations(table: Table, view: View, mapped: TableMap) -> pl.DataFrame:
    """Return the columns for the page: those that name or group the rows first, constants last."""
    given, found = table.frame.to_dict(), mapped.model[0].kinds_
    ranks = {kinds.IDENTIFIER: 1, kinds.IGNORED: 1, kinds.NUMBER: 3, kinds.CONSTANT: 4}
    ranked = sorted(given, key=lambda name: ranks.get(found[name], 2) if name in found else 0)
    in_order = [*view.colors, *(given[name] for name in [*view.aside, *ranked]), *view.hover]
    columns = {column.name: column for column in in_order}
    if table.matrix is not None and math.prod(table.matrix.shape) <= _SMALL_MATRIX:
        asked = {*columns} - {*given}
        for name, values in zip(_matrix_names(table), dense(table.matrix).T, strict=True):
            if name not in asked:
                columns[unused_name(name, columns)] = as_column(values, name)
    elif table.matrix is not None and mapped.clusters and not found:
        # Each cluster's first marker can then colour the map.
        markers = _shown(table, [own[0].feature for own in mapped.clusters.traits if own])
        columns |= {column.name: column for column in markers}
    return pl.DataFrame(columns)


def _pictures(table: Table, ignore: Sequence[str], shape: str) -> Array:
    """Return the rows' numeric features as pictures, of a ``shape`` such as 28x28 or 32x32x3."""
    if not re.fullmatch(r"[1-9]\d*[x×][1-9]\d*([x×]3)?", shape):
        raise InputError(
            f'--image takes a height and a width, such as 28x28 or 32x32x3, not "{shape}"'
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
            f"--image {shape} needs {math.prod(sides):,} numeric features, and there are "
            f"{values.shape[1]:,}; pick the pixels with --features or --ignore"
        )
    require_image_room(math.prod(values.shape))
    return dense(values).reshape(-1, *sides)
