"""``manifit.compare``: from a caller's arrays and frames to the job of ``manifit fit``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from manifit._core.validation import check_matrix, check_number, require_length
from manifit._rows.cluster import collected
from manifit._runtime.arrays import MatrixLike
from manifit._runtime.threads import use_threads
from manifit._table.frames import as_column, as_frame, is_frame
from manifit._table.names import unused_name
from manifit._table.table import Table
from manifit._workflow.compare.comparison import BUDGET, CompareSettings, compare_models
from manifit._workflow.compare.result import Comparison


def compare(
    X: MatrixLike,
    y: ArrayLike,
    *,
    models: Sequence[str | tuple[str, Any]] = (),
    task: str | None = None,
    metric: str | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    test: tuple[MatrixLike, ArrayLike] | None = None,
    budget: float = BUDGET,
    types: Mapping[str, str] | None = None,
    degree: int = 1,
    random_state: int = 0,
    n_jobs: int | None = None,
    text_model: str | None = None,
    threshold: float | Mapping[Any, float] | None = None,
) -> Comparison:
    """Find which model predicts ``y`` best, and how well. Ctrl-C keeps the models that finished.

    Encoding, scaling and tuning all happen inside each of five folds. While a Dask client is open,
    the folds of all the models run on its cluster.

    Parameters
    ----------
    X : data frame, array or sparse matrix
        The features. A frame may hold text, dates and gaps.
    y : array of shape (n_rows,)
        The target. Rows where it is missing are left out, as is a class of only one row.
    models : sequence of str or (str, estimator), default=()
        The default is all that suit the task, of ``"linear"``, ``"ridge"``, ``"lasso"``,
        ``"elastic-net"``, ``"poisson"``, ``"gamma"``, ``"logistic"``, ``"perceptron"``,
        ``"linear-svm"``, ``"svm"``, ``"trees"``, ``"mlp"`` and ``"blend"``.
        A pair is a *rival*: any scikit-learn estimator,
        under a name of your choice. It is scored on the same folds, but never blended or refitted.
        It gets X as you gave it or, if it refuses that, the encoded features.
    task : {"classification", "regression"}, default=None
        By default text, or a few whole numbers, are classes.
    metric : str, default=None
        Such as ``"roc_auc"``. The default is ``"r2"`` or ``"accuracy"``, unless one class holds
        over 80% of the rows. It is then ``"average_precision"``, or with more classes
        ``"f1_macro"``.
    groups : array of shape (n_rows,), default=None
        Rows of one group stay in one fold.
    time : array of dates or numbers, default=None
        Each fold is then tested on later rows than it was fitted to.
    test : tuple of X and y, default=None
        Rows on which only the winner is scored.
    budget : float, default=300.0
        Seconds for the cross-validation. The first model always finishes.
    types : dict, default=None
        The kinds of some columns, as for :class:`TableEncoder`.
    degree : int, default=1
        Add the products of the numeric columns up to this degree.
    random_state : int, default=0
        Seeds the folds and the models.
    n_jobs : int, default=None
        The number of threads. The default is as many as BLAS may use.
    text_model : str, default=None
        A pretrained sentence model for the columns of text, as for :class:`TableEncoder`.
    threshold : float or dict, default=None
        For two classes, the probability at which :func:`predict` calls a row the rarer one or, if
        they are balanced, the second. ``{"bad": 0.2}`` names the class. The default is the one
        with the best F1 if a class has 70% of the rows, and otherwise the likelier class wins.

    Returns
    -------
    Comparison
        The scores, the best model refitted to all the rows, and a method for the report.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from manifit import compare
    >>> found = compare(*load_wine(return_X_y=True), models=["logistic"])
    >>> found.trials[0].score > 0.95 > 0.4 > found.baseline.score
    True
    """
    check_number("random_state", random_state, 0, 2**32 - 1, integer=True)
    X = collected(X)
    name = str(getattr(y, "name", None) or "y")
    table, (target, group, when) = _as_table(X, {name: y, "(groups)": groups, "(time)": time})
    settings = CompareSettings(
        models=[models] if isinstance(models, str) else models,
        types=types,
        task=task,
        metric=metric,
        group=group,
        time=when,
        budget=budget,
        degree=degree,
        seed=random_state,
        text_model=text_model,
        threshold=threshold,
        as_given=X if hasattr(X, "iloc") else as_frame(X) if is_frame(X) else table.matrix,
    )
    test_table = None if test is None else _test_table(*test, target or name)
    with use_threads(n_jobs):
        return compare_models(table, target, settings, test_table)


def _as_table(X: MatrixLike, more: Mapping[str, Any]) -> tuple[Table, list[str | None]]:
    """Return X with ``more`` columns, where they are not None, and the names that those got."""
    X, more = collected(X), {name: collected(values) for name, values in more.items()}
    matrix = None if is_frame(X) else check_matrix(X)
    columns = {} if matrix is not None else {column.name: column for column in as_frame(X)}
    count = matrix.shape[0] if matrix is not None else len(next(iter(columns.values()), ()))
    names: list[str | None] = []
    for wanted, values in more.items():
        names.append(name := None if values is None else unused_name(wanted, columns))
        if name is not None:
            plain = (
                np.asarray(values) if str(getattr(values, "dtype", "")) == "category" else values
            )
            columns[name] = as_column(plain, name)
            require_length(columns[name], count, wanted.strip("()"))
    return Table(pl.DataFrame(columns), matrix), names


def _test_table(X: MatrixLike, y: ArrayLike, target: str) -> Table:
    """Return the test rows. A column of X with the target's name gives way to ``y``."""
    table, (own,) = _as_table(X, {target: y})
    columns = table.frame.to_dict()
    return replace(table, frame=pl.DataFrame(columns | {target: columns[own]})) if own else table
