"""The networks that ``manifit fit`` offers, and how it chooses their parameters."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from manifit._core.candidate import (
    CLASSIFICATION,
    REGRESSION,
    Candidate,
    Grouping,
    Recipe,
    Settings,
    expanded,
)
from manifit._core.predictions import Truth, weighted
from manifit._core.tuning import inner_folds
from manifit._losses.names import loss_of
from manifit._losses.regression import Squared
from manifit._neural.mlp.classifier import MLPClassifier
from manifit._neural.mlp.regressor import MLPRegressor
from manifit._neural.perceptron import Perceptron
from manifit._runtime.arrays import Matrix

# The penalty on the loss summed over all the rows, if the features explain nothing. The best decay
# falls with the noise, as a Gaussian prior's would, and in practice a little faster.
_MOST_DECAY, _DECAY_POWER = 30.0, 1.4
_PILOT_NOISE = {True: 0.4, False: 0.15}  # what the first fit assumes, for classes and for a number
_ROBUST_DECAY = 0.25
_GROUPED_FACTOR = 5  # Rows in groups or in time also try this multiple of the noise.
_PILOT_ROWS = 8000
_USUAL_PIECES = 200  # in all the columns together. More cost time, and gain nothing.
_SHORT_PILOT, _LONG_PILOT = 0.15, 0.45  # as shares of the usual epochs
_LITTLE_NOISE = 0.5  # Only if the short pilot leaves less is there a long one.
# If the long pilot leaves under this share of the short one's error, a large table gets twice the
# epochs. Under the second, the target is smooth and clean, and gets a third layer and three times.
_STILL_FALLING, _FALLING_FAST = 0.9, 0.6
_EPOCHS, _FULL_EPOCH_ROWS = 36, 3000  # A table of more rows gets fewer epochs.
_LARGE_ROWS = 15_000
_CAUTION_IF_FEW = 1.6  # With fewer rows, the final fit assumes this multiple of the pilot's noise.
_NARROW, _WIDE, _DEEP = (64, 64), (128, 128), (64, 64, 64)
# Few rows show a smooth number less clearly, and are fitted better by smooth units.
_SMOOTH_IF_FEW, _SMOOTH = 0.7, {"hidden_layer_sizes": _DEEP, "activation": "tanh"}


def _perceptron(settings: Settings) -> Recipe:
    model = Perceptron(variant="averaged", max_iter=100, random_state=settings.seed)
    return Recipe(model, resembles="logistic")


def _network(classify: bool, settings: Settings) -> Recipe:
    """Return a recipe whose weight decay and size follow the noise that short pilot fits leave."""

    def tune(model: Any, X: Matrix, truth: Truth, groups: Grouping | None) -> dict[str, Any]:
        y = truth.y
        folds = inner_folds(y, classify, settings.seed, _PILOT_ROWS, groups, count=4)
        schedule = partial(_schedule, _decay_factor(model, truth))
        if not (splits := folds.splits()):
            return schedule(len(y), _PILOT_NOISE[classify])
        train, test = (folds.rows[mask] for mask in splits[-1])

        def pilot(noise: float, share: float = _SHORT_PILOT) -> float:
            full = schedule(len(train), noise)
            model.set_params(**full | {"max_iter": math.ceil(share * full["max_iter"])})
            model.fit(X[train], y[train], **weighted(truth.weight, train))
            return _unexplained(model, X[test], truth.at(test), truth.at(train))

        noise = pilot(_PILOT_NOISE[classify])
        # Rows that resemble each other say less than their number, and may need more decay. That
        # wins a tie, as when neither pilot explains anything.
        more = _GROUPED_FACTOR * noise
        if groups and pilot(more, _LONG_PILOT) <= pilot(noise, _LONG_PILOT):
            return schedule(len(y), more)
        caution = _CAUTION_IF_FEW if len(y) < _LARGE_ROWS else 1
        if noise >= _LITTLE_NOISE:
            return schedule(len(y), caution * noise)
        later = pilot(noise / 2, _LONG_PILOT)
        final = later * (later / (noise or 1)) ** 2  # if the error goes on falling
        if not classify and len(y) < _LARGE_ROWS and later < _SMOOTH_IF_FEW * noise:
            return schedule(len(y), final, length=4) | _SMOOTH
        if later < _FALLING_FAST * noise:
            return schedule(len(y), final, length=3) | {"hidden_layer_sizes": _DEEP}
        length = 2 if later < _STILL_FALLING * noise and len(y) >= _LARGE_ROWS else 1
        return schedule(len(y), caution * later, length)

    model = MLPClassifier() if classify else MLPRegressor(scale_target=True)
    # Adam's usual beta_2 of 0.999 adapts too slowly for so few steps (Holzmüller and others, 2024).
    model.set_params(anneal=True, learning_rate_init=0.008, beta_2=0.95, random_state=settings.seed)
    encoding, usual = expanded(settings.size), _USUAL_PIECES // max(settings.size.numbers, 1)
    encoding = encoding._replace(pieces=min(encoding.pieces, max(usual, 4)))
    recipe = Recipe(model, encoding, tune, side_by_side=True, blended=True)
    return recipe._replace(promise=2, growth=None, takes_any_loss=not classify)


def _schedule(
    factor: Callable[[float], float], rows: int, noise: float, length: int = 1
) -> dict[str, Any]:
    """Return the parameters for so many rows. ``alpha`` is a penalty for one batch."""
    batch = int(np.clip(rows // 20, 16, 128 if rows < _LARGE_ROWS else 256))
    epochs = _EPOCHS * min((_FULL_EPOCH_ROWS / rows) ** 0.3, 1) * length
    decay = _MOST_DECAY * noise**_DECAY_POWER * factor(noise)
    return {
        "hidden_layer_sizes": _NARROW if rows < _LARGE_ROWS else _WIDE,
        "batch_size": batch,
        "max_iter": math.ceil(epochs),
        "alpha": float(f"{decay * min(batch, rows) / rows:.3g}"),
    }


def _decay_factor(model: Any, truth: Truth) -> Callable[[float], float]:
    """Return the factor on the usual decay under the model's loss, as a function of the noise."""
    loss = Squared() if is_classifier(model) else loss_of(model)
    if loss.is_robust:  # It grows as the errors do, and not as their squares.
        return lambda noise: _ROBUST_DECAY / max(noise, 1e-6) ** 0.5
    if not loss.log_link:
        return lambda _: 1.0
    # The target is not scaled to a variance of 1, and its deviance stands for that variance. Three
    # layers share the scale of the scores, which takes back a third of the power.
    deviance = 2 * truth.mean(loss.values(truth.y / truth.mean(truth.y), np.ones(1)))
    return lambda _: deviance ** (2 / 3)


def _unexplained(model: Any, X: Matrix, tested: Truth, trained: Truth) -> float:
    """Return the squared error or the deviance of some rows, as a share of the best constant's."""
    if is_classifier(model):
        y, shares = (own.y[:, None] == model.classes_ for own in (tested, trained))
        answers = model.predict_proba(X), np.average(shares, axis=0, weights=trained.weight)
        error, spread = (tested.mean(np.square(own - y).sum(axis=1)) for own in answers)
    else:
        loss, weight = (
            loss_of(model),
            np.ones(len(trained.y)) if trained.weight is None else trained.weight,
        )
        answers = model.predict(X), loss.means(loss.best_constant(trained.y, weight))
        judge = loss.for_judging(tested.y - answers[0])
        losses = (tested.mean(judge.values(tested.y, own)) for own in answers)
        error, spread = (own ** (2 if loss.is_robust else 1) for own in losses)
    return float(error / spread) if error < spread else 1.0


CANDIDATES: dict[str, Candidate] = {
    "perceptron": {CLASSIFICATION: _perceptron},
    "mlp": {CLASSIFICATION: partial(_network, True), REGRESSION: partial(_network, False)},
}
