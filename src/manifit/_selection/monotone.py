"""Columns with which a prediction may only rise, or only fall, and the models that can keep that.

Trees take the constraint as a parameter. A linear model keeps it by holding at zero any
coefficient that would have the wrong sign. A blend of those keeps it too.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import clone, is_classifier

from manifit._core.candidate import FOR_TREES, Encoding, Recipe
from manifit._core.linear_model import LinearModel
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, listing, unknown_name
from manifit._runtime.spelling import by_caller
from manifit._runtime.warning import silenced, warn
from manifit._selection.blend.encoder import BlendEncoder
from manifit._selection.log_target import inner_of
from manifit._table.columns import numbers, truths
from manifit._table.encode.encoder import TableEncoder
from manifit._table.encode.survey import Survey
from manifit._table.kinds import BOOLEAN, NUMBER
from manifit._table.names import Names
from manifit._trees.base import BoostedTrees
from manifit._trees.encoder import TreeEncoder

_CLEAR_TREND = 5  # standard errors
# From a table's column, or the place of a matrix's, to 1 or -1. For classes it is of the second.
Directions = Mapping[Any, int]


class Monotone(NamedTuple):
    """The constraints, any class that they were given for, and the sentence that states them."""

    directions: Directions
    label: Any
    in_words: str


def monotone_of(
    given: Any, survey: Survey, target: str, classes: Array | None, label: Any
) -> Monotone:
    """Check the constraints that were given, which for two classes are of ``label``."""
    option = by_caller("monotonic", "--rises or --falls")
    if not isinstance(given, Mapping):
        raise InputError(f'{option} must be a dict, like {{"income": -1}}, not {given!r}')
    if classes is not None and len(classes) != 2:
        raise InputError(f"{option} is for a number or two classes, and there are {len(classes):,}")
    directions, sign = {}, 1 if classes is None or label == classes[1] else -1
    for name, direction in given.items():
        if isinstance(direction, bool) or direction not in (-1, 0, 1):
            raise InputError(f'{option} must be 1, -1 or 0 for "{name}", not {direction!r}')
        column = _column_called(name, survey, option, bool(direction))
        if direction:
            directions[column] = sign * int(direction)
    subject = (
        f"predicted {target}" if classes is None else f'probability that {target} is "{label}"'
    )
    phrases = [
        f"can only {verb} with {listing(names, len(names))}"
        for verb, wanted in (("rise", 1), ("fall", -1))
        if (names := [name for name, direction in given.items() if direction == wanted])
    ]
    sentence = f"All else being equal, the {subject} {', and '.join(phrases)}."
    return Monotone(directions, label, sentence)


def _column_called(name: Any, survey: Survey, option: str, must_be_ordered: bool) -> Any:
    schema = survey.schema
    if not schema.kinds:
        known = schema.names or [f"x{at}" for at in range(schema.width or 0)]
        if isinstance(name, int | np.integer) and 0 <= name < len(known):
            return int(name)
        if name not in known:
            raise InputError(f"{option}: {unknown_name('column', str(name), known)}")
        return known.index(name)
    if (found := Names(schema.kinds).find(str(name))) is None:
        raise InputError(f"{option}: {unknown_name('feature', str(name), schema.kinds)}")
    if must_be_ordered and (kind := schema.kinds[found]) not in (NUMBER, BOOLEAN):
        what = f"of the kind {kind}" if found in schema.columns else "not used as a feature"
        raise InputError(f'{option} is for numbers and truth values, and "{found}" is {what}')
    return found


def warn_if_reversed(directions: Directions, X: Any, kinds: Mapping[str, str], y: Array) -> None:
    """Warn of columns whose trend in the rows goes clearly against their constraint."""
    against = []
    for column, direction in directions.items():
        if kinds:
            values = (truths if kinds[column] == BOOLEAN else numbers)(X.get_column(column))
        else:
            values = pl.Series(dense(X[:, [column]])[:, 0])
        pairs = pl.DataFrame({"x": values, "y": y}).drop_nulls().drop_nans()
        trend = pairs.select(pl.corr("x", "y", method="spearman")).item() or 0
        if trend * direction * len(pairs) ** 0.5 < -_CLEAR_TREND:
            against.append(column if kinds else f"x{column}")
    if against:
        warn(f"the rows' trend in {listing(against)} goes against the constraint; check its sign")


def constrained(recipe: Recipe, directions: Directions, degree: int) -> Recipe | None:
    """Return a recipe whose model keeps the constraints, or None if it cannot."""
    if not directions:
        return recipe
    estimator, encoding = clone(recipe.estimator), recipe.encoding
    if isinstance(encoding, BlendEncoder):
        return _constrained_blend(recipe._replace(estimator=estimator), directions, degree)
    model = inner_of(estimator)
    is_for_trees = encoding == FOR_TREES or isinstance(encoding, TreeEncoder)
    if isinstance(model, BoostedTrees) and is_for_trees:
        if not isinstance(model.monotonic_cst, Mapping | None):
            raise InputError("give the trees' own monotonic_cst as a dict, so that more can join")
        model.monotonic_cst = {**(model.monotonic_cst or {}), **directions}
        return recipe._replace(estimator=estimator)
    if not isinstance(model, LinearModel) or not isinstance(encoding, Encoding | TableEncoder):
        return None
    is_straight = not encoding.pieces and getattr(encoding, "degree", degree) == 1
    gives_only_scores = is_classifier(model) and not hasattr(model, "predict_proba")
    return recipe if is_straight and not gives_only_scores else None


def _constrained_blend(recipe: Recipe, directions: Directions, degree: int) -> Recipe | None:
    """Constrain each member of a blend that has won, and is being fitted again."""
    encoders = {name: own for names, own in recipe.encoding.encoders for name in names}
    members = []
    for name, member in recipe.estimator.estimators:
        if (kept := constrained(Recipe(member, encoders[name]), directions, degree)) is None:
            return None
        members.append((name, kept.estimator))
    recipe.estimator.estimators = members
    return recipe


def fit_with_signs(
    fit: Callable[[Any], Any], features: Any, encoder: Any, directions: Directions
) -> Any:
    """Call ``fit`` until the linear model that it returns has no coefficient of the wrong sign.

    Each time, the column that goes most against its constraint is set to zero. Return the features
    of the last fit, which the model's standard errors need.
    """
    names = encoder._numeric_sources() if encoder.kinds_ else encoder._matrix_columns()
    places = [at for at, name in enumerate(names) if name in directions]
    signed_spreads = [directions[names[at]] * np.std(_column(features, at)) for at in places]
    model, zeroed = fit(features), []
    for _ in places:
        effects = np.ravel(model.coef_)[places] * signed_spreads
        if effects.min() >= 0:
            break
        zeroed.append(places[effects.argmin()])
        features = _zeroed(features, zeroed[-1])
        with silenced("X is rank deficient"):
            model = fit(features)
        model.coef_[..., zeroed] = 0
    return features


def _column(features: Any, at: int) -> Array:
    is_frame = isinstance(features, pl.DataFrame)
    return features.to_series(at).to_numpy() if is_frame else dense(features[:, [at]])


def _zeroed(features: Any, at: int) -> Any:
    if isinstance(features, pl.DataFrame):
        return features.clone().replace_column(at, features.to_series(at) * 0)
    kept = (np.arange(features.shape[1]) != at).astype(features.dtype)
    return sparse.csr_array(features * kept) if sparse.issparse(features) else features * kept
