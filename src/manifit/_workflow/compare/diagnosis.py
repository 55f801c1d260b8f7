"""Where the best model fails and what it leans on: the experiments behind the report."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from manifit._core.candidate import SCALED, TEXT_COMPONENTS
from manifit._core.validation import check_matrix
from manifit._linear.logistic_regression import LogisticRegression
from manifit._linear.paths import lasso_path
from manifit._manifold.tsne.estimator import TSNE
from manifit._model.table_model import HeldOutRows, TableModel
from manifit._report.contents import Description, Diagnosis, LearningCurve, PenaltyPath, Reasons
from manifit._report.map_page import HeldOut, full_map_page
from manifit._report.pages import Page
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError
from manifit._runtime.progress import listener
from manifit._runtime.threads import OutOfTimeError, spans, time_limit
from manifit._runtime.warning import silenced
from manifit._selection.plan import FoldPlan, pipeline_of
from manifit._selection.problem import Problem
from manifit._selection.trials import Trial
from manifit._table.frames import as_column, is_vector
from manifit._table.names import unused_name
from manifit._table.text import value_text
from manifit._workflow.compare.reasons import reasons_for, responses_of
from manifit._workflow.compare.settings import CompareSettings
from manifit._workflow.description import names_as_written
from manifit._workflow.points import reducer_for

# The most rows for each experiment.
_MAPPED_ROWS, _SHUFFLED_ROWS, _PATH_ROWS, _SCORED_TRAINING_ROWS = 10_000, 2000, 5000, 10_000
_WORST_ROWS, _WORST_COLUMNS = 10, 16
_MANY_COLUMNS = 60  # Past these a path is a tangle, and each column is shuffled only once.
_MOST_SHUFFLED_COLUMNS = 200


class ReportInputs(NamedTuple):
    """What a comparison keeps for its report. Each experiment may take ``spare_seconds``."""

    problem: Problem
    settings: CompareSettings
    best: Trial  # of manifit's own models
    held_out: HeldOutRows
    descriptions: dict[str, Description]
    hover: list[str]  # the columns to show beside those that the model uses
    spare_seconds: float


def diagnose(inputs: ReportInputs, model: TableModel) -> Diagnosis:
    """Run each experiment that suits the data and has time, and note those that fail."""
    plan, best, notes = inputs.problem.plan, inputs.best, []
    rng = np.random.default_rng(inputs.settings.random_state)
    badness, errors = _errors(plan, inputs.held_out)

    def attempt(name: str, experiment: Callable[[], Any]) -> Any:
        listener().progress(name)
        try:
            # These fits are rough on purpose. The real ones have given their warnings.
            with time_limit(inputs.spare_seconds), silenced(), np.errstate(all="ignore"):
                return experiment()
        except (OutOfTimeError, InputError) as error:
            notes.append(f"no {name}: {str(error) or 'there was no time'}")
            return None

    picks = rng.permutation(len(best._rows))[:_MAPPED_ROWS]
    picks = picks[np.argsort(best._rows[picks])]
    decided = inputs.held_out.predictions.predicted[picks]
    reasons = attempt("reasons", lambda: reasons_for(model, plan.X[best._rows[picks]], decided))
    return Diagnosis(
        reasons=reasons,
        responses=attempt("responses", lambda: responses_of(model, plan, reasons)) or [],
        worst_rows=_worst_rows(inputs, errors, badness),
        map=attempt("map of the errors", lambda: _error_map(inputs, errors, picks, reasons)),
        importance=attempt("importance of the columns", lambda: _importance(plan, best, rng)),
        learning=attempt("learning curve", lambda: _learning_curve(plan, best, rng)),
        path=attempt("penalty path", lambda: _penalty_path(plan, rng)),
        notes=notes,
    )


def _errors(plan: FoldPlan, held_out: HeldOutRows) -> tuple[Array, dict[str, Array]]:
    """Return how bad each tested row is, and the columns that show it."""
    actual, (decided, _, probabilities, _) = held_out.actual, held_out.predictions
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
    return inputs.problem.target.rows[inputs.best._rows[picks]] + 1


def _tested_rows(inputs: ReportInputs, errors: dict[str, Array], picks: Array) -> pl.DataFrame:
    """Return some tested rows' errors, the columns that were asked for, and the model's own.

    People forward a report, so it holds no other column of the table.
    """
    columns = {name: as_column(values[picks], name) for name, values in errors.items()}
    rows = _row_numbers(inputs, picks) - 1
    for name in dict.fromkeys([*inputs.hover, *inputs.problem.plan.kinds]):
        if not is_vector(column := inputs.problem.table.column(name)):
            columns[unused_name(name, columns)] = column[rows]
    return pl.DataFrame(columns)


def _worst_rows(inputs: ReportInputs, errors: dict[str, Array], badness: Array) -> list[list[str]]:
    picks = np.argsort(-badness, kind="stable")[:_WORST_ROWS]
    worst = _tested_rows(inputs, errors, picks)[:, :_WORST_COLUMNS]
    rows = zip(_row_numbers(inputs, picks), worst.rows(), strict=True)
    return [["row", *worst.columns], *([str(n), *map(value_text, row)] for n, row in rows)]


def _scaled_features(plan: FoldPlan, rows: Array) -> tuple[Matrix, Callable[[], Array]]:
    """Return those rows' features on one scale, and the function that names them."""
    encoder = plan.new_encoder(SCALED._replace(text_components=TEXT_COMPONENTS))
    encoder.set_params(keep_names=False)
    features = check_matrix(encoder.fit_transform(plan.X[rows]))
    return features, lambda: np.array(names_as_written([*encoder.get_feature_names_out()], encoder))


def _error_map(
    inputs: ReportInputs, errors: dict[str, Array], picks: Array, reasons: Reasons | None
) -> Page:
    count = len(inputs.best._rows)
    X = _scaled_features(inputs.problem.plan, inputs.best._rows[picks])[0]
    X = reducer.fit_transform(X) if (reducer := reducer_for(X, inputs.settings.random_state)) else X
    is_number = inputs.problem.plan.classes is None
    badness = errors["error"][picks] if is_number else errors["error"][picks] == "wrong"
    return full_map_page(
        TSNE(random_state=inputs.settings.random_state).fit_transform(X),
        held_out=HeldOut(
            _row_numbers(inputs, picks), badness, [*errors], reasons and reasons.by_row
        ),
        data=_tested_rows(inputs, errors, picks),
        color="error",
        X=X,
        selected=None if is_number or not badness.any() else badness,
        title="Held-out errors",
        notes=[f"a sample of the {count:,} rows"] if len(picks) < count else [],
    )


def _importance(
    plan: FoldPlan, best: Trial, rng: np.random.Generator
) -> dict[str, list[float]] | None:
    """Return the fall in the last fold's score each time that a column is shuffled."""
    is_table = isinstance(plan.X, pl.DataFrame)
    names = [*plan.kinds] or range(plan.X.shape[1])
    if not 1 < len(names) <= _MOST_SHUFFLED_COLUMNS:
        return None
    test = rng.permutation(plan.splits[-1][1])[:_SHUFFLED_ROWS]
    X, y = plan.X[test] if is_table else dense(plan.X[test]), plan.y[test]

    def shuffled(name: Any, order: Array) -> Any:
        if isinstance(X, pl.DataFrame):
            return X.with_columns(X.get_column(name)[order])
        return np.where(np.arange(X.shape[1]) == name, X[order], X)

    orders = [rng.permutation(len(y)) for _ in range(3 if len(names) <= _MANY_COLUMNS else 1)]
    shuffles, scores = [*product(names, orders)], []
    # A prediction has a fixed cost, so the copies of a few rows are predicted together.
    for start, stop in spans(len(shuffles), _SHUFFLED_ROWS * 5 // len(y)):
        copies = [shuffled(*shuffle) for shuffle in shuffles[start:stop]]
        found = plan.predictions(best._last, pl.concat(copies) if is_table else np.vstack(copies))
        scores += [
            plan.scorer(y, found.at(slice(*own))) for own in spans(len(copies) * len(y), len(y))
        ]
    falls = plan.score(best._last, X, y) - np.reshape(scores, (len(names), -1))
    return dict(zip((str(n) if is_table else f"x{n}" for n in names), falls.tolist(), strict=True))


def _learning_curve(plan: FoldPlan, best: Trial, rng: np.random.Generator) -> LearningCurve | None:
    """Fit the last fold's model, with its tuned parameters, to more and more of its rows."""
    train, test = rng.permutation(plan.splits[-1][0]), plan.splits[-1][1]
    points = []
    for size in (len(train) // parts for parts in (16, 8, 4, 2, 1)):
        rows, model = train[:size], best._last
        if size < 20 or (plan.classes is not None and len(np.unique(plan.y[rows])) < 2):
            continue
        if size < len(train):
            try:
                encoder, estimator = clone(model[0]), clone(model[-1])
                estimator.fit(encoder.fit_transform(plan.X[rows]), plan.y[rows])
                model = pipeline_of(encoder, estimator)
            except InputError:  # too few rows for this model
                continue
        scored = rows[:_SCORED_TRAINING_ROWS], test
        points.append([size, *(plan.score(model, plan.X[part], plan.y[part]) for part in scored)])
    return LearningCurve(*np.transpose(points)) if len(points) > 1 else None


def _penalty_path(plan: FoldPlan, rng: np.random.Generator) -> PenaltyPath | None:
    """Return the lasso's path, or for classes that of L1 logistic regression."""
    if not isinstance(plan.X, pl.DataFrame) or not 1 < plan.X.width <= _MANY_COLUMNS:
        return None
    if plan.size().texts:  # One such column gives too many features to draw.
        return None
    rows = rng.permutation(len(plan.y))[:_PATH_ROWS]
    (X, names), y = _scaled_features(plan, rows), plan.y[rows]
    X = X - X.mean(axis=0)
    if plan.classes is None:
        alphas, path = lasso_path(X, y - y.mean(), tol=1e-4)[:2]
        return PenaltyPath(alphas, path, names().tolist(), "coefficient")
    members = y[:, None] == np.unique(y)
    penalties = np.abs(X.T @ members).max() / len(y) * np.geomspace(1, 0.01, 20)
    model, coefs = LogisticRegression("l1", tol=1e-3, warm_start=True), []
    for penalty in penalties:
        coef = model.set_params(C=1 / (len(y) * penalty + 1e-300)).fit(X, y).coef_
        coefs.append(coef[0] if len(coef) == 1 else np.linalg.norm(coef, axis=0))
    label = "coefficient" if len(model.coef_) == 1 else "size over the classes"
    return PenaltyPath(penalties, np.transpose(coefs), names().tolist(), label)
