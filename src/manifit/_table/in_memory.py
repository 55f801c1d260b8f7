"""A caller's frame, records, AnnData or array as a ``Table``, and results in the caller's form."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from scipy import sparse

from manifit._core.validation import in_memory, is_anndata
from manifit._runtime.errors import InputError, unknown_name
from manifit._runtime.spelling import option
from manifit._table.frames import as_column, as_frame, frame_of, is_frame
from manifit._table.names import unused_name
from manifit._table.table import Table


def table_of(data: Any, use: str | None = None) -> Table:
    """Return the data as a table. ``use`` picks one of an AnnData's matrices."""
    if isinstance(data, Table):
        return data
    if is_anndata(data):
        return _table_of_anndata(data, use or "X")
    if nw.dependencies.is_pandas_like_series(data) and data.index.inferred_type == "string":
        data = data.to_dict()  # a row of a frame
    if isinstance(data, Mapping) and data and all(map(_is_cell, data.values())) and is_frame(data):
        data = [data]  # one record
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for record in data for name in record)
        data = {name: _values([record.get(name) for record in data]) for name in names}
    if is_frame(data):
        return Table(as_frame(data), _index=_meaningful_index(data))
    if sparse.issparse(matrix := in_memory(data)):
        return Table(pl.DataFrame(), sparse.csr_array(matrix), "X")
    try:
        matrix = np.asarray(matrix)
    except ValueError as error:
        raise InputError(f"X is not a table of values: {error}") from error
    if not matrix.ndim:
        raise InputError(f"X must be a table or a matrix, not {data!r}")
    return Table(pl.DataFrame(), matrix, "X")


def listed_if_record(data: Any) -> Any:
    """Return a dict with any single value as a list of one record, whatever else it holds."""
    is_record = isinstance(data, dict) and is_frame(data) and any(map(_is_cell, data.values()))
    return [data] if is_record else data


def _meaningful_index(frame: Any) -> Any:
    """Return a pandas frame's index, unless it only counts the rows."""
    if not nw.dependencies.is_pandas_like_dataframe(frame):
        return None
    index = frame.index
    only_counts = index.names == [None] and np.array_equal(index, np.arange(len(index)))
    return None if only_counts else index


def _is_cell(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _values(cells: list[Any]) -> Any:
    """Return one key's values in the type that they share, as a file's column would have it."""
    cells = [None if type(cell).__name__ in ("NAType", "NaTType") else cell for cell in cells]
    try:
        return pl.Series(cells, nan_to_null=True)
    except (TypeError, OverflowError, pl.exceptions.PolarsError):
        return np.fromiter(cells, object)


def _table_of_anndata(cells: Any, use: str) -> Table:
    # Each name leads to whatever holds the matrix, and to the names of its columns.
    holders = dict.fromkeys(cells.obsm, (cells.obsm, None))
    holders |= {name: (cells.layers, cells.var_names) for name in cells.layers if name is not None}
    holders["X"] = {"X": cells}, cells.var_names
    if cells.raw is not None:
        holders["raw"] = {"raw": cells.raw.X}, cells.raw.var_names
    if use not in holders:
        raise InputError(f"{unknown_name('matrix', use, holders)} ({option('use')})")
    holder, genes = holders[use]
    matrix = table_of(in_memory(getattr(holder[use], "values", holder[use]))).matrix
    names = None if genes is None else [str(gene) for gene in genes]
    columns = cell_columns(cells.obs)
    return Table(columns, matrix, "the AnnData", _matrix_columns=names, _has_genes=bool(names))


def cell_columns(annotations: Any) -> pl.DataFrame:
    """Return the names of an AnnData's cells, and then their annotations."""
    columns, index = as_frame(annotations), annotations.index
    return frame_of(
        [as_column(index, unused_name(index.name or "cell", columns.columns)), *columns]
    )


def like_input(results: pl.DataFrame, data: Any, copied: Mapping[str, Any] | None = None) -> Any:
    """Return a row of results for each row of ``data``, in its kind of frame and with its index.

    Anything that is no library's frame gets a Polars frame, except that an AnnData gets pandas'.
    The columns in ``copied`` hold those rows of the data's own, and so keep their names and types.
    """
    data = data.obs if is_anndata(data) else data
    if not nw.dependencies.is_pandas_like_dataframe(data):
        return results.to_arrow() if nw.dependencies.is_pyarrow_table(data) else results
    own, columns = {str(name): name for name in data.columns}, {}
    for column in results:  # Converting the whole frame would need PyArrow.
        if copied and column.name in copied and column.name in own:
            columns[own[column.name]] = data[own[column.name]].array[copied[column.name]]
        else:
            columns[column.name] = column.to_numpy()
    return type(data)(columns, index=data.index)
