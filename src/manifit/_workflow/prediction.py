"""The job of ``manifit predict``: apply a saved model or map to a table."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from manifit._core.predictions import Predictions
from manifit._core.validation import check_number
from manifit._manifold.base import NeighborMap
from manifit._report.map_page import map_page
from manifit._rows.cluster import collected
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted
from manifit._runtime.files import PathLike
from manifit._runtime.spelling import option
from manifit._runtime.warning import warn
from manifit._selection.conformal import check_level
from manifit._selection.decisions import decisions, parse_threshold, probabilities_of
from manifit._table.frames import as_column, frame_of, workable
from manifit._table.names import unused_name
from manifit._table.table import Table, naming_places
from manifit._workflow.decision import Decision, decision_of, likeliest_classes
from manifit._workflow.explain.api import model_input, supervised_steps
from manifit._workflow.explain.wording import reason_columns
from manifit._workflow.map.mapping import coordinates
from manifit._workflow.missing_columns import completed_features
from manifit._workflow.steps import is_fitted_estimator, predicts_classes, record_of, steps_of


class Asked(NamedTuple):
    """The options of ``manifit predict`` of the same names."""

    interval: float | None = None
    explain: int = 0
    threshold: Any = None
    allow_missing: bool = False


def predict(
    model: Any,
    X: Any,
    *,
    interval: float | None = None,
    explain: int = 0,
    threshold: float | Mapping[Any, float] | None = None,
) -> pl.DataFrame:
    """Return the columns that ``manifit predict`` adds to a table.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted model or map. Intervals and reasons need one from :func:`compare` or
        ``manifit fit``.
    X : data frame, Table, array or sparse matrix
        The rows.
    interval : float, default=None
        How often the truth is to lie within ``lower`` and ``upper``, or among the ``classes``. That
        rate holds on average over rows like the training ones, and not for each row.
    explain : int, default=0
        The number of each row's main reasons to add, as ``reason_1`` and so on.
    threshold : float or dict, default=None
        For two classes, a threshold in place of the model's own, as for :func:`compare`.

    Returns
    -------
    polars.DataFrame
        The ``prediction``, which is the decision, each class's probability, and what was asked for.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from manifit import compare, predict
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = compare(X, y, models=["ridge"]).model
    >>> predict(model, X[:2], interval=0.9, explain=1).columns
    ['prediction', 'lower', 'upper', 'reason_1']
    """
    asked = Asked(interval, explain, threshold)
    if isinstance(X, Table):
        results = apply_model(model, X, asked)
    else:
        results = _results(model, collected(X), asked, checked_steps(model, asked))
    return frame_of([as_column(values, name) for name, values in results.items()])


def apply_model(model: Any, table: Table, asked: Asked) -> dict[str, Array]:
    """Return the columns that ``model`` adds: predictions and probabilities, or coordinates."""
    steps = checked_steps(model, asked)
    with naming_places(table):
        features = completed_features(steps, table, asked.allow_missing)
        blocks = [_results(model, X, asked, steps) for X in features]
    if len(blocks) == 1:
        return blocks[0]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def checked_steps(model: Any, asked: Asked) -> list[Any]:
    """Return a model's steps, and refuse what it cannot give."""
    steps = steps_of(model)
    for step in steps:
        if not is_fitted_estimator(step):
            raise InputError(
                f"this is a {type(step).__name__}, which is no fitted model of manifit's"
            )
    check_number(option("explain").strip("="), asked.explain, integer=True)
    if asked.interval is not None:
        check_level(asked.interval)
    if asked.interval is not None or asked.explain or asked.threshold is not None:
        supervised_steps(model)
    if asked.interval is not None:
        record_of(model, "intervals")
    if asked.explain:
        record_of(model, "reasons")
    return steps


def notes_on(model: Any, asked: Asked, taken: Container[str]) -> list[str]:
    """Return what a reader should know of the columns that are added beside the ``taken`` ones."""
    last, notes = checked_steps(model, asked)[-1], []
    if predicts_classes(last):
        notes.append(decision_of(last, asked.threshold).in_words(taken))
    if asked.interval is not None:
        classes, lower, upper = (unused_name(name, taken) for name in ("classes", "lower", "upper"))
        holder = f"`{classes}` holds" if is_classifier(last) else f"`{lower}` and `{upper}` hold"
        caveat = record_of(model, "intervals").caveat()
        notes.append(f"{holder} the truth in {100 * asked.interval:g}% of rows. {caveat}")
    if asked.explain:
        count = record_of(model, "reasons").background.shape[0]
        notes.append(
            f"a reason is a change from the mean answer for {counted(count, 'training row')}"
        )
    return notes


def _results(model: Any, given: Any, asked: Asked, steps: list[Any]) -> dict[str, Array]:
    *transformers, last = steps
    X = given
    for transformer in transformers:
        X = transformer.transform(X)
    # These two methods are how scikit-learn tells a predictor from a map.
    if not hasattr(last, "predict"):
        return _coordinates(last, X) | last._extra_columns(X)
    conformal = None if asked.interval is None else record_of(model, "intervals").conformal
    if is_classifier(last):
        results, probabilities = _classes(last, X, decision_of(last, asked.threshold))
        if conformal and asked.interval and probabilities is not None:
            decided = np.searchsorted(last.classes_, results["prediction"])
            sets = conformal.sets(probabilities, decided, asked.interval)
            results["classes"] = _sets_in_words(sets, last.classes_)
    else:
        results = _numbers(last, X, asked.threshold)
        if conformal and asked.interval:
            bounds = conformal.bounds(
                model_input(steps, given), results["prediction"], asked.interval
            )
            results["lower"], results["upper"] = bounds
            if (results["prediction"] < results["lower"]).any():
                warn(
                    "some predictions are negative although no training target was, and their "
                    "bounds stop at 0; the models poisson and gamma never predict below 0"
                )
    results |= last._extra_columns(X)
    if asked.explain:
        results |= reason_columns(model, model_input(steps, given), asked.explain)
    return results


def _coordinates(model: Any, X: Any) -> dict[str, Array]:
    points = model.transform(X)
    return coordinates(points.to_numpy() if isinstance(points, pl.DataFrame) else points)


def _numbers(model: Any, X: Any, threshold: Any) -> dict[str, Array]:
    if threshold is not None:
        parse_threshold(threshold, None, None)  # It says that a number has no threshold.
    if (predicted := model.predict(X)).ndim == 2:
        return {f"prediction_{k}": column for k, column in enumerate(predicted.T, 1)}
    return {"prediction": predicted}


def _classes(model: Any, X: Any, decision: Decision) -> tuple[dict[str, Array], Array | None]:
    """Return a classifier's columns, and its probabilities if it has any."""
    results = {"prediction": model.predict(X)}
    if results["prediction"].ndim == 2:
        return _numbers(model, X, None), None
    found = Predictions.of(model, X)
    if (probabilities := probabilities_of(model, found)) is not None:
        results["prediction"] = likeliest_classes(model, results["prediction"], probabilities)
        names = (f"probability_{label}" for label in model.classes_)
        results |= dict(zip(names, probabilities.T, strict=True))
    if decision.threshold is not None:
        is_second = decision.label == model.classes_[1]
        evidence = found._replace(probabilities=probabilities).evidence_for(is_second)
        results[f"flagged_{decision.label}"] = evidence >= decision.threshold
        if decision.column == "prediction":
            results["prediction"] = decisions(
                model.classes_, evidence, decision.label, decision.threshold
            )
    return results, probabilities


def _sets_in_words(sets: Array, classes: Array) -> Array:
    distinct, places = np.unique(sets, axis=0, return_inverse=True)
    return np.array([" | ".join(map(str, classes[own])) for own in distinct], object)[places]


def placement_page(model: Any, table: Table, results: dict[str, Array], path: PathLike) -> None:
    """Write a page of the table's rows, picked out on the map that placed them."""
    if "map_1" not in results:
        raise InputError("--page draws new rows on a saved map, and this is a model")
    new = np.column_stack([values for name, values in results.items() if name.startswith("map_")])
    last = steps_of(model)[-1]
    old = last.embedding_ if isinstance(last, NeighborMap) else new[:0]  # PCA keeps no rows.
    columns = table.frame.to_dict()
    if "novelty" in results:
        columns = {
            unused_name("novelty", columns): pl.Series(results["novelty"].round(3))
        } | columns
    is_new, origin = np.arange(len(new) + len(old)) < len(new), unused_name("origin", columns)
    data = {origin: pl.Series(np.where(is_new, "new", "fitted"))}
    data |= {name: workable(c).extend_constant(None, len(old)) for name, c in columns.items()}
    title = f"{table.source} on a saved map"
    map_page(np.vstack([new, old]), path, data=data, color=origin, selected=is_new, title=title)
