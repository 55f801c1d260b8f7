"""Turn the caller's X, y and weights into checked ``Rows``, wherever they are stored."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from manifit._core.labels import check_classes, check_labels, class_weights, present_classes
from manifit._core.validation import (
    as_matrix,
    check_flags,
    check_matrix,
    check_one_target,
    check_targets,
    check_weights,
    counting_from,
    in_memory,
    offset_vector,
    require_finite,
    require_length,
    require_rows,
    require_target,
    require_weight,
    weight_vector,
)
from manifit._rows.cluster import (
    DaskRunner,
    collected_together,
    delayed_blocks,
    is_dask,
    is_dask_array,
    require_one_order,
)
from manifit._rows.partitions import LocalRunner, Partition, PartitionedRows, Parts, Runner
from manifit._rows.rows import HeldRows, Rows
from manifit._runtime.arrays import Array, Matrix, MatrixLike
from manifit._runtime.errors import InputError, counted, owner_name
from manifit._runtime.threads import spans

# A smaller file is quicker to treat as an array, even if that converts it.
_LARGE_FILE = 1 << 27  # bytes
# A file is cut into partitions of about this many values, within these bounds on their rows.
_PARTITION_VALUES, _MIN_ROWS, _MAX_ROWS = 1 << 23, 512, 1 << 18


def file_spans(X: MatrixLike) -> list[tuple[int, int]]:
    """Return the row spans in which to read a large memory-mapped matrix. Other input has none."""
    if not (isinstance(X, np.memmap) and X.filename and X.ndim == 2 and X.nbytes > _LARGE_FILE):
        return []
    return spans(len(X), min(max(_PARTITION_VALUES // X.shape[1], _MIN_ROWS), _MAX_ROWS))


def _is_partitioned(X: MatrixLike) -> bool:
    return isinstance(X, Parts) or is_dask(X) or bool(file_spans(X))


def _stored_alike(X: MatrixLike, *others: Any) -> list[Any]:
    """Return X and the values for its rows, which are computed unless X is on Dask too."""
    return [X, *others] if is_dask(X) else collected_together(X, *others)


def plain_rows(X: MatrixLike, estimator: Any, min_rows: int = 1) -> Rows:
    """Check ``X``, and return it as rows with no targets."""
    if not _is_partitioned(X):
        return HeldRows(check_matrix(X, estimator, min_rows=min_rows))
    source = _Source(X, estimator, y=None, sample_weight=None)
    require_rows(source.n_rows, min_rows)
    return source.rows(lambda y, weight, count: (None, None))


def regression_rows(
    X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, estimator: Any
) -> tuple[Rows, bool]:
    """Check the data of a regression, and return its rows and whether ``y`` was a plain vector.

    The rows' targets always have two dimensions, with a column for each output.
    """
    X, y, sample_weight = _stored_alike(X, y, sample_weight)
    if not _is_partitioned(X):
        X = check_matrix(X, estimator)
        y = check_targets(y, X.shape[0], estimator)
        return HeldRows(X, y.reshape(len(y), -1), check_weights(sample_weight, len(y))), y.ndim == 1
    require_target(y, estimator)
    targets: Any = y if isinstance(y, Parts) or is_dask(y) else np.asarray(in_memory(y, "y"))
    rows = _Source(X, estimator, y=targets, sample_weight=sample_weight).rows(_regression_targets)
    return rows, targets.ndim == 1


def offset_rows(
    X: MatrixLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
    estimator: Any,
    check: Callable[[Array], None],
) -> Rows:
    """Return rows whose targets have two columns: y, which must pass ``check``, and its offset."""
    prepare = partial(_offset_targets, check, owner_name(estimator))
    X, y, sample_weight, offset = _stored_alike(X, y, sample_weight, offset)
    if not _is_partitioned(X):
        X = check_matrix(X, estimator)
        targets, weight = prepare(y, sample_weight, X.shape[0], offset)
        require_weight(weight.max())
        return HeldRows(X, targets, weight)
    require_target(y, estimator)
    return _Source(X, estimator, y=y, sample_weight=sample_weight, offset=offset).rows(prepare)


def _offset_targets(
    check: Callable[[Array], None], owner: str, y: Any, weight: Any, count: int, offset: Any
) -> tuple[Array, Array]:
    check(target := check_one_target(y, count, owner))
    return np.column_stack([target, offset_vector(offset, count)]), weight_vector(weight, count)


def classified_rows(
    X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, estimator: Any
) -> tuple[Rows, Array]:
    """Check the data of a classification, and return its rows and the classes.

    A row's target is its position among the classes, and its weight includes its class's weight.
    """
    X, y, sample_weight = _stored_alike(X, y, sample_weight)
    if not _is_partitioned(X):
        X = check_matrix(X, estimator)
        classes, codes, weight = check_classes(y, sample_weight, X.shape[0], estimator)
        return HeldRows(X, codes, weight), classes
    require_target(y, estimator)
    source = _Source(X, estimator, y=y, sample_weight=sample_weight)
    by_partition = source.runner.run(source.each(_class_totals))
    sums = Counter[Any]()
    for labels, totals in by_partition:
        sums.update(dict(zip(labels.tolist(), totals, strict=True)))
    all_labels = np.concatenate([labels for labels, _ in by_partition])
    classes = check_labels(all_labels, len(all_labels), estimator)[0]
    totals = np.array([sums[label] for label in classes.tolist()])
    require_weight(totals.sum())
    factors = class_weights(getattr(estimator, "class_weight", None), classes, totals)
    present, codes, _ = present_classes(classes, np.arange(len(classes)), totals * factors)
    return source.rows(partial(_class_targets, classes, codes, factors)), present


def _regression_targets(y: Any, weight: Any, count: int) -> tuple[Array, Array]:
    return check_targets(y, count, "the fit").reshape(count, -1), weight_vector(weight, count)


def _class_totals(y: Any, weight: Any, count: int) -> tuple[Array, Array]:
    """Return the classes in one partition, and the total weight of each."""
    classes, codes = check_labels(y, count, "the fit")
    return classes, np.bincount(codes, weight_vector(weight, count))


def _class_targets(
    classes: Array, codes: Array, factors: Array, y: Any, weight: Any, count: int
) -> tuple[Array, Array]:
    """Return one partition's class codes, and its weights times those of the classes."""
    at = np.searchsorted(classes, np.ravel(y))
    return codes[at], weight_vector(weight, count) * factors[at]


def _call_from_row(start: int, function: Callable[..., Any], *args: Any) -> Any:
    """Return ``function(*args)``, whose errors count their rows from ``start``."""
    with counting_from(start):
        return function(*args)


def row_count(block: Any) -> int:
    """Return the number of rows in a frame or a matrix."""
    return int(block.shape[0])


def partition_lengths(collection: Any, handles: Sequence[Any], runner: Runner) -> list[int]:
    """Return the number of rows in each partition of a Dask collection.

    They have to be computed for a frame, and for an array that was made from one.
    """
    if isinstance(collection, Parts):
        return [*collection.lengths]
    if _has_known_lengths(collection):
        return [*collection.chunks[0]]
    return [*runner.run([runner.defer(row_count, handle) for handle in handles])]


def require_two_dimensions(X: Any) -> None:
    """Refuse a partitioned X that is not a table or a matrix."""
    if X.ndim != 2:
        raise InputError(f"X must have two dimensions, rows and columns, not {X.ndim}")


def paired_blocks(X: Any, others: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
    """Return handles on the blocks of a Dask X, and of the ``others`` that are on Dask, by name.

    An array is cut as X is, where the lengths of both are known. Each name has as many blocks as X.
    """
    by_row = {name: own for name, own in others.items() if _is_by_row(own)}
    for name, values in by_row.items():
        if _can_be_cut_like(values, X):
            require_length(range(values.shape[0]), X.shape[0], name)
            by_row[name] = values.rechunk({0: X.chunks[0]})
    by_row = {"X": X} | by_row
    blocks = {name: delayed_blocks(values) for name, values in by_row.items() if is_dask(values)}
    require_one_order(map(blocks.get, by_row))
    for name, own in blocks.items():
        if len(own) != len(blocks["X"]):
            raise _misaligned(name, f"X has {len(blocks['X']):,} and {name} has {len(own):,}")
    return {**blocks}


def cut_to_lengths(values: Any, name: str, lengths: Sequence[int]) -> list[Any]:
    """Return each partition's share of values that are in this process. A scalar goes to all."""
    if not _is_by_row(values):
        return [values] * len(lengths)
    values = np.asarray(in_memory(values, name))
    require_length(values, sum(lengths), name)
    return [values[start:stop] for start, stop in pairwise([0, *accumulate(lengths)])]


def _is_by_row(values: Any) -> bool:
    return not (values is None or np.isscalar(values))


def _can_be_cut_like(values: Any, X: Any) -> bool:
    return _has_known_lengths(X) and _has_known_lengths(values)


def _has_known_lengths(values: Any) -> bool:
    return is_dask_array(values) and values.ndim > 0 and not np.isnan(values.chunks[0]).any()


def _require_lengths(found: Sequence[int], wanted: Sequence[int], name: str) -> None:
    """Refuse blocks of the values ``name`` whose lengths are not those of X's blocks."""
    require_length(range(sum(found)), sum(wanted), name)
    for at, (own, of_X) in enumerate(zip(found, wanted, strict=True)):
        if own != of_X:
            fault = f"block {at} has {counted(of_X, 'row')} of X and {own:,} of {name}"
            raise _misaligned(name, fault)


def _misaligned(name: str, fault: str) -> InputError:
    return InputError(
        f"the blocks of X and {name} do not line up: {fault}; take both from one frame after its "
        "persist()"
    )


class _Source:
    """Handles on the partitions of X, with those of y, the weights and any offset cut to match."""

    def __init__(self, X: Any, estimator: Any, **others: Any) -> None:
        require_two_dimensions(X)
        check_flags(estimator)
        self._columns = list(getattr(X, "columns", ()))
        self.runner: Runner = DaskRunner() if is_dask(X) else LocalRunner()
        lazy: dict[str, Sequence[Any]] = {}
        if isinstance(X, Parts):
            self.runner, given = X.runner, {"X": X, **others}
            lazy = {name: [*own.handles] for name, own in given.items() if _is_by_row(own)}
        elif is_dask(X):
            lazy = paired_blocks(X, others)
        blocks = lazy.pop("X", None) or [X[a:b] for a, b in file_spans(X)]
        # A frame's size is unknown. NaN is below no limit, so a frame is not kept in local memory.
        self._size = np.nan if hasattr(X, "columns") else X.size * max(X.dtype.itemsize, 4)
        matrices = [self.runner.defer(as_matrix, block) for block in blocks]
        self._X, kept = self.runner.keep([matrices, lazy], self._size)  # from one computation
        lengths = (
            partition_lengths(X, self._X, self.runner) if not file_spans(X) else [*map(len, blocks)]
        )
        self._spans = [*pairwise([0, *accumulate(lengths)])]
        self.n_rows = sum(lengths)
        require_rows(self.n_rows)
        for name, handles in kept.items():
            if not _can_be_cut_like(own := others[name], X):
                _require_lengths(partition_lengths(own, handles, self.runner), lengths, name)
        self._others = [
            kept.get(name) or cut_to_lengths(values, name, lengths)
            for name, values in others.items()
        ]
        if estimator is not None:
            validate_data(estimator, _columns_only(X), skip_check_array=True)

    def each(self, function: Callable[..., Any]) -> list[Any]:
        """Return a handle on ``function(y, weight, n_rows, *rest)`` for each filled partition."""
        return [
            self.runner.defer(_call_from_row, start, function, y, weight, stop - start, *rest)
            for (start, stop), y, weight, *rest in zip(self._spans, *self._others, strict=True)
            if stop > start
        ]

    def rows(self, y_and_weight: Callable[..., Any]) -> Rows:
        """Check X and return the rows. ``y_and_weight`` prepares each partition's other data."""
        runner, check = self.runner, partial(_require_finite_block, self._columns)
        filled = [(X, a, b) for X, (a, b) in zip(self._X, self._spans, strict=True) if b > a]
        runner.run([runner.defer(_call_from_row, start, check, X) for X, start, _ in filled])
        checked = runner.keep(self.each(y_and_weight), self._size)
        partitions = [
            Partition(X, pair, start, stop)
            for (X, start, stop), pair in zip(filled, checked, strict=True)
        ]
        rows = PartitionedRows(runner, partitions)
        require_weight(rows.total_weight)
        return rows


def _require_finite_block(columns: Sequence[object], X: Matrix) -> None:
    require_finite(X, "X", columns)


def _columns_only(X: Any) -> Any:
    """Return a stand-in for X that has no rows, from which an estimator records X's columns."""
    if not len(getattr(X, "columns", ())):
        return np.empty((0, X.shape[1]))
    if isinstance(X, Parts):
        import polars  # It is slow to import, and has been by whoever named the columns.

        return polars.DataFrame(schema=[*X.columns])
    import pandas  # A Dask frame is made of pandas frames, so it is installed.

    return pandas.DataFrame(columns=X.columns)
