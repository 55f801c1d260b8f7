"""Apply a method that treats each row alone, such as ``predict``, to data not in memory."""

from collections.abc import Callable
from copy import deepcopy
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from manifit._core.sources import file_spans
from manifit._core.validation import counting_from
from manifit._rows.cluster import (
    DaskRunner,
    Sealed,
    delayed_blocks,
    is_dask,
    is_dask_array,
    on_one_thread,
)
from manifit._rows.rows import stacked
from manifit._runtime.arrays import Matrix
from manifit._runtime.errors import InputError
from manifit._runtime.warning import silenced

Method = TypeVar("Method", bound=Callable[..., Any])


def row_by_row(method: Method) -> Method:
    """Let a method take a Dask collection or a large memory-mapped file as ``X``.

    For a Dask collection it returns a lazy Dask array. It reads a file one part at a time.
    """

    @wraps(method)
    def apply(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if is_dask(X):
            return _lazy_result(deepcopy(self), method.__name__, X, args, options)
        if not (parts := file_spans(X)):
            return method(self, X, *args, **options)
        results = []
        for start, stop in parts:
            with counting_from(start):
                results.append(method(self, np.asarray(X[start:stop]), *args, **options))
        return stacked(results)

    return cast(Method, apply)


def as_one_part(X: Any) -> Any:
    """Return a Dask collection with all its rows in one block, for a method that needs them all."""
    return X.rechunk(-1) if is_dask_array(X) else X.repartition(npartitions=1)


def lazy_beside_lazy_y(fit_transform: Method) -> Method:
    """Let a ``fit_transform`` answer lazily if X and y are both Dask collections.

    The next step of a pipeline can then take its rows and y from one computation.
    """

    @wraps(fit_transform)
    def apply(self: Any, X: Any, y: Any = None, **options: Any) -> Any:
        if is_dask(X) and is_dask(y):
            return self.fit(X, y, **options).transform(X)
        return fit_transform(self, X, y, **options)

    return cast(Method, apply)


def _lazy_result(
    model: Any, name: str, X: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Return a Dask array that calls the model's method ``name`` on each block of ``X``.

    ``model`` must be a copy, so that fitting the original again cannot change the result.
    """
    if X.ndim != 2:
        raise InputError(f"X must have two dimensions, rows and columns, not {X.ndim}")
    # One made-up row reveals the result's type and width, and any fault in the columns, without
    # reading any data.
    with silenced(), np.errstate(all="ignore"):
        empty = _call_method(model, name, args, options, _made_up_row(X))[:0]
    job = DaskRunner().share((model, name, args, options, empty))
    if not is_dask_array(X):
        import dask.array as da
        from dask import delayed

        shape = (np.nan, *empty.shape[1:])
        blocks = (delayed(_apply_to_block)(part, job) for part in delayed_blocks(X))
        return da.concatenate([da.from_delayed(block, shape, meta=empty) for block in blocks])
    X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
    layout = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    return X.map_blocks(_apply_to_block, job, meta=empty, dtype=empty.dtype, **layout)


def _made_up_row(X: Any) -> Any:
    if is_dask_array(X):
        return np.zeros((1, X.shape[1]), X.dtype)
    import pandas  # A Dask frame is made of pandas frames, so it is installed.

    return pandas.DataFrame(
        {
            name: pandas.Series([0 if kind.kind in "biuf" else None], dtype=kind)
            for name, kind in X.dtypes.items()
        }
    )


def _call_method(
    model: Any, name: str, args: tuple[Any, ...], options: dict[str, Any], X: Any
) -> Matrix:
    found = getattr(model, name)(X, *args, **options)
    return found.to_numpy() if hasattr(found, "to_numpy") else found


def _apply_to_block(X: Any, job: Sealed) -> Matrix:
    *call, empty = job.value
    return on_one_thread(_call_method, *call, X) if X.shape[0] else empty
