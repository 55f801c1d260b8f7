"""A model as a weighted sum of parts, each a function of features that belong to single columns.

To mix two rows' columns is then to mix their features, with no need to encode a table again. Most
parts have a *control variate*, a score whose Shapley values are exact. That is the part's own score
if it has one, and otherwise a linear fit to it.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import linalg, sparse
from scipy.special import expit, logit, softmax
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

from manifit._core.estimator import Estimator
from manifit._core.linear_model import LinearModel
from manifit._core.predictions import Predictions
from manifit._core.validation import check_matrix
from manifit._linear.tweedie.base import TweedieModel
from manifit._model.parts import steps_of
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError
from manifit._selection.blend.base import Blend
from manifit._selection.blend.encoder import BlendEncoder
from manifit._selection.log_target import LogTargetRegressor
from manifit._table.encode.encoder import TableEncoder
from manifit._table.encode.new_columns import NewColumns
from manifit._table.frames import as_frame, frame_of, workable
from manifit._table.text import as_text
from manifit._trees.base import BoostedTrees
from manifit._trees.encoder import TreeEncoder
from manifit._trees.inputs import new_inputs
from manifit._trees.shapley import BinnedTrees
from manifit._workflow.explain.moves import ColumnFeatures, Moves, RunningSums, mixed_rows
from manifit._workflow.explain.running import running_scores

_MIXED_ROWS = 2000  # to fit a control variate to
_MOST_DENSE_FEATURES = 5000
Link = Callable[[Array], Array] | None  # from a model's scores to its outputs
# It takes the explained rows and their moves, and evaluates a part after each move.
Walker = Callable[[Array, Moves], tuple[Array, Array]]


class Part(NamedTuple):
    """``owners`` has the column of each feature. Outputs have a column for each class."""

    weight: float
    rows: Matrix
    background: Matrix
    owners: Array
    evaluate: Callable[[Matrix], tuple[Array, Array]]  # gives the outputs, and the control variate
    # Takes some rows, an output and the number of columns, and splits the control variate.
    shapley: Callable[[Matrix, int, int], Array] | None
    sampled: Array  # for each row, whether its outputs ever differ from the control variate
    in_scores: bool = False  # whether the outputs are the model's own scores, before any link
    is_log: bool = False  # whether they are the logarithms of predictions
    # Takes the walks' first rows and the number of columns. It may give a quicker way to evaluate.
    quick_walker: Callable[[Array, int], Walker | None] | None = None

    def walker(self, starts: Array, width: int) -> Walker:
        """Return what evaluates the part along walks from these background rows."""
        if self.quick_walker and (quick := self.quick_walker(starts, width)):
            return quick
        features = ColumnFeatures.of(self.owners, width)
        return lambda rows, moves: self.evaluate(mixed_rows(rows, starts, features, moves))


def outputs_of(model: Any, X: Any) -> Array:
    """Return a model's probabilities, or else its scores for each class, or its predictions."""
    found = Predictions.of(model, X)
    outputs = next(
        o for o in (found.probabilities, found.margins, found.predicted) if o is not None
    )
    return outputs.reshape(len(outputs), -1).astype(float)


def parts_of(
    steps: list[Any], X: Any, background: Any, columns: Sequence[str], weight: float | None = None
) -> list[Part]:
    """Return the parts of a model's steps, whose frames or matrices have these ``columns``.

    A member of a blend has a ``weight``, and is explained in its output rather than its score.
    """
    *encoders, last = steps
    from_logs = None
    if isinstance(last, LogTargetRegressor):
        last, from_logs, weight = (
            last.estimator_,
            last.from_logs,
            weight or (1 if last.shift else None),
        )
    if (
        isinstance(last, Blend)
        and not from_logs
        and all(isinstance(own, BlendEncoder) for own in encoders)
    ):
        parts = []
        for encoder in encoders:
            X, background = encoder.shared(X), encoder.shared(background)
        for name, member in last.estimators_.items():
            own_steps = steps_of(*(own.encoder_of(name) for own in encoders), member)
            share = (weight or 1) * last.weights_[name]
            parts += parts_of(own_steps, X, background, columns, share)
        return parts
    places, owners = {name: at for at, name in enumerate(columns)}, np.arange(len(columns))
    if isinstance(last, BoostedTrees) and all(isinstance(own, TreeEncoder) for own in encoders):
        for encoder in encoders:
            X, background = encoder.transform(X), encoder.transform(background)
        return [_tree_part(last, X, background, places, owners, weight, from_logs)]
    found = _feature_owners(encoders, places) if encoders else owners
    if found is None or isinstance(last, Blend) or not (encoders or isinstance(last, Estimator)):
        return [_opaque_part(make_pipeline(*steps), X, background, places, weight or 1)]
    for encoder in encoders:
        X, background = encoder.transform(X), encoder.transform(background)
    if isinstance(last, BoostedTrees):  # They took the encoder's features for their own columns.
        names = {name: at for at, name in enumerate(getattr(last, "feature_names_in_", ()))}
        return [_tree_part(last, X, background, names, found, weight, from_logs)]
    return [_smooth_part(last, X, background, found, weight, from_logs)]


def _feature_owners(encoders: list[Any], places: dict[str, int]) -> Array | None:
    """Return the column of each feature, or None unless each comes from just one."""
    encoder = encoders[0]
    if len(encoders) > 1 or not isinstance(encoder, TableEncoder) or encoder.degree > 1:
        return None
    if encoder.kinds_:
        return np.array([places[name] for (name,) in encoder._feature_sources()])
    kept = np.array(encoder._matrix_columns())
    return np.append(kept, kept[encoder._extras.sources()] if encoder._extras else kept[:0])


def _for_each_class(scores: Array, model: Any) -> Array:
    """Give the one score of two classes a column for each."""
    return scores * [-1, 1] if is_classifier(model) and scores.shape[1] == 1 else scores


def _tree_part(
    model: BoostedTrees,
    X: Any,
    background: Any,
    places: dict[str, int],
    owners: Array,
    weight: float | None,
    from_logs: Link,
) -> Part:
    """Return the part of trees whose columns have these ``places`` among the ``owners``."""
    trees, inputs = BinnedTrees(model), new_inputs(model, X)
    rows, reference = trees.bins(inputs, new_inputs(model, background))
    owners = owners[trees.sources(inputs.encoders, places)]
    is_binary = len(getattr(model, "classes_", ())) == 2
    link = from_logs or (np.exp if model._log_link else None)
    if is_classifier(model):
        link = expit if is_binary else partial(softmax, axis=1)
    in_scores = not (weight and link)
    sampled = trees.has_unseen(rows) | (trees.has_unseen(reference).any() or not in_scores)

    def evaluate(bins: Array) -> tuple[Array, Array]:
        scores, sums = (_for_each_class(own, model) for own in trees.scores(bins))
        return scores if in_scores or not link else link(scores), sums

    def shapley(bins: Array, output: int, width: int) -> Array:
        values = trees.shapley(bins, reference, owners, width, 0 if is_binary else output)
        return -values if is_binary and not output else values

    is_log = in_scores and bool(from_logs or model._log_link)
    return Part(weight or 1, rows, reference, owners, evaluate, shapley, sampled, in_scores, is_log)


def _smooth_part(
    model: Any, X: Any, background: Any, owners: Array, weight: float | None, from_logs: Link
) -> Part:
    """Return the part of a model that takes a matrix of numbers."""
    X, background = (check_matrix(rows, model, reset=False) for rows in (X, background))
    model = copy(model)
    vars(model).pop("feature_names_in_", None)  # The mixed rows have no names.
    is_linear = isinstance(model, LinearModel)
    has_logs = bool(from_logs) or (isinstance(model, TweedieModel) and model._loss().log_link)
    is_exact = is_linear and not (weight and (has_logs or is_classifier(model)))
    if not is_exact:
        X, background = _as_dense(X), _as_dense(background)
    if is_linear:
        coef = _for_each_class(np.atleast_2d(model.coef_).T, model)
        intercept = _for_each_class(np.reshape(model.intercept_, (1, -1)), model)
    else:
        coef, intercept = _linear_fit(model, background, owners), np.zeros(1)
    centre = np.ravel(background.mean(axis=0, dtype=float))

    def evaluate(rows: Matrix) -> tuple[Array, Array]:
        scores = rows @ coef + intercept
        outputs = scores if is_exact else outputs_of(model, rows)
        return from_logs(outputs) if from_logs and not is_exact else outputs, scores

    def shapley(rows: Matrix, output: int, width: int) -> Array:
        by_column = sparse.csr_array(
            (coef[:, output], (np.arange(len(coef)), owners)), (len(coef), width)
        )
        if sparse.issparse(rows):
            return dense(rows @ by_column) - centre @ by_column
        return (rows - centre) @ by_column

    def quick_walker(starts: Array, width: int) -> Walker | None:
        if (running := running_scores(model, starts, owners, width)) is None:
            return None
        head, raw_scores = running
        linear = RunningSums(starts, ColumnFeatures.of(owners, width), coef)

        def walker(rows: Array, moves: Moves) -> tuple[Array, Array]:
            outputs = outputs_of(head, raw_scores(rows, moves))
            scores = linear.after(rows, moves) + intercept
            return from_logs(outputs) if from_logs else outputs, scores

        return walker

    sampled, is_log = np.full(X.shape[0], not is_exact), is_exact and has_logs
    return Part(
        weight or 1,
        X,
        background,
        owners,
        evaluate,
        shapley,
        sampled,
        is_exact,
        is_log,
        quick_walker,
    )


def _as_dense(X: Matrix) -> Array:
    if X.shape[1] > _MOST_DENSE_FEATURES:
        raise InputError(
            f"this model has {X.shape[1]:,} features, and past {_MOST_DENSE_FEATURES:,} only a "
            "linear model or trees can be explained; fit one of those"
        )
    return dense(X)


def _linear_fit(model: Any, background: Array, owners: Array) -> Array:
    """Return a ridge fit to the model's scores, on mixtures of pairs of background rows."""
    rng = np.random.default_rng(0)
    first, second = background[rng.integers(0, len(background), (2, _MIXED_ROWS))]
    mixed = np.where(rng.random((_MIXED_ROWS, owners.max() + 1))[:, owners] < 0.5, first, second)
    scores = outputs_of(model, mixed)
    if hasattr(model, "predict_proba"):
        scores = logit(scores.clip(1e-4, 1 - 1e-4))
    spread = np.where(np.ptp(mixed, axis=0) > 0, mixed.std(axis=0, dtype=float), np.inf)
    scaled = (mixed - mixed.mean(axis=0)) / spread
    products = scaled.T @ scaled + 1e-3 * _MIXED_ROWS * np.eye(len(spread))
    return (
        linalg.solve(products, scaled.T @ (scores - scores.mean(axis=0)), assume_a="pos")
        / spread[:, None]
    )


def _opaque_part(
    model: Any, X: Any, background: Any, places: dict[str, int], weight: float
) -> Part:
    """Return a part with no control variate. A frame's feature is the number of a row."""
    if isinstance(X, NewColumns):
        X, background = as_frame(X), as_frame(background)
    if not isinstance(X, pl.DataFrame):
        rows, reference, owners = _as_dense(X), _as_dense(background), np.arange(X.shape[1])
    else:
        both = [_stacked(column, background.get_column(column.name)) for column in X]
        numbers = np.arange(len(X) + len(background))[:, None].repeat(X.width, axis=1)
        rows, reference = np.split(numbers, [len(X)])
        owners = np.array([places[name] for name in X.columns])

    def evaluate(mixed: Any) -> tuple[Array, Array]:
        if isinstance(X, pl.DataFrame):
            mixed = frame_of([column[mixed[:, at]] for at, column in enumerate(both)])
        outputs = outputs_of(model, mixed)
        return outputs, np.zeros(outputs.shape)

    return Part(weight, rows, reference, owners, evaluate, None, np.ones(len(rows), bool))


def _stacked(first: pl.Series, second: pl.Series) -> pl.Series:
    """Join two columns. If their types have nothing in common, text holds both."""
    are_alike = first.dtype.is_numeric() == second.dtype.is_numeric() and not any(
        own.dtype in (pl.String, pl.Categorical, pl.Enum) for own in (first, second)
    )
    if not (are_alike or first.dtype == second.dtype):
        first, second = (as_text(workable(own)).alias(own.name) for own in (first, second))
    return pl.concat([first.to_frame(), second.to_frame()], how="vertical_relaxed").to_series()
