"""Which models a comparison tries, from the names and the estimators that it was given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from manifit._core import registry
from manifit._core.candidate import (
    CLASSIFICATION,
    FOR_TREES,
    IN_TABLE_UNITS,
    REGRESSION,
    SCALED,
    Recipe,
    Settings,
)
from manifit._core.predictions import Scorer
from manifit._core.validation import check_choice
from manifit._losses.regression import Quantile, Squared
from manifit._runtime.errors import InputError, listing
from manifit._runtime.spelling import by_caller, option
from manifit._selection.blend.base import Blend
from manifit._selection.external import weights_for
from manifit._selection.log_target import inner_of
from manifit._selection.loss_choice import TrainingLoss, training_loss_for
from manifit._selection.metrics import COST, RANKING, Metric
from manifit._selection.monotone import constrained
from manifit._selection.plan import FoldPlan
from manifit._selection.scores import mean_loss
from manifit._store.values import to_json
from manifit._trees.base import BoostedTrees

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
    loss_note: str = ""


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
    names, external = _split(models)
    task = REGRESSION if plan.classes is None else CLASSIFICATION
    settings = Settings(_tuning_scorer(plan), seed, penalty, plan.size(), plan.metric.loss)
    suited = {
        name: candidate[task](settings)._replace(name=name)
        for name in registry.MODELS
        if task in (candidate := registry.candidate(name))
    }
    if unsuited := [name for name in names if name not in (*suited, registry.BLEND)]:
        raise InputError(f'the model "{unsuited[0]}" does not do {task}')
    suited = {
        name: recipe
        for name, recipe in suited.items()
        if name in names or recipe.suits is None or recipe.suits(plan.y)
    }
    given = {name: own for name, own in external.items() if _is_storable(own)}
    external = {name: own for name, own in external.items() if name not in given}
    own = {
        name: _recipe_of(estimator, task)._replace(name=name) for name, estimator in given.items()
    }
    usable, unusable = _usable(suited | own, plan)
    quick = {n: usable[n] for n in suited if n in usable and len(plan.y) <= usable[n].most_rows}
    wanted = [name for name in names if name in suited] if names else [*suited]
    recipes = {name: usable[name] for name in wanted if name in (usable if names else quick)}
    skipped = {
        name: unusable.get(name) or _too_slow(name) for name in wanted if name not in recipes
    }
    skipped |= {name: unusable[name] for name in own if name in unusable}
    skipped |= {n: why for n, model in external.items() if (why := _unscorable(model, plan.metric))}
    members = []
    if registry.BLEND in names:
        members = [name for name, recipe in recipes.items() if _can_blend(recipe.estimator)]
    if len(members) < 2 and (registry.BLEND in names or not names):
        members = [*dict.fromkeys(members + [name for name in quick if quick[name].blended])]
    unlisted = [name for name in members if name not in recipes]
    recipes |= {name: quick[name] for name in unlisted}
    own = {name: usable[name] for name in own if name in usable}
    if not recipes and not own:
        raise InputError("; ".join(f"{name}: {why}" for name, why in skipped.items()))
    if penalty and "logistic" not in recipes:
        others = by_caller('models=["ridge", "lasso"]', "--model ridge or lasso")
        raise InputError(
            f"{option('penalty')} is for the model logistic; for a number, use {others}"
        )
    recipes = dict(sorted(recipes.items(), key=lambda item: -item[1].most_rows))
    if (
        recipes and not names
    ):  # A quick linear model makes sure of an answer. The likeliest winners follow it.
        first, *rest = recipes
        order = [first, *sorted(rest, key=lambda name: -recipes[name].promise)]
        recipes = {name: recipes[name] for name in order}
    external = {name: own for name, own in external.items() if name not in skipped}
    recipes, note = _with_training_loss(recipes, plan, seed)
    return Entrants(recipes | own, external, members, unlisted, skipped, bool(names), given, note)


def _tuning_scorer(plan: FoldPlan) -> Scorer:
    """Return what families tune by. They may see rates or logarithms, so a number gets a loss."""
    if plan.classes is not None:
        return plan.metric
    loss = Quantile() if plan.metric.loss.is_robust else plan.metric.loss
    return lambda truth, found: -mean_loss(loss, truth.y, found.predicted, truth.weight)


def _usable(recipes: dict[str, Recipe], plan: FoldPlan) -> tuple[dict[str, Recipe], dict[str, str]]:
    """Return the recipes that can do what is asked, and the reason for each of the others."""
    usable, unusable = {}, {}
    for name, recipe in recipes.items():
        kept = (
            constrained(recipe, plan.directions, plan.encoder.degree) if plan.directions else recipe
        )
        if why := _unscorable(recipe.estimator, plan.metric):
            unusable[name] = why
        elif kept is None:
            unusable[name] = NOT_MONOTONE
        elif (weight := plan.truth.rates()[1]) is not None and not weights_for(
            kept.estimator, weight
        ):
            unusable[name] = "not tried: it takes no weights"
        else:
            usable[name] = kept
    return usable, unusable


def _with_training_loss(
    recipes: dict[str, Recipe], plan: FoldPlan, seed: int
) -> tuple[dict[str, Recipe], str]:
    """Return the recipes as the metric would have them fitted, and a note if that is unusual."""
    is_plain = plan.metric.loss == Squared() and plan.metric.log_shift is None
    is_moot = not (plan.metric.is_given or any(own.takes_any_loss for own in recipes.values()))
    if plan.classes is not None or (is_plain and is_moot):
        return recipes, ""
    chosen = training_loss_for(plan, seed)
    if chosen == TrainingLoss(Squared()):
        return recipes, ""
    # Coefficients that are to be read stay in the target's units, unless the metric is in logs.
    is_forced = plan.metric.log_shift is not None
    changed = {
        name: chosen.applied_to(own)
        for name, own in recipes.items()
        if is_forced or own.encoding != IN_TABLE_UNITS
    }
    return recipes | changed, chosen.in_words()


def _is_storable(estimator: Any) -> bool:
    """Return whether a model file could hold an estimator, which makes it one of manifit's."""
    try:
        to_json(clone(estimator), [])
    except (InputError, RuntimeError, TypeError):  # scikit-learn cannot clone every estimator.
        return False
    return True


def _recipe_of(estimator: Any, task: str) -> Recipe:
    """Return the recipe of a caller's estimator of manifit's, whose parameters stay as they are."""
    *steps, (_, last) = estimator.steps if isinstance(estimator, Pipeline) else [("", estimator)]
    if registry.name_of(type(last)) == "TableModel":
        raise InputError("a TableModel cannot be one of the models; pass its estimator")
    if is_classifier(last) != (task == CLASSIFICATION):
        raise InputError(f"{type(last).__name__} does not do {task}")
    encoding = (
        usual_encoding(last) if not steps else steps[0][1] if len(steps) == 1 else Pipeline(steps)
    )
    return Recipe(last, encoding, growth=None)


def usual_encoding(estimator: Any) -> Any:
    """Return the encoding for an estimator that has none. A blend's members have their own."""
    if isinstance(inner_of(estimator), BoostedTrees):
        return FOR_TREES
    return Pipeline([("step_1", "passthrough")]) if isinstance(estimator, Blend) else SCALED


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
