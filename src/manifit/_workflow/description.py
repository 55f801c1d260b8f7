"""The job of ``manifit show``: what a fitted model or map is, in words and figures."""

from dataclasses import replace
from typing import Any

import numpy as np

from manifit._core.estimator import Estimator
from manifit._core.linear_model import LinearModel
from manifit._linear.base import Summarised
from manifit._report.contents import Description
from manifit._runtime.errors import InputError, as_sentence, counted, listing
from manifit._runtime.spelling import by_caller
from manifit._table.encode.categories import OTHER, CategoryEncoder
from manifit._table.encode.encoder import TableEncoder
from manifit._table.encode.notes import FILLED
from manifit._workflow.steps import steps_of

_MAX_TERMS = 30


def describe(model: Any) -> Description:
    """Describe anything that a model file can hold."""
    steps = steps_of(model)
    first, last, title = steps[0], steps[-1], " → ".join(type(step).__name__ for step in steps)
    if not all(isinstance(step, Estimator) and step._is_fitted() for step in steps):
        return Description([title, repr(last)])
    described = Description([title, *first._input_facts(), *last._output_facts()], last._findings())
    if not isinstance(last, LinearModel):
        return described
    why_no_summary = []
    if isinstance(last, Summarised):
        try:
            summary = last.summary()
            notes = [*summary.notes, *_caveats(first)]
            return described._replace(summary=replace(summary, notes=notes))
        except InputError as error:
            why_no_summary = [as_sentence(error)]
    table, notes = _coefficients(last, steps[-2] if len(steps) > 1 else None)
    if len(steps) > 1:
        notes.append("They are for the columns as scaled, and not in the table's units.")
    return described._replace(coefficients=table, notes=notes + why_no_summary)


def _caveats(encoder: Any) -> list[str]:
    """Return a note on what the encoding did that the p-values take no account of."""
    if not isinstance(encoder, TableEncoder):
        return []
    categories = (own for own in encoder._encoders if isinstance(own, CategoryEncoder))
    faults = [f"count as observed the {note}" for note in encoder.notes_ if FILLED in note]
    if pooled := [own.name for own in categories if own.levels[-1] == OTHER]:
        faults.append(f"pool the rarer levels of {listing(pooled)}")
    command = by_caller("regress", "`manifit regress`")
    remedy = f"For figures to publish use {command}, which drops rows with gaps and pools no level."
    return [f"These estimates {'; and '.join(faults)}. {remedy}"] if faults else []


def _coefficients(model: LinearModel, before: Any) -> tuple[list[list[str]], list[str]]:
    """Return a table of the largest coefficients under a heading, and notes on it."""
    coef, names = np.atleast_2d(model.coef_), getattr(model, "feature_names_in_", None)
    if names is None and isinstance(before, TableEncoder) and before.kinds_:
        names = before.get_feature_names_out()  # Sparse features, such as words, carry no names.
    sizes = np.abs(coef).max(axis=0)
    used = np.count_nonzero(sizes)
    shown = np.argsort(-sizes, kind="stable")[: min(_MAX_TERMS, used)]
    outputs = ["coef"] if len(coef) == 1 else getattr(model, "classes_", range(len(coef)))
    table = [["", *map(str, outputs)]]
    table.append(["intercept", *(f"{value:.4g}" for value in np.atleast_1d(model.intercept_))])
    for j in shown:
        name = f"x{j}" if names is None else str(names[j])
        table.append([name, *(f"{value:.4g}" for value in coef[:, j])])
    notes = [f"{used:,} of {counted(len(sizes), 'feature')} have a coefficient."]
    if len(shown) < used:
        notes.append(f"These are the {len(shown)} largest.")
    return table, notes
