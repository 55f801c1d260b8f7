"""A large file as a run of small Tables, so that reading it takes constant memory.

Text is cut between records, and each piece goes to the reader that would have taken the whole.
What the first piece settles, such as the separator and the decimal mark, holds for the rest.
"""

import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from manifit._core.files import STANDARD_INPUT, read_bytes
from manifit._core.validation import counting_from
from manifit._io.columnar import read_json_lines, table_of
from manifit._io.delimited import Dialect, as_utf8, read_delimited
from manifit._io.libsvm import read_libsvm
from manifit._io.matrices import from_array
from manifit._io.options import Options
from manifit._io.readers import (
    GZIP,
    explaining,
    parsed,
    prepared,
    read_whole,
    reader_for,
    source_name,
)
from manifit._io.table import Table, origin_of, with_features

BATCH_BYTES = 1 << 24


def read_batches(path: Path, **reading: Any) -> Iterator[Table]:
    """As ``read_table``. A workbook, an archive, UTF-16 text and a file with labels come whole."""
    small = path.is_file() and path.stat().st_size < BATCH_BYTES // 64  # even if it is packed
    if small or "labels" in reading or "sheet" in reading or "use" in reading:
        yield read_whole(path, **reading)
        return
    normalize = reading.pop("normalize", False)
    options, start = Options.of(**reading), b""
    if path.is_file() or not (str(path) == STANDARD_INPUT or path.is_fifo()):
        start = read_bytes(path, 8)
    if start.startswith((b"PAR1\x15", b"ARROW1\0")):
        tables = _columnar(path, start, options)
    elif start.startswith(b"\x93NUMPY"):
        tables = _arrays(path)
    elif start.startswith((b"\x89HDF", b"PK\x03\x04")):
        tables = iter([read_whole(path, **reading)])
    else:
        tables = _texts(path, options)
    for table in tables:
        yield with_features(prepared(table, options, normalize), None)


def _numbered(table: Table, first: int) -> Table:
    return replace(table, _place=lambda row: f"row {first + row} (counting from 0)")


def _columnar(path: Path, start: bytes, options: Options) -> Iterator[Table]:
    with explaining(path.name):
        scan = (pl.scan_parquet if start.startswith(b"PAR1") else pl.scan_ipc)(path, glob=False)
        rows, sample = scan.select(pl.len()).collect().item(), scan.head(256).collect()
        size = max(int(BATCH_BYTES * sample.height / max(sample.estimated_size(), 1)), 1)
    if not rows:
        yield read_whole(path)  # which says what is wrong
    for first in range(0, rows, size):
        with explaining(path.name):
            table = table_of(scan.slice(first, size).collect(), path.name, options)
        yield _numbered(table, first)


def _arrays(path: Path) -> Iterator[Table]:
    if path.stat().st_size < BATCH_BYTES:
        yield read_whole(path)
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
    with ExitStack() as stack, explaining(source):
        stream: Any = sys.stdin.buffer
        if str(path) != STANDARD_INPUT:
            stream = stack.enter_context(path.open("rb"))
        head = stream.read(BATCH_BYTES)
        if head.startswith(GZIP):
            stream = stack.enter_context(gzip.open(io.BufferedReader(_Rejoined(head, stream))))
            head = stream.read(BATCH_BYTES)
        head += stream.readline()
        divisible = len(head) >= BATCH_BYTES and b"\0" not in head
        reader = reader_for(head, path)[0] if divisible else None
        if reader not in (read_delimited, read_json_lines, read_libsvm):
            yield parsed(head + stream.read(), path, options)
            return
        pieces = chain([head], iter(lambda: stream.read(BATCH_BYTES) + stream.readline(), b""))
        yield from _alike(_pieces(map(as_utf8, pieces), reader, source, options))


def _pieces(pieces: Iterator[bytes], reader: Any, source: str, options: Options) -> Iterator[Table]:
    dialect, rest = None, b""
    for piece in chain(pieces, [b""]):
        data, rest = rest + piece, b""
        if reader is read_delimited:
            dialect = dialect or Dialect.of(data, options)
            data, rest = dialect.whole_records(data, options) if piece else (data, b"")
        if data.strip():
            table = (dialect.read if dialect else reader)(data, source, options)
            yield table
            learnt = {k: v for k, v in origin_of(table).items() if k in ("dates", "decimal")}
            options, dialect = replace(options, **learnt), dialect and dialect.continued()
        options = replace(options, lines_before=options.lines_before + data.count(b"\n"))


def _alike(tables: Iterator[Table]) -> Iterator[Table]:
    """With the first one's columns in each, and its way of counting a LIBSVM file's."""
    first = next(tables)
    names, start = first.frame.columns, origin_of(first).get("first_index")
    yield first
    del first
    for table in tables:
        absent = [pl.lit(None, pl.String).alias(n) for n in names if n not in table.frame.schema]
        origin = origin_of(table) | {"first_index_of_file": start}
        yield replace(table, frame=table.frame.with_columns(absent), _origin=origin)


class _Rejoined(io.RawIOBase):
    """A pipe, with the bytes that were already taken from it put back."""

    def __init__(self, head: bytes, rest: io.BufferedIOBase) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)
