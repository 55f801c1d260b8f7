"""``manifit.explain``."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from manifit._core.correction import Correction
from manifit._core.validation import as_matrix
from manifit._model.background import BACKGROUND_ROWS
from manifit._model.parts import steps_of
from manifit._model.table_model import TableModel
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.memory import require_memory
from manifit._runtime.progress import listener
from manifit._runtime.threads import serial_blas, use_threads
from manifit._runtime.warning import silenced
from manifit._selection.classes import class_called
from manifit._workflow.explain.parts import parts_of
from manifit._workflow.explain.result import Explanation
from manifit._workflow.explain.sampling import shares_of
from manifit._workflow.models import loaded, predicting

_STEPS = 1000  # that a row's walks take in each direction, if that makes enough pairs
_FEWEST_PAIRS = 8
_MANY_ROWS = 300  # Fewer take about a second at most, and show no progress.


def explain(model: Any, X: Any, *, background: Any = None, label: Any = None) -> Explanation:
    """Split each row's prediction among the table's own columns.

    These are SHAP values, or interventional Shapley values: a column's share of the difference
    between the row's prediction and the mean one for some background rows. They are exact for
    linear models and trees, and sampled for the rest. They describe the model, and are not causes.

    Parameters
    ----------
    model : TableModel, estimator, Pipeline or path
        A fitted regressor or classifier, or its file.
    X : path, Table, data frame, AnnData, array, sparse matrix, dict or list of dicts
        The rows to explain.
    background : data frame, array or sparse matrix, default=None
        The rows to compare with. A :class:`TableModel` has made some up from summaries of its
        training rows. For another model, the default is up to 100 rows of ``X``.
    label : object, default=None
        The class to explain, or one for each row. For two classes the default is that of the
        threshold, or else the second. For more it is each row's predicted class.

    Returns
    -------
    Explanation
        The ``columns``, their ``values`` for each row, and the ``base`` that those add to.

    References
    ----------
    Lundberg, S. M. and Lee, S.-I. (2017). A unified approach to interpreting model predictions.
    Advances in Neural Information Processing Systems, 30.

    Examples
    --------
    >>> from manifit import LinearRegression, explain
    >>> X, y = [[0, 0], [2, 0], [0, 2], [2, 2]], [0, 2, 20, 22]
    >>> found = explain(LinearRegression().fit(X, y), X)
    >>> round(found.base), found.values[1].round()
    (11, array([  1., -10.]))
    """
    model = predicting(loaded(model))
    X = _aligned(model, X)
    if background is not None:
        background = _aligned(model, background)
    elif model.background_ is not None:
        background = model.background_.rows
    elif X.shape[0] < 2:
        raise InputError(
            "one row has nothing to be compared with; pass training rows as background="
        )
    else:
        background = X[np.sort(np.random.default_rng(0).permutation(X.shape[0])[:BACKGROUND_ROWS])]
    # This checks the rows, and warns of any that are unusual.
    predicted = model._predictions(model._features(X)).predicted
    if predicted.ndim > 1 and predicted.shape[1] > 1:
        raise InputError("this model has several targets; fit one at a time")
    if label is None and model.decision_ is not None and len(model.classes_) > 2:
        label = predicted
    return explanation_of(model, X, background, label, progress=Progress(X.shape[0]))


def _aligned(model: TableModel, data: Any) -> Any:
    X = model.schema_.align(model._read(data))
    return X if isinstance(X, pl.DataFrame) else as_matrix(X)


class Progress(NamedTuple):
    """The number of rows in a whole job, and of those that are done already."""

    total: int
    done: int = 0


def explanation_of(
    model: TableModel,
    X: Any,
    background: Any,
    label: Any,
    most_steps: float = np.inf,
    progress: Progress | None = None,
) -> Explanation:
    """Explain rows that the schema has aligned. All their walks take about ``most_steps``.

    With more than two classes, a ``label`` is needed.
    """
    names = model.schema_.columns or model.schema_.names
    columns = [*names] if names else [f"x{at}" for at in range(X.shape[1])]
    require_memory(40 * X.shape[0] * len(columns), "these reasons", "explain fewer rows at a time")
    label, outputs = _explained_outputs(model, X, label)
    correction = model.correction_ or Correction()
    with silenced(), serial_blas(), use_threads(model.n_jobs):  # Mixed rows are odd by design.
        steps = steps_of(model.encoder_, model.estimator_)
        # A shift of the prediction would not add to its logarithm.
        parts = parts_of(steps, X, background, columns, 1 if correction.shift else None)
        pairs = int(np.clip(_STEPS // len(columns), _FEWEST_PAIRS, BACKGROUND_ROWS))
        pairs = int(min(pairs, most_steps / (2 * X.shape[0] * len(columns))))
        pairs = pairs if pairs >= _FEWEST_PAIRS else 0  # Fewer do no better than none.

        def report(parts_done: int, rows_done: int) -> None:
            if progress and progress.total >= _MANY_ROWS:
                done = progress.done + (parts_done * X.shape[0] + rows_done) // len(parts)
                listener().progress("finding reasons", done, progress.total)

        shares = []
        for at, part in enumerate(parts):
            report(at, 0)
            shares.append(shares_of(part, outputs, len(columns), pairs, partial(report, at)))
        report(len(parts), 0)
    weighted = [(part.weight, own) for part, own in zip(parts, shares, strict=True)]
    base = np.sum([weight * own.base for weight, own in weighted], axis=0)
    # The parts take the same walks, so their errors may well add up.
    errors = np.sum([weight * np.sqrt(own.variances) for weight, own in weighted], axis=0)
    values = np.sum([weight * own.values for weight, own in weighted], axis=0)
    if is_log := parts[0].is_log:
        base = base + np.log(correction.factor)
    else:
        base = base * correction.factor + correction.shift
        scales = correction.factor * _floor_scales(
            base, values * correction.factor, correction.floor
        )
        values, errors = values * scales, errors * scales
    return Explanation(
        columns=columns,
        values=values,
        base=base if np.ndim(label) else float(base[0]),
        errors=errors,
        exact=not any(part.sampled.any() for part in parts),
        scale=_scale(model, all(part.in_scores for part in parts), is_log),
        label=label,
        background=background,
    )


def _floor_scales(base: Array, values: Array, floor: float) -> Array:
    """Return for each row a factor that shrinks its values, if they add up to less than a floor."""
    changes = values.sum(axis=1)
    is_floored = (base + changes < floor) & (base >= floor)
    return np.divide(floor - base, changes, out=np.ones(len(base)), where=is_floored)[:, None]


def _explained_outputs(model: TableModel, X: Any, label: Any) -> tuple[Any, Array]:
    """Return the class or classes to explain, and each row's place among the model's outputs."""
    if model.decision_ is None:
        if label is not None:
            raise InputError("label= picks a class, and this model predicts a number")
        return None, np.zeros(X.shape[0], int)
    classes = model.classes_
    if label is None:
        label = model.decision_.positive_class(classes)
    elif not np.ndim(label):
        label = class_called(label, classes)
    elif np.shape(label) == X.shape[:1]:
        names, places = np.unique(np.asarray(label, str), return_inverse=True)
        label = np.array([class_called(name, classes) for name in names], classes.dtype)[places]
    else:
        raise InputError(f"label= must be one class, or one for each of the {X.shape[0]:,} rows")
    return label, np.broadcast_to(np.searchsorted(classes, label), X.shape[0])


def _scale(model: TableModel, in_scores: bool, is_log: bool) -> str:
    if not is_classifier(last := model.estimator_):
        quantity = "prediction" if model.exposure_ is None else "rate"
        return f"log of the {quantity}" if is_log else quantity
    if not hasattr(last, "predict_proba"):
        return "score"
    return "probability" if not in_scores else "log odds" if len(last.classes_) == 2 else "score"
