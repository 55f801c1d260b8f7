"""What an estimator keeps for its ``summary``, and the steps from there that all of them share.

Here a fit's parameters are the coefficients of a basis of its centred columns, followed by the
score at the columns' mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from manifit._core.stored import stored
from manifit._linear.inference import sandwich
from manifit._linear.inference.few_clusters import Leverages, degrees_of_freedom
from manifit._linear.inference.statistics import FitStatistics
from manifit._linear.summary import Summary
from manifit._optim.factor import Factor
from manifit._rows.moments import Columns
from manifit._rows.rows import Rows, dense
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import as_sentence, listing
from manifit._runtime.memory import require_memory
from manifit._runtime.threads import parallel_map
from manifit._runtime.warning import warn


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
    widens_errors: bool = True  # Otherwise overdispersion only draws a warning.

    def robust_errors(
        self,
        kind: str,
        cluster: Any,
        X: Matrix,
        residuals: Array,
        weight: Array,
        curvature_root: Array,
    ) -> sandwich.RobustErrors | None:
        """Return the errors, if there can be any.

        ``residuals`` are the loss's derivatives in the scores, with a row for each contrast.
        ``curvature_root[:, :, row]`` is an R whose RᵀR is that row's second derivative.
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
        loadings = curvature_root * np.sqrt(weight)

        def curved(rows: slice) -> Array:
            whitened = self.sample.design_matrix(X[rows]) @ root_by_contrast
            return np.einsum("mki,kij->mij", loadings[..., rows], whitened)

        def row_variances(rows: slice) -> Array:
            return ((curved(rows) @ root.T) ** 2).sum(axis=0)

        if clusters and kind == sandwich.BY_CLUSTERS:
            require_memory(16 * len(weight) * len(root), "clustering the errors")
            blocks = sandwich.row_blocks(len(weight), len(root) * len(loadings))
            kind = sandwich.clustered_kind(
                np.vstack(parallel_map(row_variances, blocks)), clusters.codes
            )
        if not clusters or kind != "HC2":
            return sandwich.robust_errors(gradients, kind, clusters)
        require_memory(24 * len(weight) * len(root) * len(loadings), "clustering the errors")
        whitened = curved(slice(None)).reshape(len(loadings) * len(weight), len(root))
        leverages = [Leverages.of(whitened, np.tile(own, len(loadings))) for own in clusters.codes]
        found = sandwich.robust_errors(gradients, "HC2", clusters, leverages)
        return replace(found, df=self._term_df(leverages, root_by_contrast))

    def _term_df(self, leverages: list[Leverages], root_by_contrast: Array) -> Array:
        """Return the degrees of freedom of each of the ``terms``."""
        sample, df = self.sample, np.full(self.terms.shape, np.inf)
        origin = sample.design_matrix(np.zeros((1, sample.factor.n_columns)))
        for own, root in zip(df, root_by_contrast, strict=True):
            contrasts = np.vstack([origin @ root, root[: sample.factor.rank]])
            own[[0, *(1 + sample.factor.basis)]] = degrees_of_freedom(leverages, contrasts)
        return df

    def summary(
        self,
        columns: list[Any],
        robust: sandwich.RobustErrors | None,
        level: float,
        usual: bool = False,
    ) -> Summary:
        """Return the summary, with classical errors unless ``robust`` ones are given.

        Overdispersion widens the classical ones, unless the ``usual`` are insisted on.
        """
        sample, coef, statistics = self.sample, self.terms, self.statistics
        names = [name if isinstance(name, str) else f"x{name}" for name in columns]
        notes = [*self.notes]
        if self.root is None:
            robust, errors = None, np.full(coef.shape, np.nan)
        else:
            dispersion = statistics.dispersion
            if not robust and (fault := statistics.overdispersion()):
                if usual or not self.widens_errors:
                    warn(fault := f"{fault}, so these errors are too small")
                else:
                    dispersion = statistics.pearson_dispersion
                    fault += ", so the errors' variances are multiplied by that (quasi-Poisson)"
                notes.append(as_sentence(fault))
            root = robust.root if robust else self.root * np.sqrt(dispersion)
            errors = np.array([sample.term_errors(own) for own in np.split(root, len(coef))])
        notes += [robust.note] if robust else []
        if undetermined := [names[j] for j in sample.factor.undetermined]:
            notes.append(
                "These columns are constant or collinear, so their coefficients are not "
                f"determined: {listing(undetermined, 30)}."
            )
        shown = (0 if len(coef) == 1 else slice(None), slice(int(not sample.fit_intercept), None))
        names, df = ["intercept", *names][shown[1]], None
        if robust and isinstance(robust.df, np.ndarray):
            errors[np.isnan(robust.df)], df = np.nan, robust.df[shown]
            if lone := np.compress(np.isnan(np.atleast_2d(df)).any(axis=0), names).tolist():
                notes.append(
                    f"These rest on one cluster, so no error can be estimated: {listing(lone, 30)}."
                )
        fields = statistics.summary_fields(coef[shown], errors[shown], robust, level, df)
        return Summary(names=names, contrasts=[*self.contrasts], notes=notes, **fields)
