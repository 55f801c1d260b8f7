"""Cross-validate models on a table, with the encoding learnt inside each fold."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline

from manifit._core import registry
from manifit._core.arrays import Array
from manifit._core.candidate import CLASSIFICATION, Settings
from manifit._core.errors import InputError, counted, listing
from manifit._core.validation import check_choice
from manifit._io.table import Table, naming_places
from manifit._workflow.columns import CATEGORY, IGNORED, NUMBER, set_aside
from manifit._workflow.description import Description, describe
from manifit._workflow.encoder import TableEncoder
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
        encoder = TableEncoder(degree=degree).fit(X)
    X = X if len(target.rows) == len(table) else X[target.rows]
    metric, scorer = metric_for(target, metric)
    folds = _folds(target, seed)
    pipelines = _pipelines(models, target.task, encoder, Settings(seed, penalty))
    if penalty and "logistic" not in pipelines:
        raise InputError(
            "--penalty is for the model logistic; for a number, use --model ridge or lasso"
        )
    trials = [
        _trial(name, pipeline, X, target.values, folds, scorer, progress)
        for name, pipeline in pipelines.items()
    ]
    trials.sort(key=lambda trial: -trial.score)
    guess = DummyClassifier() if target.task == CLASSIFICATION else DummyRegressor()
    baseline = _trial("baseline", guess, target.rows[:, None], target.values, folds, scorer, silent)
    progress(f"{trials[0].name}, on all rows", 0, None)
    model = pipelines[trials[0].name].fit(X, target.values)
    notes = [*table.notes, *target.notes, *model[0].notes_, *set_aside(encoder.kinds_)]
    explained = {trials[0].name: describe(model)}
    for name, pipeline in pipelines.items():
        if pipeline is not model and pipeline[0].scale == "none":
            explained[name] = describe(pipeline.fit(X, target.values))
    return Comparison(table.source, target, metric, trials, baseline, model, explained, notes)


def _task_of(models: Sequence[str]) -> str | None:
    """The task that the named models leave, if they leave only one."""
    tasks = [set(registry.candidate(name)) for name in models]
    shared = set.intersection(*tasks) if tasks else set()
    if tasks and not shared:
        raise InputError(f"the models {listing(models)} do not all suit one task")
    return shared.pop() if len(shared) == 1 else None


def _pipelines(
    models: Sequence[str], task: str, encoder: TableEncoder, settings: Settings
) -> dict[str, Pipeline]:
    # Each fold learns its own scales and levels, but all take a column for the same kind.
    types = {
        n: kind if kind in (NUMBER, CATEGORY) else IGNORED for n, kind in encoder.kinds_.items()
    }
    pipelines = {}
    for name in models or registry.MODELS:
        candidate = registry.candidate(name)
        if task in candidate:
            recipe = candidate[task](settings)
            step = TableEncoder(types=types or None, degree=encoder.degree, keep_names=True)
            if not recipe.penalised:
                step.set_params(scale="none", drop_first=True)
            pipelines[name] = Pipeline([("encode", step), ("model", recipe.estimator)])
        elif models:
            raise InputError(f'the model "{name}" does not do {task}')
    return pipelines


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
    model: Any,
    X: Any,
    y: Array,
    folds: list[tuple[Array, Array]],
    scorer: Any,
    progress: Progress,
) -> Trial:
    began, scores, predictions = time.perf_counter(), [], np.empty_like(y)
    for done, (train, test) in enumerate(folds):
        progress(name, done, len(folds))
        with warnings.catch_warnings():
            # A fold lacks rare levels as a matter of course. The final fit warns of the rest.
            warnings.filterwarnings(
                "ignore", "X is rank deficient|there is separation|column .* has levels"
            )
            fitted = clone(model).fit(X[train], y[train])
            scores.append(scorer(fitted, X[test], y[test]))
            predictions[test] = fitted.predict(X[test])
    progress(name, len(folds), len(folds))
    return Trial(name, np.array(scores), time.perf_counter() - began, predictions)
