"""Cut a memory-mapped array, Parquet files or a Dask collection into ``Batches``."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from manifit._core.sources import (
    cut_to_lengths,
    file_spans,
    paired_blocks,
    partition_lengths,
    require_two_dimensions,
    row_count,
)
from manifit._core.validation import require_rows, require_target
from manifit._rows.actors import ClusterRunner
from manifit._rows.cluster import DaskRunner, collected_together, current_client, is_dask
from manifit._rows.partitions import LocalRunner, Runner
from manifit._runtime.errors import InputError, unknown_name
from manifit._table.frames import as_frame, is_frame
from manifit._table.read.parquet_parts import ParquetPart, parquet_parts
from manifit._table.read.sources import is_path
from manifit._trees.batched.batches import Batch, Batches


def is_batched(X: Any) -> bool:
    """Return whether the trees read ``X`` a batch at a time."""
    return isinstance(X, Batches) or is_path(X) or is_dask(X) or bool(file_spans(X))


@contextmanager
def opened(model: Any, X: Any, given: dict[str, Any]) -> Iterator[tuple[Runner, Batches]]:
    """Yield what runs the passes, and the batches with their lengths.

    ``given`` has y, and any other values for each row, under the names of a ``Batch``'s fields.
    """
    if not isinstance(X, Batches):
        require_target(given["y"], model)
    elif extra := [name for name, values in given.items() if values is not None]:
        raise InputError(f"each batch brings its own {extra[0]}, so pass None for it")
    is_lazy = is_dask(X) or (isinstance(X, Batches) and any(map(is_dask, _items(X.parts))))
    with runner_for(is_lazy, isinstance(X, Batches) and X.on_cluster) as runner:
        yield runner, _batches(runner, X, given)


@contextmanager
def runner_for(is_lazy: bool, on_cluster: bool) -> Iterator[Runner]:
    """Yield what runs passes over parts that are Dask's, or that any open cluster is to read."""
    if (is_lazy or on_cluster) and (client := current_client()):
        with closing(ClusterRunner(client)) as runner:
            yield runner
    else:
        yield DaskRunner() if is_lazy else LocalRunner()


def _items(parts: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
    return (item for part in parts for item in part)


def _batches(runner: Runner, X: Any, given: dict[str, Any]) -> Batches:
    if isinstance(X, Batches):
        parts = _kept(runner, X.parts)
        lengths = X.lengths or runner.run([runner.defer(_rows_read, X.read, *own) for own in parts])
        return X._replace(parts=parts, lengths=lengths)
    return Batches(partial(_batch, [*given]), *paired_parts(runner, X, given))


def paired_parts(
    runner: Runner, X: Any, given: dict[str, Any], lengths: Sequence[int] | None = None
) -> tuple[list[tuple[Any, ...]], Sequence[int]]:
    """Return each part of X with its share of the ``given`` values, and the parts' lengths.

    Dask's parts are kept and counted, unless their ``lengths`` are given. Each pass then computes
    them anew.
    """
    lazy: dict[str, Sequence[Any]] = {}
    if is_dask(X):
        blocks, lazy = _dask_blocks(runner, X, given, keeps=lengths is None)
        lengths = partition_lengths(X, blocks, runner) if lengths is None else lengths
    else:
        given = dict(zip(given, collected_together(*given.values()), strict=True))
        blocks = parquet_parts(X) if is_path(X) else [X[a:b] for a, b in file_spans(X)]
        lengths = [own.rows if is_path(X) else len(own) for own in blocks]
    require_rows(sum(lengths))
    others = [
        lazy.get(name) or cut_to_lengths(values, name, lengths) for name, values in given.items()
    ]
    return [*zip(blocks, *others, strict=True)], lengths


def _kept(runner: Runner, parts: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Return the parts, with all that is Dask's in them taken from one computation."""
    kept = iter(runner.keep([*filter(is_dask, _items(parts))], np.nan))
    return [tuple(next(kept) if is_dask(item) else item for item in part) for part in parts]


def _dask_blocks(
    runner: Runner, X: Any, given: dict[str, Any], keeps: bool
) -> tuple[Sequence[Any], dict[str, Sequence[Any]]]:
    """Return the blocks of X, and those of the other Dask collections."""
    require_two_dimensions(X)
    lazy = paired_blocks(X, given)
    parts = [*zip(*lazy.values(), strict=True)]
    columns = zip(*(_kept(runner, parts) if keeps else parts), strict=True)
    kept: dict[str, Sequence[Any]] = dict(zip(lazy, columns, strict=True))
    return kept.pop("X"), kept


def _rows_read(read: Any, *part: Any) -> int:
    return row_count(read(*part).X)


def _batch(fields: list[str], X: Any, *values: Any) -> Batch:
    """Return a batch, in which each value that is a name has been taken out of X."""
    X = X.read() if isinstance(X, ParquetPart) else X
    given = dict(zip(fields, values, strict=True))
    if named := {field: name for field, name in given.items() if isinstance(name, str)}:
        if not is_frame(X):
            raise InputError(f"{next(iter(named))} names a column, but X is a matrix; pass values")
        columns = as_frame(X).to_dict()
        for field, name in named.items():
            if name not in columns:
                raise unknown_name("column", name, columns)
            given[field] = columns[name].to_numpy()
        X = as_frame({name: own for name, own in columns.items() if name not in named.values()})
    return Batch(X, **given)
