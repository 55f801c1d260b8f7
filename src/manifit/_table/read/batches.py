"""A large file as a run of small Tables, so that reading it takes constant memory.

Text is cut between records, and each piece goes to the reader that would have taken the whole.
What the first piece settles, such as the separator and the decimal mark, holds for the rest.
"""

import codecs
import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from manifit._core.validation import counting_from
from manifit._runtime.files import STANDARD_INPUT, file_size, is_folder, open_file, read_bytes
from manifit._table.forking import using_polars
from manifit._table.read.columnar import read_json_lines, table_of, table_of_scan
from manifit._table.read.decoding import as_utf8
from manifit._table.read.delimited import Dialect, read_delimited
from manifit._table.read.libsvm import read_libsvm
from manifit._table.read.matrices import from_array
from manifit._table.read.not_data import Totals
from manifit._table.read.options import Options
from manifit._table.read.parquet_parts import parquet_parts
from manifit._table.read.readers import (
    GZIP,
    HDF5,
    binary_reader,
    explaining,
    finished,
    parsed,
    read_whole,
    source_name,
    text_reader,
    with_encoding,
)
from manifit._table.reading import Reading
from manifit._table.table import (
    Table,
    as_written,
    place_by_number,
    reading_of,
    with_features,
)

BATCH_BYTES = 1 << 24


def read_batches(path: Path, options: Options) -> Iterator[Table]:
    """Yield a file's rows in parts. A workbook, an archive, UTF-16 or a file with labels is one."""
    using_polars()
    size = file_size(path)
    small = size is not None and size < BATCH_BYTES // 64  # even if it is packed
    if small or options.labels or options.sheet is not None or options.use:
        yield read_whole(path, options)
        return
    start = b""
    if size:
        start = read_bytes(path, 8)
    if is_folder(path):
        tables = _folder(path, options)
    elif start.startswith((b"PAR1\x15", b"ARROW1\0")):
        tables = _columnar(path, start, options)
    elif start.startswith(b"\x93NUMPY"):
        tables = _arrays(path)
    elif start.startswith((HDF5, b"PK\x03\x04")):
        yield read_whole(path, options)
        return
    else:
        tables = _texts(path, options)
    for table in tables:
        yield with_features(finished(table, options), None)


def _numbered(table: Table, first: int) -> Table:
    return replace(table, _place=lambda row: place_by_number(first + row))


def _folder(path: Path, options: Options) -> Iterator[Table]:
    first = 0
    for part in parquet_parts(path):
        yield _numbered(table_of(part.read(), path.name, options), first)
        first += part.rows


def _columnar(path: Path, start: bytes, options: Options) -> Iterator[Table]:
    with explaining(path.name):
        scan = (pl.scan_parquet if start.startswith(b"PAR1") else pl.scan_ipc)(path, glob=False)
        rows = scan.select(pl.len()).collect().item()
        sample = as_written(table_of_scan(scan.head(256), path.name, options))
        size = max(int(BATCH_BYTES * sample.height / max(sample.estimated_size(), 1)), 1)
    if not rows:
        yield read_whole(path, options)  # which says what is wrong
    for first in range(0, rows, size):
        with explaining(path.name):
            table = table_of_scan(scan.slice(first, size), path.name, options)
        yield _numbered(table, first)


def _arrays(path: Path) -> Iterator[Table]:
    if path.stat().st_size < BATCH_BYTES:
        yield read_whole(path, Options())
        return
    # Mapped anew for each batch, so that the pages of the last are let go.
    mapped = partial(np.load, path, mmap_mode="r")
    with explaining(path.name):
        rows, size = len(mapped()), max(BATCH_BYTES // mapped()[:1].nbytes, 1)
    for first in range(0, rows, size):
        with explaining(path.name), counting_from(first):
            table = from_array(np.array(mapped()[first : first + size]), path.name)
        yield _numbered(table, first)


def _texts(path: Path, options: Options) -> Iterator[Table]:
    source = source_name(path)
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer
        if str(path) != STANDARD_INPUT:
            stream = stack.enter_context(open_file(path))
        stack.enter_context(explaining(source))
        head = stream.read(BATCH_BYTES)
        if head.startswith(GZIP):
            stream = stack.enter_context(gzip.open(io.BufferedReader(_Rejoined(head, stream))))
            head = stream.read(BATCH_BYTES)
        head += stream.readline()
        reader = None
        if len(head) >= BATCH_BYTES and b"\0" not in head:
            reader = binary_reader(head) or text_reader(
                as_utf8(head, options.encoding, options.earlier)[0], path
            )
        if reader not in (read_delimited, read_json_lines, read_libsvm):
            yield parsed(head + stream.read(), path, options)
            return
        yield from _with_first_columns(_pieces(_cut(head, stream), reader, source, options))


def _cut(piece: bytes, stream: Any) -> Iterator[tuple[bytes, bool]]:
    """Yield whole lines, and whether more follow. A short end joins the lines before it."""
    least = BATCH_BYTES // 16
    while len(ahead := stream.read(least)) == least:
        yield piece, True
        piece = ahead + stream.read(BATCH_BYTES - least) + stream.readline()
    yield piece + ahead, False


def _pieces(
    pieces: Iterator[tuple[bytes, bool]], reader: Any, source: str, options: Options
) -> Iterator[Table]:
    dialect, rest, encoding, totals = None, b"", options.encoding, Totals()
    for piece, goes_on in pieces:
        text, encoding = as_utf8(piece, options.encoding or encoding, options.earlier)
        data, rest, totals.goes_on = rest + text, b"", goes_on
        if reader is read_delimited:
            dialect = dialect or Dialect.of(data, options)
            data, rest = dialect.whole_records(data, options) if goes_on else (data, b"")
        if data.strip():
            read = partial(dialect.read, totals=totals) if dialect else reader
            table = read(data, source, options)
            yield with_encoding(table, encoding, piece.startswith(codecs.BOM_UTF8), options)
            options, dialect = _settled(options, reading_of(table)), dialect and dialect.continued()
        options = replace(options, lines_before=options.lines_before + data.count(b"\n"))


def _settled(options: Options, found: Reading) -> Options:
    """Return the options for the next piece, which must follow what this one showed."""
    last_years = options.earlier.last_years | found.last_years
    earlier = replace(options.earlier, last_years=last_years, first_index=found.first_index)
    dates, decimal = found.dates or options.dates, found.decimal or options.decimal
    return replace(options, dates=dates, decimal=decimal, earlier=earlier)


def _with_first_columns(tables: Iterator[Table]) -> Iterator[Table]:
    """Give each table any of the first one's columns that it lacks, as JSON Lines may."""
    first = next(tables)
    names = first.frame.columns
    yield first
    del first
    for table in tables:
        present = {*table.frame.columns}
        absent = [pl.lit(None, pl.String).alias(name) for name in names if name not in present]
        yield replace(table, frame=table.frame.with_columns(absent))


class _Rejoined(io.RawIOBase):
    """A pipe, with the bytes that were already taken from it put back."""

    def __init__(self, head: bytes, rest: io.BufferedIOBase) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)
