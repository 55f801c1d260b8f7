"""New rows in the model's form, even if some columns are absent or some cells do not parse."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from manifit._model.fitting.summaries import sampled_rows
from manifit._model.measures import date_rules, measured
from manifit._model.parts import column_encoders
from manifit._model.table_model import TableModel
from manifit._rows.rows import stacked
from manifit._runtime.arrays import Array
from manifit._runtime.errors import CellError, InputError, counted
from manifit._runtime.spelling import option
from manifit._table import columns, kinds
from manifit._table.clock_times import parse_seconds
from manifit._table.dates import date_order, parse_dates
from manifit._table.encode.numeric import VectorEncoder
from manifit._table.frames import frame_of, is_vector, workable
from manifit._table.schema import Schema
from manifit._table.table import Table, has_column, place_of
from manifit._table.text import as_text, tidy_text

_MOST_ROWS = 100_000  # that are predicted; they pin any score more closely than its folds did
_FEWEST_ROWS, _MOST_VALUES = 2000, 50_000_000  # A wide table has a smaller sample.
EXPOSURE = -1  # the place of the exposure among the columns


class NewRows(NamedTuple):
    """``X`` has the ``picked`` rows of the ``table``. A cell that did not parse is empty there."""

    table: Table
    picked: Array
    X: Any
    faults: dict[int, str]  # why ``predict`` would refuse the rows, by the place of the column
    eligible: int  # the number of the rows that could be picked: those with no amount of 0
    weights: Array | None  # These two are of all the rows, and NaN where they cannot be used.
    exposures: Array | None


def weight_name(model: TableModel) -> str | None:
    """Return the column of the weights that the model was fitted with."""
    return model.sample_weight if model.summaries_ is None else model.summaries_.weight


def new_rows(model: TableModel, table: Table) -> NewRows:
    """Align the rows that count, and sample them. A table's faults are sought in all its rows."""
    weights, exposures = (
        _amounts(model, table, name) for name in (weight_name(model), model.exposure_)
    )
    counts = np.ones(len(table), bool)
    for amounts in (weights, exposures):
        counts &= amounts is None or amounts != 0
    rows = np.flatnonzero(counts) if counts.any() else np.arange(len(table))
    try:
        picked, X, faults = _aligned(model, table, rows)
    except InputError as error:
        if (remedy := f"even for {option('allow_missing', True)}") not in str(error):
            raise
        raise InputError(str(error).replace(remedy, "for a check")) from None
    faults |= _exposure_fault(model, table, exposures)
    return NewRows(table, picked, X, faults, len(rows), weights, exposures)


def _amounts(model: TableModel, table: Table, name: str | None) -> Array | None:
    """Return any weights or exposures, with NaN for all but the numbers that are 0 or more."""
    if name is None or not has_column(table, name):
        return None
    if (column := table.column(name)).dtype == pl.Duration:  # It has no unit that the fit knew.
        return np.full(len(table), np.nan)
    values = columns.numbers(_readable(model, column, kinds.NUMBER)[0]).to_numpy()
    return np.where(values >= 0, values, np.nan)


def _exposure_fault(model: TableModel, table: Table, exposures: Array | None) -> dict[int, str]:
    if exposures is None:  # A matrix has no place for them, so they are given beside it.
        return {EXPOSURE: "it is absent"} if model.exposure_ and model.schema_.kinds else {}
    if not len(bad := np.flatnonzero(np.isnan(exposures))):
        return {}
    cells, first = counted(len(bad), "cell"), place_of(table, int(bad[0]))
    return {EXPOSURE: f"it is empty, negative or not a number in {cells}, first at {first}"}


def _aligned(model: TableModel, table: Table, rows: Array) -> tuple[Array, Any, dict[int, str]]:
    """Return a sample of the ``rows``, their columns, and the faults of those."""
    schema = model.schema_
    absent = schema.absent(table)
    # A sparse matrix is filled in only where it lacks a column.
    width = len(absent) if sparse.issparse(table.matrix) else model.n_features_in_
    most = np.clip(_MOST_VALUES // max(width, 1), _FEWEST_ROWS, _MOST_ROWS)
    picked = rows[sampled_rows(len(rows), most)]
    names = [*schema.columns] or schema.names or []
    faults = {place: "it is absent" for place, name in enumerate(names) if name in absent}
    if not schema.kinds:
        return picked, _matrix(model, table, picked, faults), faults
    readable = []
    for place, column in enumerate(schema.align(table, allow_missing=True).get_columns()):
        cells, bad = _readable(model, column, kind := schema.kinds[column.name])
        readable.append(cells.alias(column.name))
        if len(bad):
            faults[place] = _fault(table, bad, kind)
    return picked, frame_of(readable)[picked], faults


def _fault(table: Table, rows: Array, kind: str) -> str:
    """Say where some cells are, and never what they hold, since the page is passed on."""
    cells, first = counted(len(rows), "cell"), place_of(table, int(rows[0]))
    return f"{cells} cannot be read as a {kind}, first at {first}"


def aligned_blocks(schema: Schema, table: Table, rows: Array) -> Iterator[Any]:
    """Yield some rows as the schema takes them, from one block of the table at a time."""
    start = 0
    for block in schema.blocks(table):
        if len(own := rows[(rows >= start) & (rows < start + len(block))] - start):
            aligned = schema.align(block, allow_missing=True)
            yield (sparse.csr_array(aligned) if sparse.issparse(aligned) else aligned)[own]
        start += len(block)


def _matrix(model: TableModel, table: Table, picked: Array, faults: dict[int, str]) -> Any:
    """Return the picked rows, with its usual value in a cell that is not finite."""
    X = stacked([*aligned_blocks(model.schema_, table, picked)])
    if model.summaries_ is None or X.dtype.kind != "f" or X.shape[1] != model.n_features_in_:
        return X
    if sparse.issparse(X) or np.isfinite(X).all():
        return X
    bad = ~np.isfinite(X)
    for place in np.flatnonzero(bad.any(axis=0)).tolist():
        faults[place] = _fault(table, picked[bad[:, place]], kinds.NUMBER)
    return np.where(bad, np.ravel(model._part("background_", "reasons").rows.mean(axis=0)), X)


def _readable(model: TableModel, column: pl.Series, kind: str) -> tuple[pl.Series, Array]:
    """Return the column without the cells that are not of its kind, and the rows of those."""
    if kind == kinds.VECTOR:
        return _vectors(model, column)
    cells, none = workable(column), np.empty(0, int)
    if cells.dtype.is_nested():
        empty = pl.repeat(None, len(cells), dtype=pl.String, eager=True)
        return empty, cells.is_not_null().arg_true().to_numpy()
    if kind not in (kinds.NUMBER, kinds.BOOLEAN, kinds.DATE):
        return column, none
    try:
        if not np.isinf(measured(model, column, kind, ())[0]).any():
            return column, none
    except CellError:
        pass
    text = tidy_text(cells)
    bad = (text.is_not_null() & ~_parses(model, text, kind, column.name)).arg_true()
    return as_text(cells).clone().scatter(bad, None), bad.to_numpy()


def _parses(model: TableModel, text: pl.Series, kind: str, name: str) -> pl.Series:
    """Return which cells are of a kind, by the rules of ``_table/columns.py``."""
    if kind == kinds.BOOLEAN:
        words = [word for pair in columns.TRUTHS for word in pair]
        return text.str.to_lowercase().str.replace(r"\.0*$", "").is_in(words)
    if kind == kinds.DATE:
        text, (order, last_year) = columns.date_text(text), date_rules(model, name)
        return parse_dates(text, date_order(text) or order, last_year).is_not_null()
    parsed = text.cast(pl.Float64, strict=False)
    parsed = parse_seconds(text) if parsed.null_count() == len(text) else parsed
    return parsed.is_finite().fill_null(False)


def _vectors(model: TableModel, column: pl.Series) -> tuple[pl.Series, Array]:
    """Return vectors of the fitted width. Any other cell becomes a vector of NaN."""
    encoders = (own for own in column_encoders(model) if isinstance(own, VectorEncoder))
    width = next((own.width for own in encoders if own.name == column.name), None)
    if width is None:
        return column, np.empty(0, int)
    cells, values = workable(column), np.full((len(column), width), np.nan)
    fits = np.zeros(len(cells), bool)
    if is_vector(cells):
        cells = cells.arr.to_list() if cells.dtype == pl.Array else cells
        fits = (cells.list.len() == width).fill_null(False).to_numpy()
        if fits.any():
            values[fits] = columns.vectors(cells.filter(fits), width)
    bad = (~fits & cells.is_not_null().to_numpy()) | np.isinf(values).any(axis=1)
    values[bad] = np.nan
    return pl.Series(values).arr.to_list(), np.flatnonzero(bad)
