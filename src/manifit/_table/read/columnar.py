"""Formats whose columns carry their own types: Parquet, Arrow and JSON Lines."""

import io
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from manifit._runtime.errors import InputError, listing
from manifit._runtime.memory import require_memory
from manifit._table.frames import frame_of, in_arrow_order, plain_column, workable
from manifit._table.names import unused_name
from manifit._table.read.cells import typed_table
from manifit._table.read.missing import blank_rows_note, without_own_missing
from manifit._table.read.options import MAX_NESTING, Options, require_width
from manifit._table.table import Table, with_notes
from manifit._table.text import ONLY_BLANKS, tidy_text

# Without this Polars panics at a time zone such as +05:30, which ``plain_column`` deals with.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')
_NOT_FINITE = re.compile(rb"(" + _STRING.pattern + rb")|NaN")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def read_parquet(data: bytes, source: str, options: Options) -> Table:
    """Read Parquet. A small file can hold very many rows, so their count is checked first."""
    scan = pl.scan_parquet(data)
    rows, columns = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
    require_memory(8 * rows * columns, f"its {rows:,} rows")
    if names := _categories(scan):
        from pyarrow import BufferReader, parquet  # It is slow to import.

        scan = in_arrow_order(scan, parquet.ParquetFile(BufferReader(data)).read(names))
    return table_of_scan(scan, source, options)


def read_arrow(data: bytes, source: str, options: Options) -> Table:
    """Read Arrow's file form, which is also Feather, or its stream form."""
    is_file = data.startswith(b"ARROW1")
    scan = pl.scan_ipc(io.BytesIO(data)) if is_file else pl.read_ipc_stream(io.BytesIO(data)).lazy()
    if names := _categories(scan):
        from pyarrow import ipc

        table = (ipc.open_file if is_file else ipc.open_stream)(data).read_all()
        scan = in_arrow_order(scan, table.select(names))
    return table_of_scan(scan, source, options)


def _categories(scan: pl.LazyFrame) -> list[str]:
    return [name for name, kind in scan.collect_schema().items() if kind == pl.Categorical]


def table_of_scan(scan: pl.LazyFrame, source: str, options: Options) -> Table:
    """Read the columns that Polars can hold, and name the others in a note."""
    schema = scan.collect_schema()
    too_long = [name for name, kind in schema.items() if (getattr(kind, "precision", 0) or 0) > 38]
    if not too_long:
        return table_of(scan.collect(), source, options)
    kept = [at for at, name in enumerate(schema) if name not in too_long]
    table = table_of(scan.select(pl.nth(kept)).collect(), source, options)
    return with_notes(table, f"left out, as decimals of over 38 digits: {listing(too_long)}")


def read_json_lines(data: bytes, source: str, options: Options) -> Table:
    """Read an object from each line. JSON has no dates, so its text is typed as a CSV's is."""
    brackets = np.frombuffer(_STRING.sub(b"", data).translate(None, _NOT_BRACKETS), np.uint8)
    if (
        depth := np.where(np.isin(brackets, [*b"[{"]), 1, -1).cumsum().max(initial=0)
    ) > MAX_NESTING:
        raise InputError(f"its values nest {depth:,} deep, and the limit is {MAX_NESTING}")
    if b"NaN" in data:  # which Python writes for a missing value
        data = _NOT_FINITE.sub(lambda found: found[1] or b"null", data)

    def lines() -> Iterator[tuple[int, bytes]]:
        numbered = enumerate(io.BytesIO(data), options.lines_before + 1)
        return ((number, line) for number, line in numbered if line.strip())

    try:
        frame = pl.read_ndjson(data, infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        for number, line in lines():
            if not _is_object(line):
                raise InputError(f"line {number:,} is not one valid JSON object") from error
        raise
    written = _unnested(frame)
    blank = [options.lines_before + at for at in _blank_lines(data, written.height)]
    notes = tuple(blank_rows_note(blank, "line", filler="{}"))
    table = Table(frame_of([*map(plain_column, written)]), None, source, notes, lambda: written)
    return typed_table(replace(table, _place=lambda row: f"line {[*lines()][row][0]:,}"), options)


def _blank_lines(data: bytes, rows: int) -> list[int]:
    body = data.rstrip()
    if body.count(b"\n") < rows:
        return []
    return [number for number, line in enumerate(io.BytesIO(body), 1) if not line.strip()]


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line, parse_constant=int), dict)  # which refuses Infinity
    except ValueError:
        return False


def table_of(frame: pl.DataFrame, source: str, options: Options) -> Table:
    """Return the table for a frame whose columns keep their types. Its text stays text."""
    written, columns = _unnested(frame), {}
    for column in written:
        cells = without_own_missing(workable(plain_column(column)), options.missing)
        columns[column.name] = tidy_text(cells, ONLY_BLANKS) if cells.dtype == pl.String else cells
    return Table(pl.DataFrame(columns), None, source, _written=lambda: written)


def _unnested(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the frame with a column such as ``address.town`` for each field of a nested object."""
    columns: dict[str, pl.Series] = {}

    def take(column: pl.Series, name: str, depth: int) -> None:
        if depth > MAX_NESTING:
            raise InputError(f"its columns nest deeper than the limit of {MAX_NESTING}")
        if column.dtype == pl.Struct:
            for field in column.struct.unnest():
                take(field, f"{name}.{field.name}", depth + 1)
        else:
            columns[unused_name(name, columns)] = column
            require_width(len(columns))

    for column in frame:
        take(column, "unnamed" if column.name == "__index_level_0__" else column.name, 1)
    return pl.DataFrame(columns)
