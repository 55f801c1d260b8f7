"""Logistic regression, with its penalty chosen by cross-validation."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import metrics

from manifit._core.docstrings import shared_docs
from manifit._core.folds import Fold, make_folds, score_fold
from manifit._core.labels import check_classes
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import (
    check_choice,
    check_matrix,
    check_number,
    check_weights,
    in_memory,
)
from manifit._graph.copies import originals_of
from manifit._linear.base import CROSS_VALIDATION_DOCS
from manifit._linear.logistic_model import PENALTIES, LogisticModel
from manifit._linear.logistic_problem import LogisticProblem, fold_problem
from manifit._linear.logistic_regression import LogisticRegression
from manifit._linear.parameters import check_factors, check_numbers, check_scoring, check_stopping
from manifit._rows.cluster import collected_together
from manifit._rows.rows import HeldRows
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.threads import use_threads

# The scorers that must be told all the classes, or else fail on test rows that lack one. Each has
# its metric, and the arguments that ``make_scorer`` needs beside it.
_SCORERS_OF_ALL_CLASSES: dict[str, tuple[Any, dict[str, Any]]] = {
    "neg_log_loss": (metrics.log_loss, {"greater_is_better": False}),
    "neg_brier_score": (metrics.brier_score_loss, {"greater_is_better": False}),
    "d2_log_loss_score": (metrics.d2_log_loss_score, {}),
    "d2_brier_score": (metrics.d2_brier_score, {}),
    "top_k_accuracy": (metrics.top_k_accuracy_score, {}),
    "roc_auc_ovo": (metrics.roc_auc_score, {"multi_class": "ovo"}),
    "roc_auc_ovr": (metrics.roc_auc_score, {"multi_class": "ovr"}),
    "roc_auc_ovo_weighted": (metrics.roc_auc_score, {"multi_class": "ovo", "average": "weighted"}),
    "roc_auc_ovr_weighted": (metrics.roc_auc_score, {"multi_class": "ovr", "average": "weighted"}),
}


def _accuracy(model: Any, X: Matrix, y: Array, sample_weight: Array | None = None) -> float:
    """Return the accuracy. scikit-learn's scorer spends as long on checks as a small fit takes."""
    return float(np.average(model.predict(X) == y, weights=sample_weight))


class _Trials(NamedTuple):
    """The fits that were tried. Each array's first axes are the fold, the L1 ratio and C.

    The trials of a single fold lack the first axis.
    """

    fits: Array  # a row for each output, with the intercept last
    scores: Array
    gaps: Array
    n_iter: Array


@shared_docs(CROSS_VALIDATION_DOCS, LogisticRegression)
class LogisticRegressionCV(LogisticModel):
    """:class:`LogisticRegression`, with the C and L1 ratio of the best cross-validated score.

    A fold may have no row of a rare class to fit to. Its fits then give that class almost no
    probability or, with no intercept, as little as the penalty allows.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The values of C to try, or their number. A number gives an even grid on a log scale from
        1e-4 to 1e4. A smaller C penalises more.
    l1_ratios : array-like, default=None
        The shares of L1 to try, each from 0 to 1. None means an L2 penalty.
    cv : int, splitter or list of (train, test), default=None
        The folds, or their number. None means 5 stratified folds, which are not shuffled. Where
        many rows are copies, each shares a fold with its original, unless you give the folds.
    penalty : {"auto", "l2", "l1", "elasticnet"}, default="auto"
        The kind of penalty. ``"auto"`` and ``"elasticnet"`` follow ``l1_ratios``.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name, which :meth:`score` uses too. None means accuracy.
        ``"neg_log_loss"`` gives a steadier choice.
    max_iter : int, default=1000
        The most steps that the solver takes in each fit.
    refit : bool, default=True
        Whether to fit all the rows with the best penalty at the end. Otherwise the folds' best fits
        are averaged, and the certificate is that of the worst of them.
    use_legacy_attributes : bool, default=True
        Whether to lay the attributes out as scikit-learn 1.9 does by default, as described below.

    Attributes
    ----------
    classes_, coef_, intercept_
    C_ : float or ndarray
        The chosen C. The legacy layout repeats it for each row of ``coef_``.
    l1_ratio_ : float or ndarray
        The chosen share of L1. The legacy layout repeats it too, or None if no share was given.
    Cs_ : ndarray of shape (n_Cs,)
        The values of C that were tried.
    l1_ratios_ : ndarray of shape (n_l1_ratios,)
        The shares that were tried, or ``[None]`` if none was given.
    scores_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs) or dict
        Each fit's score on its fold's test rows. The legacy layout has a dict by class. Its arrays
        put C before the share, and have no axis for the share if none was given.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_outputs, n_terms) or dict
        Each fit's coefficients, followed by its intercept if there is one. The legacy layout has a
        dict by class, with axes as for ``scores_``.
    n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        Each fit's number of steps. The legacy layout has an axis of length 1, and then axes as for
        ``scores_``.
    certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for generalized linear
    models via coordinate descent. Journal of Statistical Software, 33(1), 1-22.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from manifit import LogisticRegressionCV
    >>> model = LogisticRegressionCV(Cs=[0.01, 0.1, 10], use_legacy_attributes=False)
    >>> model.fit(*load_iris(return_X_y=True)).C_
    10.0
    """

    _stored = stored(
        "classes_",
        "coef_",
        "intercept_",
        "n_iter_",
        "certificate_",
        "C_",
        "l1_ratio_",
        "Cs_",
        "l1_ratios_",
        "scores_",
        "coefs_paths_",
    )
    _reported = ("l1_ratio_", "C_")

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "auto",
        scoring: Any = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Seed = None,
        use_legacy_attributes: bool = True,
        penalty_factor: Any = None,
        positive: bool = False,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.penalty_factor = penalty_factor
        self.positive = positive

    @all_or_nothing
    def fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Choose the penalty by cross-validation, and fit with it."""
        check_stopping(self)
        self.Cs_, ratios = self._grid()
        with use_threads(self.n_jobs):
            X = check_matrix(X, self)
            self.classes_, codes, weight = check_classes(y, sample_weight, X.shape[0], self)
            factors = check_factors(self.penalty_factor, X.shape[1], self)
            rows = HeldRows(X, codes, weight)
            test_weight = check_weights(sample_weight, len(codes))  # without the class weights
            folds = make_folds(self.cv, X, codes, weight, params, self.classes_, originals_of)
            by_fold = [self._try_fold(rows, test_weight, fold, ratios, factors) for fold in folds]
            trials = _Trials(*(np.array(field) for field in zip(*by_fold, strict=True)))

            at_ratio, at_C = self._best_positions(trials.scores)
            C = float(self.Cs_[at_C[0]] if self.refit else self.Cs_[at_C].mean())
            ratio = float(ratios[at_ratio[0]] if self.refit else ratios[at_ratio].mean())
            best = _Trials(*(field[np.arange(len(folds)), at_ratio, at_C] for field in trials))

            problem = LogisticProblem(rows, len(self.classes_), self.fit_intercept)
            penalty = problem.penalty(C, ratio, factors, self.positive)
            mean_fit = best.fits.mean(axis=0)
            found = problem.start_at(mean_fit[:, :-1].copy(), mean_fit[:, -1])
            found = found._replace(gap=best.gaps.max(), n_iter=best.n_iter.max())
            if self.refit:
                found = problem.solve(penalty, found, self.tol, self.max_iter)
            separating = self._separating(problem, penalty, found)
        self.coef_, self.intercept_ = problem.unpack(found)
        self.certificate_ = self._final_certificate(found, penalty, separating)
        worst = trials.gaps.argmax()
        worst_fit = found._replace(gap=trials.gaps.flat[worst], n_iter=trials.n_iter.flat[worst])
        self._certify(worst_fit, penalty, "a fold of LogisticRegressionCV")
        self._record(C, ratio, ratios, trials)
        return self

    def _grid(self) -> tuple[Array, Array]:
        """Return the values of C and the L1 ratios to try."""
        check_choice("penalty", self.penalty, PENALTIES)
        ratios = {"l2": 0, "l1": 1}.get(self.penalty, self.l1_ratios)
        if ratios is None and self.penalty != "elasticnet":
            ratios = 0
        checked_ratios = check_numbers("l1_ratios", ratios, 1)
        if isinstance(self.Cs, Integral):
            check_number("Cs", self.Cs, 1, integer=True)
            return np.logspace(-4, 4, int(self.Cs)), checked_ratios
        # Infinity means no penalty here, so it is kept from the check for finite numbers.
        check_numbers("Cs", [1 if np.inf == C else C for C in np.atleast_1d(self.Cs)], above=True)
        return np.array(self.Cs, dtype=np.float64, ndmin=1), checked_ratios

    def _try_fold(
        self, rows: HeldRows, test_weight: Array, fold: Fold, ratios: Array, factors: Array
    ) -> _Trials:
        """Return the fits to one fold for every ratio and C, with their scores on its test rows."""
        training = rows.weighted(fold.weight)
        problem = fold_problem(training, len(self.classes_), self.fit_intercept)
        held_out = rows.whole[fold.test], self.classes_[rows.y[fold.test]], test_weight[fold.test]
        scorer = self._scorer(_accuracy)
        model = LogisticRegression()  # It only carries each fit's coefficients to the scorer.
        model.classes_, model.n_features_in_ = self.classes_, rows.n_columns
        shape = len(ratios), len(self.Cs_)
        n_outputs = len(self.classes_) if len(self.classes_) > 2 else 1
        fits = np.empty((*shape, n_outputs, rows.n_columns + 1))
        scores, gaps, n_iter = np.empty(shape), np.empty(shape), np.empty(shape, int)
        order = np.argsort(self.Cs_)
        for i, ratio in enumerate(ratios):
            penalties = [problem.penalty(C, ratio, factors, self.positive) for C in self.Cs_[order]]
            path = problem.path(penalties, self.tol, self.max_iter)
            for j, found in zip(order, path, strict=True):
                model.coef_, model.intercept_ = problem.unpack(found)
                fits[i, j] = np.column_stack([model.coef_, model.intercept_])
                scores[i, j] = score_fold(scorer, model, *held_out)
                gaps[i, j], n_iter[i, j] = found.gap, found.n_iter
        return _Trials(fits, scores, gaps, n_iter)

    def _best_positions(self, scores: Array) -> tuple[Array, Array]:
        """Return the positions of each fold's best ratio and C. With ``refit``, all folds agree.

        Ties go to the earlier C, and then to the earlier ratio.
        """
        n_folds, n_ratios, _ = scores.shape
        ranked = np.nan_to_num(scores, nan=-np.inf).swapaxes(1, 2)
        # A fold that cannot be scored at all, such as by ROC AUC on one class, has no say.
        ranked[np.isnan(scores).all(axis=(1, 2))] = 0
        if self.refit:
            ranked = np.broadcast_to(ranked.sum(axis=0), ranked.shape)
        at_C, at_ratio = np.divmod(ranked.reshape(n_folds, -1).argmax(axis=1), n_ratios)
        return at_ratio, at_C

    def _record(self, C: float, ratio: float, ratios: Array, trials: _Trials) -> None:
        """Store the choice and the trials, in the layout that ``use_legacy_attributes`` asks."""
        has_ratios = self.l1_ratios is not None
        fits = trials.fits if self.fit_intercept else trials.fits[..., :-1]
        self.l1_ratios_ = ratios if has_ratios else np.array([None])
        self.C_: Any = C
        self.l1_ratio_: Any = ratio
        self.coefs_paths_: Any = fits
        self.scores_: Any = trials.scores
        self.n_iter_ = trials.n_iter
        if not self.use_legacy_attributes:
            return

        def legacy_axes(values: Array) -> Array:
            return values.swapaxes(1, 2) if has_ratios else values[:, 0]

        labels = self.classes_[-len(self.coef_) :].tolist()  # Of two classes, only the second.
        self.C_ = np.full(len(labels), C)
        self.l1_ratio_ = np.full(len(labels), ratio if has_ratios else None)
        self.coefs_paths_ = dict(zip(labels, np.moveaxis(legacy_axes(fits), -2, 0), strict=True))
        self.scores_ = dict.fromkeys(labels, legacy_axes(trials.scores))
        self.n_iter_ = legacy_axes(trials.n_iter)[None]

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the score that ``scoring`` names, which by default is the accuracy."""
        X, y, sample_weight = collected_together(X, y, sample_weight)
        y = np.asarray(in_memory(y, "y"))
        weight = check_weights(sample_weight, len(y))
        return score_fold(self._scorer("accuracy"), self, X, y, weight)

    def _scorer(self, default: Any) -> Any:
        """Return the scorer that ``scoring`` names, or else the ``default``."""
        if str(self.scoring) not in _SCORERS_OF_ALL_CLASSES:
            return check_scoring(self.scoring or default)
        metric, options = _SCORERS_OF_ALL_CLASSES[self.scoring]
        if metric in (metrics.brier_score_loss, metrics.d2_brier_score):
            options = options | {"pos_label": self.classes_[-1]}
        ranks_only = metric is metrics.top_k_accuracy_score
        method = "decision_function" if ranks_only else "predict_proba"
        return metrics.make_scorer(metric, response_method=method, labels=self.classes_, **options)
