"""Cross-validate models on a table, with the encoding learnt inside each fold."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline

from manifit._core import registry
from manifit._core.arrays import Array
from manifit._core.candidate import CLASSIFICATION, Answers, Merit, Recipe, Settings
from manifit._core.errors import InputError, counted, listing
from manifit._core.validation import check_choice, check_matrix
from manifit._io.table import Table, naming_places
from manifit._workflow.columns import IGNORED, USED, set_aside
from manifit._workflow.description import Description, describe
from manifit._workflow.encoder import TableEncoder
from manifit._workflow.features import encoder_for
from manifit._workflow.leaks import warn_of_leaks
from manifit._workflow.progress import Progress, silent
from manifit._workflow.target import Target, metric_for, read_target

_FOLDS = 5


@dataclass(frozen=True)
class Trial:
    """One model's scores on the held-out folds, and its predictions for their rows."""

    name: str
    scores: Array
    seconds: float
    predictions: Array

    @property
    def score(self) -> float:
        """The mean over the folds."""
        return float(self.scores.mean())

    @property
    def std(self) -> float:
        """The standard deviation over the folds."""
        return float(self.scores.std(ddof=1))


@dataclass(frozen=True)
class Comparison:
    """The trials, best first, and the best model refitted on all the rows."""

    source: str
    target: Target
    metric: str
    trials: list[Trial]
    baseline: Trial
    model: Pipeline
    explained: dict[str, Description]  # the best, and any other with p-values
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        """What ``manifit fit --json`` prints."""
        return {
            "task": self.target.task,
            "rows": len(self.target.values),
            "metric": self.metric,
            "best": self.trials[0].name,
            "models": [
                {"name": t.name, "score": t.score, "std": t.std, "seconds": round(t.seconds, 3)}
                for t in self.trials
            ],
        }


def compare_models(
    table: Table,
    target_name: str,
    *,
    models: Sequence[str] = (),
    ignore: Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    task: str | None = None,
    metric: str | None = None,
    degree: int = 1,
    penalty: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Comparison:
    """Try ``models``, or by default all that suit the target."""
    for name in models:
        check_choice("model", name, registry.MODELS)
    X = table.features(without=[target_name, *ignore])
    with naming_places(table):
        target = read_target(table.column(target_name), task or _task_of(models))
        # Fitted once to the whole table, so that a bad cell is named by its place in the file.
        encoder = encoder_for(table, X, types or {}, degree=degree).fit(X)
    X = X if len(target.rows) == len(table) else X[target.rows]
    if encoder.kinds_:
        warn_of_leaks(X, encoder.kinds_, target.values, target.task == CLASSIFICATION)
    metric, merit = metric_for(target, metric)
    folds = _folds(target, seed)
    recipes, skipped = _recipes(models, target, metric, Settings(merit, seed, penalty))
    fits = {name: partial(_fitted, recipe, encoder) for name, recipe in recipes.items()}
    if penalty and "logistic" not in recipes:
        raise InputError(
            "--penalty is for the model logistic; for a number, use --model ridge or lasso"
        )
    trials = [
        _trial(name, fit, X, target.values, folds, merit, progress) for name, fit in fits.items()
    ]
    trials.sort(key=lambda trial: -trial.score)
    guess = DummyClassifier() if target.task == CLASSIFICATION else DummyRegressor()
    baseline = _trial(
        "baseline", guess.fit, target.rows[:, None], target.values, folds, merit, silent
    )
    progress(f"{trials[0].name}, on all rows", 0, None)
    model = fits[trials[0].name](X, target.values)
    model[0]._origin = encoder._origin
    notes = [*table.notes, *target.notes, *model[0].notes_, *set_aside(encoder.kinds_), *skipped]
    explained = {trials[0].name: describe(model)}
    for name, recipe in recipes.items():
        if name not in explained and not recipe.penalised:
            explained[name] = describe(fits[name](X, target.values))
    return Comparison(table.source, target, metric, trials, baseline, model, explained, notes)


def _task_of(models: Sequence[str]) -> str | None:
    """The task that the named models leave, if they leave only one."""
    tasks = [set(registry.candidate(name)) for name in models]
    shared = set.intersection(*tasks) if tasks else set()
    if tasks and not shared:
        raise InputError(f"the models {listing(models)} do not all suit one task")
    return shared.pop() if len(shared) == 1 else None


def _recipes(
    models: Sequence[str], target: Target, metric: str, settings: Settings
) -> tuple[dict[str, Recipe], list[str]]:
    """The models to try, and the reason for each that suits the task and is left out."""
    recipes, notes = {}, []
    for name in models or registry.MODELS:
        candidate = registry.candidate(name)
        if target.task not in candidate:
            if models:
                raise InputError(f'the model "{name}" does not do {target.task}')
            continue
        recipe = candidate[target.task](settings)
        if metric == "neg_log_loss" and not hasattr(recipe.estimator, "predict_proba"):
            notes.append(f"{name} was not tried: it gives no probabilities, which {metric} needs")
        elif len(target.rows) > recipe.most_rows and not models:
            notes.append(f"{name} was not tried: it is slow on so many rows; pass --model {name}")
        else:
            recipes[name] = recipe
    if not recipes:
        raise InputError("; ".join(notes))
    return recipes, notes


def _fitted(recipe: Recipe, whole: TableEncoder, X: Any, y: Array) -> Pipeline:
    """Encode, tune and fit, all on these rows alone."""
    # Each fold learns its own scales and levels, but all take a column for the same kind.
    types = {n: kind if kind in USED else IGNORED for n, kind in whole.kinds_.items()}
    encoder = clone(whole).set_params(types=types or None, keep_names=True)
    if not recipe.penalised:
        encoder.set_params(scale="none", drop_first=True)
    features, model = encoder.fit_transform(X), clone(recipe.estimator)
    if recipe.tune:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(**recipe.tune(check_matrix(features), y))
    return Pipeline([("encode", encoder), ("model", model.fit(features, y))])


def _folds(target: Target, seed: int) -> list[tuple[Array, Array]]:
    """Up to five folds, each with every class, or with the two rows that R² needs."""
    y = target.values
    if target.task != CLASSIFICATION:
        if len(y) < 4:
            raise InputError(f"cross-validation needs 4 rows with a target, and there are {len(y)}")
        return [*KFold(min(_FOLDS, len(y) // 2), shuffle=True, random_state=seed).split(y)]
    classes, counts = np.unique(y, return_counts=True)
    if counts.min() < 2:
        rare = classes[counts < 2].tolist()
        raise InputError(
            f'column "{target.name}" has {counted(len(rare), "class")} with only one row, too few '
            f"to both fit and test: {listing(rare)}; merge or drop such rows, or pass --task"
        )
    splitter = StratifiedKFold(min(_FOLDS, counts.min()), shuffle=True, random_state=seed)
    return [*splitter.split(y, y)]


def _trial(
    name: str,
    fit: Callable[[Any, Array], Any],
    X: Any,
    y: Array,
    folds: list[tuple[Array, Array]],
    merit: Merit,
    progress: Progress,
) -> Trial:
    began, scores, predictions = time.perf_counter(), [], np.empty_like(y)
    for done, (train, test) in enumerate(folds):
        progress(name, done, len(folds))
        with warnings.catch_warnings():
            # A fold lacks rare levels as a matter of course. The final fit warns of the rest.
            warnings.filterwarnings(
                "ignore", "X is rank deficient|there is separation|column .* has levels|new data"
            )
            answers = Answers.of(fit(X[train], y[train]), X[test])
            scores.append(merit(y[test], answers))
            predictions[test] = answers.predicted
    progress(name, len(folds), len(folds))
    return Trial(name, np.array(scores), time.perf_counter() - began, predictions)
