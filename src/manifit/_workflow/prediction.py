"""``manifit.predict``: apply a model or a map to a table.

Maps, pages and reasons are imported only where they are needed, since most of the time of a short
command goes to imports.
"""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._core.predictions import Predictions
from manifit._core.validation import check_number
from manifit._model.contents import use_text_model
from manifit._model.decision import PREDICTION, Decision
from manifit._model.emptied import not_warning_of
from manifit._model.intervals import check_level
from manifit._model.parts import steps_of
from manifit._model.records.path import short_answers
from manifit._model.table_model import TableModel
from manifit._rows.cluster import collected
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted
from manifit._runtime.files import PathLike, file_of
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.warning import warn
from manifit._table.forking import using_polars
from manifit._table.frames import as_column, frame_of
from manifit._table.in_memory import like_input, listed_if_record
from manifit._table.names import unused_name
from manifit._table.read.options import Options
from manifit._table.read.sources import is_path
from manifit._table.table import Table, naming_places
from manifit._table.write.writers import with_results
from manifit._workflow import files
from manifit._workflow.models import is_fitted, loaded, predicting, whole

Columns = dict[str, Array]


class PredictOptions(NamedTuple):
    """What is asked for, once it has been checked. A number or a map has no ``decision``."""

    interval: float | None
    explain: int
    decision: Decision | None
    allow_missing: bool
    exposure: Any = None


def predict(
    model: Any,
    X: Any,
    *,
    interval: float | None = None,
    explain: int = 0,
    threshold: float | Mapping[Any, float] | None = None,
    exposure: Any = None,
    allow_missing: bool = False,
    text_model: str | None = None,
    output: PathLike | None = None,
    page: PathLike | None = None,
    **reading: Any,
) -> Any:
    """Return the columns that ``manifit predict`` adds to a table.

    Parameters
    ----------
    model : TableModel, TableMap, estimator, Pipeline or path
        A fitted model or map, or its file. Intervals and reasons need a :class:`TableModel`.
    X : path, Table, data frame, AnnData, array, sparse matrix, dict or list of dicts
        The rows. They are read as the training rows were, and their columns are found by name.
    interval : float, default=None
        How often the truth is to lie within ``lower`` and ``upper``, or among the ``classes``. That
        rate holds on average over rows like the training ones, and not for each row.
    explain : int, default=0
        How many of each row's SHAP values to put in words, as ``reason_1`` and so on. They are the
        largest, or for classes those that push hardest toward the decision.
    threshold : float or dict, default=None
        For two classes, a threshold in place of the model's own, as for :func:`compare`.
    exposure : str, float or array of shape (n_rows,), default=None
        For a model with an exposure, this takes the place of the column that it was fitted with.
    allow_missing : bool, default=False
        Whether to go on if some of the model's columns or genes are missing.
    text_model : str, default=None
        The folder of the model's sentence model, or its name to download it by.
    output : str or path, default=None
        Where to write the rows with the new columns, as by :func:`write_table` or as a copy of an
        ``.h5ad``. A file of any size is then read a part at a time.
    page : str or path, default=None
        Where to write a page of the rows on the map, or a ``.png``, ``.svg`` or ``.pdf``.
    **reading
        Any arguments of :func:`read_table`, in place of the model's own.

    Returns
    -------
    data frame or None
        The ``prediction``, which is the decision, each class's probability or the ``rate``, and
        what was asked for. A map gives each row's place, its ``novelty``, and any clusters with
        their names. For a pandas frame or an AnnData it is a pandas frame with the same index, for
        an Arrow table another, and otherwise a Polars frame. With ``output``, nothing is returned.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from manifit import compare, predict
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = compare(X, y, models=["ridge"]).model
    >>> predict(model, X[:2], interval=0.9, explain=1).columns
    ['prediction', 'lower', 'upper', 'reason_1']
    """
    options, X = Options.of(**reading), listed_if_record(collected(X))
    files.check_page(page, files.FIGURES)
    files.check_files([output, page], inputs=[model, X, options.labels])
    is_kept = isinstance(model, TableModel)  # Any other model's lookups would serve just one call.
    model, asked = _checked(loaded(model), interval, explain, threshold, allow_missing)
    asked = asked._replace(exposure=exposure)
    if exposure is not None and getattr(model, "exposure_", None) is None:
        raise InputError(f"this model was fitted with no exposure; drop {option('exposure')}")
    if page is not None and isinstance(model, TableModel):
        raise InputError(f"{option('page')} draws new rows on a saved map, and this is a model")
    if text_model is not None:
        use_text_model(model, text_model)
    only_answers = not reading and output is None
    if is_kept and only_answers and (frame := _short_frame(model, X, asked)) is not None:
        return like_input(frame, X)
    model.schema_.warn_of_absent_keys(X)
    options, path = model._following(options), file_of(output)
    has_batches = getattr(model, "harmony_", None) is not None  # A new one is placed as a whole.
    needs_all_rows = (
        page is not None or np.ndim(exposure) or has_batches or files.wants_h5ad(output)
    )
    if output is not None and is_path(X) and not needs_all_rows:
        tables = files.read_in_batches(X, options, output)
        files.write_rows((with_results(t, _columns(model, t, asked), path) for t in tables), output)
        return None
    table = files.read_data(X, options, output)
    columns = _columns(model, table, asked)
    if page is not None:
        from manifit._workflow.map.placement_page import write_placement

        write_placement(model, table, columns, page)
    if output is None:
        return like_input(frame_of([as_column(own, name) for name, own in columns.items()]), X)
    if files.wants_h5ad(output):
        from manifit._workflow.cell_results import predicted_cells

        files.write_cells(X, predicted_cells(table, model, columns), output)
    else:
        files.write_rows([with_results(table, columns, path)], output)
    return None


def _checked(
    model: Any, interval: float | None, explain: int, threshold: Any, allow_missing: bool
) -> tuple[Any, PredictOptions]:
    """Return a table model or map, and refuse what it cannot give before any rows are read."""
    for step in steps_of(model) or [model]:
        if not is_fitted(step):
            name = type(step).__name__
            raise InputError(f"this is a {name}, which is no fitted model of manifit's")
    check_number(option("explain").strip("="), explain, integer=True)
    needs_more = interval is not None or explain or threshold is not None
    model = predicting(model) if needs_more else whole(model)
    if interval is not None:
        check_level(interval)
        model._part("intervals_", "intervals")
    if explain:
        model._part("background_", "reasons")
    decision = getattr(model, "decision_", None)
    if threshold is not None:
        classes = model.classes_ if decision else None
        decision = Decision.of(threshold, classes, decision.label if decision else None)
        if not hasattr(model, "predict_proba"):
            raise InputError("a threshold is a probability, and this model gives none; refit it")
    return model, PredictOptions(interval, explain, decision, allow_missing)


def _short_frame(model: TableModel, X: Any, asked: PredictOptions) -> pl.DataFrame | None:
    """Return the columns for a few records by the short path, if that can give them all."""
    needs_frame = asked.explain or (asked.interval and asked.decision is None)
    if needs_frame or not (answers := short_answers(model, X, asked.exposure, asked.decision)):
        return None
    columns = _answer_columns(model, answers.found, answers.exposures, asked)
    using_polars()
    return pl.DataFrame({name: _plain_series(values, name) for name, values in columns.items()})


def _plain_series(values: Array, name: str) -> pl.Series:
    """Return what ``as_column`` would, without its slow search for the values' library."""
    if values.dtype.kind in "biuf":
        return pl.Series(name, values, nan_to_null=True)
    cells = values.tolist()
    return pl.Series(name, cells) if {*map(type, cells)} == {str} else as_column(values, name)


def _columns(model: Any, table: Table, asked: PredictOptions) -> Columns:
    """Return the columns that a model or a map adds to a table."""
    listener().notes(table.notes)
    if not isinstance(model, TableModel):
        return model._placed_columns(table, asked.allow_missing)
    blocks, done, exposures = [], 0, model._exposures(table, asked.exposure)
    absent = model.schema_.absent(table) if asked.allow_missing else ()
    with naming_places(table), not_warning_of(absent):
        for block in model.schema_.blocks(table):
            X = model.schema_.align(block, asked.allow_missing)
            own = None if exposures is None else exposures[done : done + len(block)]
            blocks.append(_predicted_columns(model, X, own, asked))
            done += len(block)
    listener().notes(_notes(model, asked, table.frame.columns))
    if len(blocks) == 1:
        return blocks[0]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def _predicted_columns(
    model: TableModel, X: Any, exposures: Array | None, asked: PredictOptions
) -> Columns:
    features = model._encoded(X)
    found = model._predictions(features, asked.decision)
    columns = _answer_columns(model, found, exposures, asked)
    if asked.interval and (intervals := model.intervals_) and found.probabilities is None:
        predicted = columns[PREDICTION]
        columns["lower"], columns["upper"] = intervals.bounds(X, predicted, asked.interval)
        if exposures is not None:  # Nothing can happen in no time.
            columns["upper"] *= exposures > 0
        if (predicted < columns["lower"]).any():
            warn(
                "some predictions are negative although no training target was, and their "
                "bounds stop at 0; the models poisson and gamma never predict below 0"
            )
    columns |= model.estimator_._extra_columns(features)
    if asked.explain:
        from manifit._workflow.explain.wording import reason_columns

        columns |= reason_columns(model, X, asked.explain, found.predicted)
    return columns


def _answer_columns(
    model: TableModel, found: Predictions, exposures: Array | None, asked: PredictOptions
) -> Columns:
    """Return the columns that follow from the predictions alone."""
    columns, decision = {PREDICTION: found.predicted}, asked.decision
    if exposures is not None:
        columns = {PREDICTION: found.predicted * exposures, "rate": found.predicted}
    elif found.predicted.ndim == 2:
        columns = {f"{PREDICTION}_{k}": own for k, own in enumerate(found.predicted.T, 1)}
    elif found.probabilities is not None:
        names = (f"probability_{label}" for label in model.classes_)
        columns |= dict(zip(names, found.probabilities.T, strict=True))
    if decision and decision.threshold is not None:
        columns[f"flagged_{decision.label}"] = decision.flags(found, model.classes_)
    if asked.interval and (intervals := model.intervals_) and found.probabilities is not None:
        decided = np.searchsorted(model.classes_, found.predicted)
        sets = intervals.sets(found.probabilities, decided, asked.interval)
        columns["classes"] = _sets_in_words(sets, model.classes_)
    return columns


def _sets_in_words(sets: Array, classes: Array) -> Array:
    distinct, places = np.unique(sets, axis=0, return_inverse=True)
    return np.array([" | ".join(map(str, classes[own])) for own in distinct], object)[places]


def _notes(model: TableModel, asked: PredictOptions, taken: Container[str]) -> list[str]:
    """Return what a reader should know of the columns that are added beside the ``taken`` ones."""
    notes = [asked.decision.in_words(taken)] if asked.decision else []
    notes += model._meanings()
    if asked.interval is not None and model.intervals_:
        classes, lower, upper = (unused_name(name, taken) for name in ("classes", "lower", "upper"))
        holder = f"`{classes}` holds" if asked.decision else f"`{lower}` and `{upper}` hold"
        rate = f"{holder} the truth in {100 * asked.interval:g}% of rows"
        notes.append(f"{rate}. {model.intervals_.caveat()}")
    if asked.explain and model.background_:
        rows = counted(model.background_.rows.shape[0], "typical row")
        notes.append(f"a reason is a SHAP value: a change from the mean answer for {rows}")
    return notes
