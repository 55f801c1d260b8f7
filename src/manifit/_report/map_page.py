"""The page that draws a map."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from manifit._core.arrays import Array
from manifit._core.errors import InputError, unknown_name
from manifit._core.files import PathLike
from manifit._core.frames import as_column, as_frame
from manifit._core.validation import check_matrix
from manifit._report.pages import write_page

_MAX_COLUMNS = 12  # in the page, for hover and colour
_MAX_CODES = 20  # Whole numbers with no more distinct values than this are coloured as classes.


def map_page(
    embedding: ArrayLike,
    path: PathLike,
    *,
    data: Any = None,
    color: str | ArrayLike | None = None,
    title: str = "Map",
    notes: Sequence[str] = (),
) -> None:
    """Write a map as one offline HTML file, with zoom, hover and a legend.

    Parameters
    ----------
    embedding : array of shape (n_rows, 2)
        Of more columns the first two are drawn.
    path : str or path
    data : data frame or dict of columns, optional
        Its first 12 columns show on hover, and any of them can colour the map.
    color : str or array, optional
        A column of ``data``, or a value for each row.
    title : str
    notes : sequence of str
        Lines to show beside the map.
    """
    points = check_matrix(embedding, name="embedding")
    columns = {} if data is None else {column.name: column for column in as_frame(data)}
    if isinstance(color, str):
        if color not in columns:
            raise unknown_name("column", color, columns)
        columns = {color: columns[color]} | columns
    elif color is not None:
        name = str(getattr(color, "name", None) or "colour")
        columns.pop(name, None)
        columns = {name: as_column(color, name)} | columns
    shown = [*columns.values()][:_MAX_COLUMNS]
    for column in shown:
        if len(column) != len(points):
            raise InputError(
                f'the map has {len(points):,} rows, but "{column.name}" has {len(column):,}'
            )
    content = {
        "points": _packed(_in_unit_square(points), "<f4"),
        "columns": [_column(column) for column in shown],
        "colored": color is not None,
    }
    write_page("map.html", path, title=title, rows=len(points), notes=notes, content=content)


def _in_unit_square(points: Array) -> Array:
    """Centred and scaled alike on both axes, so that float32 holds any map."""
    flat = np.zeros((len(points), 2))
    flat[:, : points.shape[1]] = points[:, :2]
    flat -= np.median(flat, axis=0)
    return flat / (np.abs(flat).max() or 1)


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _column(column: pl.Series) -> dict[str, Any]:
    """Numbers as they are; anything else as its levels and each row's position among them."""
    numeric = column.dtype.is_numeric()
    if numeric:
        values = column.cast(pl.Float64).to_numpy()
        known = np.unique(values[np.isfinite(values)])
        if len(known) > _MAX_CODES or (known != known.round()).any():
            limits = np.quantile(values[np.isfinite(values)], [0.01, 0.99])
            limits = limits if limits[0] < limits[1] else known[[0, -1]]
            return {
                "name": column.name,
                "values": _packed(values, "<f8"),
                "limits": limits.tolist(),
            }
        column = pl.Series(
            column.name, np.where(np.isfinite(values), values, np.nan), nan_to_null=True
        )
    elif column.dtype != pl.String:
        column = pl.Series(column.name, [v if v is None else str(v) for v in column], pl.String)
    levels = column.drop_nulls().unique().sort().to_list()
    codes = (column.rank("dense").cast(pl.Int64) - 1).fill_null(len(levels)).to_numpy()
    width = 1 if len(levels) < 255 else 4
    return {
        "name": column.name,
        "levels": [f"{level:.0f}" for level in levels] if numeric else levels,
        "codes": _packed(codes, f"<u{width}"),
        "width": width,
    }
