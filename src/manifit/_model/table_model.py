"""A fitted model of a table, which takes a row from its file to its decision.

read ─▶ align ─▶ encode ─▶ estimate ─▶ calibrate ─▶ decide
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import r2_score
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from manifit._core.calibration import Calibration
from manifit._core.correction import Correction
from manifit._core.docstrings import shared_docs
from manifit._core.lazy import row_by_row
from manifit._core.predictions import Predictions
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_number
from manifit._model.background import Background
from manifit._model.decision import Decision
from manifit._model.emptied import warn_if_emptied
from manifit._model.intervals import Intervals
from manifit._model.parts import ROWS, TableEstimator
from manifit._model.records.path import short_answers
from manifit._model.summaries import Summaries
from manifit._rows.cluster import collected_together
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted
from manifit._runtime.spelling import by_caller, option
from manifit._runtime.threads import use_threads
from manifit._runtime.warning import recording
from manifit._selection.amounts import amounts_in
from manifit._selection.target import missing_codes, target_column, truth_like
from manifit._table.read.sources import with_column
from manifit._table.reading import Reading
from manifit._table.table import Table, has_column, naming_places


def _estimator_has(method: str) -> Any:
    """Return the test of whether a model's estimator, fitted or not, has a method."""
    return lambda model: hasattr(getattr(model, "estimator_", model.estimator), method)


@shared_docs(ROWS)
class TableModel(TableEstimator):
    """A model of a table, with all that it takes to get from a row to its answer.

    :func:`compare` and ``manifit fit`` give one, and :func:`load` gives it back. Its methods take
    a path, a :class:`Table`, a frame of any library, an AnnData, an array, a dict or a list of
    dicts. They give the answers of ``manifit predict``, and ``predict`` is the decision.

    The parameters hold all that a comparison chose, so a ``clone`` that is fitted again decides as
    the original does. Indexing gives the fitted steps, as for a ``Pipeline``: ``model[-1]`` is
    ``estimator_``.

    Parameters
    ----------
    estimator : estimator, default=None
        A regressor or a classifier, which is not tuned. The default is boosted trees.
    encoder : transformer, default=None
        What turns the columns into its features. The default suits the estimator.
    target : str, default=None
        The column to predict, if ``fit`` is given no ``y``.
    features : sequence of str, default=None
        The columns to learn from. The default is all that can be used.
    types : dict, default=None
        The kinds of some columns, as for :class:`TableEncoder`.
    groups : str, default=None
        A column whose equal values stay in one fold, and by which any p-values are clustered.
    time : str, default=None
        A column in whose order the folds go forward.
    shuffle : bool, default=False
        Whether to insist on shuffled folds where neither is given, as for :func:`compare`.
    threshold : float or dict, default=None
        The threshold for two classes, as for :func:`compare`.
    sample_weight, exposure : str, default=None
        The columns of each row's weight, and of its exposure, as for :func:`compare`.
    quantile, costs, monotonic : default=None
        As for :func:`compare`.
    monotonic_class : object, default=None
        The one of two classes whose probability ``monotonic`` is about. By default it is chosen as
        :func:`compare` chooses it.
    metric : str, default=None
        As for :func:`compare`. It chooses the default estimator's loss, and any correction.
    reading : Reading, default=None
        How to read a file, as another model's ``reading_`` gives it.
    random_state : int, default=0
        Seeds the folds.

    Attributes
    ----------
    reading_ : Reading
        The arguments of :func:`read_table` that new rows follow, such as ``encoding``.
    schema_ : Schema
        The ``kinds`` of the columns. Its ``align(data)`` finds those columns among new rows.
    encoder_ : transformer
        It turns those columns into the estimator's features.
    estimator_ : estimator
        It was fitted to all the rows.
    calibration_ : Calibration or None
        It gives probabilities to a classifier that has only scores.
    correction_ : Correction or None
        A ``factor`` and a ``shift`` for the estimator's numbers, which make a quantile cover as it
        says, or a predicted total true; and a ``floor`` of 0 if no target was negative.
    exposure_ : str or None
        The column that each predicted rate is multiplied by.
    decision_ : Decision or None
        For classes, the ``threshold`` and the ``label`` that it is for, if there is one.
    intervals_ : Intervals or None
        The held-out errors, from which :func:`predict` gives intervals.
    background_ : Background or None
        The made-up ``rows`` that :func:`explain` compares a row with.
    summaries_ : Summaries or None
        What :func:`check` compares new rows with: the columns' distributions, and the stated score.
    classes_ : ndarray of shape (n_classes,)
        The classes, in order.
    notes_ : list of str
        How the columns are encoded.

    Examples
    --------
    >>> from manifit import Ridge, TableModel
    >>> flats = {"town": ["Ely", "Rye"] * 20, "rent": [700, 900] * 20}
    >>> model = TableModel(Ridge(alpha=0.01)).fit(flats, "rent")
    >>> model.predict({"town": "rye"}).round()
    array([900.])
    """

    _stored = TableEstimator._stored | stored(
        "calibration_",
        "correction_",
        "exposure_",
        "decision_",
        "intervals_",
        "background_",
        "summaries_",
    )
    _last_step = "model"

    calibration_: Calibration | None
    correction_: Correction | None
    exposure_: str | None
    decision_: Decision | None
    intervals_: Intervals | None
    background_: Background | None
    summaries_: Summaries | None

    def __init__(
        self,
        estimator: Any = None,
        encoder: Any = None,
        *,
        target: str | None = None,
        features: Sequence[str] | None = None,
        types: Mapping[str, str] | None = None,
        groups: str | None = None,
        time: str | None = None,
        shuffle: bool = False,
        threshold: float | Mapping[Any, float] | None = None,
        sample_weight: str | None = None,
        exposure: str | None = None,
        quantile: float | None = None,
        costs: Mapping[Any, float] | None = None,
        monotonic: Mapping[Any, int] | None = None,
        monotonic_class: Any = None,
        metric: str | None = None,
        reading: Reading | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.encoder = encoder
        self.target = target
        self.features = features
        self.types = types
        self.groups = groups
        self.time = time
        self.shuffle = shuffle
        self.threshold = threshold
        self.sample_weight = sample_weight
        self.exposure = exposure
        self.quantile = quantile
        self.costs = costs
        self.monotonic = monotonic
        self.monotonic_class = monotonic_class
        self.metric = metric
        self.reading = reading
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Fit the estimator to all the rows, and the other parts to its out-of-fold predictions.

        Parameters
        ----------
        y : str or array of shape (n_rows,), default=None
            The target, or the name of its column. The default is the parameter ``target``.
        groups, time, sample_weight, exposure : str or array of shape (n_rows,), default=None
            These take the place of the parameters of the same names.
        """
        from manifit._model.fitting.whole import fit_model  # A saved model need not import it.

        check_number("random_state", self.random_state, 0, 2**32 - 1, integer=True)
        with use_threads(self.n_jobs), recording(passed_on=True):
            fit_model(self, X, y, groups, time, sample_weight=sample_weight, exposure=exposure)
        return self

    @classmethod
    def _around(cls, model: Any) -> Any:
        around = super()._around(model)
        if not hasattr(around, "decision_"):
            around.estimator, around.encoder = around.estimator_, around.encoder_
            own = getattr(around.estimator_, "decision_", Decision(takes_likeliest=False))
            around.decision_ = own if is_classifier(around.estimator_) else None
            around.correction_ = around.exposure_ = around.summaries_ = None
            around.calibration_ = around.intervals_ = around.background_ = None
        return around

    def _encoded(self, X: Any) -> Any:
        warn_if_emptied(self, X)
        return super()._encoded(X)

    def _part(self, attribute: str, wanted: str) -> Any:
        """Return a part that a model may lack, or say how to get what is ``wanted`` of it."""
        if (part := getattr(self, attribute)) is None:
            command = by_caller("compare or TableModel", "`manifit fit`")
            raise InputError(f"this model has kept nothing for {wanted}; refit it with {command}")
        return part

    def _predictions(self, features: Any, decision: Decision | None = None) -> Predictions:
        """Estimate, calibrate and decide, by the model's own rule unless another is given.

        With an exposure, these are rates.
        """
        with use_threads(self.n_jobs):
            if (decision := decision or self.decision_) is None:
                return self._decided(Predictions(self.estimator_.predict(features)))
            found = Predictions.of(self.estimator_, features)
            if not decision.takes_likeliest:
                own = self.estimator_.predict(features)
                found = self._calibrated(found)._replace(predicted=own)
        return self._decided(found, decision)

    def _calibrated(self, found: Predictions) -> Predictions:
        if self.correction_ is not None:
            return Predictions(self.correction_.apply(found.predicted))
        if self.calibration_ is None or found.margins is None:
            return found
        probabilities = self.calibration_.probabilities(found.margins)
        return Predictions.of_probabilities(probabilities, self.classes_)

    def _decided(self, found: Predictions, decision: Decision | None = None) -> Predictions:
        """Calibrate and decide what an estimator has found."""
        decision, found = decision or self.decision_, self._calibrated(found)
        return found if decision is None else decision.apply(found, self.classes_)

    def _exposures(self, table: Table, given: Any) -> Array | None:
        """Return new rows' exposures, from the fitted column unless they are ``given``."""
        if self.exposure_ is None:
            if given is not None:
                raise InputError(
                    f"this model was fitted with no exposure; drop {option('exposure')}"
                )
            return None
        if given is None and not has_column(table, self.exposure_):
            remedy = by_caller(
                "exposure=, or exposure=1 for rates", "--exposure, or --exposure 1 for rates"
            )
            raise InputError(
                f'{table.source} lacks the exposure "{self.exposure_}"; give it with {remedy}'
            )
        if isinstance(given, str) and not has_column(table, given):
            with suppress(ValueError):
                given = float(given)
        given = np.full(len(table), float(given)) if isinstance(given, Real) else given
        table, name = with_column(table, self.exposure_ if given is None else given, "exposure")
        with naming_places(table):
            return amounts_in(table.column(str(name)), "exposure")

    def _meanings(self) -> list[str]:
        """Return lines on what a predicted number is, if it is not simply the mean."""
        lines = []
        if self.quantile is not None and self.correction_ is not None:
            share = f"{100 * self.quantile:g}%"
            lines.append(
                f'the prediction is a quantile: "{self.target}" is at most that in {share} of rows'
            )
        if self.exposure_ is not None:
            lines.append(f'the prediction is a rate times the exposure in "{self.exposure_}"')
        return lines

    def _rows_held(self) -> list[str]:
        if self.background_ is None or not self.background_.are_training_rows:
            return []
        return [f"{counted(self.background_.rows.shape[0], 'training row')} for reasons"]

    @property
    def classes_(self) -> Array:
        """The classes, in order."""
        return np.asarray(self.estimator_.classes_)

    def predict(self, X: Any, exposure: Any = None) -> Array:
        """Predict each row's number, or decide its class.

        Parameters
        ----------
        exposure : str, float or array of shape (n_rows,), default=None
            For a model with an exposure, this takes the place of its column. 1 gives the rates.

        Returns
        -------
        ndarray of shape (n_rows,)
            The column ``prediction`` of :func:`predict`, which follows any threshold or costs.
        """
        if answers := short_answers(self, X, exposure):
            return answers.predicted
        if np.ndim(exposure):  # These could not follow the rows into their parts.
            X, exposure = collected_together(X, exposure)
            return self._answers(self._read(X), exposure)
        return self._answers(X, exposure)

    @row_by_row
    def _answers(self, X: Any, exposure: Any) -> Array:
        exposures = self._exposures(table := self._read(X), exposure)
        predicted = self._predictions(self._features(table)).predicted
        return predicted if exposures is None else predicted * exposures

    @available_if(lambda model: _estimator_has("predict_proba")(model) or _is_calibrated(model))
    @row_by_row
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability, with a column for each of ``classes_``."""
        if answers := short_answers(self, X):
            return np.asarray(answers.found.probabilities)
        return np.asarray(self._predictions(self._features(X)).probabilities)

    @available_if(_estimator_has("predict_log_proba"))
    @row_by_row
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of each class's probability."""
        return self.estimator_.predict_log_proba(self._features(X))

    @available_if(_estimator_has("decision_function"))
    @row_by_row
    def decision_function(self, X: Any) -> Array:
        """Return the estimator's own scores, before calibration and threshold."""
        return self.estimator_.decision_function(self._features(X))

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of the decisions, or for a number R², on the rows with a target.

        Parameters
        ----------
        y : str or array of shape (n_rows,), default=None
            The truth, or the name of its column. The default is the parameter ``target``.
        sample_weight : array-like of shape (n_rows,), default=None
            How much each row counts. The default is the model's column of weights, if X has it.
        """
        X, y, sample_weight = collected_together(X, y, sample_weight)
        table, name = with_column(self._read(X), self.target if y is None else y, "y")
        classes = None if self.decision_ is None else self.classes_
        with naming_places(table):
            column = target_column(table, name)
            codes = missing_codes(column, self.reading_.not_missing) if classes is None else []
            rows, truth = truth_like(column, classes, codes)
            weight = None if sample_weight is None else np.asarray(sample_weight)[rows]
            if weight is None and self.sample_weight and has_column(table, self.sample_weight):
                weight = amounts_in(table.column(self.sample_weight), "weight", rows)
        predicted = self.predict(table)[rows]
        if classes is None:
            return float(r2_score(truth, predicted, sample_weight=weight))
        return float(np.average(np.searchsorted(classes, predicted) == truth, weights=weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.target is None
        if (estimator := getattr(self, "estimator_", self.estimator)) is None:
            return tags
        if is_classifier(estimator):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def _is_calibrated(model: TableModel) -> bool:
    """Return whether a model has a calibration, or will get one when it is fitted."""
    if hasattr(model, "calibration_"):
        return model.calibration_ is not None
    return hasattr(model.estimator, "decision_function")
