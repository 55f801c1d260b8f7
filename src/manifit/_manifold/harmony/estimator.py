"""The Harmony estimator."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.exceptions import ConvergenceWarning

from manifit._core.charts import Figure, bar_chart
from manifit._core.docstrings import shared_docs
from manifit._core.estimator import Transformer
from manifit._core.lazy import as_one_part, row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_matrix, check_new_rows, check_number, check_seed
from manifit._manifold.harmony.correction import Effects, corrections
from manifit._manifold.harmony.labels import codes_of, rows_by_batch
from manifit._manifold.harmony.mixing import SAMPLE_ROWS, mixing_of
from manifit._manifold.harmony.outlines import Outline, sample_of
from manifit._manifold.harmony.solver import Settings, Solution, effects_of_new, solve
from manifit._rows.cluster import collected_together, is_dask
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed, read_only
from manifit._runtime.draws import new_key
from manifit._runtime.errors import InputError, counted
from manifit._runtime.threads import parallel_map, serial_blas, spans, use_threads
from manifit._runtime.warning import warn

# The effects are means, which a sample fixes well: these rows in all, or these of each batch.
_FITTED_ROWS, _FITTED_ROWS_OF_A_BATCH = 200_000, 5000
_ROWS_OF_A_NEW_BATCH = 16_000
_BLOCK_ROWS = 2048
_DOCS = """
Parameters
----------
X : array-like or data frame of shape (n_samples, n_features)
    Dense rows whose distances mean something, such as principal components or scaled columns.
y : None, default=None
    Ignored, since in a pipeline it is the target. Pass the batches as ``batch``.
batch : array-like of shape (n_samples,), default=None
    Each row's batch, as text or a number. 1, 1.0 and "1" are the same batch, and the rows with no
    label make one of their own. None puts all the rows in one batch.
"""


def _dense(X: Matrix) -> Array:
    if sparse.issparse(X):
        raise InputError("Harmony takes dense rows, and X is sparse; reduce it with PCA first")
    return X


def _check_target(y: Any) -> None:
    """Object to a ``y`` that looks like the batches, in a fit that was given none."""
    message = "Harmony ignores y and was given no batches; pass them as batch=..."
    values = np.asarray(y).ravel()
    if any(isinstance(value, str) for value in values[:100]):
        raise InputError(message)
    if values.dtype.kind in "biu":
        warn(message)


def _require_shared_batches(groups: dict[str, Array], rows: int) -> None:
    if len(groups) > max(rows / 2, 1) and sum(len(own) == 1 for own in groups.values()) > 1:
        raise InputError(
            f"batch has {len(groups):,} levels for {counted(rows, 'row')}, so the effect of a "
            "batch cannot be told from the row itself; use a column whose levels many rows share, "
            "such as the sample, the site or the day"
        )


@shared_docs(_DOCS)
class Harmony(OneToOneFeatureMixin, Transformer):
    """Remove the effects of batches from rows, so that rows of one kind lie together.

    The rows are put in soft clusters that favour a mix of batches. Each batch's offset in each
    cluster is then subtracted. A kind of row that only one batch has stays apart.

    Parameters
    ----------
    theta : float, default=2.0
        How strongly the clusters favour a mix of batches. More mixes them harder.
    sigma : float, default=0.1
        How soft the clusters are. More makes the correction smoother and reach further.
    alpha : float, default=0.1
        The ridge penalty on a batch's offset in a cluster, as a share of its expected rows there.
        More keeps the correction nearer to one shift for the whole batch.
    nclust : int, default=None
        The most clusters. None means one for every 30 rows, from 8 to 100, and fewer if the
        batches are small.
    max_iter_harmony : int, default=20
        The most rounds of clustering and correction.
    epsilon_harmony : float, default=0.01
        The fit stops when a round moves the rows by a mean square below this share of the
        variance within a cluster.
    random_state : int, RandomState or None, default=None
        Seeds the first clusters, and the samples that are taken of many rows.

    Attributes
    ----------
    batches_ : ndarray of str, of shape (n_batches,)
        The batches' names, in sorted order. That of the rows with no label is empty. There are
        none if ``fit`` was given no batches.
    mixing_before_, mixing_ : float
        How well the batches are mixed, before and after the correction. It is the odds that a
        row's near neighbour is from another batch, over those odds by chance. At 0 the
        batches lie apart, and at 1 they are fully mixed. It rightly stays below 1 if they hold
        different kinds of row.
    n_iter_ : int
        The number of rounds.
    converged_ : bool
        Whether the last round was within ``epsilon_harmony``.
    n_features_in_, feature_names_in_

    References
    ----------
    Korsunsky et al. (2019). Fast, sensitive and accurate integration of single-cell data with
    Harmony. Nature Methods 16.

    Kang et al. (2021). Efficient and precise single-cell reference atlas mapping with Symphony.
    Nature Communications 12.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_blobs
    >>> from manifit import Harmony
    >>> X, _ = make_blobs(600, n_features=5, random_state=0)
    >>> site = np.arange(600) % 2
    >>> harmony = Harmony(random_state=0).fit(X + 4 * site[:, None], batch=site)
    >>> round(harmony.mixing_before_, 1), round(harmony.mixing_, 1)
    (0.0, 1.0)
    """

    _stored = stored(
        "batches_",
        "mixing_before_",
        "mixing_",
        "n_iter_",
        "converged_",
        origin="_origin",
        scale="_scale",
        centres="_centres",
        cluster_sizes="_cluster_sizes",
        spread="_spread",
        noise="_noise",
        temperature="_temperature",
        offsets="_offsets",
        log_priors="_log_priors",
        reach="_reach",
        seed="_seed",
    )
    _takes_sparse = False

    def __init__(
        self,
        *,
        theta: float = 2.0,
        sigma: float = 0.1,
        alpha: float = 0.1,
        nclust: int | None = None,
        max_iter_harmony: int = 20,
        epsilon_harmony: float = 0.01,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.theta = theta
        self.sigma = sigma
        self.alpha = alpha
        self.nclust = nclust
        self.max_iter_harmony = max_iter_harmony
        self.epsilon_harmony = epsilon_harmony
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None, *, batch: Any = None) -> Self:
        """Find the clusters of the rows, and each batch's effects in them."""
        settings, rng = self._settings(), check_seed(self.random_state)
        with use_threads(self.n_jobs), serial_blas():
            X = _dense(check_matrix(X, self))
            if batch is None:
                _check_target(y)
            groups = {"": np.arange(len(X))} if batch is None else rows_by_batch(batch, len(X))
            _require_shared_batches(groups, len(X))
            self.batches_ = np.array([] if batch is None else [*groups], dtype=str)
            self._seed = int(new_key(rng))
            self._set_scale(sample_of(X, 2000, rng))
            most = max(_FITTED_ROWS // len(groups), _FITTED_ROWS_OF_A_BATCH)
            samples = [self._scaled(X[sample_of(rows, most, rng)]) for rows in groups.values()]
            self._keep(solve(samples, settings, rng))
            self._measure_mixing(X, [*groups.values()], rng)
        if not self.converged_:
            rounds = counted(self.n_iter_, "round")
            message = f"Harmony was still moving the rows after {rounds}; raise max_iter_harmony"
            warn(message, ConvergenceWarning)
        return self

    def fit_transform(self, X: MatrixLike, y: None = None, *, batch: Any = None) -> Array:
        """Fit to the rows, and return them without their batches' effects.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The corrected rows. Those of a single batch are unchanged.
        """
        return self.fit(X, y, batch=batch).transform(X, batch=batch)

    def transform(self, X: MatrixLike, *, batch: Any = None) -> Array:
        """Return the rows without their batches' effects.

        A row of a fitted batch is corrected by that batch's saved effects, whatever other rows come
        with it. The rows of a new batch are laid over the fitted ones as a group, so pass them
        together. With no ``batch`` all the rows are one new batch, unless ``fit`` had none either:
        then they are unchanged.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The corrected rows.
        """
        if is_dask(X) and batch is None:
            return self._lazily(as_one_part(X))
        X, batch = collected_together(X, batch)
        with use_threads(self.n_jobs), serial_blas():
            X = _dense(check_new_rows(X, self))
            if batch is None:
                if not len(self.batches_):
                    return X.copy()
                return self._corrected(X, [(np.arange(len(X)), self._effects_of_new(X))])
            known = {name: place for place, name in enumerate(self.batches_.tolist())}
            parts = [
                (
                    rows,
                    self._effects(known[name]) if name in known else self._effects_of_new(X[rows]),
                )
                for name, rows in rows_by_batch(batch, len(X)).items()
            ]
            return self._corrected(X, parts)

    @row_by_row
    def _lazily(self, X: MatrixLike) -> Array:
        return self.transform(X)

    def _settings(self) -> Settings:
        check_number("theta", self.theta, 0, 100)
        check_number("sigma", self.sigma, 1e-3, 100)
        check_number("alpha", self.alpha, 0, 1e6)
        if self.nclust is not None:
            check_number("nclust", self.nclust, 1, integer=True)
        check_number("max_iter_harmony", self.max_iter_harmony, 1, integer=True)
        check_number("epsilon_harmony", self.epsilon_harmony)
        limits = self.nclust, self.max_iter_harmony, self.epsilon_harmony
        return Settings(float(self.theta), float(self.sigma), float(self.alpha), *limits)

    def _set_scale(self, X: Array) -> None:
        """Choose the origin and the unit of length in which float32 suffices."""
        self._origin = np.median(X, axis=0).astype(np.float64)
        lengths = np.abs(X - self._origin).max(axis=1)
        self._scale = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0

    def _scaled(self, X: Array) -> Array:
        scaled = X - self._origin
        scaled /= self._scale
        return np.clip(scaled, -1e6, 1e6, out=scaled).astype(np.float32)

    def _keep(self, solution: Solution) -> None:
        self._centres, self._cluster_sizes, self._spread, self._noise = solution.reference
        self._temperature, self._reach = solution.temperature, solution.reach
        self._offsets, self._log_priors = solution.offsets, solution.log_priors
        self.n_iter_, self.converged_ = solution.rounds, solution.converged

    def _effects(self, batch: int) -> Effects:
        return Effects(self._offsets[batch], self._log_priors[batch])

    def _effects_of_new(self, X: Array) -> Effects:
        rng = np.random.default_rng(self._seed)
        reference = Outline(self._centres, self._cluster_sizes, self._spread, self._noise)
        rows = self._scaled(sample_of(X, _ROWS_OF_A_NEW_BATCH, rng))
        return effects_of_new(rows, reference, self._temperature, self._reach, self.alpha, rng)

    def _corrected(self, X: Array, parts: list[tuple[Array, Effects]]) -> Array:
        """Return a corrected copy of ``X``, given each batch's rows and effects."""
        result = X.copy()

        def correct(block: tuple[Array, Effects]) -> None:
            rows, effects = block
            own = X[rows]
            found = corrections(self._scaled(own), effects, self._centres, self._temperature)
            result[rows] = own - np.float64(self._scale) * found

        blocks = [
            (rows[start:stop], effects)
            for rows, effects in parts
            if effects.offsets.any()
            for start, stop in spans(len(rows), _BLOCK_ROWS)
        ]
        parallel_map(correct, blocks)
        return result

    def _measure_mixing(self, X: Array, groups: list[Array], rng: np.random.Generator) -> None:
        codes = codes_of(groups)
        # A random order keeps ties among equal rows from favouring one batch.
        chosen = rng.choice(len(X), min(len(X), SAMPLE_ROWS), replace=False)
        before, codes = X[chosen], codes[chosen]
        parts = [(np.flatnonzero(codes == code), self._effects(code)) for code in np.unique(codes)]
        self.mixing_before_, self.mixing_ = (
            mixing_of(read_only(self._scaled(rows)), codes, rng)
            for rows in (before, self._corrected(before, parts))
        )

    def _output_facts(self) -> list[str]:
        if len(self.batches_) < 2:
            return ["one batch, whose rows are unchanged"]
        return [
            f"{len(self.batches_):,} batches, whose mixing went from {self.mixing_before_:.2f} to "
            f"{self.mixing_:.2f} (0 is apart, and 1 is fully mixed)"
        ]

    def _findings(self) -> list[str]:
        verdict = "converged" if self.converged_ else "not converged"
        return [f"{verdict} after {counted(self.n_iter_, 'round')}"]

    def _figure(self) -> Figure:
        mixing = np.array([self.mixing_before_, self.mixing_])
        return bar_chart(["before", "after"], mixing, "mixing of the batches, from 0 to 1")
