"""From whatever a caller passes as data, a file or something in memory, to a ``Table``."""

import os
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from manifit._core.validation import is_anndata, require_length
from manifit._rows.cluster import collected
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import option
from manifit._table.frames import as_column, frame_of, workable
from manifit._table.in_memory import table_of
from manifit._table.names import unused_name
from manifit._table.read.missing import without_own_missing
from manifit._table.read.options import Options
from manifit._table.read.readers import finished, read_whole
from manifit._table.table import Table, as_written, with_features, with_reading
from manifit._table.text import levels

_FOR_FILES = ("sheet", "encoding", "separator", "header", "decimal")


def is_path(data: Any) -> bool:
    """Return whether the data is the name of a file."""
    return isinstance(data, str | os.PathLike)


def as_table(data: Any, options: Options) -> Table:
    """Read a file, or apply to data in memory those of the options that concern its values."""
    if is_path(data):
        return read_whole(Path(data), options)
    given = options.arguments()
    for name in (*_FOR_FILES, *([] if is_anndata(data) else ["use"])):
        if name in given:
            raise InputError(f"{option(name)} is for reading a file, and this data is in memory")
    table = table_of(collected(data), options.use or options.earlier.use)
    if options.missing:
        columns = [
            without_own_missing(workable(c), options.missing).alias(c.name) for c in table.frame
        ]
        table = replace(table, frame=frame_of(columns))
    if options.earlier.decimal:  # Numbers that come as text follow the training file.
        table = with_reading(table, decimal=options.earlier.decimal)
    if options.dates:
        table = with_reading(table, dates=options.dates)
    table = finished(replace(table, _origin=None) if given else table, options)
    return with_features(table, options.features) if options.features else table


def with_column(table: Table, given: Any, role: str) -> tuple[Table, str | None]:
    """Return the table and the name of one of its columns, given that name or the column's values.

    Values that the table lacks are added, under their own name if that is free or else the role's.
    """
    if given is None or isinstance(given, str | Integral):
        return table, None if given is None else table.column(str(given)).name
    values = collected(given)
    own = getattr(values, "name", None)
    name = unused_name(role if own in (None, "") else str(own), table.frame.columns)
    if str(getattr(values, "dtype", "")) == "category":  # Its values keep their own type.
        values = np.asarray(values.astype(object))
    require_length(column := as_column(values, name), len(table), role)
    if str(own) in table.frame.columns and _are_equal(column, table.column(str(own))):
        return table, str(own)
    features = tuple(table.frame.columns) if table.matrix is None else None
    extended = replace(
        table,
        frame=pl.DataFrame({own.name: own for own in [*table.frame, column]}),
        _written=table._written and (lambda: frame_of([*as_written(table), column])),
        _chosen=table._chosen or features,
    )
    return extended, name


def _are_equal(first: pl.Series, second: pl.Series) -> bool:
    if first.dtype.is_nested() or second.dtype.is_nested():
        return False
    return levels(workable(first)).equals(levels(workable(second)))
