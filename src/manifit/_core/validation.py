"""Checks on data and parameters, with messages that name the place and the remedy."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from manifit._losses.base import Loss
from manifit._rows.cluster import collected
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed, read_only
from manifit._runtime.errors import InputError, counted, listing, owner_name, unknown_name
from manifit._runtime.memory import require_memory
from manifit._runtime.threads import parallel_spans

_MATRIX: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "order": "C",
    "ensure_all_finite": False,
    "ensure_min_samples": 0,
}
_first_row: ContextVar[int] = ContextVar("first_row", default=0)


@contextmanager
def counting_from(row: int) -> Iterator[None]:
    """Make the enclosed checks number their rows from ``row``, for a part of larger data."""
    token = _first_row.set(row)
    try:
        yield
    finally:
        _first_row.reset(token)


def row_name(row: int) -> str:
    """Return what a message should call this row of the part that is being checked."""
    return f"row {row + _first_row.get()}"


def in_memory(data: Any, name: str = "X") -> Any:
    """Return the values that ``data`` stands for, in a form that NumPy or SciPy can read.

    An AnnData gives its ``X``, and a lazy frame or a Dask collection is computed. A masked cell is
    missing. A container that NumPy would misread is refused. Anything else comes back as it is.
    Containers are known by their attributes, so that none of their libraries has to be imported.
    """
    if isinstance(data, np.ma.MaskedArray):
        return _with_missing_values(data) if np.ma.is_masked(data) else data.data
    if isinstance(data, np.ndarray) or sparse.issparse(data):
        return data
    if is_anndata(data):
        return _matrix_of_anndata(data, name)
    if _defines(data, "to_memory", "shape") and not _defines(data, "__array__"):
        return data.to_memory()  # the sparse matrix of an AnnData that is backed by a file
    if _defines(data, "collect", "collect_schema"):  # a LazyFrame
        return data.collect()
    if _defines(data, "features", "column"):
        raise InputError(
            f"{name} is a whole Table; pass table.features(without=[...]) for its features, or "
            "table.column(...) for one column"
        )
    data = collected(data)
    _require_two_levels(data, name)
    return data


def _with_missing_values(masked: Any) -> Array:
    """Return a plain array that has a missing value in each masked cell."""
    kind = masked.dtype.kind
    missing: Any = np.nan
    if kind not in "biuf":
        missing = np.array("NaT", masked.dtype) if kind in "mM" else None
    return np.where(masked.mask, missing, masked.data)


def is_anndata(data: Any) -> bool:
    """Return whether the data is an AnnData, without importing that library."""
    return _defines(data, "X", "var_names")


def _defines(data: Any, *attributes: str) -> bool:
    """Return whether the class has them all. A frame would also answer to its columns' names."""
    return all(hasattr(type(data), attribute) for attribute in attributes)


def _matrix_of_anndata(data: Any, name: str) -> Any:
    if (matrix := data.X) is None:
        raise InputError(
            f"{name} is an AnnData with no X; pass the matrix that you mean, such as "
            'adata.layers["counts"] or adata.obsm["X_pca"]'
        )
    if not isinstance(matrix, np.ndarray):
        remedy = "pass a part of it, such as adata[:100_000]"
        require_memory(getattr(matrix, "nbytes", 0), f"the matrix of {name}", remedy)
    return in_memory(matrix, name)


def _require_two_levels(data: Any, name: str) -> None:
    """Refuse a container whose first cell is itself a container.

    Indexing an AnnData gives another AnnData. NumPy follows such items to 64 dimensions, so it
    would never finish with a list of them, or with anything else that is indexed in that way.
    """
    item = data
    for _ in ("row", "cell"):
        if not _is_read_by_item(item):
            return
        try:
            item = item[0]
        except Exception:  # It is empty or no sequence. The conversion will say what is wrong.
            return
    # Lists that are nested too deeply get a plainer error from the conversion.
    if _is_read_by_item(item) and not isinstance(item, list | tuple):
        raise InputError(
            f"{name} ({type(data).__name__}) is not a table of values: its items are nested "
            f"{type(item).__name__} objects; pass one array, sparse matrix, data frame or AnnData"
        )


def _is_read_by_item(data: Any) -> bool:
    """Return whether NumPy would convert ``data`` by indexing it, one item at a time."""
    if isinstance(data, str | bytes | Mapping) or sparse.issparse(data):
        return False
    return _defines(data, "__len__", "__getitem__") and not _defines(data, "__array__")


def check_matrix(
    X: MatrixLike, estimator: Any = None, *, reset: bool = True, min_rows: int = 1, name: str = "X"
) -> Matrix:
    """Return ``X`` as a finite, read-only C-ordered array, or as a canonical CSR matrix.

    If an ``estimator`` is given, it records the number and names of the columns. With
    ``reset=False`` they are instead checked against those that it recorded.
    """
    X = X if is_anndata(X) else in_memory(X, name)
    matrix = as_matrix(X, estimator, reset=reset, name=name)
    require_rows(matrix.shape[0], min_rows, name)
    require_finite(matrix, name, list(getattr(X, "columns", ())))
    return matrix


def as_matrix(
    X: MatrixLike, estimator: Any = None, *, reset: bool = True, name: str = "X"
) -> Matrix:
    """Convert ``X`` as ``check_matrix`` does, but let it be empty or not finite."""
    check_flags(estimator)
    if estimator is not None and is_anndata(X):
        return _matrix_by_variables(X, estimator, reset, name)
    X = in_memory(X, name)
    try:
        if is_plain(X, 2, "df") and X.shape[1]:
            matrix = X
            if estimator is not None:
                validate_data(estimator, X, reset=reset, skip_check_array=True)
        elif estimator is None:
            matrix = check_array(X, input_name=name, **_MATRIX)
        else:
            matrix = validate_data(estimator, X, reset=reset, **_MATRIX)
    except ValueError as error:
        raise InputError(_text_column_message(X) or str(error)) from error
    if not sparse.issparse(matrix):
        return read_only(matrix)
    matrix = sparse.csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _matrix_by_variables(cells: Any, estimator: Any, reset: bool, name: str) -> Matrix:
    """Record an AnnData's variables, such as genes, or put them in the order of the fitted ones."""
    matrix, given = as_matrix(in_memory(cells, name), name=name), [*map(str, cells.var_names)]
    wanted = [*getattr(estimator, "_variables", getattr(estimator, "feature_names_in_", ()))]
    # An AnnData that was given no names numbers its variables.
    is_unnamed = given == [*map(str, range(len(given)))] and {*given}.isdisjoint(wanted)
    if reset or not wanted or is_unnamed:
        matrix = as_matrix(matrix, estimator, reset=reset, name=name)
        if reset:
            estimator._variables = given
        return matrix
    if given == wanted:
        return matrix
    places = matched_places(wanted, given, name)
    if missing := [variable for variable, at in zip(wanted, places, strict=True) if at < 0]:
        raise InputError(f"{name} lacks columns that the model needs: {listing(missing)}")
    return as_matrix(matrix[:, places], name=name)


def matched_places(wanted: Sequence[str], given: Sequence[str], source: str) -> list[int]:
    """Return each wanted name's place among those given, or -1. Repeats pair off in order."""
    unused: dict[str, list[int]] = {}
    for place, name in reversed([*enumerate(given)]):
        unused.setdefault(name, []).append(place)
    places = [unused[name].pop() if unused.get(name) else -1 for name in wanted]
    if unclear := sorted({name for name in wanted if unused.get(name)}):
        raise InputError(
            f"{source} has more columns called {listing(unclear)} than the model was fitted to, "
            "so they cannot be paired; give each a name of its own"
        )
    return places


def is_plain(values: Any, ndim: int, type_codes: str) -> bool:
    """Return whether ``values`` is an ordinary array of this kind, which needs no conversion.

    scikit-learn's conversions take longer than some fits to a small table.
    """
    if type(values) is not np.ndarray:
        return False
    return values.ndim == ndim and values.dtype.char in type_codes and values.dtype.isnative


def require_rows(rows: int, least: int = 1, name: str = "X") -> None:
    """Require at least one row, and no fewer than ``least``."""
    if rows == 0:
        raise InputError(f"{name} has no rows")
    if rows < least:
        raise InputError(f"{name} has {counted(rows, 'sample')}; at least {least} are needed")


def check_new_rows(X: MatrixLike, estimator: Any) -> Matrix:
    """Return checked rows for an estimator, which must have been fitted to the same columns."""
    check_is_fitted(estimator)
    return check_matrix(X, estimator, reset=False)


def _text_column_message(frame: Any) -> str | None:
    """Return a message that names the first column that is not numeric, or None if all are."""
    for column in getattr(frame, "columns", ()):
        try:
            np.asarray(frame[column], dtype=float)
        except (TypeError, ValueError):
            return f"column {listing([column])} is not numeric; encode it with TableEncoder first"
    return None


def require_finite(
    values: Matrix, name: str, columns: Sequence[object] = (), *, allow_missing: bool = False
) -> None:
    """Raise an error that names the row and column of the first infinity or unallowed NaN."""
    flat = values.data if sparse.issparse(values) else values.reshape(-1)
    is_sound = (lambda part: ~np.isinf(part)) if allow_missing else np.isfinite
    if all(parallel_spans(lambda a, b: is_sound(flat[a:b]).all(), flat.size, 1 << 20)):
        return
    at = int(np.argmin(is_sound(flat)))
    if sparse.issparse(values):
        row, column = np.searchsorted(values.indptr, at, side="right") - 1, values.indices[at]
    else:
        row, column = divmod(at, flat.size // len(values))
    place = row_name(int(row))
    if values.ndim == 2:
        place += f", column {listing([columns[column] if columns else int(column)])}"
    found = "NaN" if np.isnan(flat[at]) else "infinity"
    raise InputError(f"{name} has {found} at {place} (counting from 0); fill it in or drop the row")


def rounding_tolerance(matrix: Matrix, fitted: Matrix | None = None) -> float:
    """Return how far rounding may have moved an entry of a matrix that the caller computed.

    It is a share of the largest entry. A few new rows may hold only small entries, so values
    from the fit can be given as ``fitted``, and they count too.
    """
    largest = max(matrix.max(), 0 if fitted is None else fitted.max(), 0)
    # Products of long rows lose several digits, and float64 may hold results from float32.
    return (1e-4 if matrix.dtype == np.float32 else 1e-6) * float(largest)


def require_target(y: object, estimator: Any) -> None:
    """Require that a supervised fit was given a ``y``."""
    if y is None:
        owner = "a path" if estimator is None else owner_name(estimator)
        raise InputError(f"{owner} requires y to be passed, but the target y is None")


def require_length(values: Sized, rows: int, name: str) -> None:
    """Require one value for each row of X."""
    if len(values) != rows:
        raise InputError(
            f"X has {counted(rows, 'row')} but {name} has {len(values):,}; give one value a row"
        )


def check_targets(y: ArrayLike | None, rows: int, estimator: Any) -> Array:
    """Return a regression target as finite float64, with one or two dimensions."""
    require_target(y, estimator)
    y = in_memory(y, "y")
    try:
        options = _MATRIX | {"dtype": np.float64, "accept_sparse": False}
        if is_plain(y, 1, "d"):
            targets = np.ascontiguousarray(y)
        else:
            targets = check_array(y, ensure_2d=False, input_name="y", **options)
    except ValueError as error:
        raise InputError(f"y must hold numbers: {error}") from error
    require_length(targets, rows, "y")
    require_finite(targets, "y")
    return targets


def check_one_target(y: ArrayLike, rows: int, estimator: Any) -> Array:
    """Return a single regression target as a vector."""
    targets = check_targets(y, rows, estimator)
    if targets.size > rows:
        raise InputError(
            f"{owner_name(estimator)} fits one target, not {targets.shape[1]}; fit each in turn"
        )
    return targets if targets.ndim == 1 else column_or_1d(targets, warn=True)


def check_weights(weights: ArrayLike | None, rows: int) -> Array:
    """Return ``sample_weight`` as a float64 vector; None is all ones."""
    weight = weight_vector(weights, rows)
    require_weight(weight.max())
    return weight


def weight_vector(weights: ArrayLike | None, rows: int) -> Array:
    """Return checked weights for a part of the rows. Within one part they may all be zero."""
    weight = _number_for_each_row(1.0 if weights is None else weights, rows, "sample_weight")
    if weight.min() < 0:
        row = int(np.argmax(weight < 0))
        raise InputError(
            f"sample_weight is {weight[row]:g} at {row_name(row)}; it cannot be negative"
        )
    return weight


def require_in_range(loss: Loss, y: Array) -> None:
    """Require targets that the loss can take, such as counts of zero or more."""
    if found := loss.out_of_range(y):
        row, rule = found
        raise InputError(f"y is {y[row]:g} at {row_name(row)} (counting from 0), but {rule}")


def offset_vector(offset: ArrayLike | None, rows: int) -> Array:
    """Return a checked offset for each row; None is all zeros."""
    return _number_for_each_row(0.0 if offset is None else offset, rows, "offset")


def _number_for_each_row(given: ArrayLike, rows: int, name: str) -> Array:
    values = np.asarray(in_memory(given, name), dtype=np.float64)
    values = np.full(rows, values) if values.ndim == 0 else np.ascontiguousarray(values)
    if values.ndim != 1:
        raise InputError(f"{name} must have one dimension, not shape {values.shape}")
    require_length(values, rows, name)
    require_finite(values, name)
    return values


def require_weight(total: float) -> None:
    """Require that some row has a positive weight, given their total or their largest."""
    if not total:
        raise InputError("every sample_weight is zero; at least one must be positive")


def check_number(
    name: str,
    value: Any,
    low: float = 0,
    high: float = math.inf,
    *,
    integer: bool = False,
    above: bool = False,
) -> None:
    """Require a finite ``low <= value <= high``; with ``above``, ``low < value``."""
    fits = isinstance(value, Integral if integer else Real) and math.isfinite(value)
    if not (fits and (low < value if above else low <= value) and value <= high):
        limits = f"above {low:g}" if above else f"of at least {low:g}"
        limits += f" and at most {high:g}" if high < math.inf else ""
        kind = "an integer" if integer else "a number"
        raise InputError(f"{name} must be {kind} {limits}, not {value!r}")


def check_flags(estimator: Any) -> None:
    """Require True or False for each flag that changes an estimator's answer.

    Otherwise the text "False" would count as true.
    """
    for name in ("fit_intercept", "positive", "firth"):
        if (value := getattr(estimator, name, False)) not in (False, True):
            raise InputError(f"{name} must be True or False, not {value!r}")


def check_callback(callback: object) -> None:
    """Refuse anything but a function or None."""
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function, not {callback!r}")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Require one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise unknown_name(name, str(value), choices)


def check_seed(random_state: Seed) -> np.random.Generator:
    """Return a generator from ``random_state``, which means what it does in scikit-learn."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    try:
        if isinstance(random_state, Integral):  # Seeding a RandomState first would cost 0.2 ms.
            return np.random.default_rng(int(random_state))
        return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise InputError(f"random_state cannot be {random_state!r}: {error}") from error


def column_names(estimator: Any, columns: Sequence[int] | Array) -> list[Any]:
    """Return the names that ``estimator`` saw for these columns, or else their positions."""
    names = getattr(estimator, "feature_names_in_", None)
    return [int(column) if names is None else str(names[column]) for column in columns]
