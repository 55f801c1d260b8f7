"""Formats that hold a bare matrix: NumPy's two, IDX and Matrix Market."""

import io
import math
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from manifit._core.validation import require_finite
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, listing, unknown_name
from manifit._runtime.files import load_array
from manifit._runtime.memory import require_memory
from manifit._runtime.spelling import option
from manifit._table.frames import as_column
from manifit._table.read.options import MAX_MATRIX_COLUMNS, Options, require_width
from manifit._table.table import Table

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def read_npy(data: bytes, source: str, options: Options) -> Table:
    """Read NumPy's own format."""
    return from_array(load_array(io.BytesIO(data), len(data)), source)


def read_idx(data: bytes, source: str, options: Options) -> Table:
    """Read the format of MNIST."""
    dtype, shape = np.dtype(IDX_TYPES[data[2]]), np.frombuffer(data, ">u4", data[3], 4).tolist()
    values = np.frombuffer(data, dtype, offset=4 + 4 * len(shape))
    if len(values) != math.prod(shape):
        raise InputError(f"its header promises {math.prod(shape):,} values, not {len(values):,}")
    return from_array(values.reshape(shape), source)


def read_matrix_market(data: bytes, source: str, options: Options) -> Table:
    """Read Matrix Market. The matrix is sparse if the file lists coordinates."""
    import scipy.io  # It is slow to import, and few files need it.

    rows, columns, entries, *_ = scipy.io.mminfo(io.BytesIO(data))
    require_width(columns, MAX_MATRIX_COLUMNS)
    if entries > len(data):
        raise InputError(f"its header promises {entries:,} values, more than it can hold")
    require_memory(8 * rows, f"its {rows:,} rows")
    return Table(
        pl.DataFrame(), matrix_of(scipy.io.mmread(io.BytesIO(data), spmatrix=False)), source
    )


def read_npz(data: bytes, source: str, options: Options) -> Table:
    """Read a SciPy sparse matrix; or a matrix, with each vector of its length as a column."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        arrays = {
            member.filename.removesuffix(".npy"): load_array(archive.open(member), member.file_size)
            for member in archive.infolist()
        }
    if {"format", "shape", "data"} <= arrays.keys():
        return Table(pl.DataFrame(), matrix_of(sparse.load_npz(io.BytesIO(data))), source)
    matrices = [
        name for name, array in arrays.items() if array.ndim > 1 and array.size > len(array)
    ]
    if (use := options.use or options.earlier.use) is not None and use not in matrices:
        raise unknown_name("matrix", use, matrices)
    chosen = use or next((name for name in ("X", "x", *matrices) if name in matrices), None)
    if len(matrices) > 1 and use is None and chosen not in ("X", "x"):
        remedy = f"pick one with {option('use')}"
        raise InputError(f"it holds the matrices {listing(matrices)}; {remedy}")
    matrix = None if chosen is None else matrix_of(arrays[chosen])
    count = max(array.size for array in arrays.values()) if matrix is None else len(matrix)
    vectors = {n: a for n, a in arrays.items() if a.ndim and len(a) == a.size == count}
    left = [name for name in arrays if name != chosen and name not in vectors]
    frame = pl.DataFrame([as_column(array.ravel(), name) for name, array in vectors.items()])
    notes = (f"left out the arrays {listing(left)}",) if left else ()
    table = Table(frame, matrix, source, notes)
    return (
        replace(table, _labels=tuple(vectors))
        if matrix is not None and len(vectors) == 1
        else table
    )


def from_array(array: Array, source: str) -> Table:
    """Return the table for a matrix, a vector of labels or an array of records."""
    if array.ndim == 0 or not array.size:
        raise InputError("it has no rows")
    if array.dtype.names:
        return Table(
            pl.DataFrame([as_column(array[n], n) for n in array.dtype.names]), None, source
        )
    if array.size == len(array):
        return Table(as_column(array.ravel(), "label").to_frame(), None, source)
    return Table(pl.DataFrame(), matrix_of(array), source)


def matrix_of(values: Any) -> Any:
    """Return a finite array with a flat row for each item, or a CSR matrix."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"it holds {values.dtype.name} values, not real numbers")
    if not values.shape[0]:
        raise InputError("it has no rows")
    if sparse.issparse(values):
        if hasattr(values, "check_format"):
            values.check_format(full_check=True)  # SciPy's loops and ours trust its indices.
        matrix = sparse.csr_array(values)
    else:
        matrix = values.astype(values.dtype.newbyteorder("="), copy=False).reshape(len(values), -1)
    if matrix.dtype.kind == "f":
        require_finite(matrix, "it")
    return matrix
