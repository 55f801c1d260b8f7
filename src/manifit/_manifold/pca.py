"""Principal component analysis. The solvers are in ``_graph/principal.py``."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.utils.validation import check_is_fitted

from manifit._core.charts import Figure
from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.estimator import Transformer
from manifit._core.lazy import row_by_row
from manifit._core.model_charts import variance_chart
from manifit._core.refit import all_or_nothing
from manifit._core.sources import plain_rows
from manifit._core.stored import stored
from manifit._core.validation import check_matrix, check_new_rows, check_number, check_seed
from manifit._graph.principal import Axes, principal_axes, project, variance_left
from manifit._rows.rows import HeldRows, Rows, dense
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.errors import InputError
from manifit._runtime.threads import use_threads
from manifit._runtime.warning import warn

_DEFAULT_TOL = 1e-8


@shared_docs(UNSUPERVISED)
class PCA(Transformer):
    """Project rows on the directions in which they vary most.

    The rows may be dense or sparse. Sparse rows are centred without being filled in.

    Parameters
    ----------
    n_components : int, float or "mle", default=None
        A whole number is the number of components. A number between 0 and 1 is the share of the
        variance to keep. ``"mle"`` chooses by Minka's estimate, and None keeps every component.
    copy : bool, default=True
        Accepted from scikit-learn code, with no effect. X is never changed.
    whiten : bool, default=False
        Whether to scale each component to unit variance. A direction with no variance gives 0.
    svd_solver : str, default="auto"
        Accepted from scikit-learn code, with no effect. The data's shape chooses the solver.
    tol : float, default=1e-8
        The largest eigen residual to accept, relative to the largest variance. 0 means 1e-8.
    iterated_power : int or "auto", default="auto"
        Accepted from scikit-learn code, with no effect.
    n_oversamples : int, default=10
        Accepted from scikit-learn code, with no effect.
    power_iteration_normalizer : str, default="auto"
        Accepted from scikit-learn code, with no effect.
    random_state : int, RandomState or None, default=None
        Seeds the iteration on wide data. The result varies only within ``tol``.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The axes as unit rows, from most variance to least. Each has a positive largest entry.
    explained_variance_ : ndarray of shape (n_components_,)
        The variance along each axis, with ``n_samples_ - 1`` as its divisor.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Each axis's share of the total variance.
    singular_values_ : ndarray of shape (n_components_,)
        The singular value of the centred rows along each axis.
    mean_ : ndarray of shape (n_features,)
        The columns' means, always in float64.
    noise_variance_ : float
        The mean variance of the directions that were left out.
    n_components_ : int
        The number of axes that were kept.
    n_samples_ : int
        The number of rows that were fitted.
    certificate_ : Certificate
        The largest eigen residual, and whether it is within ``tol``.
    n_features_in_, feature_names_in_

    References
    ----------
    Tipping and Bishop (1999). Probabilistic principal component analysis. Journal of the Royal
    Statistical Society B 61(3).

    Minka (2000). Automatic choice of dimensionality for PCA. NIPS 13.

    Examples
    --------
    >>> from manifit import PCA
    >>> pca = PCA(n_components=1).fit([[0, 0], [3, 4], [6, 8]])
    >>> pca.components_.round(3), pca.explained_variance_.round(3)
    (array([[0.6, 0.8]]), array([25.]))
    """

    _stored = stored(
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
        "mean_",
        "noise_variance_",
        "n_components_",
        "n_samples_",
        "certificate_",
    )
    _fits_by_block = True

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = _DEFAULT_TOL,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Find the principal axes of ``X``.

        A Dask collection or a large memory map is read a block at a time.
        """
        check_number("tol", self.tol)
        tol = self.tol or _DEFAULT_TOL
        with use_threads(self.n_jobs):
            rows = plain_rows(X, self, min_rows=2)
            found, count = self._axes(rows, tol)
            dtype, max_axes = rows.dtype, min(rows.n_rows, rows.n_columns)
            unexplained = found.variances[count:].sum()
            if len(found.variances) < max_axes:
                unexplained += variance_left(rows, found)
        if found.total_variance == 0:
            warn("all rows are equal, so every component is 0")
        variances, n_left_out = found.variances[:count], max_axes - count
        self.n_samples_, self.n_components_ = rows.n_rows, count
        self.mean_ = found.mean  # in float64, so that centring float32 rows adds no error
        self.components_ = found.axes[:count].astype(dtype)
        self.explained_variance_ = variances.astype(_dtype_that_holds(variances, dtype))
        self.explained_variance_ratio_ = (variances / (found.total_variance or 1)).astype(dtype)
        self.singular_values_ = np.sqrt(variances * (rows.n_rows - 1)).astype(dtype)
        self.noise_variance_ = float(unexplained / n_left_out) if n_left_out else 0.0
        self._set_certificate("eigen residual", found.residual, tol, found.n_iter, "raise tol")
        return self

    def _axes(self, rows: Rows, tol: float) -> tuple[Axes, int]:
        """Return at least the axes that ``n_components`` asks for, and how many that is."""
        wanted, most = self.n_components, min(rows.n_rows, rows.n_columns)
        rng = check_seed(self.random_state)
        if wanted == "mle":
            if rows.n_rows < rows.n_columns:
                raise InputError('n_components="mle" needs at least as many rows as columns')
            found = principal_axes(rows, most, tol, rng)
            return found, _most_likely_rank(found.variances, rows.n_rows)
        if isinstance(wanted, Real) and 0 < float(wanted) < 1:
            count = min(most, 32) if rows.is_sparse and most > 1000 else most
            while True:  # Wide sparse data cannot afford every axis, so ask for more by turns.
                found = principal_axes(rows, count, tol, rng)
                short = found.variances.cumsum() < float(wanted) * found.total_variance
                if not short[-1] or count == most:
                    return found, min(int(short.sum()) + 1, count)
                count = min(most, 3 * count)
        if wanted is not None and not (isinstance(wanted, Integral) and 1 <= int(wanted) <= most):
            raise InputError(
                f"n_components must be a count from 1 to {most} (X has n_samples={rows.n_rows}, "
                f'n_features={rows.n_columns}), a share between 0 and 1, or "mle"; not {wanted!r}'
            )
        count = most if wanted is None else int(wanted)
        return principal_axes(rows, count, tol, rng), count

    @row_by_row
    def transform(self, X: MatrixLike) -> Array:
        """Return the rows' coordinates along the ``n_components_`` axes.

        With ``whiten``, each is divided by its axis's standard deviation.
        """
        with use_threads(self.n_jobs):
            X = check_new_rows(X, self)
            axes = self.components_
            if self.whiten:
                scale = self._standard_deviations()
                axes = np.divide(axes, scale, out=np.zeros(axes.shape), where=scale > 0)
            return project(X, self.mean_, axes)

    @row_by_row
    def inverse_transform(self, X: MatrixLike) -> Array:
        """Return the rows with these coordinates, less whatever lay along the axes left out.

        Parameters
        ----------
        X : array of shape (n_rows, n_components_)
            Coordinates, as :meth:`transform` gives them.
        """
        check_is_fitted(self)
        X = check_matrix(X)
        if X.shape[1] != self.n_components_:
            raise InputError(
                f"X has {X.shape[1]} columns, but n_components_ is {self.n_components_}"
            )
        axes = self.components_ * self._standard_deviations() if self.whiten else self.components_
        return (X @ axes.astype(X.dtype) + self.mean_).astype(X.dtype, copy=False)

    def _standard_deviations(self) -> Array:
        return np.sqrt(self.explained_variance_.astype(np.float64))[:, None]

    def get_covariance(self) -> Array:
        """Return the columns' covariance matrix under the probabilistic PCA model.

        It has the fitted variance along each axis, and ``noise_variance_`` elsewhere.
        """
        check_is_fitted(self)
        axes = self.components_.astype(np.float64)
        excess = np.maximum(self.explained_variance_ - self.noise_variance_, 0)
        return (axes.T * excess) @ axes + self.noise_variance_ * np.eye(axes.shape[1])

    def get_precision(self) -> Array:
        """Return the model's precision matrix, the pseudo-inverse of :meth:`get_covariance`."""
        check_is_fitted(self)
        noise, axes = self.noise_variance_, self.components_.astype(np.float64)
        variances = np.maximum(self.explained_variance_.astype(np.float64), noise)
        within = (axes[variances > 0].T / variances[variances > 0]) @ axes[variances > 0]
        return within + (np.eye(axes.shape[1]) - axes.T @ axes) / noise if noise else within

    @row_by_row
    def score_samples(self, X: MatrixLike) -> Array:
        """Return each row's log density under the probabilistic PCA model.

        Directions that had no variance in the fit are left out.
        """
        X = check_new_rows(X, self)
        variances = self.explained_variance_.astype(np.float64)
        axes, variances = self.components_[variances > 0], variances[variances > 0]
        others = self.n_features_in_ - len(axes)

        def log_density(block: Any) -> Array:
            offsets = dense(block.X) - self.mean_
            along = offsets @ axes.T
            terms = (along**2 / variances + np.log(2 * np.pi * variances)).sum(axis=1)
            if self.noise_variance_ > 0:
                terms += ((offsets - along @ axes) ** 2).sum(axis=1) / self.noise_variance_
                terms += others * np.log(2 * np.pi * self.noise_variance_)
            return -terms / 2

        return HeldRows(X).stack(log_density)

    def score(self, X: MatrixLike, y: None = None) -> float:
        """Return the rows' mean log density, which is the mean of :meth:`score_samples`."""
        return float(self.score_samples(X).mean())

    def _figure(self) -> Figure:
        return variance_chart(self)


def _dtype_that_holds(variances: Array, dtype: Any) -> Any:
    """Return ``dtype``, or float64 if the variances lie outside its range."""
    limits, positive = np.finfo(dtype), variances[variances > 0]
    return dtype if ((positive > limits.tiny) & (positive < limits.max)).all() else np.float64


def _most_likely_rank(variances: Array, n: int) -> int:
    """Return the rank with the best Laplace evidence (Minka 2000, equation 30)."""
    d, varying = len(variances), int(np.count_nonzero(variances))
    if varying < d or d == 1:
        return max(varying, 1)
    evidence = []
    for k in range(1, d):
        halves = (d - np.arange(k)) / 2
        prior = np.sum(special.gammaln(halves) - halves * np.log(np.pi)) - k * np.log(2)
        modelled = np.append(variances[:k], np.full(d - k, variances[k:].mean()))
        i, j = np.triu_indices(k, 1, d)
        curvature = n * (variances[i] - variances[j]) * (1 / modelled[j] - 1 / modelled[i])
        evidence.append(
            prior
            - n / 2 * np.log(modelled).sum()
            + (len(i) + k) / 2 * np.log(2 * np.pi)
            - np.log(curvature.clip(np.finfo(float).tiny)).sum() / 2
            - k / 2 * np.log(n)
        )
    return int(np.argmax(evidence)) + 1
