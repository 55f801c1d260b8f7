"""Output tables: CSV, JSON Lines, Parquet or Excel, by the file's suffix."""

import codecs
import gzip
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import polars as pl

from manifit._rows.cluster import collected
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, listing
from manifit._runtime.files import PathLike, atomic_write, file_of
from manifit._runtime.progress import listener
from manifit._runtime.warning import warn
from manifit._table.dates import has_offsets
from manifit._table.frames import as_column, is_vector, plain_column, workable
from manifit._table.in_memory import table_of
from manifit._table.names import unused_name
from manifit._table.table import Table, as_written
from manifit._table.text import is_code
from manifit._table.write.joining import Batch, joined

# A spreadsheet runs a cell that starts like this, unless the whole cell is a number.
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
_NUMBER = r"^\s*[-+]?[$€£¥₹]?[\d.,' ]*(?:[eE][-+]?\d+)?\s*[%$€£¥₹]?\s*$"
_TYPED = (".parquet", ".pq", ".xlsx")
_JSON_LINES = (".jsonl", ".ndjson")
_UNWRITABLE = (
    ".xls",
    ".ods",
    ".json",
    ".npy",
    ".npz",
    ".arrow",
    ".feather",
    ".h5ad",
    ".arff",
    ".mtx",
)
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
_SHEET_DIGITS = 15
# Excel's dates start in January 1900, but other spreadsheets agree with it only from March.
_SHEET_DATES = date(1900, 3, 1), date(9999, 12, 31)


def check_table_output(path: Path | None, table: Table | None = None) -> None:
    """Refuse, before any long work, a format that cannot be written or cannot hold the table."""
    suffix = path.suffix.lower() if path else ""
    if suffix in _UNWRITABLE:
        raise InputError(
            f"cannot write {path}: a table is written as .csv, .tsv, .jsonl, .parquet or .xlsx"
        )
    if suffix == ".xlsx" and table:
        _require_sheet(path, len(table), table.frame.width)


def _require_sheet(path: Path | None, rows: int, columns: int) -> None:
    if rows > _SHEET_ROWS or columns > _SHEET_COLUMNS:
        raise InputError(
            f"cannot write {path}: a sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} "
            "columns; write .csv or .parquet"
        )


def with_results(
    table: Table,
    results: Mapping[str, Any],
    path: Path | None,
    copies: Mapping[str, Array] | None = None,
    keep_vectors: bool = False,
) -> Batch:
    """Return the table's own columns, and then ``results`` under unused names.

    A column stays as it was written, except that a typed format gets the type that text was read
    as. ``copies`` gives, for each cell of a column, the row to take it from.
    """
    typed, texts = path is not None and (path.suffix.lower() in _TYPED or _is_json_lines(path)), {}
    columns: dict[str, pl.Series] = {}
    for level, name in enumerate(() if table._index is None else table._index.names):
        name = unused_name("index" if name is None else str(name), [*table.frame.columns, *columns])
        columns[name] = as_column(table._index.get_level_values(level), name)
    for parsed, written in zip(table.frame, as_written(table), strict=True):
        if is_vector(parsed) and not keep_vectors:
            continue
        name = written.name
        if copies and name in copies:
            parsed, written = parsed[copies[name]], written[copies[name]]
        if typed and written.dtype == pl.String and _parsed_faithfully(parsed, written):
            columns[name], texts[name] = parsed, written
        else:
            columns[name] = written
    for name, values in results.items():
        if (free := unused_name(name, columns)) != name:
            warn(f'the table already has a column "{name}", so the new one is "{free}"')
        columns[free] = as_column(values, free)
    return Batch(pl.DataFrame(columns), pl.DataFrame(texts), table._from_spreadsheet)


def _is_json_lines(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_JSON_LINES)


def _parsed_faithfully(parsed: pl.Series, text: pl.Series) -> bool:
    """Return whether a column's type keeps all that its text says, as 007 and +09:00 need."""
    if parsed.dtype.is_integer():
        return not is_code(workable(text))
    if parsed.dtype.is_temporal():
        return not has_offsets(workable(text))
    return parsed.dtype != pl.String


def write_batches(batches: Iterable[Batch], path: Path | None) -> None:
    """Write a table that comes in batches: whole or not at all, or with no path to standard output.

    Text is UTF-8. A CSV has an apostrophe before any cell that a spreadsheet would run.
    """
    if path is None:
        _write_csv(_announced(batches), sys.stdout.buffer, ",")
        return
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]] or [""]
    separator = "\t" if ".tsv" in suffixes else ","
    write_text = (
        _write_json_lines if _is_json_lines(path) else partial(_write_csv, separator=separator)
    )
    with atomic_write(path) as stream:
        if suffixes[-1] == ".xlsx":
            _write_excel(_one_sheet(batches, path), stream)
        elif suffixes[-1] in _TYPED:
            _write_parquet(batches, stream, path)
        elif suffixes[-1] == ".gz":
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                write_text(batches, packed)
        else:
            write_text(batches, stream)


def _announced(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield each batch once a terminal has cleared the progress bar that making it drew."""
    for batch in batches:
        listener().end_progress()
        yield batch


def write_table(frame: Any, path: PathLike) -> None:
    """Write a table as the commands do: whole or not at all, and safe to open in a spreadsheet.

    Parameters
    ----------
    frame : data frame, Table, dict of columns or list of dicts
        The rows. A pandas frame's index comes first, unless it only counts the rows.
    path : str or path
        A ``.csv``, ``.tsv``, ``.jsonl`` or ``.ndjson`` (any with ``.gz``), a ``.parquet`` or an
        ``.xlsx``. ``"-"`` is CSV on standard output.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from manifit import write_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_table({"name": ["Ann", "=1+1"]}, path := pathlib.Path(folder, "names.csv"))
    ...     path.read_text().split()
    ['name', 'Ann', "'=1+1"]
    """
    check_table_output(target := file_of(path))
    # A Polars frame keeps its rarer types, such as decimals.
    table = Table(frame) if isinstance(frame, pl.DataFrame) else table_of(collected(frame))
    if table.matrix is not None:
        raise InputError("write_table takes named columns, and this is a matrix; use numpy.save")
    write_batches([with_results(table, {}, target, keep_vectors=True)], target)


def _write_csv(batches: Iterable[Batch], stream: Any, separator: str) -> None:
    names: list[str] = []
    for at, (frame, _, from_spreadsheet) in enumerate(batches):
        names = names or frame.columns
        present = frame.to_dict()
        if late := sorted(present.keys() - {*names}):
            raise InputError(
                f"the columns {listing(late)} first appear after the header has been written; "
                "write .parquet, or give them a value in the first row"
            )
        missing_cells = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
        frame = pl.DataFrame({name: present.get(name, missing_cells) for name in names})
        text = _for_csv(frame).write_csv(separator=separator, include_header=not at).encode()
        if from_spreadsheet and not at and not text.isascii():
            stream.write(codecs.BOM_UTF8)  # Without it, Excel takes the text to be in a code page.
        stream.write(text)
        stream.flush()


def _write_json_lines(batches: Iterable[Batch], stream: Any) -> None:
    for batch in batches:
        columns = {column.name: _for_json(column) for column in batch.frame}
        stream.write(pl.DataFrame(columns).write_ndjson().encode())
        stream.flush()


def _for_json(column: pl.Series) -> pl.Series:
    """Return the column with text for what JSON cannot hold. Lists and objects stay as they are."""
    if column.dtype.is_nested() and not _holds_bytes(column.dtype):
        return column
    if column.dtype.is_temporal() and (plain := plain_column(column)).dtype.is_temporal():
        return workable(plain).dt.to_string("iso" if plain.dtype == pl.Duration else "iso:strict")
    column = _for_cells(column)
    if column.dtype.is_float() and column.is_infinite().any():  # Polars would write null.
        return column.fill_nan(None).cast(pl.String)
    return column


def _holds_bytes(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_holds_bytes(field.dtype) for field in dtype.fields)
    return _holds_bytes(dtype.inner) if dtype.is_nested() else dtype == pl.Binary


def _write_parquet(batches: Iterable[Batch], stream: BinaryIO, path: Path) -> None:
    """A column's type is known only after its last batch, so the batches wait in files."""
    beside = path.resolve().parent if path.is_file() or not path.exists() else None
    with TemporaryDirectory(prefix=".", suffix=".parts", dir=beside) as folder:
        paths = (Path(folder, f"{at}.parquet") for at in count())

        def keep(frame: pl.DataFrame) -> pl.LazyFrame:
            frame.write_parquet(part := next(paths), compression="lz4")
            return pl.scan_parquet(part, glob=False)

        try:
            joined(batches, keep).sink_parquet(stream)
        except pl.exceptions.PolarsError as error:  # which is how Polars reports a full disk
            if not (found := re.search(r"os error (\d+)", str(error))):
                raise
            raise OSError(os.strerror(int(found[1]))) from error


def _one_sheet(batches: Iterable[Batch], path: Path) -> pl.DataFrame:
    held, rows = [], 0
    for batch in batches:
        _require_sheet(path, rows := rows + batch.frame.height, batch.frame.width)
        held.append(batch)
    return joined(held, pl.DataFrame.lazy).collect()


def _for_csv(frame: pl.DataFrame) -> pl.DataFrame:
    columns: dict[str, pl.Series] = {}
    names = _without_formulas(pl.Series(frame.columns))
    for name, column in zip(names, map(_for_cells, frame), strict=True):
        columns[unused_name(name, columns)] = (
            _without_formulas(column) if column.dtype == pl.String else column
        )
    return pl.DataFrame(columns)


def _for_cells(column: pl.Series) -> pl.Series:
    """Return the column with text for what a cell cannot hold."""
    exact = column.dtype == pl.Decimal
    column = workable(column.cast(pl.String) if exact else plain_column(column))
    if column.dtype.is_nested():
        cells = (
            v if v is None else json.dumps(v, ensure_ascii=False, default=str)
            for v in column.to_list()
        )
        return pl.Series(column.name, [*cells], pl.String)
    if column.dtype == pl.Duration or (column.dtype == pl.Datetime and column.dtype.time_zone):  # type: ignore[attr-defined]
        return column.dt.to_string("iso")
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def _without_formulas(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before each cell that a spreadsheet would run."""
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells) if risky.any() else cells


def _write_excel(frame: pl.DataFrame, stream: BinaryIO) -> None:
    import xlsxwriter  # Other formats need not wait for this import.

    styles = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
    settings = {"nan_inf_to_errors": True, "use_zip64": True, "in_memory": True}
    # In memory, since XlsxWriter leaves its own files behind if the disk fills.
    with xlsxwriter.Workbook(packed := io.BytesIO(), settings) as book:
        sheet = book.add_worksheet()
        # Text is never taken for a formula or a link.
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
        sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for at, column in enumerate(map(_for_sheet, frame)):
            style = styles.get(column.dtype.base_type())
            sheet.set_column(at, at, max(len(style or ""), min(len(column.name), 30), 10) + 2)
            cell_format = style and book.add_format({"num_format": style})
            sheet.write_column(1, at, column.to_list(), cell_format)
    stream.write(packed.getbuffer())


def _for_sheet(given: pl.Series) -> pl.Series:
    """Return the column as text if a sheet's numbers or dates cannot hold all of its values."""
    column = _for_cells(given)
    if given.dtype == pl.Decimal:
        digits = column.str.replace_all(r"\D", "").str.strip_chars("0").str.len_chars()
        return column if (digits > _SHEET_DIGITS).any() else column.cast(pl.Float64)
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= 10**_SHEET_DIGITS).any():
        return column.cast(pl.String)
    if (
        column.dtype in (pl.Date, pl.Datetime)
        and not column.cast(pl.Date).is_between(*_SHEET_DATES).all()
    ):
        return column.dt.to_string("iso")
    if column.dtype == pl.String and (column.str.len_chars() > _CELL_LENGTH).any():
        raise InputError(
            f'column "{given.name}" has a cell of over {_CELL_LENGTH:,} characters, which a sheet '
            "cannot hold; write .csv or .parquet"
        )
    return column
