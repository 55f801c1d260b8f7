"""The evidence of each estimator that gives p-values: least squares, logistic and Tweedie.

Each holds the sums that a model file stores, and has the same two methods. ``describe`` gives the
fit that classical or ``robust`` errors start from. ``residuals`` gives the loss's derivatives, the
rows' weights and the root of their curvature. It refuses rows other than the fitted ones, whose
errors would be plausible but wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.special import xlogy

from manifit._core.labels import check_classes
from manifit._core.stored import stored
from manifit._core.validation import check_number, check_targets, check_weights
from manifit._linear import logistic_inference
from manifit._linear.inference.evidence import EstimatorFit, Sample
from manifit._linear.inference.statistics import (
    BINOMIAL,
    EXACT_NOTE,
    GAMMA,
    GAUSSIAN,
    POISSON,
    FitStatistics,
    gaussian_log_likelihood,
    quantile,
    tweedie_log_likelihood,
)
from manifit._linear.likelihood import UnpenalisedFit
from manifit._losses.tweedie import Tweedie
from manifit._optim.objective import block_scores
from manifit._rows.rows import Block
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, listing


@dataclass(frozen=True)
class LeastSquaresEvidence:
    """The two sums of squares have a value for each target."""

    sample: Sample
    residual_squares: Array
    total_squares: Array
    log_weights: float  # the sum of the positive weights' logarithms
    output: int = 0  # the position of the target in question

    _stored = stored("sample", "residual_squares", "total_squares", "log_weights")

    def of_output(self, output: int | None) -> Self:
        """Return the evidence on one target, which must be named if there are several."""
        count = len(self.residual_squares)
        if output is None and count > 1:
            raise InputError(
                f"the model has {count} targets; pick one with output=0 to {count - 1}"
            )
        check_number("output", output or 0, 0, count - 1, integer=True)
        return replace(self, output=output or 0)

    def describe(self, model: Any, robust: bool) -> EstimatorFit:
        statistics, root = self._statistics(model), None
        if statistics.df <= 0:
            notes = ["There are no more rows than coefficients, so no error can be estimated."]
        elif np.isnan(statistics.unexplained):
            notes = ["The target is constant, so there is nothing to test."]
        else:
            root, notes = self._unit_root(), [] if robust else statistics.dispersion_notes()
            if np.sqrt(statistics.pearson) <= self._rounding(model):
                notes.append(EXACT_NOTE)
        if not self.sample.fit_intercept:
            notes.append("With no intercept, R² is measured from 0.")
        return EstimatorFit(self.sample, statistics, self._terms(model)[None], root, notes)

    def residuals(self, model: Any, X: Any, y: Any, weight: Any = None) -> tuple[Array, ...]:
        fitted = model._scores(X)[:, self.output]
        targets = check_targets(y, len(fitted), model).reshape(len(fitted), -1)
        _require_fitted_rows(targets.shape[1] == len(self.total_squares))
        weight = check_weights(weight, len(fitted))
        residuals = fitted - targets[:, self.output]
        norm, given_norm = np.sqrt([self.residual_squares[self.output], weight @ residuals**2])
        _require_fitted_rows(
            abs(given_norm - norm) <= 1e-6 * norm + 100 * self._rounding(model)
            and np.count_nonzero(weight) == self.sample.n_rows
            and abs(weight.sum() / self.sample.total_weight - 1) <= 1e-9
        )
        return residuals[None], weight, np.ones((1, 1, 1))

    def half_widths(self, model: Any, X: Matrix, level: float, noise: Array | float) -> Array:
        """Return half the width of each row's interval.

        ``noise`` is the variance of a row's own noise, relative to that of a row of weight 1.
        """
        if (statistics := self._statistics(model)).df <= 0:
            return np.full(X.shape[0], np.inf)
        spread = np.sqrt(self.sample.standard_errors(X, self._unit_root()) ** 2 + noise)
        scale = quantile(level, statistics.df) * np.sqrt(statistics.dispersion)
        # An infinite interval stays infinite even after an exact fit, whose scale is zero.
        return np.multiply(spread, scale, out=spread, where=np.isfinite(spread))

    def _terms(self, model: Any) -> Array:
        intercepts, coefs = np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)
        return np.append(intercepts[self.output], coefs[self.output])

    def _statistics(self, model: Any) -> FitStatistics:
        squares, total = self.residual_squares[self.output], self.total_squares[self.output]
        unexplained = float(squares / total) if np.sqrt(total) > self._rounding(model) else np.nan
        likelihood = gaussian_log_likelihood(squares, self.sample.n_rows, self.log_weights)
        return FitStatistics(GAUSSIAN, *self.sample.sizes, likelihood, unexplained, squares)

    def _unit_root(self) -> Array:
        """Return the root of the parameters' covariance, for noise of unit variance."""
        factor = self.sample.factor
        root = np.eye(self.sample.n_parameters) / np.sqrt(self.sample.total_weight)
        inverse = linalg.solve_triangular(factor.root, np.eye(factor.rank))
        root[: factor.rank, : factor.rank] = inverse
        return root

    def _rounding(self, model: Any) -> float:
        """Return the norm of the residuals that rounding the fitted values can leave."""
        size = abs(self._terms(model)) @ np.append(1, self.sample.column_sizes)
        return float(1e-15 * size * np.sqrt(self.sample.total_weight))


@dataclass(frozen=True)
class LogisticEvidence:
    """Each class is compared with the first. ``covariance_root`` is None under separation."""

    sample: Sample
    covariance_root: Array | None
    log_likelihood: float
    null_log_likelihood: float  # of the model that ignores the columns

    _stored = stored("sample", "log_likelihood", "null_log_likelihood", "covariance_root")

    @classmethod
    def of(cls, fit: UnpenalisedFit, totals: Array) -> Self | None:
        """Return the evidence of a fit, unless it is too large. ``totals`` weigh the classes."""
        if (sample := fit.sample) is None:
            return None
        likelihood = -fit.objective.evaluate(fit.on_basis)[0] * sample.total_weight
        null_probabilities = totals / totals.sum() if sample.fit_intercept else 1 / len(totals)
        null_likelihood = float(xlogy(totals, null_probabilities).sum())
        return cls(sample, fit.covariance_root(), likelihood, null_likelihood)

    def describe(self, model: Any, robust: bool) -> EstimatorFit:
        sample, likelihood, null = self.sample, self.log_likelihood, self.null_log_likelihood
        terms = np.column_stack([model.intercept_, model.coef_])
        if len(terms) > 1:
            terms = terms[1:] - terms[0]
        title = BINOMIAL.title + (" with Firth's correction" if model.firth else "")
        family = BINOMIAL._replace(title=title, measure="McFadden's R²")
        n_parameters = len(terms) * sample.n_parameters
        sizes = sample.total_weight, n_parameters, sample.fit_intercept
        adjusted = 1 - (likelihood - n_parameters) / null
        statistics = FitStatistics(family, *sizes, likelihood, likelihood / null, adjusted=adjusted)
        notes = _likelihood_notes(model, family.note, logistic_inference.separation_message)
        if model.class_weight is not None:
            notes.append(
                "Class weights count as repeated rows here, which overstates the evidence."
            )
        contrasts = [f"{label} vs {model.classes_[0]}" for label in model.classes_[1:]]
        root = self.covariance_root
        return EstimatorFit(
            sample, statistics, terms, root, notes, contrasts, weights_are_repeats=True
        )

    def residuals(self, model: Any, X: Any, y: Any, weight: Any = None) -> tuple[Array, ...]:
        probabilities = model.predict_proba(X).T
        classes, codes, weight = check_classes(y, weight, probabilities.shape[1], model)
        _require_fitted_rows(np.array_equal(classes, model.classes_))
        likelihood = xlogy(weight, probabilities[codes, np.arange(len(codes))]).sum()
        tolerance = 1e-8 * self.sample.total_weight
        _require_fitted_rows(abs(likelihood - self.log_likelihood) <= tolerance)
        deviations = np.eye(len(classes))[:, 1:, None] - probabilities[1:]
        residuals = (probabilities - (np.arange(len(classes))[:, None] == codes))[1:]
        return residuals, weight, np.sqrt(probabilities)[:, None] * deviations


@dataclass(frozen=True)
class TweedieEvidence:
    """The roots are for a dispersion of 1, and are None under separation."""

    sample: Sample
    information_root: Array | None  # from the expected curvature, for classical errors
    hessian_root: Array | None  # from the observed curvature, for robust errors
    deviance: float
    null_deviance: float
    pearson: float  # the sum of the squared residuals, each over its variance
    log_likelihood: float
    widens_errors: bool = True  # whether overdispersion widens the classical errors by default

    _stored = stored(
        "sample",
        "information_root",
        "hessian_root",
        "deviance",
        "null_deviance",
        "pearson",
        "log_likelihood",
        "widens_errors",
    )

    @classmethod
    def of(cls, fit: UnpenalisedFit, loss: Tweedie, null_score: float) -> Self | None:
        """Return the evidence of a fit, unless it is too large. The ``loss`` has no scale."""
        if (sample := fit.sample) is None:
            return None
        rows, model = fit.objective.rows, (loss, *fit.objective.unpack(fit.on_basis))
        deviance, null_deviance, pearson, likelihood = rows.reduce(
            _misfits, null_score, *model
        ).tolist()
        if loss.power == 2:  # Its likelihood needs the dispersion, and so a second pass.
            dispersion = pearson / max(sample.n_rows - sample.n_parameters, 1)
            likelihood = rows.reduce(_block_likelihood, dispersion, *model)
        expected = fit.covariance_root(replace(loss, expected=True))
        observed = expected if loss.power == 1 else fit.covariance_root(loss)
        return cls(sample, expected, observed, deviance, null_deviance, pearson, likelihood)

    def describe(self, model: Any, robust: bool) -> EstimatorFit:
        loss = model._loss()
        family = POISSON if loss.power == 1 else GAMMA
        if loss.power not in (1, 2):
            family = family._replace(title=f"Tweedie regression of power {loss.power:g}")
        share = self.deviance / self.null_deviance if self.null_deviance > 0 else np.nan
        statistics = FitStatistics(
            family, *self.sample.sizes, self.log_likelihood, share, self.pearson
        )
        reading = family.note if loss.log_link else ""
        notes = _likelihood_notes(model, reading, zeros_separation_message)
        if self.information_root is not None:
            notes += statistics.dispersion_notes()
        terms = np.append(model.intercept_, model.coef_)[None]
        root = self.hessian_root if robust else self.information_root
        fit = EstimatorFit(self.sample, statistics, terms, root, notes)
        return fit._replace(widens_errors=self.widens_errors)

    def residuals(
        self, model: Any, X: Any, y: Any, weight: Any = None, offset: Any = None
    ) -> tuple[Array, ...]:
        scores = model._scores(X).T
        targets, weight = model._checked_targets(scores.size, y, weight, offset)
        losses, derivatives = model._loss().evaluate(scores, targets)
        tolerance = 1e-6 * self.deviance + 1e-12 * self.null_deviance
        _require_fitted_rows(abs(2 * weight @ losses - self.deviance) <= tolerance)
        return (
            derivatives,
            weight,
            np.sqrt(model._loss().curvature(scores[0], targets)).reshape(1, 1, -1),
        )


def _weighted(block: Block, loss: Tweedie, coef: Array, intercept: Array) -> tuple[Array, ...]:
    """Return the targets, the fitted means, the weights and the offsets of the rows with weight."""
    used = slice(None) if block.weight.all() else block.weight > 0
    (y, offset), scores = block.y[used].T, block_scores(block, coef, intercept)[0, used]
    return y, loss.means(scores + offset), block.weight[used], offset


def _misfits(block: Block, null_score: float, loss: Tweedie, *model: Array) -> Array:
    """Return a block's deviance, that with no columns, Pearson's sum and Poisson's likelihood."""
    y, means, weight, offset = _weighted(block, loss, *model)
    fitted, null = (loss.values(y, m) for m in (means, loss.means(null_score + offset)))
    squares = (y - means) ** 2 / np.maximum(means**loss.power, 1e-200)
    likelihood = tweedie_log_likelihood(1, y, means, weight) if loss.power == 1 else np.nan
    return np.array([2 * weight @ fitted, 2 * weight @ null, weight @ squares, likelihood])


def _block_likelihood(block: Block, dispersion: float, loss: Tweedie, *model: Array) -> float:
    y, means, weight, _ = _weighted(block, loss, *model)
    return tweedie_log_likelihood(loss.power, y, means, weight, dispersion)


def zeros_separation_message(names: list[Any]) -> str:
    """Return the words that name the columns that pick out only zeros, and give the remedy."""
    return (
        f"there is separation: {listing(names)} can single out rows whose target is always zero, "
        "so the likelihood has no maximum and some coefficients are infinite; drop those rows or "
        "add a penalty"
    )


def _likelihood_notes(model: Any, reading: str, separation: Callable[..., str]) -> list[str]:
    """Return the notes on how to read a maximum-likelihood fit, and on whether it was reached."""
    notes = [reading] if reading else []
    if model.separating_columns_:
        notes.append(f"No standard errors: {separation(model.separating_columns_)}.")
    elif not model.certificate_.converged:
        notes.append(f"The fit has {model.certificate_}.")
    return notes


def _require_fitted_rows(same: bool) -> None:
    if not same:
        raise InputError("these are not the X, y and sample_weight that the model was fitted to")
