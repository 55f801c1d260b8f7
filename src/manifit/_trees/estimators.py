"""Boosted trees, for a number and for classes."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from manifit._core.docstrings import shared_docs
from manifit._core.labels import check_classes
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.supervised import Classifier, Regressor
from manifit._core.targets import offset_by, scaled_target, without_offset
from manifit._core.validation import check_one_target, check_seed, check_weights, require_in_range
from manifit._losses.base import Loss
from manifit._losses.classification import logistic_loss
from manifit._losses.names import LOG_LINK_LOSSES, LOSS_DOCS, loss_of
from manifit._rows.cluster import collected_together
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.threads import use_threads
from manifit._trees.base import BoostedTrees
from manifit._trees.batched.sources import is_batched
from manifit._trees.batched.survey import surveyed
from manifit._trees.batched.targets import class_coding, number_coding

# Every method describes X in one of these two ways.
_ROWS_DOCS = """
Parameters
----------
X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
    The rows to predict. A frame's columns are found by name. The path of a Parquet file, or of a
    folder of them, is read in batches.

Parameters of fit
-----------------
X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
    The training rows. Values may be missing, and a frame may hold categories and dates.
    A large memory-mapped array, a Dask collection, and the path of a Parquet file or of a folder
    of them are read in batches. With a path or a Dask frame, y and any other values for each row
    may be the names of its columns.
"""


@shared_docs(_ROWS_DOCS, LOSS_DOCS)
class BoostedTreesRegressor(Regressor, BoostedTrees):
    """Predict a number by gradient boosting of symmetric trees.

    It takes a frame as it is, with missing values, categories and dates, and needs no scaling and
    no tuning. Like any trees, it cannot predict beyond the targets that it has seen.

    Parameters
    ----------
    max_iter : int, default=3000
        The most trees in each bag.
    learning_rate : float or "auto", default="auto"
        The share of its Newton step that each leaf takes. ``"auto"`` starts from a rate that
        suits the number of rows, and rises slowly from tree to tree.
    max_depth : int or "auto", default="auto"
        The number of splits in each tree, from 1 to 8. ``"auto"`` is 4, and rises with the rows.
    l2_regularization : float, default=3.0
        Each leaf's value is shrunk as if the leaf had this many more rows. It must be positive.
    subsample : float or "auto", default="auto"
        The share of the rows on which each tree chooses its splits. All rows set its leaves.
        ``"auto"`` is 0.4, but no more than 100,000 rows.
    max_features : float or "auto", default="auto"
        The share of the features that each level of a tree may split on. ``"auto"`` is 0.35, or
        less if there are hundreds.
    max_bins : int or "auto", default="auto"
        The most bins that a feature is cut into, up to 255. ``"auto"`` rises with the rows.
    monotonic_cst : dict or array-like, default=None
        For each column, by name or in order: 1 if the prediction may only rise with it, -1 if it
        may only fall, and 0 if it is free.
    early_stopping : bool, default=True
        Whether to hold out rows, and stop once their loss no longer falls. Under 30 rows none are
        held out, and there are at most 200 trees.
    validation_fraction : float, default=0.07
        The share of the rows that each bag holds out. It holds out at most 20,000.
    n_iter_no_change : int, default=100
        Boosting stops once this many trees have lowered the held-out loss by under 0.3%.
    n_bags : int or "auto", default="auto"
        How many sequences of trees are averaged. Each holds out other rows. ``"auto"`` is 8, or
        fewer for a large table or for many classes.
    types : dict, default=None
        The kinds of some of a frame's columns, in place of the guess, as for :class:`TableEncoder`.
    dates : {"day-first", "month-first"}, default=None
        How to read dates in text such as 01/02/2024, where no cell of the column settles it.
    random_state : int, RandomState or None, default=None
        Seeds every random choice. One seed gives the same bits on any number of threads.

    Attributes
    ----------
    n_iter_ : int
        The number of trees in each bag.
    learning_rate_ : float
        The learning rate of the first tree.
    validation_loss_curve_ : ndarray
        The mean held-out loss after each tree, such as the squared error. It is empty
        if no rows were held out.

    References
    ----------
    Friedman (2001), "Greedy function approximation: a gradient boosting machine", Annals of
    Statistics 29(5). Prokhorenkova, Gusev, Vorobev, Dorogush and Gulin (2018), "CatBoost: unbiased
    boosting with categorical features", NeurIPS.

    Examples
    --------
    >>> import polars as pl
    >>> from manifit import BoostedTreesRegressor
    >>> flats = pl.DataFrame({"town": ["Ely", "Rye"] * 50, "rooms": [1, 2, 3, None, 5] * 20})
    >>> rent = flats["rooms"].fill_null(0) * 100 + pl.Series([0, 250] * 50)
    >>> BoostedTreesRegressor(random_state=0).fit(flats, rent).predict(flats[:4]).round(-1)
    array([100., 450., 300., 250.])
    """

    _stored = BoostedTrees._stored | stored(
        target_mean="_mean", target_scale="_scale", log_link="_log_link"
    )

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        power: float = 1.5,
        delta: float | None = None,
        max_iter: int = 3000,
        learning_rate: float | str = "auto",
        max_depth: int | str = "auto",
        l2_regularization: float = 3.0,
        subsample: float | str = "auto",
        max_features: float | str = "auto",
        max_bins: int | str = "auto",
        monotonic_cst: Any = None,
        early_stopping: bool = True,
        validation_fraction: float = 0.07,
        n_iter_no_change: int = 100,
        n_bags: int | str = "auto",
        types: dict[str, str] | None = None,
        dates: str | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            max_iter=max_iter,
            learning_rate=learning_rate,
            max_depth=max_depth,
            l2_regularization=l2_regularization,
            subsample=subsample,
            max_features=max_features,
            max_bins=max_bins,
            monotonic_cst=monotonic_cst,
            early_stopping=early_stopping,
            validation_fraction=validation_fraction,
            n_iter_no_change=n_iter_no_change,
            n_bags=n_bags,
            types=types,
            dates=dates,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.loss = loss
        self.quantile = quantile
        self.power = power
        self.delta = delta

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Grow the trees.

        Parameters
        ----------
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A row of weight 0 is left out.
        """
        if not is_batched(X):
            X, y, sample_weight, offset = collected_together(X, y, sample_weight, offset)
            return self._fit(X, y, sample_weight, offset=offset)
        self._check_parameters()
        loss, given = loss_of(self), {"y": y, "sample_weight": sample_weight, "offset": offset}
        with use_threads(self.n_jobs), surveyed(self, X, given, loss) as survey:
            if survey.is_whole:
                return self._fit(*survey.whole())
            coding = number_coding(survey, loss)
            self._boost_batches(survey, coding, check_seed(self.random_state))
        return self._in_units(loss, coding.origin, coding.unit)

    def _fit(
        self, X: MatrixLike, y: Any, weight: Any = None, held_out: Any = None, offset: Any = None
    ) -> Self:
        loss = loss_of(self)
        with use_threads(self.n_jobs):
            inputs = self._read(X)
            rows = inputs.numbers.shape[0]
            target, weight = check_one_target(y, rows, self), check_weights(weight, rows)
            require_in_range(loss, target)
            target, weight = without_offset(loss, target, weight, offset)
            target, origin, unit = scaled_target(loss, target, weight)
            self._boost(inputs, target, weight, loss.in_units_of(unit), held_out)
        return self._in_units(loss, origin, unit)

    def _in_units(self, loss: Loss, origin: float, unit: float) -> Self:
        """Record how to bring the trees' sums, and their losses, back to the target's units."""
        self._log_link = loss.log_link
        self._mean, self._scale = (float(np.log(unit)), 1.0) if loss.log_link else (origin, unit)
        # Errors and deviances are usually stated at twice the size that the solvers use.
        factor = min(unit, 1e150) ** loss.degree * (1 if self.loss == "quantile" else 2)
        self.validation_loss_curve_ = self.validation_loss_curve_ * factor
        return self

    def predict(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """Predict the target."""
        return offset_by(self._predictions(X), offset, self._log_link)

    @row_by_row
    def _predictions(self, X: MatrixLike) -> Array:
        scores = self._scores(X)[:, 0] * self._scale + self._mean
        return np.exp(scores) if self._log_link else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in LOG_LINK_LOSSES
        return tags


@shared_docs(BoostedTreesRegressor, _ROWS_DOCS)
class BoostedTreesClassifier(Classifier, BoostedTrees):
    """Predict a class by gradient boosting of symmetric trees, on the log loss.

    It takes a frame as it is, with missing values, categories and dates, and needs no scaling and
    no tuning. With many classes, each tree chooses its splits for one class but has a value for
    all.

    Parameters
    ----------
    monotonic_cst : dict or array-like, default=None
        For each column, by name or in order: 1 if the prediction may only rise with it, -1 if it
        may only fall, and 0 if it is free. It needs two classes, and is of the second.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class's rows. ``"balanced"`` evens the classes' totals.

    Attributes
    ----------
    classes_, n_iter_, learning_rate_, validation_loss_curve_

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from manifit import BoostedTreesClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = BoostedTreesClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.93
    True
    """

    _stored = BoostedTrees._stored | stored("classes_")

    def __init__(
        self,
        *,
        max_iter: int = 3000,
        learning_rate: float | str = "auto",
        max_depth: int | str = "auto",
        l2_regularization: float = 3.0,
        subsample: float | str = "auto",
        max_features: float | str = "auto",
        max_bins: int | str = "auto",
        monotonic_cst: Any = None,
        early_stopping: bool = True,
        validation_fraction: float = 0.07,
        n_iter_no_change: int = 100,
        n_bags: int | str = "auto",
        class_weight: Any = None,
        types: dict[str, str] | None = None,
        dates: str | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            max_iter=max_iter,
            learning_rate=learning_rate,
            max_depth=max_depth,
            l2_regularization=l2_regularization,
            subsample=subsample,
            max_features=max_features,
            max_bins=max_bins,
            monotonic_cst=monotonic_cst,
            early_stopping=early_stopping,
            validation_fraction=validation_fraction,
            n_iter_no_change=n_iter_no_change,
            n_bags=n_bags,
            types=types,
            dates=dates,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees."""
        if not is_batched(X):
            return self._fit(*collected_together(X, y, sample_weight))
        self._check_parameters()
        given = {"y": y, "sample_weight": sample_weight}
        with use_threads(self.n_jobs), surveyed(self, X, given, None) as survey:
            if survey.is_whole:
                return self._fit(*survey.whole())
            self.classes_, coding = class_coding(survey, self)
            self._boost_batches(survey, coding, check_seed(self.random_state))
        return self

    def _fit(self, X: MatrixLike, y: Any, sample_weight: Any = None, held_out: Any = None) -> Self:
        with use_threads(self.n_jobs):
            inputs = self._read(X)
            rows = inputs.numbers.shape[0]
            self.classes_, codes, weight = check_classes(y, sample_weight, rows, self)
            self._boost(inputs, codes, weight, logistic_loss(len(self.classes_)), held_out)
        return self

    @row_by_row
    def decision_function(self, X: MatrixLike) -> Array:
        """Return the sum of the trees. With two classes, it is the log odds of the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @row_by_row
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return the probability of each class."""
        scores = self._scores(X)
        return expit(scores * [-1, 1]) if scores.shape[1] == 1 else softmax(scores, axis=1)

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """Predict the most probable class."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]
