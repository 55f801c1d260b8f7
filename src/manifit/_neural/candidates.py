"""The networks that ``manifit fit`` offers, and how it chooses their parameters."""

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
from manifit._core.tuning import inner_folds
from manifit._neural.mlp.classifier import MLPClassifier
from manifit._neural.mlp.regressor import MLPRegressor
from manifit._neural.perceptron import Perceptron
from manifit._runtime.arrays import Array, Matrix

# The penalty on the loss summed over all the rows, if the features explain nothing. The best decay
# falls with the noise, as a Gaussian prior's would, and in practice a little faster.
_MOST_DECAY, _DECAY_POWER = 30.0, 1.4
_PILOT_NOISE = {True: 0.4, False: 0.15}  # what the first fit assumes, for classes and for a number
_GROUPED_FACTOR = 5  # Rows in groups or in time also try this multiple of the noise.
_EPOCHS, _MOST_ROWS_SEEN, _PILOT_ROWS = 45, 3_000_000, 50_000


def _perceptron(settings: Settings) -> Recipe:
    return Recipe(Perceptron(variant="averaged", max_iter=100, random_state=settings.seed))


def _network(classify: bool, settings: Settings) -> Recipe:
    """Return a recipe whose weight decay follows the noise that a short pilot fit leaves."""

    def tune(model: Any, X: Matrix, y: Array, groups: Grouping | None) -> dict[str, Any]:
        folds = inner_folds(y, classify, settings.seed, _PILOT_ROWS, groups, count=4)
        if not (splits := folds.splits()):
            return _schedule(len(y), _PILOT_NOISE[classify])
        train, test = (folds.rows[mask] for mask in splits[-1])

        def pilot(noise: float) -> float:
            full = _schedule(len(train), noise)
            model.set_params(**full | {"max_iter": full["max_iter"] // 3}).fit(X[train], y[train])
            return _unexplained(model, X[test], y[test], y[train])

        noise = pilot(_PILOT_NOISE[classify])
        if groups:  # Rows that resemble each other say less than their number, and need more decay.
            noise = min(noise, _GROUPED_FACTOR * noise, key=pilot)
        return _schedule(len(y), noise)

    model = MLPClassifier() if classify else MLPRegressor(scale_target=True)
    model.set_params(anneal=True, learning_rate_init=0.004, random_state=settings.seed)
    return Recipe(model, expanded(settings.size), tune, side_by_side=True, blended=True)


def _schedule(rows: int, noise: float) -> dict[str, Any]:
    """Return the parameters for so many rows. ``alpha`` is a penalty for one batch."""
    batch = int(np.clip(rows // 16, 16, 64 if rows < 20_000 else 256))
    return {
        "hidden_layer_sizes": (64, 64) if rows < 20_000 else (256, 128),
        "batch_size": batch,
        "max_iter": int(np.clip(_MOST_ROWS_SEEN // rows, 6, _EPOCHS)),
        "alpha": float(f"{_MOST_DECAY * noise**_DECAY_POWER * min(batch, rows) / rows:.3g}"),
    }


def _unexplained(model: Any, X: Matrix, y: Array, training_y: Array) -> float:
    """Return the squared error on some rows, as a share of that of the best constant."""
    if is_classifier(model):
        y, training_y = (values[:, None] == model.classes_ for values in (y, training_y))
    found = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    error, spread = np.sum((found - y) ** 2), np.sum((y - training_y.mean(axis=0)) ** 2)
    return float(error / spread) if error < spread else 1.0


CANDIDATES: dict[str, Candidate] = {
    "perceptron": {CLASSIFICATION: _perceptron},
    "mlp": {CLASSIFICATION: partial(_network, True), REGRESSION: partial(_network, False)},
}
