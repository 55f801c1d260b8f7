"""A large Parquet file, folder or Dask collection, as parts that are read again for each pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._core.validation import as_matrix
from manifit._rows.cluster import collected_together, is_dask
from manifit._rows.partitions import Runner
from manifit._rows.rows import stacked
from manifit._runtime.arrays import Array
from manifit._runtime.files import file_size, is_folder, read_bytes
from manifit._runtime.memory import memory_limit
from manifit._runtime.progress import listener
from manifit._runtime.warning import silenced
from manifit._table.frames import as_column, as_frame, frame_of, is_frame
from manifit._table.read import columnar
from manifit._table.read.options import Options
from manifit._table.read.parquet_parts import ParquetPart, parquet_parts
from manifit._table.read.readers import finished
from manifit._table.read.sources import as_table, is_path, with_column
from manifit._table.reading import ReadCall
from manifit._table.stacking import copied_rows, joined_frames
from manifit._table.table import Table, naming_places, place_by_number, with_features
from manifit._trees.batched.sources import paired_parts, runner_for
from manifit._workflow.compare.large.counting import counted_rows

ROLES = ("y", "groups", "time", "sample_weight", "exposure")
_BYTES_A_CELL = 100  # that a comparison in memory takes, with its encodings and its folds
_MOST_GATHERED_CELLS = 20_000_000  # of a folder or a Dask collection
_MOST_SAMPLED_CELLS, _MOST_SAMPLED_ROWS, _FEWEST_SAMPLED_ROWS = 5_000_000, 100_000, 5000
_SAMPLES_IN_A_TABLE = 4  # With fewer, a sample and its held-out rows would be much of the table.


class Rows(NamedTuple):
    """Some rows as they were stored, and their ``numbers`` in the whole table."""

    frame: pl.DataFrame
    matrix: Any
    numbers: Array

    def at(self, rows: Array) -> "Rows":
        """Return a copy of some of the rows."""
        matrix = None if self.matrix is None else self.matrix[rows]
        return Rows(copied_rows(self.frame, rows), matrix, self.numbers[rows])

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Return the rows of all the parts."""
        frames, matrices, numbers = zip(*parts, strict=True)
        matrix = None if matrices[0] is None else stacked(matrices)
        return cls(joined_frames(frames), matrix, np.concatenate(numbers))


class PartReader(NamedTuple):
    """Makes a table of a part. Values that came beside the rows become columns with ``names``."""

    options: Options
    path: Path | None
    names: Sequence[str] = ()

    def rows(self, first: int, X: Any, *values: Any) -> Rows:
        """Read a part, whose first row has this number."""
        X = X.read() if isinstance(X, ParquetPart) else X
        frame, matrix = (as_frame(X), None) if is_frame(X) else (pl.DataFrame(), as_matrix(X))
        pairs = zip(self.names, values, strict=False)
        added = [as_column(own, name) for name, own in pairs if name not in frame.columns]
        return Rows(frame_of([*frame, *added]), matrix, first + np.arange(X.shape[0]))

    def table(self, rows: Rows) -> Table:
        """Return the rows as the table that reading all of them would give."""
        if self.path is None:
            table = as_table(Table(rows.frame, rows.matrix), self.options)
        else:
            table = finished(
                columnar.table_of(rows.frame, self.path.name, self.options), self.options
            )
            table = with_features(table, self.options.features)
            table = replace(table, _origin=ReadCall(self.path, self.options.arguments()))
        return replace(table, _place=lambda row: place_by_number(int(rows.numbers[row])))


def on_part(job: tuple[Any, ...], *part: Any) -> Any:
    """Return ``function(rows, table, *args)`` of one part, given those and its reader."""
    reader, function, args = job
    with silenced():  # The sample gives the same warnings.
        table = reader.table(rows := reader.rows(*part))
        with naming_places(table):
            return function(rows, table, *args)


@dataclass(frozen=True)
class LargeTable:
    """The ``parts`` that have rows. ``roles`` names the column that stands for each given value."""

    runner: Runner
    reader: PartReader
    parts: list[tuple[Any, ...]]
    lengths: list[int]
    sample_rows: int
    roles: dict[str, str]

    @property
    def rows(self) -> int:
        """The number of rows."""
        return sum(self.lengths)

    def each(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Return a handle on ``function(rows, table, *args)`` for each part."""
        job = self.runner.share((self.reader, function, args))
        return [self.runner.defer(on_part, job, *part) for part in self.parts]


class SmallTable(NamedTuple):
    """Rows that are to be read whole, and the values for them. None is a Dask collection."""

    X: Any
    by_row: dict[str, Any]

    @classmethod
    def of(cls, X: Any, by_row: Mapping[str, Any]) -> "SmallTable":
        """Compute whatever is Dask's."""
        X, *values = collected_together(X, *by_row.values())
        return cls(X, dict(zip(by_row, values, strict=True)))


@contextmanager
def opened(
    X: Any, options: Options, by_row: Mapping[str, Any]
) -> Iterator[LargeTable | SmallTable]:
    """Yield the table, in parts if it is too large to hold. ``by_row`` has the ``ROLES``."""
    if _may_be_large(X, options):
        with runner_for(is_dask(X), on_cluster=True) as runner:
            if is_dask(X):
                columns = X.shape[1]
                most = _most_rows(columns, is_in_parts=True)
                lengths, X, values = counted_rows(runner, X, [*by_row.values()], most)
                by_row = dict(zip(by_row, values, strict=True))
            else:
                parts = parquet_parts(X)
                columns = parts[0]._replace(rows=1).read().width
                most, lengths = _most_rows(columns, is_folder(X)), [part.rows for part in parts]
            if sum(lengths) > most:
                yield _in_parts(runner, X, options, by_row, lengths, _sample_rows(columns))
                return
    yield SmallTable.of(X, by_row)


def _in_parts(
    runner: Runner,
    X: Any,
    options: Options,
    by_row: Mapping[str, Any],
    lengths: Sequence[int],
    sample_rows: int,
) -> LargeTable:
    given = {role: own for role, own in by_row.items() if not (own is None or np.isscalar(own))}
    paired, lengths = paired_parts(runner, X, given, lengths)
    starts = accumulate(lengths, initial=0)
    numbered = [(a, *own) for a, own, n in zip(starts, paired, lengths, strict=False) if n]
    reader = PartReader(options, Path(X) if is_path(X) else None)
    names = []
    if given:
        names = runner.run([runner.defer(_names_of, reader, [*given], *numbered[0])])[0]
    source = reader.path.name if reader.path else "the table"
    listener().say(f"{source}: {sum(lengths):,} rows, which are read in parts")
    reader, roles = reader._replace(names=names), dict(zip(given, names, strict=True))
    return LargeTable(runner, reader, numbered, [*filter(None, lengths)], sample_rows, roles)


def _may_be_large(X: Any, options: Options) -> bool:
    if options.labels is not None:
        return False
    if not is_path(X):
        return is_dask(X) and getattr(X, "ndim", 0) == 2
    if is_folder(X):
        return True
    if not file_size(Path(X)) or read_bytes(X, 5) != b"PAR1\x15":
        return False
    try:
        return bool(
            pl.scan_parquet(X, glob=False).select(pl.len()).collect().item() > _FEWEST_SAMPLED_ROWS
        )
    except pl.exceptions.PolarsError:  # The usual reader says what is wrong with it.
        return False


def _sample_rows(columns: int) -> int:
    return max(min(_MOST_SAMPLED_CELLS // columns, _MOST_SAMPLED_ROWS), _FEWEST_SAMPLED_ROWS)


def _most_rows(columns: int, is_in_parts: bool) -> float:
    """Return how many rows a table may have and still be read whole."""
    cells = min(memory_limit() / _BYTES_A_CELL, _MOST_GATHERED_CELLS if is_in_parts else np.inf)
    columns = max(columns, 1)
    return max(cells / columns, _SAMPLES_IN_A_TABLE * _sample_rows(columns))


def _names_of(reader: PartReader, roles: list[str], first: int, X: Any, *values: Any) -> list[str]:
    """Return a column's name for each of the values. Any that a column holds already keeps its."""
    table, names = Table(*reader.rows(first, X)[:2]), []
    for role, own in zip(roles, values, strict=True):
        table, name = with_column(table, own, role)
        names.append(str(name))
    return names
