"""Standard errors for a Tweedie model with no penalty. Weights count as inverse variances."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaln, xlogy

from manifit._core.stored import stored
from manifit._linear.inference import (
    RATIO_NOTE,
    FitStatistics,
    Sample,
    require_fitted_rows,
    summarise,
)
from manifit._linear.likelihood import UnpenalisedFit
from manifit._linear.sandwich import Clusters, RobustErrors, robust_errors
from manifit._linear.summary import Summary
from manifit._optim.objective import block_scores
from manifit._optim.tweedie import Tweedie
from manifit._rows.rows import Block
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import as_sentence, listing
from manifit._runtime.warning import warn

DEVIANCE_SHARE = "Share of the deviance explained"
_TITLES = {1.0: "Poisson regression", 2.0: "Gamma regression"}


def log_likelihood(
    power: float, y: Array, means: Array, weight: Array, dispersion: float = 1.0
) -> float:
    """Return the Poisson or the gamma log-likelihood. Other powers have no closed form."""
    if power == 1:
        return float(weight @ (xlogy(y, means) - means - gammaln(y + 1)))
    if power != 2 or not dispersion > 0:
        return np.nan
    shape, ratio = weight / dispersion, y / means
    return float((shape * (np.log(shape * ratio) - ratio) - gammaln(shape) - np.log(y)).sum())


def overdispersion(pearson: float, df: float) -> str | None:
    """Return what is wrong if counts vary clearly more than Poisson's law allows, or else None."""
    if df <= 0 or pearson < 1.2 * df or stats.chi2.sf(pearson, df) > 1e-3:
        return None
    return (
        f"the counts are overdispersed: they vary {pearson / df:,.2f} times as much as the model "
        "allows, so its classical errors are too small"
    )


def separation_message(names: list[Any]) -> str:
    """Return the words that name the columns that pick out only zeros, and give the remedy."""
    return (
        f"there is separation: {listing(names)} can single out rows whose target is always zero, "
        "so the likelihood has no maximum and some coefficients are infinite; drop those rows or "
        "add a penalty"
    )


@dataclass(frozen=True)
class TweedieEvidence:
    """What a summary needs. The roots are for a dispersion of 1, and are None under separation."""

    sample: Sample
    information_root: Array | None  # from the expected curvature, for classical errors
    hessian_root: Array | None  # from the observed curvature, for robust errors
    deviance: float
    null_deviance: float
    pearson: float  # the sum of the squared residuals, each over its variance
    log_likelihood: float

    _stored = stored(
        "sample",
        "information_root",
        "hessian_root",
        "deviance",
        "null_deviance",
        "pearson",
        "log_likelihood",
    )

    @classmethod
    def of(cls, fit: UnpenalisedFit, loss: Tweedie, null_score: float) -> "TweedieEvidence | None":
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

    def robust_errors(
        self,
        kind: str,
        clusters: Clusters | None,
        X: Matrix,
        losses: Array,
        derivatives: Array,
        weight: Array,
    ) -> RobustErrors | None:
        """Return the sandwich covariance, which needs only the model of the mean to be right."""
        tolerance = 1e-6 * self.deviance + 1e-12 * self.null_deviance
        require_fitted_rows(abs(2 * weight @ losses - self.deviance) <= tolerance)
        if (root := self.hessian_root) is None:
            return None
        meat = self.sample.meat(X, derivatives * weight, root, clusters)
        return robust_errors(root, meat, kind, clusters, self.sample.n_rows, len(root))

    def summary(
        self, model: Any, loss: Tweedie, level: float, robust: RobustErrors | None
    ) -> Summary:
        """Return the summary. Poisson's dispersion is 1, and the others are Pearson's estimate."""
        n, df = self.sample.n_rows, self.sample.n_rows - self.sample.n_parameters
        unexplained = self.deviance / self.null_deviance if self.null_deviance > 0 else np.nan
        adjusted = unexplained * (n - self.sample.fit_intercept) / df if df > 0 else np.nan
        title = _TITLES.get(loss.power, f"Tweedie regression of power {loss.power:g}")
        statistics = FitStatistics(
            title, 1 - unexplained, 1 - adjusted, self.log_likelihood, n, "z", DEVIANCE_SHARE
        )
        notes, root = [RATIO_NOTE] if loss.log_link else [], self.information_root
        if model.separating_columns_:
            notes.append(f"No standard errors: {separation_message(model.separating_columns_)}.")
        elif not model.certificate_.converged:
            notes.append(f"The fit has {model.certificate_}.")
        if loss.power != 1 and root is not None:
            dispersion = self.pearson / df if df > 0 else np.nan
            root = root * np.sqrt(dispersion)
            notes.append(f"The dispersion is {dispersion:.4g}, from Pearson's residuals.")
        elif root is not None and not robust and (fault := overdispersion(self.pearson, df)):
            warn(advice := f"{fault}; regress has robust errors, and the negative binomial")
            notes.append(as_sentence(advice))
        terms = np.append(model.intercept_, model.coef_)[None]
        return summarise(model, self.sample, terms, robust or root, statistics, level, notes, [])


def _weighted(block: Block, loss: Tweedie, coef: Array, intercept: Array) -> tuple[Array, ...]:
    """Return the targets, the fitted means, the weights and the offsets of the rows with weight."""
    used = slice(None) if block.weight.all() else block.weight > 0
    (y, offset), scores = block.y[used].T, block_scores(block, coef, intercept)[0, used]
    return y, loss.means(scores + offset), block.weight[used], offset


def _misfits(block: Block, null_score: float, loss: Tweedie, *model: Array) -> Array:
    """Return a block's deviance, that with no columns, Pearson's sum and Poisson's likelihood."""
    y, means, weight, offset = _weighted(block, loss, *model)
    fitted, null = (loss.half_deviances(y, m) for m in (means, loss.means(null_score + offset)))
    squares = (y - means) ** 2 / np.maximum(means**loss.power, 1e-200)
    likelihood = log_likelihood(1, y, means, weight) if loss.power == 1 else np.nan
    return np.array([2 * weight @ fitted, 2 * weight @ null, weight @ squares, likelihood])


def _block_likelihood(block: Block, dispersion: float, loss: Tweedie, *model: Array) -> float:
    y, means, weight, _ = _weighted(block, loss, *model)
    return log_likelihood(loss.power, y, means, weight, dispersion)
