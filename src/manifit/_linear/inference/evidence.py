"""What an estimator keeps for its ``summary``, and the steps from there that all of them share.

Here a fit's parameters are the coefficients of a basis of its centred columns, followed by the
score at the columns' mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manifit._core.stored import stored
from manifit._linear.inference import sandwich
from manifit._linear.inference.statistics import FitStatistics
from manifit._linear.summary import Summary
from manifit._optim.factor import Factor
from manifit._rows.moments import Columns
from manifit._rows.rows import Rows, dense
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import listing
from manifit._runtime.threads import parallel_map


@dataclass(frozen=True)
class Sample:
    """What a fit keeps of its rows, for inference."""

    factor: Factor
    mean: Array
    column_sizes: Array  # each column's root mean square
    fit_intercept: bool
    n_rows: int  # that have any weight
    total_weight: float

    _stored = stored("factor", "mean", "fit_intercept", "n_rows", "total_weight", "column_sizes")

    @classmethod
    def of(cls, rows: Rows, columns: Columns, factor: Factor, fit_intercept: bool) -> "Sample":
        """Return the sample that a solver worked with."""
        n_rows = rows.reduce(lambda block: int(np.count_nonzero(block.weight)))
        fit_intercept = bool(fit_intercept)
        return cls(factor, columns.mean, columns.size, fit_intercept, n_rows, rows.total_weight)

    @property
    def n_parameters(self) -> int:
        """The number of parameters of one output."""
        return self.factor.rank + self.fit_intercept

    @property
    def sizes(self) -> tuple[int, int, bool]:
        """The numbers of rows and of parameters, and whether one of those is an intercept."""
        return self.n_rows, self.n_parameters, self.fit_intercept

    def design_matrix(self, X: Matrix) -> Array:
        """Return the rows with a column for each parameter: the centred basis, and then ones."""
        basis, rows = self.factor.basis, np.ones((X.shape[0], self.n_parameters))
        rows[:, : len(basis)] = dense(X[:, basis]) - self.mean[basis]
        return rows

    def is_estimable(self, X: Matrix) -> Array:
        """Return whether each row keeps the exact relations that held among the fitted columns."""
        factor = self.factor
        others = np.setdiff1d(np.arange(factor.n_columns), factor.basis)
        relation = np.zeros((factor.rank, len(others)))
        relation[:, np.searchsorted(others, factor.dependent)] = factor.relation
        on_basis = self.design_matrix(X)[:, : factor.rank]
        errors = dense(X[:, others]) - self.mean[others] - on_basis @ relation
        tolerance = 1e-6 * (self.column_sizes[others] + abs(on_basis) @ abs(relation))
        return (abs(errors) <= tolerance).all(axis=1)

    def standard_errors(self, X: Matrix, root: Array) -> Array:
        """Return the standard error of each row's score, or infinity if it is not estimable."""

        def of_block(block: slice) -> Array:
            rows = X[block]
            errors = np.linalg.norm(self.design_matrix(rows) @ root, axis=1)
            return np.where(self.is_estimable(rows), errors, np.inf)

        blocks = sandwich.row_blocks(X.shape[0], max(X.shape[1], len(root)))
        return np.concatenate(parallel_map(of_block, blocks))

    def term_errors(self, root: Array) -> Array:
        """Return one output's standard errors, the intercept's first. Undetermined ones are NaN."""
        factor = self.factor
        errors = np.full(1 + factor.n_columns, np.nan)
        origin = np.zeros((1, factor.n_columns))  # The intercept is the score there.
        errors[0] = self.standard_errors(origin, root)[0]
        errors[1 + factor.basis] = np.linalg.norm(root[: factor.rank], axis=1)
        errors[1 + factor.undetermined] = np.nan
        return np.where(np.isfinite(errors), errors, np.nan)


class EstimatorFit(NamedTuple):
    """A fitted estimator, in the one form that its errors and its summary are made from."""

    sample: Sample
    statistics: FitStatistics
    terms: Array  # a row for each contrast, which holds its intercept and then its coefficients
    root: Array | None  # of the inverse curvature, or None if the fit can have no errors
    notes: list[str]
    contrasts: Sequence[str] = ()
    weights_are_repeats: bool = False  # Otherwise they are inverse variances.

    def robust_errors(
        self, kind: str, cluster: Any, X: Matrix, residuals: Array, weight: Array
    ) -> sandwich.RobustErrors | None:
        """Return the errors, if there can be any.

        ``residuals`` are the loss's derivatives in the scores, with a row for each contrast.
        """
        clusters, root, fit = sandwich.check_clusters(cluster, weight), self.root, self.statistics
        if root is None:
            return None
        # The repeats of a row are independent of each other, unless they share a cluster.
        are_independent = self.weights_are_repeats and not clusters
        residuals = residuals * (np.sqrt(weight) if are_independent else weight)
        root_by_contrast = root.reshape(len(residuals), self.sample.n_parameters, len(root))

        def of_rows(rows: slice) -> tuple[Array, Array]:
            whitened = self.sample.design_matrix(X[rows]) @ root_by_contrast
            return whitened[0], np.einsum("ki,kij->ij", residuals[:, rows], whitened)

        # These weights give the leverage only in least squares, so only it has HC2 and HC3.
        gradients = sandwich.Gradients(root, of_rows, weight, fit.dispersion, fit.n_rows, len(root))
        return sandwich.robust_errors(gradients, kind, clusters)

    def summary(
        self, columns: list[Any], robust: sandwich.RobustErrors | None, level: float
    ) -> Summary:
        """Return the summary, with classical errors unless ``robust`` ones are given."""
        sample, coef = self.sample, self.terms
        names = [name if isinstance(name, str) else f"x{name}" for name in columns]
        if self.root is None:
            robust, errors = None, np.full(coef.shape, np.nan)
        else:
            root = robust.root if robust else self.root * np.sqrt(self.statistics.dispersion)
            errors = np.array([sample.term_errors(own) for own in np.split(root, len(coef))])
        notes = [*self.notes, robust.note] if robust else [*self.notes]
        if undetermined := [names[j] for j in sample.factor.undetermined]:
            notes.append(
                "These columns are constant or collinear, so their coefficients are not "
                f"determined: {listing(undetermined, 30)}."
            )
        if sample.fit_intercept:
            names = ["intercept", *names]
        else:
            coef, errors = coef[:, 1:], errors[:, 1:]
        if len(coef) == 1:
            coef, errors = coef[0], errors[0]
        fields = self.statistics.summary_fields(coef, errors, robust, level)
        return Summary(names=names, contrasts=[*self.contrasts], notes=notes, **fields)
