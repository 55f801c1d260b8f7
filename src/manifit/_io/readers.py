"""From a file to a Table. The first bytes tell the format."""

import gzip
import io
import math
import zlib
from pathlib import Path

import numpy as np
import polars as pl

from manifit._core.arrays import Array
from manifit._core.errors import InputError
from manifit._core.files import PathLike, read_bytes
from manifit._core.frames import as_column
from manifit._core.validation import require_finite
from manifit._io.delimited import read_delimited
from manifit._io.libsvm import SUFFIXES, looks_like_libsvm, read_libsvm
from manifit._io.table import Table, with_labels

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def read_table(
    path: PathLike, *, labels: PathLike | None = None, decimal: str | None = None
) -> Table:
    """Read a CSV, ``.npy``, IDX or LIBSVM file, gzipped or not.

    Parameters
    ----------
    path : str or path
    labels : str or path, optional
        A second file whose columns are joined by row. A bare vector is called ``"label"``.
    decimal : "." or ",", optional
        The decimal mark, where the file leaves it in doubt.
    """
    table = _read(Path(path), decimal)
    return table if labels is None else with_labels(table, _read(Path(labels), decimal))


def _read(path: Path, decimal: str | None) -> Table:
    data = read_bytes(path)
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        if data.startswith(b"\x93NUMPY"):
            return _from_array(np.load(io.BytesIO(data), allow_pickle=False), path.name)
        if data[:2] == b"\0\0" and len(data) > 3 and data[2] in _IDX_TYPES:
            return _from_array(_idx(data), path.name)
        if data.startswith((b"PK\x03\x04", b"PAR1", b"\x89HDF", b"\xd0\xcf\x11\xe0", b"ARROW1")):
            raise InputError("this format is not read; save the table as CSV or .npy")
        if set(SUFFIXES) & set(path.suffixes) or looks_like_libsvm(data):
            return read_libsvm(data, path.name)
        return read_delimited(data, path.name, decimal)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    except (ValueError, EOFError, OSError, zlib.error) as error:
        raise InputError(f"{path.name} is damaged or not a table: {error}") from error


def _idx(data: bytes) -> Array:
    dtype, shape = np.dtype(_IDX_TYPES[data[2]]), np.frombuffer(data, ">u4", data[3], 4).tolist()
    values = np.frombuffer(data, dtype, offset=4 + 4 * len(shape))
    if len(values) != math.prod(shape):
        raise InputError(f"its header promises {math.prod(shape):,} values, not {len(values):,}")
    return values.reshape(shape)


def _from_array(array: Array, source: str) -> Table:
    if array.ndim == 0 or not array.size:
        raise InputError("it has no rows")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        return Table(
            pl.DataFrame([as_column(array[n], n) for n in array.dtype.names]), None, source
        )
    if array.size == len(array):
        return Table(as_column(array.ravel(), "label").to_frame(), None, source)
    if array.dtype.kind not in "biuf":
        raise InputError(f"it holds {array.dtype.name} values, not real numbers")
    matrix = array.reshape(len(array), -1)
    if matrix.dtype.kind == "f":
        require_finite(matrix, "it")
    return Table(pl.DataFrame(), matrix, source)
