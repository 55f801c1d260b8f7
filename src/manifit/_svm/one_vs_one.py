"""The fit and the predictions of ``SVC`` and ``NuSVC``, with a problem for each pair of classes."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if

from manifit._core.calibration import Calibration
from manifit._core.docstrings import shared_docs
from manifit._core.labels import class_factors, present_classes
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.supervised import Classifier
from manifit._core.validation import check_choice, check_number, check_seed, check_weights
from manifit._graph.copies import originals_of
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.errors import InputError
from manifit._runtime.threads import use_threads
from manifit._svm import pairs
from manifit._svm.base import KERNEL_DOCS, KernelMachine
from manifit._svm.matrix import Submatrix
from manifit._svm.probability import couple, fit_sigmoid, held_out_scores
from manifit._svm.problems import Problem
from manifit._svm.solver import Solution, solve

_TEMPERATURE_ROWS = 2000


def _has_probabilities(model: Any) -> bool:
    # scikit-learn's default is "deprecated", which means False.
    if not model.probability or model.probability == "deprecated":
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@shared_docs(KERNEL_DOCS)
class KernelClassifier(Classifier, KernelMachine):
    """A one-against-one classifier. A subclass states the problem for a pair of classes."""

    _stored = KernelMachine._stored | stored(
        "classes_", "class_weight_", "probA_", "probB_", "temperature_"
    )

    calibration: str
    temperature: Any
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Seed

    def _problem(self, signs: Array, weight: Array) -> Problem:
        """Return the problem for two classes, whose rows have the ``signs`` +1 and -1."""
        raise NotImplementedError

    def _check_class_totals(self, totals: Array) -> None:
        """Refuse classes whose total weights leave a problem with no feasible point."""

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a machine to each pair of classes."""
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_choice("calibration", self.calibration, ("weighted", "observed"))
        if self.temperature != "auto":
            check_number("temperature", self.temperature, 0, above=True)
        with use_threads(self.n_jobs):
            X, n_rows = self._check_fit(X)
            row_weight = check_weights(sample_weight, n_rows)
            classes, codes, factors = class_factors(y, row_weight, self)
            weight = row_weight * factors[codes]
            self.classes_, codes, present = present_classes(classes, codes, weight)
            self.class_weight_ = factors[present]
            self._check_class_totals(np.bincount(codes, weight))
            # Class weights do not shape gamma, except that a class with none is left out.
            row_weight = np.where(weight > 0, row_weight, 0.0)
            matrix = self._kernel_matrix(X, row_weight, pairs.class_groups(codes, weight))
            keys = self._shuffle_keys(X, codes, weight)
            fit_pair = partial(self._fit_pair, weight=weight, row_weight=row_weight, keys=keys)
            solutions, sigmoids, held_out = zip(*pairs.map_pairs(matrix, fit_pair), strict=True)
        self.probA_, self.probB_ = np.reshape(sigmoids, (-1, 2)).T.copy()
        sizes = [len(group) for group in matrix.groups]
        coef = pairs.stack_coefficients([solution.coef for solution in solutions], sizes)
        intercept = np.array([solution.intercept for solution in solutions])
        sign = -1 if len(solutions) == 1 else 1  # Of two classes, the second is the positive one.
        self._store_solutions(matrix, sign * coef, sign * intercept, solutions)
        self.n_iter_ = np.array([solution.steps for solution in solutions])
        self.temperature_ = 1.0 if self.temperature == "auto" else float(self.temperature)
        if self.temperature == "auto" and keys is not None and len(self.classes_) > 2:
            with use_threads(self.n_jobs):
                rates = weight if self.calibration == "weighted" else row_weight
                self.temperature_ = self._best_temperature(X, codes, rates, keys, held_out)
        return self

    def _best_temperature(
        self, X: Any, codes: Array, weight: Array, keys: Array, held_out: Sequence[Any]
    ) -> float:
        """Return the temperature with the least log loss, on a sample of the training rows.

        A pair's machine never saw the rows of other classes, and ``held_out`` has the scores of its
        own. So no score here comes from a machine that was fitted to the row.
        """
        rows = np.sort(np.argsort(-keys)[: min(_TEMPERATURE_ROWS, np.count_nonzero(keys))])
        scores = self._kernel_expansion(_safe_indexing(X, rows), len(rows))
        for pair, (own_rows, own_scores) in enumerate(held_out):
            _, at, own = np.intersect1d(rows, own_rows, assume_unique=True, return_indices=True)
            scores[at, pair] = own_scores[own]
        logs = np.log(self._probabilities(scores))
        return 1 / Calibration.fit(logs, codes[rows], weight[rows], offsets=False).slope

    def _shuffle_keys(self, X: Any, codes: Array, weight: Array) -> Array | None:
        """Return random keys that deal the rows to folds, or None if there are no probabilities."""
        if not hasattr(self, "predict_proba"):
            return None
        positions = np.arange(len(weight))
        # A callable kernel's rows may be any objects, which cannot be compared.
        originals = None if callable(self.kernel) else originals_of(X, codes, weight)
        originals = positions if originals is None else originals
        # A copy or a row with no weight draws no key, so the folds are the same as without it.
        keys, draws = np.zeros(len(weight)), (weight > 0) & (originals == positions)
        keys[draws] = check_seed(self.random_state).random(np.count_nonzero(draws))
        return keys[originals]

    def _fit_pair(
        self,
        submatrix: Submatrix,
        signs: Array,
        weight: Array,
        row_weight: Array,
        keys: Array | None,
    ) -> tuple[Solution, tuple[float, ...], tuple[Array, ...]]:
        """Return a pair's solution and, with shuffle ``keys``, its sigmoid and held-out scores.

        ``weight`` includes the factors of ``class_weight``, and ``row_weight`` does not.
        """
        rows = submatrix.rows
        solution = solve(submatrix, self._problem(signs, weight[rows]), self.tol, self.max_iter)
        if keys is None:
            return solution, (), ()

        def refit(kept: Array) -> Solution:
            problem = self._problem(signs, weight[rows] * kept)
            return solve(submatrix, problem, self.tol, self.max_iter, start=solution.beta)

        scores = held_out_scores(refit, solution, signs, keys[rows])
        sigmoid_weight = weight if self.calibration == "weighted" else row_weight
        sigmoid = fit_sigmoid(scores, signs, sigmoid_weight[rows], row_weight[rows])
        return solution, sigmoid, (rows, scores)

    def _sums_by_problem(self, sums: Array) -> Array:
        return pairs.sums_by_pair(sums)

    @row_by_row
    def decision_function(self, X: MatrixLike) -> Array:
        """Return the scores of the rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, one score for each row, which is positive for the second class. With
            more, a column for each class or, if ``decision_function_shape="ovo"``, for each pair
            of classes. A pair's score is positive for its first class.
        """
        scores, n_classes = self._scores(X), len(self.classes_)
        if n_classes == 2:
            return scores[:, 0]
        if self.decision_function_shape == "ovo":
            return scores
        return pairs.class_scores(scores, n_classes)

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """Return the class that wins the most pairs for each row.

        If the model was fitted with ``probability=True``, it is the most probable class instead.
        """
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'")
        scores, n_classes = self._scores(X), len(self.classes_)
        if len(self.probA_):
            codes = self._probabilities(scores).argmax(axis=1)
        elif n_classes == 2:
            codes = (scores[:, 0] > 0).astype(np.intp)
        elif self.break_ties:
            codes = pairs.class_scores(scores, n_classes).argmax(axis=1)
        else:
            codes = pairs.count_votes(scores, n_classes)[0].argmax(axis=1)
        return self.classes_[codes]

    @available_if(_has_probabilities)
    @row_by_row
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return the probability of each class. This needs ``probability=True``."""
        scores = self._scores(X)
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._probabilities(scores)

    @available_if(_has_probabilities)
    @row_by_row
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """Return the logarithm of each class's probability. This needs ``probability=True``."""
        return np.log(self.predict_proba(X))

    def _probabilities(self, scores: Array) -> Array:
        n_classes = len(self.classes_)
        # The sigmoids take scores that are positive for the first class of their pair.
        for_first = -scores if n_classes == 2 else scores
        coupled = couple(expit(-self.probA_ * for_first - self.probB_), n_classes)
        if self.temperature_ == 1:
            return coupled
        return softmax(np.log(coupled) / self.temperature_, axis=1).clip(1e-300)
