"""The new rows' targets, with any weights and exposures, and the metric that judges them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from manifit._core.candidate import CLASSIFICATION, REGRESSION
from manifit._core.predictions import Truth
from manifit._model.table_model import TableModel
from manifit._report.check_page import Finding
from manifit._report.fit_page import metric_in_words
from manifit._runtime.arrays import Array
from manifit._runtime.errors import counted
from manifit._runtime.spelling import by_caller, option
from manifit._selection.metrics import (
    COST,
    METRICS,
    Metric,
    metric_for,
    needs_positive_targets,
    refuses_negative_targets,
)
from manifit._selection.target import Target, missing_codes, truth_like
from manifit._table.kinds import NUMBER, kind_of
from manifit._table.names import Names
from manifit._table.table import Table, has_column, label_names
from manifit._workflow.check.drift import percent
from manifit._workflow.check.rows import NewRows, weight_name

_UNKNOWN_SHARE = 0.05  # of the rows. Classes too rare to have been fitted have less.
_UNKNOWN_ROWS = 5


class Labelled(NamedTuple):
    """The ``truth`` of those ``rows`` of the sample that can be scored."""

    rows: Array
    truth: Truth
    metric: Metric


def target_name(model: TableModel, table: Table, notes: list[str]) -> str | None:
    """Return the column of the target: the fitted one, or else the only one from ``labels``.

    A plain estimator, or a file of release 0.1.0, does not know its target's name. It takes the one
    unused column that could be the target, and adds a note.
    """
    kept = model.summaries_
    name = model.target if kept is None else kept.target
    if name is not None and has_column(table, name):
        return name
    used = [*model.schema_.kinds, *(model.schema_.names or ()), model.exposure_]
    used += [] if kept is None else [kept.weight, kept.groups]
    known = Names(filter(None, used))
    unused = [own for own in table.frame.columns if known.find(own) is None]
    found = [own for own in unused if own in label_names(table)]
    if name is None and not found and (model.schema_.kinds or table.matrix is not None):
        found = [own for own in unused if _could_be_target(model, table.column(own))]
        notes += [f'"{found[0]}" is taken for the target'] if len(found) == 1 else []
    return found[0] if len(found) == 1 else None


def _could_be_target(model: TableModel, column: pl.Series) -> bool:
    if model.decision_ is None or column.dtype.is_nested():
        return column.dtype.is_numeric() and kind_of(column) == NUMBER
    places = truth_like(column, model.classes_, [])[1]
    return bool(len(places) and places.min() >= 0)


def how_to_give_the_target(model: TableModel) -> str:
    """Return the remedy for rows that have no target."""
    name = model.target if model.summaries_ is None else model.summaries_.target
    apart = by_caller("pass (X, y)", f"give the target with {option('labels')}")
    return apart if name is None or not model.schema_.kinds else f'add the column "{name}"'


def labelled_rows(
    model: TableModel, new: NewRows, name: str, notes: list[str], findings: list[Finding]
) -> Labelled | str:
    """Return the rows that can be scored, or why there are not two. Note those left out."""
    table, classes = new.table, None if model.decision_ is None else model.classes_
    column = table.column(name)
    codes = missing_codes(column, model.reading_.not_missing) if classes is None else []
    rows, y = truth_like(column, classes, codes)
    if not len(rows):
        return f'the target "{column.name}" is empty'
    if len(rows) < len(table):
        notes.append(f"{counted(len(table) - len(rows), 'row')} with no target, not scored")
    if classes is not None and (unknown := int(np.sum(y < 0))):
        share = unknown / len(y)
        text = f"{percent(share)} of the rows have a class that the model does not know"
        flagged = share >= _UNKNOWN_SHARE and unknown >= _UNKNOWN_ROWS
        findings.append(
            Finding("classes", None, share, None, f"{text}, and are not scored", flagged)
        )
    kept = np.isin(rows, new.picked) & (classes is None or y >= 0)
    if kept.sum() < 2:
        return f'fewer than 2 rows have a known "{column.name}"'
    if model.exposure_ is not None and new.exposures is None:
        return f'the rows lack the exposure "{model.exposure_}"'
    if (name_of_weight := weight_name(model)) is not None and new.weights is None:
        notes.append(f'the rows have no weights in "{name_of_weight}", so they all count alike')
    rows, metric = rows[kept], _metric(model, column.name)
    weight, exposure = (None if own is None else own[rows] for own in (new.weights, new.exposures))
    truth = Truth(y[kept] if classes is None else classes[y[kept]], weight, exposure)
    if (usable := _usable(metric, truth, notes)).sum() < 2:
        return "fewer than 2 rows can be scored"
    if (truth := truth.at(usable)).weight is not None:  # Only their ratios count.
        weight = truth.weight / truth.weight.max()
        truth = truth._replace(weight=weight / weight.mean())
    return Labelled(np.searchsorted(new.picked, rows[usable]), truth, metric)


def _usable(metric: Metric, truth: Truth, notes: list[str]) -> Array:
    """Return which rows the metric can score, and count the others in the notes."""
    amounts = {"weight": truth.weight, "exposure": truth.exposure}
    rules = {f"no usable {noun}": own > 0 for noun, own in amounts.items() if own is not None}
    refused = f"that {metric_in_words(metric.name)} cannot take"
    if needs_positive_targets(metric):
        rules[f"a target of 0 or less {refused}"] = truth.y > 0
    elif refuses_negative_targets(metric):
        rules[f"a negative target {refused}"] = truth.y >= 0
    usable = np.ones(len(truth.y), bool)
    for fault, passes in rules.items():
        if count := int(np.sum(usable & ~passes)):
            notes.append(f"{counted(count, 'row')} with {fault}, not scored")
        usable &= passes
    return usable


def _metric(model: TableModel, target: str) -> Metric:
    """Return the model's own metric. Its classes are their places, which are quick to resample."""
    summaries, decision = model.summaries_, model.decision_
    name = model.metric if summaries is None else summaries.metric
    if decision is None:
        y = np.array([1.0, 2.0])  # Every metric takes these. The real targets are sifted later.
        stand_in = Target(target, REGRESSION, y, np.arange(len(y)), [])
        return metric_for(stand_in, Truth(y), name, model.quantile, None)
    classes = model.classes_
    rare = decision.positive_place(classes) if summaries is None else summaries.rare
    name = name or ("accuracy" if decision.costs is None else COST)
    places, known = np.arange(len(classes)), METRICS[CLASSIFICATION][name]
    return replace(known, name=name, classes=places, rare=rare, costs=decision.costs)
