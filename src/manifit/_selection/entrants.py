"""Which models a comparison tries, from the names and the estimators that it was given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sklearn.base import is_classifier

from manifit._core import registry
from manifit._core.candidate import Recipe, Settings
from manifit._core.validation import check_choice
from manifit._runtime.errors import InputError, listing
from manifit._runtime.spelling import by_caller, option
from manifit._selection.metrics import RANKING
from manifit._selection.target import Target

Model = str | tuple[str, Any]  # one of manifit's names, or a name and an external estimator


class Entrants(NamedTuple):
    """The ``recipes`` are in the order in which to try them."""

    recipes: dict[str, Recipe]
    external: dict[str, Any]
    members: list[str]  # of the blend, if there is to be one
    unlisted: list[str]  # members that were not asked for, and are tried only for the blend
    skipped: dict[str, str]  # the reason for each model that is not tried
    were_named: bool


def task_of(models: Sequence[Model]) -> str | None:
    """Return the task that the named models leave, if they leave only one."""
    names = [name for name in _split(models)[0] if name != registry.BLEND]
    tasks = [set(registry.candidate(name)) for name in names]
    shared = set.intersection(*tasks) if tasks else set()
    if tasks and not shared:
        raise InputError(f"the models {listing(names)} do not all suit one task")
    return shared.pop() if len(shared) == 1 else None


def entrants_for(
    models: Sequence[Model], target: Target, metric: str, settings: Settings
) -> Entrants:
    """If none of manifit's own models is named, all that suit the target are tried."""
    names, external = _split(models)
    suited = {
        name: candidate[target.task](settings)._replace(name=name)
        for name in registry.MODELS
        if target.task in (candidate := registry.candidate(name))
    }
    if unsuited := [name for name in names if name not in (*suited, registry.BLEND)]:
        raise InputError(f'the model "{unsuited[0]}" does not do {target.task}')
    suited = {
        name: recipe
        for name, recipe in suited.items()
        if name in names or recipe.suits is None or recipe.suits(target.values)
    }
    quick = {name: r for name, r in suited.items() if len(target.rows) <= r.most_rows}
    recipes = {name: suited[name] for name in names if name in suited} if names else quick
    skipped = {name: _too_slow(name) for name in suited if not names and name not in quick}
    estimators = {name: recipe.estimator for name, recipe in recipes.items()} | external
    skipped |= {n: why for n, model in estimators.items() if (why := _unscorable(model, metric))}
    recipes = {name: recipe for name, recipe in recipes.items() if name not in skipped}
    members = []
    if registry.BLEND in names:
        members = [name for name, recipe in recipes.items() if _can_blend(recipe.estimator)]
    if len(members) < 2 and (registry.BLEND in names or not names):
        members = [*dict.fromkeys(members + [name for name in quick if quick[name].blended])]
    unlisted = [name for name in members if name not in recipes]
    recipes |= {name: quick[name] for name in unlisted}
    if not recipes:
        raise InputError("; ".join(f"{name}: {why}" for name, why in skipped.items()))
    if settings.penalty and "logistic" not in recipes:
        others = by_caller('models=["ridge", "lasso"]', "--model ridge or lasso")
        raise InputError(
            f"{option('penalty')} is for the model logistic; for a number, use {others}"
        )
    recipes = dict(sorted(recipes.items(), key=lambda item: -item[1].most_rows))
    if not names:  # A quick linear model makes sure of an answer. The likeliest winners follow it.
        first, *rest = recipes
        order = [first, *sorted(rest, key=lambda name: -recipes[name].promise)]
        recipes = {name: recipes[name] for name in order}
    external = {name: own for name, own in external.items() if name not in skipped}
    return Entrants(recipes, external, members, unlisted, skipped, bool(names))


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


def _unscorable(estimator: Any, metric: str) -> str | None:
    """Return why the metric cannot judge an estimator, or None if it can."""
    if hasattr(estimator, "predict_proba"):
        return None
    if metric == "neg_log_loss":
        return f"not tried: it gives no probabilities, which {metric} needs"
    if metric in RANKING and not hasattr(estimator, "decision_function"):
        return f"not tried: it gives no scores, which {metric} needs"
    return None
