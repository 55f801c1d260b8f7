"""Where the best model fails and what it leans on, from the folds' own models and predictions."""

from collections.abc import Callable, Sequence
from copy import copy
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._core.candidate import SCALED, TEXT_COMPONENTS
from manifit._core.predictions import Predictions
from manifit._core.validation import check_matrix
from manifit._manifold.tsne.estimator import TSNE
from manifit._model.fitting.whole import HeldOutRows
from manifit._model.table_model import TableModel
from manifit._report.contents import Description, Diagnosis, Reasons
from manifit._report.map_page import HeldOut, full_map_page
from manifit._report.pages import Page
from manifit._runtime.arrays import Array
from manifit._runtime.clock import working_time
from manifit._runtime.errors import InputError
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.threads import OutOfTimeError, time_limit
from manifit._runtime.warning import silenced
from manifit._selection.plan import FoldPlan
from manifit._selection.problem import Problem
from manifit._selection.trials import Trial
from manifit._table.frames import as_column, is_vector
from manifit._table.names import unused_name
from manifit._table.text import value_text
from manifit._workflow.compare.reasons import ranks_of, reasons_for, responses_of
from manifit._workflow.compare.settings import CompareSettings
from manifit._workflow.points import reducer_for

_MAPPED_ROWS = 4000
_WORST_ROWS = 10
_WORST_COLUMNS = 9  # of the model's own, which is as many as fit across a page
_PAGE_SECONDS = 0.4  # are kept for drawing the page, and for the process to end


class ReportInputs(NamedTuple):
    """What a comparison keeps for its report."""

    problem: Problem
    settings: CompareSettings
    best: Trial  # of manifit's own models
    held_out: HeldOutRows
    fold_models: Sequence[Any]  # that gave those predictions
    descriptions: dict[str, Description]
    hover: list[str]  # the columns to show beside those that the model uses
    row_numbers: Array  # in the whole table, from 0, of the rows of the problem's table
    interrupted: bool


def diagnose(inputs: ReportInputs, model: TableModel, seconds: float) -> Diagnosis:
    """Make each part that suits the data and that there is time for, and note those that fail."""
    plan, notes, end = inputs.problem.plan, [], working_time() + seconds - _PAGE_SECONDS
    badness, errors = _errors(plan, inputs.held_out)

    def attempt(name: str, make: Callable[[], Any]) -> Any:
        listener().progress(name)
        try:
            if (allowed := end - working_time()) <= 0:
                raise OutOfTimeError
            with time_limit(allowed), silenced(), np.errstate(all="ignore"):
                return make()
        except OutOfTimeError:
            notes.append(f"no {name}: there was no time; raise {option('budget')}")
        except InputError as error:
            notes.append(f"no {name}: {error}")
        return None

    worst = np.argsort(-badness, kind="stable")[:_WORST_ROWS]
    picks = _mapped_rows(inputs, worst)
    reasons = attempt("reasons", lambda: _reasons(inputs, model, picks))
    columns = _shown_columns(inputs, reasons)
    responses = reasons and attempt("responses", lambda: responses_of(model, plan, reasons))
    mapped = _tested_rows(inputs, errors, columns, picks)
    listed = columns[: len({*inputs.hover}) + _WORST_COLUMNS]
    worst_cells = _tested_rows(inputs, errors, listed, worst)
    return Diagnosis(
        reasons=reasons,
        responses=responses or [],
        worst_rows=_worst_rows(inputs, worst_cells, worst),
        unlisted_columns=len(columns) + len(errors) - worst_cells.width,
        map=attempt(
            "map of the errors", lambda: _error_map(inputs, errors, mapped, picks, reasons)
        ),
        notes=notes,
    )


def class_ranks(problem: Problem) -> Array | None:
    """Return numbers that put the classes in their own order, or None if they have none."""
    if problem.plan.classes is None:
        return None
    classes, dtype = (
        pl.Series(problem.plan.classes.tolist()),
        problem.table.column(problem.target.name).dtype,
    )
    is_ordered = isinstance(dtype, pl.Enum) and {*classes} <= {*dtype.categories}
    return ranks_of(classes.cast(dtype) if is_ordered else classes)


def _mapped_rows(inputs: ReportInputs, worst: Array) -> Array:
    """Return the places among the tested rows of the worst and a sample, in the table's order."""
    order = np.random.default_rng(inputs.settings.random_state).permutation(len(inputs.best._rows))
    picks = np.append(worst, order[~np.isin(order, worst)])[:_MAPPED_ROWS]
    return picks[np.argsort(inputs.best._rows[picks])]


def _reasons(inputs: ReportInputs, model: TableModel, picks: Array) -> Reasons:
    plan, held_out = inputs.problem.plan, inputs.held_out.predictions.at(picks)
    X, folds = plan.X[inputs.best._rows[picks]], plan.fold_numbers()[picks]
    fold_models = [copy(model) for _ in inputs.fold_models]
    corrections = plan.corrections(inputs.best._predictions)
    for own, steps, correction in zip_longest(fold_models, inputs.fold_models, corrections):
        # The calibration is the final model's, which may know more classes.
        (own.encoder_, own.estimator_), own.correction_, own.calibration_ = steps, correction, None
    if (exposure := plan.tested.exposure) is not None:
        held_out = Predictions(held_out.predicted / exposure[picks])
    return reasons_for(model, fold_models, folds, X, held_out, plan.tested.at(picks).weight)


def _shown_columns(inputs: ReportInputs, reasons: Reasons | None) -> list[str]:
    """Return the columns that were asked for, and then the model's own, the weightiest first.

    People forward a report, so it holds no other column of the table.
    """
    sizes = dict(zip(reasons.columns, reasons.sizes, strict=True)) if reasons else {}
    used = sorted(inputs.problem.plan.kinds, key=lambda name: -sizes.get(name, 0))
    return [*dict.fromkeys([*inputs.hover, *filter(None, [inputs.problem.exposure]), *used])]


def _errors(plan: FoldPlan, held_out: HeldOutRows) -> tuple[Array, dict[str, Array]]:
    """Return how bad each tested row is, and the columns that show it."""
    actual, (decided, _, probabilities, _) = held_out.truth.y, held_out.predictions
    columns = {"actual": actual, "predicted": decided}
    if plan.classes is None or probabilities is None:
        error = np.abs(actual - decided)
        return error, columns | {"predicted": _rounded(decided), "error": _rounded(error)}
    wrong = actual != decided
    columns["error"] = np.where(wrong, "wrong", "right")
    own = probabilities[np.arange(len(actual)), np.searchsorted(plan.classes, actual)]
    return wrong - own, columns | {"probability of actual": own.round(4)}


def _rounded(values: Array) -> Array:
    return pl.Series(values).round_sig_figs(6).to_numpy()


def _row_numbers(inputs: ReportInputs, picks: Array) -> Array:
    """Return the number of some tested rows in the table, counted from 1."""
    return inputs.row_numbers[_table_rows(inputs, picks)] + 1


def _table_rows(inputs: ReportInputs, picks: Array) -> Array:
    return inputs.problem.target.rows[inputs.best._rows[picks]]


def _tested_rows(
    inputs: ReportInputs, errors: dict[str, Array], names: list[str], picks: Array
) -> pl.DataFrame:
    """Return some tested rows' errors, and their cells in the named columns."""
    columns = {name: as_column(values[picks], name) for name, values in errors.items()}
    rows = _table_rows(inputs, picks)
    for name in names:
        if not is_vector(column := inputs.problem.table.column(name)):
            columns[unused_name(name, columns)] = column[rows]
    return pl.DataFrame(columns)


def _worst_rows(inputs: ReportInputs, cells: pl.DataFrame, picks: Array) -> list[list[str]]:
    rows = zip(_row_numbers(inputs, picks), cells.rows(), strict=True)
    return [["row", *cells.columns], *([str(n), *map(value_text, row)] for n, row in rows)]


def _error_map(
    inputs: ReportInputs,
    errors: dict[str, Array],
    cells: pl.DataFrame,
    picks: Array,
    reasons: Reasons | None,
) -> Page:
    plan, count, seed = inputs.problem.plan, len(inputs.best._rows), inputs.settings.random_state
    encoder = plan.new_encoder(SCALED._replace(text_components=TEXT_COMPONENTS, keep_names=False))
    X = check_matrix(encoder.fit_transform(plan.X[inputs.best._rows[picks]]))
    X = reducer.fit_transform(X) if (reducer := reducer_for(X, seed)) else X
    is_number = plan.classes is None
    badness = errors["error"][picks] if is_number else errors["error"][picks] == "wrong"
    sampled = f"the worst {_WORST_ROWS} and a sample of the {count:,} held-out rows"
    return full_map_page(
        TSNE(random_state=seed).fit_transform(X),
        held_out=HeldOut(
            _row_numbers(inputs, picks), badness, [*errors], reasons and reasons.by_row
        ),
        data=cells,
        color="error",
        X=X,
        selected=None if is_number or not badness.any() else badness,
        title="Held-out errors",
        notes=[sampled] if len(picks) < count else [],
    )
