"""The job of ``manifit show``: what a fitted model or map is, in words and figures."""

from dataclasses import replace
from typing import Any

import numpy as np

from manifit._core.linear_model import LinearModel
from manifit._linear.base import Summarised
from manifit._report.contents import Description
from manifit._runtime.errors import InputError, as_sentence, counted, in_words, listing
from manifit._runtime.spelling import by_caller
from manifit._table.encode.calendar import DateEncoder
from manifit._table.encode.categories import GAP, OTHER, CategoryEncoder
from manifit._table.encode.encoder import TableEncoder
from manifit._table.encode.notes import FILLED
from manifit._table.encode.numeric import BooleanEncoder, NumberEncoder, VectorEncoder
from manifit._table.kinds import BOOLEAN, CATEGORY, DATE, NUMBER, TEXT, VECTOR
from manifit._workflow.decision import decision_of
from manifit._workflow.explain.api import column_names_of
from manifit._workflow.steps import find_record, is_fitted_estimator, predicts_classes, steps_of

_MAX_TERMS = 30
# Trees record no kinds, so their encoders show them.
_KINDS = {
    NumberEncoder: NUMBER,
    BooleanEncoder: BOOLEAN,
    CategoryEncoder: CATEGORY,
    DateEncoder: DATE,
    VectorEncoder: VECTOR,
}


def describe(model: Any) -> Description:
    """Describe anything that a model file can hold."""
    steps = steps_of(model)
    first, last, title = steps[0], steps[-1], " → ".join(type(step).__name__ for step in steps)
    if not all(map(is_fitted_estimator, steps)):
        return Description([title, repr(last)])
    described = Description(
        [title, *first._input_facts(), *last._output_facts(), *_use_facts(last)], last._findings()
    )
    if not isinstance(last, LinearModel):
        return described
    why_no_summary = []
    if isinstance(last, Summarised):
        try:
            summary = last.summary()
            notes = [*summary.notes, *_references(first), *_caveats(first)]
            names = names_as_written(summary.names, first)
            return described._replace(summary=replace(summary, names=names, notes=notes))
        except InputError as error:
            why_no_summary = [as_sentence(error)]
    table, notes = _coefficients(last, steps[-2] if len(steps) > 1 else None)
    if len(steps) > 1:
        notes.append("They are for the columns as scaled, and not in the table's units.")
    return described._replace(coefficients=table, notes=notes + why_no_summary)


def interface_of(model: Any) -> dict[str, Any]:
    """Return what ``manifit show --json`` prints: what a model takes, and what it decides."""
    steps = steps_of(model)
    first, last = steps[0], steps[-1]
    found: dict[str, Any] = {"steps": [type(step).__name__ for step in steps]}
    if not all(map(is_fitted_estimator, steps)):
        return found
    record = find_record(last)
    found |= {"inputs": _inputs(first), "target": record.target if record else None}
    if predicts_classes(last):
        decision = decision_of(last)._asdict()
        found |= {
            "classes": np.asarray(last.classes_).tolist(),
            "threshold": decision["threshold"],
            "decision": decision,
        }
    return found | {"gives_reasons_and_intervals": record is not None}


def _inputs(first: Any) -> list[dict[str, Any]]:
    if not (encoders := getattr(first, "_encoders", None)):
        names = column_names_of(first, np.empty((0, getattr(first, "n_features_in_", 0))))
        return [{"name": name, "kind": NUMBER} for name in names]
    inputs, kinds = [], getattr(first, "kinds_", {})
    for encoder in encoders:
        own: dict[str, Any] = {
            "name": encoder.name,
            "kind": kinds.get(encoder.name) or _KINDS.get(type(encoder), TEXT),
        }
        if isinstance(encoder, CategoryEncoder):
            own["levels"] = [level for level in encoder.spellings if level not in (GAP, OTHER)]
            own["pools_other_levels"] = encoder.levels[-1] == OTHER
        inputs.append(own)
    return inputs


def _use_facts(last: Any) -> list[str]:
    """Return lines on the model's decision, and on what it keeps for reasons and intervals."""
    facts = [decision_of(last).in_words()] if predicts_classes(last) else []
    if record := find_record(last):
        rows = counted(record.background.shape[0], "training row")
        errors = len(record.conformal.scores)
        facts.append(
            f'predicts "{record.target}"; holds {rows} for reasons, and {errors:,} held-out '
            "errors for intervals"
        )
    return facts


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
    if pooled := [own.name for own in _categories(encoder) if own.levels[-1] == OTHER]:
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
    table.append(["intercept", *(in_words(value, 4) for value in np.atleast_1d(model.intercept_))])
    written = names_as_written([f"x{j}" if names is None else str(names[j]) for j in shown], before)
    for j, name in zip(shown, written, strict=True):
        table.append([name, *(in_words(value, 4) for value in coef[:, j])])
    notes = [f"{used:,} of {counted(len(sizes), 'feature')} have a coefficient."]
    if len(shown) < used:
        notes.append(f"These are the {len(shown)} largest.")
    return table, notes
