"""Rows that are never all in memory: a memory-mapped file's, or a Dask collection's.

Each partition becomes ``HeldRows`` when a pass reaches it, with its own targets and weights, so the
solver's process needs no memory that grows with the rows.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from manifit._rows.cluster import DaskRunner
from manifit._rows.rows import Block, HeldRows, PerRow, Result, Rows, slice_per_row
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.caching import cached_property
from manifit._runtime.memory import require_memory
from manifit._runtime.threads import parallel_map, parallel_reduce


class _Deferred(partial[Any]):
    """A call that is made anew each time that its value is needed."""


def _value(handle: Any) -> Any:
    return handle() if isinstance(handle, _Deferred) else handle


class LocalRunner:
    """Runs work on this process's threads. It has the same methods as ``DaskRunner``."""

    def share(self, value: Any) -> Any:
        """Return the value, which serves as its own handle."""
        return value

    def defer(self, function: Any, *args: Any) -> Any:
        """Return a handle on ``function(*args)``. The arguments may be handles."""
        return _Deferred(lambda: function(*map(_value, args)))

    def keep(self, handles: Sequence[Any], size: float) -> Sequence[Any]:
        """Return the same handles, since the operating system already caches the file."""
        return handles

    def run(self, handles: Sequence[Any]) -> Sequence[Any]:
        """Compute and return the handles' values."""
        return parallel_map(_value, handles)

    def fold(self, handles: Sequence[Any], combine: Callable[[Any, Any], Any]) -> Any:
        """Return the handles' values, combined in order."""
        return parallel_reduce(_value, handles, combine)


Runner = LocalRunner | DaskRunner


@dataclass(frozen=True)
class Parts:
    """A matrix, or a value for each row, as a runner's handles on blocks of these ``lengths``."""

    runner: Runner
    handles: Sequence[Any]
    lengths: Sequence[int]
    shape: tuple[int, ...]
    columns: Sequence[str] = ()

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)


class Partition(NamedTuple):
    """Handles on the data of the rows from ``start`` up to ``stop``."""

    X: Any
    y_and_weight: Any
    start: int
    stop: int


class _Totals(NamedTuple):
    n_values: int
    total_weight: float
    specimen: Block


def _totals(X: Matrix, y_and_weight: tuple[Array, Array]) -> _Totals:
    rows = HeldRows(X, *y_and_weight)
    return _Totals(rows.n_values, rows.total_weight, Block(*(a.copy() for a in rows.specimen)))


def _add_totals(a: _Totals, b: _Totals) -> _Totals:
    heavier = max(a.specimen, b.specimen, key=lambda row: row.weight[0])
    return _Totals(a.n_values + b.n_values, a.total_weight + b.total_weight, heavier)


def _reduce_partition(
    function: Callable[..., Any],
    args: Sequence[Any],
    options: dict[str, Any],
    X: Matrix,
    y_and_weight: tuple[Array, Array],
    per_row: Sequence[Any],
) -> Any:
    """Run ``Rows.reduce`` on one partition.

    All the partitions share ``args``, in which the class ``PerRow`` marks each place that takes one
    of this partition's ``per_row`` arguments.
    """
    remaining = iter(per_row)
    args = [next(remaining) if arg is PerRow else arg for arg in args]
    return HeldRows(X, *y_and_weight).reduce(function, *args, **options)


class PartitionedRows(Rows):
    """A pass sends its arguments to the partitions, and combines their results on the way back."""

    in_memory = False

    def __init__(self, runner: Runner, partitions: Sequence[Partition]) -> None:
        self._runner, self._partitions = runner, partitions
        totals = [runner.defer(_totals, part.X, part.y_and_weight) for part in partitions]
        self.n_values, self.total_weight, self.specimen = runner.fold(totals, _add_totals)
        self.n_rows = partitions[-1].stop
        one_row = HeldRows(*self.specimen)
        self.n_columns, self.n_outputs = one_row.n_columns, one_row.n_outputs
        self.dtype, self.is_sparse = one_row.dtype, one_row.is_sparse

    def reduce(
        self,
        function: Callable[..., Result],
        *args: Any,
        combine: Callable[[Result, Result], Result] = operator.add,
        coarse: bool = False,
    ) -> Result:
        """Reduce each partition where it is stored, and combine the partitions' results."""
        runner, per_row = self._runner, [arg for arg in args if isinstance(arg, PerRow)]
        common = [PerRow if isinstance(arg, PerRow) else arg for arg in args]
        options = {"combine": combine, "coarse": coarse}
        job = runner.share(partial(_reduce_partition, function, common, options))
        handles = [
            runner.defer(job, X, y_and_weight, slice_per_row(per_row, start, stop))
            for X, y_and_weight, start, stop in self._partitions
        ]
        return runner.fold(handles, combine)

    @cached_property
    def whole(self) -> Matrix:
        """All of X in memory. Only wide data, and an L1 penalty on very many columns, need it."""
        index_bytes = 4 if self.is_sparse else 0
        # The parts and their concatenation are in memory together.
        size = 2 * self.n_values * (self.dtype.itemsize + index_bytes)
        require_memory(size, "this fit, which needs all the rows at once,")
        return self.stack(operator.attrgetter("X"))

    @cached_property
    def y(self) -> Array:
        """Every row's targets, brought into this process."""
        return self._gather(0)

    @cached_property
    def weight(self) -> Array:
        """Every row's weight, brought into this process."""
        return self._gather(1)

    def _gather(self, which: int) -> Array:
        pick = operator.itemgetter(which)
        handles = [self._runner.defer(pick, part.y_and_weight) for part in self._partitions]
        return np.concatenate(self._runner.run(handles))

    def __reduce__(self) -> Any:
        raise TypeError("a function of a block has captured all the rows")
