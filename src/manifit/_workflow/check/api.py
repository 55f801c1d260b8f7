"""``manifit.check``."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.exceptions import NotFittedError

from manifit._core.candidate import FEWEST_SHARING
from manifit._core.predictions import Predictions
from manifit._manifold.base import NeighborMap
from manifit._model.fitting.summaries import MOST_ROWS, sampled_rows
from manifit._model.parts import steps_of
from manifit._model.table_model import TableModel
from manifit._report.check_page import Finding, Shares
from manifit._report.fit_page import metric_in_words
from manifit._rows.cluster import collected, collected_together
from manifit._runtime.errors import InputError, counted
from manifit._runtime.files import PathLike
from manifit._runtime.progress import listener
from manifit._runtime.spelling import by_caller
from manifit._runtime.warning import silenced
from manifit._table.columns import flat
from manifit._table.read.options import Options
from manifit._table.read.sources import with_column
from manifit._table.table import Table, has_column, naming_places, with_notes
from manifit._table.text import as_text
from manifit._workflow import files
from manifit._workflow.check.answers import answer_findings, answer_shares
from manifit._workflow.check.drift import drift_of, shares_of
from manifit._workflow.check.effects import effects_of, with_training_times
from manifit._workflow.check.evidence import Dependence
from manifit._workflow.check.exposure import exposure_shift
from manifit._workflow.check.maps.api import check_map, require_rows
from manifit._workflow.check.outcomes import Scored, outcome_findings, reliability_of
from manifit._workflow.check.result import Check
from manifit._workflow.check.rows import EXPOSURE, NewRows, new_rows
from manifit._workflow.check.shifts import shifts_of
from manifit._workflow.check.truth import (
    how_to_give_the_target,
    labelled_rows,
    target_name,
)
from manifit._workflow.compare.large.sampling import random_sample
from manifit._workflow.compare.large.source import LargeTable, opened
from manifit._workflow.map.table_map import TableMap
from manifit._workflow.models import is_fitted, loaded, predicting, whole

_FEWEST_CHARTS, _MOST_CHARTS = 4, 12  # of columns


class _Changes(NamedTuple):
    """The columns' ``drift``, the ``findings`` on the answers, and what is to be charted."""

    drift: pl.DataFrame
    findings: list[Finding]
    answers: list[Shares]
    columns: list[Shares]


def check(model: Any, data: Any, output: PathLike | None = None, **reading: Any) -> Check:
    """Find out whether a model or a map still holds on new rows, as ``manifit check`` does.

    The rows' columns and predictions are compared with summaries that the model keeps. If they
    have the target, so are the score, the calibration and the intervals' coverage. A change is
    flagged only if it is both beyond chance and large enough to matter.

    For a map, it finds the rows that resemble nothing fitted, names any groups of them, and says
    which clusters grew or shrank.

    Parameters
    ----------
    model : TableModel, TableMap, estimator, Pipeline or path
        A fitted regressor, classifier or map, or its file. Only a :class:`TableModel` keeps
        summaries, so any other regressor or classifier gets just its score.
    data : path, Table, data frame, AnnData, array, sparse matrix, dict, list of dicts or (X, y)
        The new rows, with or without the target.
    output : str or path, default=None
        Where to write the page.
    **reading
        Any arguments of :func:`read_table`, in place of the model's own.

    Returns
    -------
    Check
        The ``verdict``, whether anything is ``flagged``, the columns' ``drift``, and the ``score``.
        For a map, it has a flag for each ``unfamiliar`` row.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from manifit import check, compare
    >>> rows = load_diabetes(as_frame=True, scaled=False).frame
    >>> model = compare(rows[:300], "target", models=["ridge"]).model
    >>> check(model, rows[300:]).flagged
    False
    >>> found = check(model, rows[300:].assign(bmi=rows["bmi"] / 2))
    >>> found.drift.filter("flagged")["column"].to_list()
    ['bmi']
    """
    options = Options.of(**reading)
    is_pair = isinstance(data, tuple) and len(data) == 2 and not isinstance(data[1], Mapping)
    data, y = collected_together(*data) if is_pair else (data, None)
    files.check_page(output)
    files.check_files([output], inputs=[model, data, options.labels])
    model = _checkable(loaded(model))
    table = _rows_of(data, model._following(options), may_sample=isinstance(model, TableModel))
    listener().notes(table.notes)
    table, target = with_column(table, y, "y")
    # The findings say all that the model's warnings of unusual rows would.
    with naming_places(table), silenced():
        found = (
            check_map(model, table) if isinstance(model, TableMap) else _check(model, table, target)
        )
    listener().result(found)
    if output is not None:
        found.page(output)
        listener().say(f"wrote {output}")
    return found


def _rows_of(data: Any, options: Options, may_sample: bool) -> Table:
    """Return the table, or a random sample of one that is too large to hold."""
    if not may_sample:
        return files.read_data(collected(data), options)
    with opened(data, options, {}) as source:
        if not isinstance(source, LargeTable):
            return files.read_data(source.X, options)
        table = source.reader.table(random_sample(source, seed=0))
    return with_notes(table, f"checked on a random sample of the {source.rows:,} rows")


def _checkable(model: Any) -> TableModel | TableMap:
    last = (steps_of(model) or [model])[-1]
    if is_fitted(last) and not hasattr(last, "predict"):
        require_rows(mapped := whole(model))
        return mapped
    if isinstance(last, TableMap | NeighborMap):
        raise InputError(f"this {type(last).__name__} is not fitted; fit it first")
    try:
        return predicting(model)
    except NotFittedError:
        raise InputError(f"this {type(last).__name__} is not fitted; fit it first") from None


def _check(model: TableModel, table: Table, target: str | None) -> Check:
    new = new_rows(model, table)
    found, notes, dependence = _answers(model, new.X), _notes(model, new), _dependence(model, new)
    changes = _changes(model, new, found, dependence)
    findings, metric, reliability, unscored = [*changes.findings], None, None, None
    if (target := target or target_name(model, table, notes)) is None:
        notes.append(f"for a score, {how_to_give_the_target(model)}")
    elif isinstance(labelled := labelled_rows(model, new, target, notes, findings), str):
        notes.append(unscored := f"{labelled}, so there is no score")
    else:
        rows, metric = labelled.rows, labelled.metric
        scored = Scored(new.X[rows], labelled.truth, found.at(rows), dependence.at(rows))
        findings += outcome_findings(model, metric, scored, notes)
        reliability = reliability_of(model, scored)
    if model.summaries_ is None and not (findings or new.faults):
        raise InputError(f"there is nothing to check: {'; '.join(notes)}")
    return Check(
        drift=changes.drift,
        findings={own.name: own for own in findings},
        metric=None if metric is None else metric.name,
        rows=new.eligible,
        notes=notes,
        _source=table.source,
        _unscored=unscored,
        _summaries=model.summaries_,
        _answers=changes.answers,
        _columns=changes.columns,
        _reliability=reliability,
    )


def _changes(
    model: TableModel, new: NewRows, found: Predictions, dependence: Dependence
) -> _Changes:
    """Compare the columns and the answers with the summaries, which needs no target."""
    summaries, rows = model.summaries_, sampled_rows(len(new.picked), MOST_ROWS)
    X, found, dependence = new.X[rows], found.at(rows), dependence.at(rows)
    shifts = [] if summaries is None else shifts_of(model, summaries, X, dependence)
    effects = np.empty(0) if summaries is None else effects_of(model, summaries, X, shifts)
    if summaries is not None and new.exposures is not None:
        exposures = new.exposures[new.picked[rows]]
        shift, effect = exposure_shift(str(model.exposure_), summaries, exposures, dependence)
        shifts, effects = [*shifts, shift], np.append(effects, effect)
    drift = drift_of(model, X, shifts, effects, new.faults)
    if summaries is None or X.shape[0] < FEWEST_SHARING:  # A chart of so few rows would show them.
        return _Changes(drift.drop("place"), [], [], [])
    moved = with_training_times(model, X, shifts)
    timeless = None if moved is None else _answers(model, moved)
    by_place = {own.bins.place: own for own in shifts}
    charted = drift["place"][: max(len(drift.filter("flagged")[:_MOST_CHARTS]), _FEWEST_CHARTS)]
    return _Changes(
        drift.drop("place"),
        answer_findings(model, summaries, found, timeless, dependence),
        answer_shares(model, summaries, found),
        [shares_of(by_place[place]) for place in charted if place in by_place],
    )


def _answers(model: TableModel, X: Any) -> Predictions:
    found = model._predictions(model.encoder_.transform(X))
    if found.predicted.size > X.shape[0]:
        raise InputError("this model has several targets; fit one at a time")
    return found._replace(predicted=np.ravel(found.predicted))


def _dependence(model: TableModel, new: NewRows) -> Dependence:
    """Return the new rows' groups, if the model's rows came in groups and these name theirs."""
    summaries = model.summaries_
    if summaries is None or summaries.groups is None or not has_column(new.table, summaries.groups):
        return Dependence()
    names = as_text(flat(new.table.column(summaries.groups)))[new.picked].fill_null("")
    return Dependence(names.rank("dense").to_numpy().astype(int), summaries.group_size)


def _notes(model: TableModel, new: NewRows) -> list[str]:
    notes, summaries = [], model.summaries_
    if summaries is None:
        command = by_caller("compare or TableModel", "`manifit fit`")
        notes.append(
            f"this model keeps no summaries of its training; a refit with {command} would add each "
            "column's drift, the shift in its predictions, and a stated score to compare with"
        )
    elif summaries.replaces_callable:
        name = metric_in_words(summaries.metric)
        notes.append(f"the model was chosen by a function, which it cannot keep, so {name} is used")
    if zeros := len(new.table) - new.eligible:
        amounts = {"weight": new.weights, "exposure": new.exposures}
        nouns = (noun for noun, own in amounts.items() if own is not None and (own == 0).any())
        notes.append(
            f"{counted(zeros, 'row')} whose {' or '.join(nouns)} is 0, left out as in the fit"
        )
    if model.exposure_ is not None and new.exposures is None and EXPOSURE not in new.faults:
        notes.append("the exposure is given apart from the matrix, so it is not compared")
    if len(new.picked) < new.eligible:
        notes.append(f"the figures are from {counted(len(new.picked), 'row')}, drawn at random")
    if new.faults:
        notes.append("predict would refuse these rows; here, absent or unreadable cells are empty")
    if summaries is not None and (kept := len(summaries.places)) < (model.schema_.width or 0):
        notes.append(f"only the {kept:,} fullest columns of the sparse matrix are compared")
    return notes
