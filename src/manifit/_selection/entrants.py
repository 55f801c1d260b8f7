"""Which models a comparison tries, from the names and the estimators that it was given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sklearn.base import is_classifier

from manifit._core import registry
from manifit._core.candidate import (
    CLASSIFICATION,
    REGRESSION,
    Recipe,
    Settings,
)
from manifit._core.predictions import Scorer
from manifit._core.validation import check_choice
from manifit._losses.regression import Quantile
from manifit._runtime.errors import InputError, listing
from manifit._runtime.spelling import by_caller, option
from manifit._selection.external import weights_for
from manifit._selection.given import recipe_of
from manifit._selection.loss_choice import TrainingLoss, with_training_loss
from manifit._selection.metrics import COST, RANKING, Metric
from manifit._selection.monotone import constrained
from manifit._selection.plan import FoldPlan
from manifit._selection.scores import mean_loss

NOT_MONOTONE = "not tried: it cannot keep a monotone constraint"
Model = str | tuple[str, Any]  # one of manifit's names, or a name and an external estimator


class Entrants(NamedTuple):
    """The ``recipes`` are in the order in which to try them."""

    recipes: dict[str, Recipe]
    external: dict[str, Any]
    members: list[str]  # of the blend, if there is to be one
    unlisted: list[str]  # members that were not asked for, and are tried only for the blend
    skipped: dict[str, str]  # the reason for each model that is not tried
    were_named: bool
    given: dict[str, Any]  # the caller's estimators that are manifit's, and so are recipes too
    loss: TrainingLoss | None  # that some of the models take in place of the squared error


def task_of(models: Sequence[Model]) -> str | None:
    """Return the task that the named models leave, if they leave only one."""
    names = [name for name in _split(models)[0] if name != registry.BLEND]
    tasks = [set(registry.candidate(name)) for name in names]
    shared = set.intersection(*tasks) if tasks else set()
    if tasks and not shared:
        raise InputError(f"the models {listing(names)} do not all suit one task")
    return shared.pop() if len(shared) == 1 else None


def entrants_for(
    models: Sequence[Model], plan: FoldPlan, seed: int, penalty: str | None
) -> Entrants:
    """If none of manifit's own models is named, all that suit the target are tried."""
    names, estimators = _split(models)
    settings = Settings(_tuning_scorer(plan), seed, penalty, plan.size(), plan.metric.loss)
    suited, skipped = _usable(_suited(names, plan, settings), plan)
    quick = {name: own for name, own in suited.items() if len(plan.y) <= own.most_rows}
    if names:
        recipes = {name: suited[name] for name in names if name in suited}
        skipped = {name: why for name, why in skipped.items() if name in names}
    else:
        recipes = {**quick}
        skipped |= {name: _too_slow(name) for name in suited if name not in quick}
    members = _members(names, recipes, quick)
    unlisted = [name for name in members if name not in recipes]
    recipes = _in_order(recipes | {name: quick[name] for name in unlisted}, bool(names))
    given, external, unfit = _callers_own(estimators, plan)
    skipped |= unfit
    if not recipes and not given:
        raise InputError("; ".join(f"{name}: {why}" for name, why in skipped.items()))
    if penalty and "logistic" not in recipes:
        others = by_caller('models=["ridge", "lasso"]', "--model ridge or lasso")
        raise InputError(
            f"{option('penalty')} is for the model logistic; for a number, use {others}"
        )
    recipes, loss = with_training_loss(recipes, plan, seed)
    as_given = {name: estimators[name] for name in given}
    return Entrants(
        recipes | given, external, members, unlisted, skipped, bool(names), as_given, loss
    )


def _suited(names: list[str], plan: FoldPlan, settings: Settings) -> dict[str, Recipe]:
    """Return the recipes that are named, or that suit the target."""
    task = REGRESSION if plan.classes is None else CLASSIFICATION
    recipes = {
        name: candidate[task](settings)._replace(name=name)
        for name in registry.MODELS
        if task in (candidate := registry.candidate(name))
    }
    if unsuited := [name for name in names if name not in (*recipes, registry.BLEND)]:
        raise InputError(f'the model "{unsuited[0]}" does not do {task}')
    return {
        name: recipe
        for name, recipe in recipes.items()
        if name in names or recipe.suits is None or recipe.suits(plan.y)
    }


def _members(names: list[str], recipes: dict[str, Recipe], quick: dict[str, Recipe]) -> list[str]:
    """Return the blend's members: the models that were named with it, or else the usual ones."""
    members = []
    if registry.BLEND in names:
        members = [name for name, recipe in recipes.items() if _can_blend(recipe.estimator)]
    if len(members) < 2 and (registry.BLEND in names or not names):
        members = [*dict.fromkeys(members + [name for name in quick if quick[name].blended])]
    return members


def _in_order(recipes: dict[str, Recipe], were_named: bool) -> dict[str, Recipe]:
    """Put a quick linear model first, to make sure of an answer, and then the likeliest winners."""
    order = sorted(recipes, key=lambda name: -recipes[name].most_rows)
    if not were_named:
        order[1:] = sorted(order[1:], key=lambda name: -recipes[name].promise)
    return {name: recipes[name] for name in order}


def _callers_own(
    estimators: dict[str, Any], plan: FoldPlan
) -> tuple[dict[str, Recipe], dict[str, Any], dict[str, str]]:
    """Return the recipes of manifit's estimators, the external ones, and why any are not tried."""
    recipes = {name: recipe_of(estimator, plan) for name, estimator in estimators.items()}
    given, unfit = _usable({n: own._replace(name=n) for n, own in recipes.items() if own}, plan)
    external = {name: estimators[name] for name, recipe in recipes.items() if recipe is None}
    unfit |= {name: why for name, own in external.items() if (why := _unscorable(own, plan.metric))}
    return given, {name: own for name, own in external.items() if name not in unfit}, unfit


def _tuning_scorer(plan: FoldPlan) -> Scorer:
    """Return what families tune by. They may see rates or logarithms, so a number gets a loss."""
    if plan.classes is not None:
        return plan.metric
    loss = Quantile() if plan.metric.loss.is_robust else plan.metric.loss
    return lambda truth, found: -mean_loss(loss, truth.y, found.predicted, truth.weight)


def _usable(recipes: dict[str, Recipe], plan: FoldPlan) -> tuple[dict[str, Recipe], dict[str, str]]:
    """Return the recipes that can do what is asked, and the reason for each of the others."""
    usable, unusable, weight = {}, {}, plan.truth.rates()[1]
    for name, recipe in recipes.items():
        kept = constrained(recipe, plan.directions, plan.encoder.degree)
        if why := _unscorable(recipe.estimator, plan.metric):
            unusable[name] = why
        elif kept is None:
            unusable[name] = NOT_MONOTONE
        elif weight is not None and not weights_for(kept.estimator, weight):
            unusable[name] = "not tried: it takes no weights"
        else:
            usable[name] = kept
    return usable, unusable


def _split(models: Sequence[Model]) -> tuple[list[str], dict[str, Any]]:
    """Check the models, and return the names of manifit's own, and the external ones."""
    names: list[str] = []
    external: dict[str, Any] = {}
    for model in models:
        if isinstance(model, str):
            check_choice("model", model, registry.MODEL_NAMES)
            names.append(model)
            continue
        is_pair = isinstance(model, tuple | list) and len(model) == 2 and isinstance(model[0], str)
        if not is_pair or isinstance(model[1], type) or not hasattr(model[1], "predict"):
            raise InputError(f'a model is a name, or a pair like ("mine", SVC()), not {model!r}')
        if model[0] in (*registry.MODEL_NAMES, "baseline", *external):
            raise InputError(f'the name "{model[0]}" is taken; give your estimator another')
        external[model[0]] = model[1]
    return names, external


def _can_blend(estimator: Any) -> bool:
    return not is_classifier(estimator) or hasattr(estimator, "predict_proba")


def _too_slow(name: str) -> str:
    named = by_caller(f'models=["{name}"]', f"--model {name}")
    return f"not tried: it is slow with so many rows, columns or classes; pass {named}"


def _unscorable(estimator: Any, metric: Metric) -> str | None:
    """Return why the metric cannot judge an estimator, or None if it can."""
    if hasattr(estimator, "predict_proba"):
        return None
    if metric.name in ("neg_log_loss", COST):
        return f"not tried: it gives no probabilities, which {metric.name} needs"
    if metric.name in RANKING and not hasattr(estimator, "decision_function"):
        return f"not tried: it gives no scores, which {metric.name} needs"
    return None
