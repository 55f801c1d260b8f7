"""The base classes of classifiers and of regressors.

They have their own ``score``, because scikit-learn's cannot take Dask's lazy predictions.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from manifit._core.calibration import Calibration
from manifit._core.labels import given_labels
from manifit._core.stored import stored
from manifit._core.validation import check_weights, in_memory
from manifit._rows.cluster import collected
from manifit._runtime.arrays import MatrixLike
from manifit._runtime.errors import counted, listing


def _score(metric: Any, y: Any, predicted: Any, weight: Any) -> float:
    truth, weight = in_memory(y, "y"), in_memory(weight, "sample_weight")
    return float(metric(truth, collected(predicted), sample_weight=weight))


@dataclass(frozen=True)
class DecisionThreshold:
    """A row is flagged as ``label`` when its probability or its score reaches ``value``."""

    label: Any
    value: float

    _stored = stored("label", "value")


class Supervised:
    """A model that ``compare`` may choose."""

    # ``compare`` gives its winner a ``TrainingRecord``. A model that was saved before there were
    # such records has the number of its release here.
    _training_record: Any = None


class Classifier(Supervised, ClassifierMixin):
    """A model that predicts classes."""

    # ``compare`` sets these on its winner, for ``manifit predict``. A new fit forgets them.
    _threshold: DecisionThreshold | None = None
    _calibration: Calibration | None = None  # of the scores of a model with no probabilities

    def _output_facts(self) -> list[str]:
        return [f"{counted(len(self.classes_), 'class')}: {listing(self.classes_.tolist())}"]

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of the predictions for ``X``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict, in any form that ``predict`` takes.
        y : array-like of shape (n_samples,)
            The true class of each row.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. By default all rows count equally.

        Returns
        -------
        float
            The weighted share of the rows whose class is predicted correctly, from 0 to 1.
        """
        return _score(accuracy_score, y, self.predict(X), sample_weight)


class SemiSupervised(Classifier):
    """A classifier for which a label of -1 means that the row has no label."""

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of the predictions for the rows that have a label.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict, in any form that ``predict`` takes.
        y : array-like of shape (n_samples,)
            The true class of each row, or -1 for a row that is to be left out.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. By default all rows count equally.

        Returns
        -------
        float
            The weighted share of the labelled rows that are predicted correctly, from 0 to 1.
        """
        predicted = np.asarray(collected(self.predict(X)))
        labels, known = given_labels(y, len(predicted), self)
        weight = check_weights(sample_weight, len(labels))
        return float(np.average((predicted == labels)[known], weights=weight[known]))


class Regressor(Supervised, RegressorMixin):
    """A model that predicts numbers."""

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², the share of the target's variance that the predictions explain.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict, in any form that ``predict`` takes.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The true values.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. By default all rows count equally.

        Returns
        -------
        float
            R², averaged over the targets. It is 1 for perfect predictions, 0 for predicting the
            mean, and negative for anything worse.
        """
        return _score(r2_score, y, self.predict(X), sample_weight)
