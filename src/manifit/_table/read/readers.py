"""From a file to a Table. The first bytes tell the format."""

import codecs
import gzip
import io
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import polars as pl

from manifit._runtime.errors import InputError, unknown_name
from manifit._runtime.files import STANDARD_INPUT, PathLike, file_size, is_folder, read_bytes
from manifit._runtime.memory import memory_limit, require_memory
from manifit._runtime.spelling import option
from manifit._table.forking import using_polars
from manifit._table.read.columnar import read_arrow, read_json_lines, read_parquet, table_of
from manifit._table.read.decoding import as_utf8, encoding_notes
from manifit._table.read.delimited import read_delimited
from manifit._table.read.excel import read_excel
from manifit._table.read.libsvm import SUFFIXES, looks_like_libsvm, read_libsvm
from manifit._table.read.matrices import IDX_TYPES, read_idx, read_matrix_market, read_npy, read_npz
from manifit._table.read.options import MAX_MATRIX_COLUMNS, Options, require_width
from manifit._table.read.single_cell import read_h5ad, with_normalized_counts
from manifit._table.read.weka import read_arff
from manifit._table.reading import ReadCall
from manifit._table.table import (
    Table,
    with_features,
    with_labels,
    with_notes,
    with_reading,
    without_columns,
)

Reader = Callable[[bytes, str, Options], Table]
GZIP, HDF5 = b"\x1f\x8b", b"\x89HDF"
_BINARY: dict[bytes, Reader] = {
    b"\x93NUMPY": read_npy,
    b"PAR1": read_parquet,
    b"ARROW1": read_arrow,
    b"\xff\xff\xff\xff": read_arrow,
    b"\xd0\xcf\x11\xe0": read_excel,
    HDF5: read_h5ad,
    **{bytes([0, 0, code]): read_idx for code in IDX_TYPES},
}
_TEXT: dict[bytes, Reader] = {
    rb"%%matrixmarket": read_matrix_market,
    rb"(?:\s|%.*\n)*+@relation\s": read_arff,
    rb'\s*\{\s*(?:"|\}\s*(?:\n|$))': read_json_lines,
}
_RECORDED = ("use", "missing", "not_missing", "encoding", "separator", "header", "sheet")
_COPIES = 3  # of its bytes, that reading a file takes
_DAMAGE = (
    ValueError,
    LookupError,
    EOFError,
    OSError,
    OverflowError,
    SyntaxError,
    TokenError,
    zlib.error,
    zipfile.BadZipFile,
)


def read_table(
    path: PathLike,
    *,
    labels: PathLike | None = None,
    features: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
    use: str | None = None,
    normalize: bool = False,
    separator: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    missing: str | Sequence[str] = (),
    not_missing: str | Sequence[str] = (),
    encoding: str | None = None,
    drop: str | Sequence[str] = (),
) -> Table:
    """Read a table or a matrix, gzipped or not.

    The formats are CSV and its kin, Excel, Parquet, Arrow, JSON Lines, ``.npy``, ``.npz``, IDX,
    LIBSVM, ARFF, Matrix Market and ``.h5ad``. The first bytes tell which it is.

    Parameters
    ----------
    path : str or path
        The file, or a folder of Parquet files. ``"-"`` is standard input.
    labels : str or path, default=None
        A second file whose columns are joined by row. A bare vector is called ``"label"``.
    features : sequence of str, default=None
        The columns that ``Table.features`` gives, by name or by a pattern such as ``"pixel*"``.
        By default it gives the matrix or the columns of vectors, if there are any, and else all.
    sheet : str or int, default=None
        A workbook's sheet, by name or counting from 1. The default is the first with a table.
    use : str, default=None
        Which matrix of an ``.npz`` or ``.h5ad``, such as a layer, ``"raw"`` or ``"X_pca"``.
    normalize : bool, default=False
        Whether to scale each row of a matrix of counts to a total of 10,000, and take ``log1p``.
    separator : str, default=None
        The character between cells, or ``"tab"``. By default it is guessed, as are the next three.
    header : bool, default=None
        Whether the first row holds names.
    decimal : {".", ","}, default=None
        The decimal mark.
    dates : {"day-first", "month-first"}, default=None
        How to read a date such as 01/02/2024.
    missing : sequence of str, default=()
        More spellings of an empty cell, such as ``"-999"``.
    not_missing : sequence of str, default=()
        Usual spellings of an empty cell that are real values in a column of words, such as ``"?"``.
        Only CSV needs this, since in other formats text is always text.
    encoding : str, default=None
        A text file's encoding, such as ``"cp1250"``. By default it is guessed among UTF-8, UTF-16
        and the commoner code pages of Windows.
    drop : sequence of str, default=()
        Columns to leave unread, so that they reach no model, page or output.

    Returns
    -------
    Table
        The columns, any matrix, and notes on what was assumed.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from manifit import read_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "rents.csv")
    ...     _ = path.write_text("town;rent\\nEly;1.200,50\\nRye;")
    ...     read_table(path).frame.rows()
    [('Ely', 1200.5), ('Rye', None)]
    """
    options = Options.of(
        labels=labels,
        features=features,
        sheet=sheet,
        use=use,
        normalize=bool(normalize),
        encoding=encoding,
        separator=separator,
        header=header,
        decimal=decimal,
        dates=dates,
        missing=missing,
        not_missing=not_missing,
        drop=drop,
    )
    return read_whole(Path(path), options)


def read_whole(path: Path, options: Options) -> Table:
    """Do the work of ``read_table``."""
    table = replace(_read(path, options), _origin=ReadCall(path, options.arguments()))
    return with_features(finished(table, options), options.features)


def finished(table: Table, options: Options) -> Table:
    """Join the labels, drop columns and normalise; and record what new rows must follow."""
    if options.labels is not None:
        table = with_labels(table, _labels(Path(options.labels), options))
    table = without_columns(table, options.drop)
    if unknown := [name for name in options.drop if name not in table._dropped]:
        fault = unknown_name("column", unknown[0], table.frame.columns)
        raise InputError(f"{table.source}: {fault} ({option('drop')})")
    table = with_normalized_counts(table, options)
    given = {name: value for name, value in options.arguments().items() if name in _RECORDED}
    return with_reading(table, **given)


def _labels(path: Path, given: Options) -> Table:
    own: dict[str, Any] = dict.fromkeys(["sheet", "use", "separator", "header"])
    table = _read(path, replace(given, **own, earlier=replace(given.earlier, **own)))
    if table.frame.columns == ["column_1"]:
        return Table(table.frame.rename({"column_1": "label"}), None, table.source)
    return table


def source_name(path: Path) -> str:
    """Return what messages call the file."""
    return "standard input" if str(path) == STANDARD_INPUT else path.name


@contextmanager
def explaining(source: str) -> Iterator[None]:
    """Put the file's name to a reader's errors."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    except (*_DAMAGE, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source} is damaged or not a table: {cause}") from error


def _read(path: Path, options: Options) -> Table:
    using_polars()
    if is_folder(path):
        from manifit._table.read.parquet_parts import whole_folder  # It imports this module.

        return table_of(whole_folder(path), source_name(path), options)
    # An .h5ad is left to its library to open, which saves a copy of a large file.
    in_place = path.suffix == ".h5ad" and read_bytes(path, len(HDF5)) == HDF5
    data = HDF5 if in_place else _content(path)
    with explaining(source_name(path)):
        return parsed(data, path, options)


def parsed(data: bytes, path: Path, options: Options) -> Table:
    """Return the table in a file's bytes."""
    in_place, source = data is HDF5, source_name(path)
    data, encoding = _unzipped(data) if data.startswith(GZIP) else data, None
    has_mark = data.startswith(codecs.BOM_UTF8)
    if (reader := binary_reader(data)) is None:
        data, encoding = as_utf8(data, options.encoding, options.earlier)
        reader = text_reader(data, path)
    for flag, readers in (("sheet", [read_excel]), ("use", [read_h5ad, read_npz])):
        if getattr(options, flag) is not None and reader not in readers:
            raise InputError(f"this kind of file has nothing for {option(flag)} to pick")
    table = read_h5ad(path, source, options) if in_place else reader(data, source, options)
    if not len(table):
        raise InputError("it has no rows")
    require_width(0 if table.matrix is None else table.matrix.shape[1], MAX_MATRIX_COLUMNS)
    return with_encoding(table, encoding, has_mark or reader is read_excel, options)


def with_encoding(table: Table, encoding: str | None, saved: bool, options: Options) -> Table:
    """Record any encoding but UTF-8, and whether a spreadsheet seems to have ``saved`` the file."""
    table = replace(table, _from_spreadsheet=bool(saved or encoding or options.earlier.encoding))
    return with_notes(with_reading(table, encoding=encoding), *encoding_notes(encoding))


def _content(path: Path) -> bytes:
    if str(path) == STANDARD_INPUT:
        return sys.stdin.buffer.read()
    if size := file_size(path):
        require_memory(_COPIES * size, f"reading {path.name}")
    return read_bytes(path)


def _unzipped(data: bytes) -> bytes:
    parts, size, room = [], 0, memory_limit() / _COPIES
    with gzip.open(io.BytesIO(data)) as stream:
        while part := stream.read(1 << 24):
            parts.append(part)
            if (size := size + len(part)) > room:
                raise InputError(
                    f"it unpacks to over {room / 1e9:,.1f} GB, too much for the memory"
                )
    return b"".join(parts)


def binary_reader(data: bytes) -> Reader | None:
    """Return the reader for a file that starts like this, or None if it may be text."""
    if data.startswith(b"PK\x03\x04"):
        return _zip_reader(data)
    # A table's first column could be called PAR1.
    looks_like_text = data[:64].isascii() and b"\0" not in data[:64]
    for magic, reader in _BINARY.items():
        if data.startswith(magic) and not (magic.isalnum() and looks_like_text):
            return reader
    return None


def text_reader(text: bytes, path: Path) -> Reader:
    """Return the reader for a file of this UTF-8 text."""
    start = text[: 1 << 20]
    for pattern, reader in _TEXT.items():
        if re.match(pattern, start, re.IGNORECASE):
            return reader
    if re.match(rb"\s*\[\s*\{", start):
        raise InputError("it is one JSON array; save it as JSON Lines, with an object on each line")
    is_libsvm = set(SUFFIXES) & set(path.suffixes) or looks_like_libsvm(text)
    return read_libsvm if is_libsvm else read_delimited


def _zip_reader(data: bytes) -> Reader:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        require_memory(sum(member.file_size for member in archive.infolist()), "unpacking it")
    if "model.json" in names:
        raise InputError("it is a model file, and not a table")
    if all(name.endswith(".npy") for name in names):
        return read_npz
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        return read_excel
    raise InputError("it is a zip archive; unpack it, and name the table inside")
