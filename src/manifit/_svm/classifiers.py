"""The kernel classifiers ``SVC`` and ``NuSVC``. Their methods are in ``one_vs_one.py``."""

from typing import Any

import numpy as np

from manifit._core.docstrings import shared_docs
from manifit._runtime.arrays import Array, Seed
from manifit._runtime.errors import InputError, listing
from manifit._svm import problems
from manifit._svm.base import KERNEL_DOCS, checked_C, checked_nu
from manifit._svm.one_vs_one import KernelClassifier
from manifit._svm.problems import Problem


@shared_docs(KERNEL_DOCS)
class SVC(KernelClassifier):
    """Support vector classification with a kernel.

    It finds the boundary with the widest margin between each pair of classes, and the pairs then
    vote. The rows may be dense or sparse. Time grows about as the square of their number, so past
    100,000 rows, try :class:`LinearSVC` first.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row on the wrong side of its margin. A smaller value gives a smoother
        boundary, and infinity asks for a hard margin.
    probability : bool, default=False
        Whether to calibrate probabilities by five-fold cross-validation, for ``predict_proba``.
        ``predict`` then gives the most probable class.
    calibration : {"weighted", "observed"}, default="weighted"
        Which class rates the probabilities match. With ``"weighted"``, they are the rates after
        ``class_weight``, so ``predict`` keeps favouring the classes that were weighted up. With
        ``"observed"``, they are the real rates in the training data, as in scikit-learn.
        ``sample_weight`` counts in both, and ``decision_function`` is the same in both.
    temperature : float or "auto", default=1.0
        The log probabilities are divided by this, which changes no prediction. With more than two
        classes, the probabilities are otherwise too timid, and ``"auto"`` fits it to held-out rows.
    tol : float, default=1e-3
        The fit stops when the KKT violation is at most this, in units of the margin.
    class_weight : dict or "balanced", default=None
        A factor for the weight of each class's rows, by label. ``"balanced"`` makes it inversely
        proportional to the class's total ``sample_weight``.
    max_iter : int, default=-1
        The most solver steps for each problem. With -1, only a fit that has stalled is stopped.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        With more than two classes, whether ``decision_function`` has a column for each class or for
        each pair of classes. The fit is the same.
    break_ties : bool, default=False
        Whether ``predict`` settles a tied vote by the scores. Otherwise the first of the tied
        classes wins. It needs ``decision_function_shape="ovr"``.
    random_state : int, Generator or RandomState, default=None
        The seed of the folds for ``probability=True``. Nothing else is random.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that have any weight, in sorted order. They form ``n_pairs`` pairs, in the order
        (0, 1), (0, 2), ..., (1, 2), and so on.
    class_weight_ : ndarray of shape (n_classes,)
        The factor that ``class_weight`` gave each class.
    support_, support_vectors_
    n_support_ : ndarray of shape (n_classes,)
        The number of support vectors in each class. They are listed class by class.
    dual_coef_ : ndarray or sparse array of shape (n_classes - 1, n_SV)
        Each support vector's signed multiplier against each of the other classes, with
        scikit-learn's layout and signs.
    coef_ : ndarray or sparse array of shape (n_pairs, n_features)
        The weights of the features. Only the linear kernel has them.
    intercept_ : ndarray of shape (n_pairs,)
        The constant in each pair's score.
    probA_, probB_ : ndarray of shape (n_pairs,)
        The slope and intercept of each pair's sigmoid. They are empty unless ``probability=True``.
    certificate_ : Certificate
        The largest KKT violation of any pair, and whether it is within ``tol``.
    n_iter_ : ndarray of shape (n_pairs,)
        The solver's steps for each pair.
    fit_status_, shape_fit_, n_features_in_, feature_names_in_

    References
    ----------
    C. Cortes and V. Vapnik (1995). "Support-vector networks". Machine Learning 20, 273–297.

    R.-E. Fan, P.-H. Chen and C.-J. Lin (2005). "Working set selection using second order
    information for training support vector machines". Journal of Machine Learning Research 6,
    1889–1918.

    J. Platt (1999). "Probabilistic outputs for support vector machines and comparisons to
    regularized likelihood methods". In Advances in Large Margin Classifiers, MIT Press.

    T.-F. Wu, C.-J. Lin and R. C. Weng (2004). "Probability estimates for multi-class classification
    by pairwise coupling". Journal of Machine Learning Research 5, 975–1005.

    Examples
    --------
    >>> from manifit import SVC
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> SVC().fit(X, y).predict([[0.9, 0.1], [0.9, 0.9]])
    array([1, 0])
    """

    _reported = ("C", "_gamma")

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        calibration: str = "weighted",
        temperature: float | str = 1.0,
        tol: float = 1e-3,
        cache_size: float = 2000,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, n_jobs
        )
        self.C = C
        self.probability = probability
        self.calibration = calibration
        self.temperature = temperature
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def _problem(self, signs: Array, weight: Array) -> Problem:
        return problems.classification(signs, weight, checked_C(self.C))


@shared_docs(SVC)
class NuSVC(KernelClassifier):
    """Support vector classification in which a share of the rows, ``nu``, takes the place of C.

    It finds the same family of boundaries as :class:`SVC`, one for each pair of classes. The rows
    may be dense or sparse.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of a pair's rows violate the margin, and at least this share are support
        vectors. It must be above 0, and at most twice the smaller class's share of any pair.

    References
    ----------
    B. Schölkopf, A. J. Smola, R. C. Williamson and P. L. Bartlett (2000). "New support vector
    algorithms". Neural Computation 12, 1207–1245.

    Examples
    --------
    >>> from manifit import NuSVC
    >>> X, y = [[0], [1], [2], [5], [6], [7]], ["low"] * 3 + ["high"] * 3
    >>> NuSVC(nu=0.3).fit(X, y).predict([[3], [4]]).tolist()
    ['low', 'high']
    """

    _reported = ("_gamma",)
    _remedy = "the classes overlap too much for this nu, or the columns need scaling; raise nu"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        calibration: str = "weighted",
        temperature: float | str = 1.0,
        tol: float = 1e-3,
        cache_size: float = 2000,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, n_jobs
        )
        self.nu = nu
        self.probability = probability
        self.calibration = calibration
        self.temperature = temperature
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def _problem(self, signs: Array, weight: Array) -> Problem:
        return problems.nu_classification(signs, weight, self.nu)

    def _check_class_totals(self, totals: Array) -> None:
        # The lightest class and the heaviest form the pair that limits nu the most.
        pair = [totals.argmin(), totals.argmax()]
        largest = problems.largest_nu(np.array([1, -1]), totals[pair])
        if checked_nu(self.nu) > largest * (1 + 1e-12):
            raise InputError(
                f"nu={self.nu:g} is infeasible: the classes "
                f"{listing(self.classes_[pair].tolist())} are so unequal that it can be at "
                f'most {largest:.4g}; lower nu, or use class_weight="balanced"'
            )
