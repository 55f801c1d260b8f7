"""``manifit.describe``: what a fitted model or map is, in words and figures."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from manifit._core.linear_model import LinearModel
from manifit._linear.base import Summarised
from manifit._linear.summary import Summary
from manifit._model.contents import rows_held
from manifit._model.parts import TableEstimator, steps_of
from manifit._model.table_model import TableModel
from manifit._report.contents import Description
from manifit._runtime.errors import InputError, as_sentence, counted, in_words, listing
from manifit._runtime.spelling import by_caller
from manifit._selection.log_target import LogTargetRegressor
from manifit._table.encode.categories import EMPTY, OTHER, CategoryEncoder
from manifit._table.encode.encoder import TableEncoder
from manifit._table.encode.notes import FILLED
from manifit._table.kinds import NUMBER
from manifit._table.schema import Schema
from manifit._workflow.models import is_fitted, loaded, whole

_MAX_TERMS = 30
_MAX_COLUMNS = 100  # that are named. The interface has them all.


def describe(model: Any) -> Description:
    """Say what a model takes, what it decides and what it holds, as ``manifit show`` does.

    Parameters
    ----------
    model : TableModel, TableMap, estimator, Pipeline or path
        Anything that a model file can hold, or the file.

    Returns
    -------
    Description
        Print it, for any coefficients and p-values too. Its ``interface`` is a dict for programs,
        with the ``inputs``, the ``target``, the ``classes`` and the ``decision``.

    Examples
    --------
    >>> from manifit import Ridge, describe
    >>> describe(Ridge().fit([[20], [30], [50]], [1, 2, 4])).interface["inputs"]
    [{'name': 'x0', 'kind': 'number'}]
    """
    return _described(loaded(model))


def _described(model: Any, label: Any = None) -> Description:
    """Describe a model. Coefficients of two classes are for ``label``, or the model's own class."""
    is_whole = isinstance(model, TableEstimator) and model._is_fitted()
    steps = (steps_of(*model) if is_whole else steps_of(model)) or [model]
    first, last, names = steps[0], steps[-1], [type(step).__name__ for step in steps]
    if not all(map(is_fitted, steps)):
        return Description([" → ".join(names), repr(last)], partial(dict, steps=names))
    of_logs = []
    if isinstance(last, LogTargetRegressor):
        of_logs = [f"The model is of the logarithm of {'1 plus ' if last.shift else ''}the target."]
        last, names = last.estimator_, [*names[:-1], type(last.estimator_).__name__, "exp"]
    for_class, model = partial(_described, model), whole(model)
    facts = [" → ".join(names), *_input_facts(model), *last._output_facts(), *_use_facts(model)]
    if getattr(model, "harmony_", None) is not None:
        facts.insert(2, f'it removes the effect of the batches in "{model.batch}"')
    described = Description(facts, partial(_interface, model, names), last._findings())
    if not isinstance(last, LinearModel):
        return described
    described, why_no_summary = described._replace(for_class=for_class), []
    sides = _sides(model, last, label)
    signs, is_reversed = of_logs, False
    if sides:
        shown, other = sides
        signs = [f'A positive coefficient points to "{shown}", and a negative one to "{other}".']
        is_reversed = shown == model.classes_[0]
    if isinstance(last, Summarised):
        try:
            summary = last.summary()
            summary = _reversed(summary, sides) if is_reversed else summary
            notes = [*signs, *summary.notes, *_references(first), *_caveats(first)]
            names = names_as_written(summary.names, first)
            return described._replace(summary=replace(summary, names=names, notes=notes))
        except InputError as error:
            why_no_summary = [as_sentence(error)]
    table, notes = _coefficients(last, steps[-2] if len(steps) > 1 else None, sides, is_reversed)
    if len(steps) > 1 and getattr(first, "scale", None) != "none":
        notes.append("They are for the columns as scaled, and not in the table's units.")
    return described._replace(coefficients=table, notes=signs + notes + why_no_summary)


def _sides(model: Any, last: LinearModel, label: Any) -> list[Any]:
    """Return the class that one row of coefficients is to be shown for, and then the other."""
    classes = np.asarray(getattr(last, "classes_", ()))
    if len(classes) != 2 or len(np.atleast_2d(last.coef_)) != 1:
        return []
    if label is None and (decision := getattr(model, "decision_", None)):
        label = decision.positive_class(classes)
    first, second = classes.tolist()
    return [first, second] if label == first else [second, first]


def _reversed(summary: Summary, sides: list[Any]) -> Summary:
    """Return a summary of two classes for the first, which an estimator takes as its reference."""
    return replace(
        summary,
        contrasts=[f"{sides[0]} vs {sides[1]}"],
        coef=-summary.coef,
        statistic=-summary.statistic,
        ci_low=-summary.ci_high,
        ci_high=-summary.ci_low,
    )


def _interface(model: Any, steps: list[str]) -> dict[str, Any]:
    found = {
        "steps": steps,
        "inputs": _inputs(model.schema_),
        "target": getattr(model, "target", None),
    }
    if decision := getattr(model, "decision_", None):
        rule = {name: vars(decision)[name] for name in ("column", "label", "measure", "threshold")}
        found |= {
            "classes": model.classes_.tolist(),
            "threshold": rule["threshold"],
            "decision": rule,
        }
    if isinstance(model, TableModel):
        aims = {
            "exposure": model.exposure_,
            "quantile": model.quantile,
            "monotonic": model.monotonic,
            "monotonic_class": model.monotonic_class,
        }
        found |= {name: own for name, own in aims.items() if own is not None}
        if decision and decision.costs is not None:
            found["costs"] = decision.costs.tolist()
    return found | {"gives_reasons_and_intervals": getattr(model, "intervals_", None) is not None}


def _inputs(schema: Schema) -> list[dict[str, Any]]:
    names = schema.names or [f"x{at}" for at in range(schema.width or 0)]
    inputs: list[dict[str, Any]] = [{"name": name, "kind": NUMBER} for name in names]
    categories = {own.name: own for own in schema.categories}
    for name, kind in schema.columns.items():
        inputs.append({"name": name, "kind": kind})
        if own := categories.get(name):
            inputs[-1]["levels"] = [level for level in own.spellings if level not in (EMPTY, OTHER)]
            inputs[-1]["pools_other_levels"] = own.has_pool
    return inputs


def _input_facts(model: TableEstimator) -> list[str]:
    if model.schema_.kinds:
        names = [*model.schema_.columns]
        listed = listing(names, _MAX_COLUMNS)
        return [f"takes {counted(len(names), 'column')}: {listed}", *model.notes_]
    width = model.schema_.width  # A kernel function may take rows that have no columns.
    return [*([f"takes a matrix of {counted(width, 'column')}"] if width else []), *model.notes_]


def _use_facts(model: Any) -> list[str]:
    """Return lines on the model's decision, and on what it keeps of its training."""
    facts = [decision.in_words()] if (decision := getattr(model, "decision_", None)) else []
    if isinstance(model, TableModel):
        facts += model._meanings()
    if intervals := getattr(model, "intervals_", None):
        errors = f"{len(intervals.scores):,} held-out errors"
        facts.append(f'predicts "{model.target}", with reasons, and with intervals from {errors}')
    return facts + rows_held(model)


def _categories(encoder: Any) -> list[CategoryEncoder]:
    encoders = encoder._encoders if isinstance(encoder, TableEncoder) else []
    return [own for own in encoders if isinstance(own, CategoryEncoder)]


def names_as_written(names: list[str], encoder: Any) -> list[str]:
    """Return the features' names with each level as the table spelt it."""
    written = {
        name: spelt
        for own in _categories(encoder)
        for name, spelt in zip(own.feature_names(), own.written_names(), strict=True)
    }
    return [written.get(name, name) for name in names]


def _references(encoder: Any) -> list[str]:
    levels = [
        f'{own.name} = "{own.spellings[0]}"' for own in _categories(encoder) if own.drop_first
    ]
    return [f"Reference levels: {', '.join(levels)}."] if levels else []


def _caveats(encoder: Any) -> list[str]:
    """Return a note on what the encoding did that the p-values take no account of."""
    if not isinstance(encoder, TableEncoder):
        return []
    faults = [f"count as observed the {note}" for note in encoder.notes_ if FILLED in note]
    if pooled := [own.name for own in _categories(encoder) if own.has_pool]:
        faults.append(f"pool the rarer levels of {listing(pooled)}")
    command = by_caller("regress", "`manifit regress`")
    remedy = f"For figures to publish use {command}, which fills no cell and pools no level."
    return [f"These estimates {'; and '.join(faults)}. {remedy}"] if faults else []


def _coefficients(
    model: LinearModel, before: Any, sides: list[Any], is_reversed: bool
) -> tuple[list[list[str]], list[str]]:
    """Return a table of the largest coefficients under a heading, and notes on it."""
    coef, names = np.atleast_2d(model.coef_), getattr(model, "feature_names_in_", None)
    intercept = np.atleast_1d(model.intercept_)
    if is_reversed:
        coef, intercept = 0 - coef, 0 - intercept  # A plain minus would print a zero as -0.
    if names is None and isinstance(before, TableEncoder) and before.kinds_:
        names = before.get_feature_names_out()  # Sparse features, such as words, carry no names.
    sizes = np.abs(coef).max(axis=0)
    used = np.count_nonzero(sizes)
    shown = np.argsort(-sizes, kind="stable")[: min(_MAX_TERMS, used)]
    outputs = ["coef"] if len(coef) == 1 else getattr(model, "classes_", range(len(coef)))
    table = [["", f"coef for {sides[0]}"] if sides else ["", *map(str, outputs)]]
    table.append(["intercept", *(in_words(value, 4) for value in intercept)])
    written = names_as_written([f"x{j}" if names is None else str(names[j]) for j in shown], before)
    for j, name in zip(shown, written, strict=True):
        table.append([name, *(in_words(value, 4) for value in coef[:, j])])
    notes = [f"{used:,} of {counted(len(sizes), 'feature')} have a coefficient."]
    if len(shown) < used:
        notes.append(f"These are the {len(shown)} largest.")
    return table, notes
