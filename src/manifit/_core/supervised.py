"""The base classes of classifiers and of regressors.

They have their own ``score``, because scikit-learn's cannot take Dask's lazy predictions.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from manifit._core.docstrings import shared_docs
from manifit._core.labels import given_labels
from manifit._core.lazy import row_by_row
from manifit._core.validation import check_weights, in_memory
from manifit._rows.cluster import collected_together
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.errors import counted, listing


def _score(metric: Any, y: Any, predicted: Any, weight: Any) -> float:
    predicted, y, weight = collected_together(predicted, y, weight)
    truth, weight = in_memory(y, "y"), in_memory(weight, "sample_weight")
    return float(metric(truth, predicted, sample_weight=weight))


@shared_docs()
class Classifier(ClassifierMixin):
    """A model that predicts classes. One without ``predict_proba`` overrides ``predict``."""

    def _output_facts(self) -> list[str]:
        return [f"{counted(len(self.classes_), 'class')}: {listing(self.classes_.tolist())}"]

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy: the weighted share of the rows predicted correctly, from 0 to 1."""
        return _score(accuracy_score, y, self.predict(X), sample_weight)


@shared_docs()
class SemiSupervised(Classifier):
    """A classifier for which a label of -1 means that the row has no label."""

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of the predictions for the rows that have a label.

        It is the weighted share of them that are predicted correctly, from 0 to 1. A row whose
        ``y`` is -1 is left out.
        """
        predicted, y, sample_weight = collected_together(self.predict(X), y, sample_weight)
        labels, known = given_labels(y, len(predicted), self)
        weight = check_weights(sample_weight, len(labels))
        return float(np.average((predicted == labels)[known], weights=weight[known]))


@shared_docs()
class Regressor(RegressorMixin):
    """A model that predicts numbers."""

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², the share of the target's variance that the predictions explain.

        It is 1 for perfect predictions, 0 for predicting the mean, and negative for anything worse.
        If ``y`` has a column for each of several targets, it is averaged over them.
        """
        return _score(r2_score, y, self.predict(X), sample_weight)
