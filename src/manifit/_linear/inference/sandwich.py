"""Robust and clustered covariances, and the small-sample rules that go with them.

With ``root rootᵀ`` the inverse of the loss's Hessian, the covariance is ``root meat rootᵀ``. The
*meat* sums the outer products of the rows' gradients, each multiplied by ``root``. For clustered
errors the gradients are first added up within each cluster (Liang and Zeger, 1986).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manifit._core.stored import stored
from manifit._core.validation import check_choice, require_length
from manifit._linear.inference.few_clusters import FEW_CLUSTERS, Leverages, are_few, sums_by
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted
from manifit._runtime.memory import require_memory
from manifit._runtime.threads import parallel_map, parallel_reduce, spans
from manifit._runtime.warning import warn

BY_CLUSTERS = "by the clusters"  # a kind of error: HC1 where that holds, and otherwise HC2
# Each kind of robust error divides a residual by this power of 1 - leverage.
_LEVERAGE_POWERS = {"HC3": 1.0, "HC2": 0.5, "HC1": 0.0, "HC0": 0.0}
_BLOCK_VALUES = 1 << 19  # in the rows that are made dense at one time


class Clusters(NamedTuple):
    """One or two ways to group the rows. Each has a name, and codes from 0 with none skipped."""

    names: list[str]
    codes: list[Array]

    @classmethod
    def checked(cls, names: list[str], codes: list[Array]) -> "Clusters":
        """Return the clusters, if there are one or two ways, each of at least two."""
        if not 1 <= len(names) <= 2:
            raise InputError(f"errors can be clustered one or two ways, and not {len(names)}")
        for name, own in zip(names, codes, strict=True):
            if own.max() < 1:
                raise InputError(
                    f'"{name}" has only one cluster in the fitted rows, and clustered errors need '
                    "at least two; cluster by another column, or ask for robust errors"
                )
        return cls(names, codes)

    @property
    def counts(self) -> list[int]:
        """The number of clusters, each way."""
        return [int(own.max()) + 1 for own in self.codes]


def check_clusters(given: Any, weight: Array) -> Clusters | None:
    """Return the clusters of a ``summary``, from one or two columns with a value for each row."""
    if given is None:
        return None
    from manifit._table.factors import compacted, factor_of  # Polars is slow to import.
    from manifit._table.frames import as_column, as_frame, is_frame

    if isinstance(given, str):
        raise InputError(f"cluster takes each row's value, such as frame[{given!r}], and no name")
    if is_frame(given):
        columns = as_frame(given).get_columns()
    else:
        is_pair = isinstance(given, list | tuple) and len(given) <= 2 and np.ndim(given[:1]) == 2
        ways = given if is_pair else np.transpose(given) if np.ndim(given) == 2 else [given]
        columns = [as_column(way, str(getattr(way, "name", None) or "cluster")) for way in ways]
    codes = []
    for column in columns:
        require_length(column, len(weight), "cluster")
        own = factor_of(column).codes
        if (missing := (own < 0) & (weight > 0)).any():
            raise InputError(f"cluster is empty at row {missing.argmax()} (counting from 0)")
        # A row with no weight must not count as a cluster. It adds nothing to whichever it joins.
        codes.append(compacted(np.where(weight > 0, own, own[weight.argmax()]))[0])
    return Clusters.checked([column.name for column in columns], codes)


def kind_of_errors(
    robust: Any,
    clustered: bool,
    least_squares: bool,
    jackknife: bool = False,
    effects: bool = False,
) -> str | None:
    """Return the kind of robust error that is asked for, or None for classical errors.

    The last three say whether the fit is ``least_squares``, can give the ``jackknife`` of its
    clusters, and has fixed ``effects``.
    """
    kinds: tuple[str, ...] = ("HC0", "HC1")  # The first is what True means.
    if clustered:
        kinds += ("HC2", "HC3") if jackknife else ("HC2",)
    elif effects:
        kinds = ("HC1", "HC0")
    elif least_squares:
        kinds = tuple(_LEVERAGE_POWERS)
    if robust is None or isinstance(robust, bool | np.bool_):
        if clustered:
            return BY_CLUSTERS if robust is None or robust else "HC1"
        return kinds[0] if robust else None
    check_choice(f"kind of {'clustered' if clustered else 'robust'} error", robust, kinds)
    return str(robust)


class Gradients(NamedTuple):
    """What the sandwich needs of a fit.

    ``of_rows`` returns some rows of the design matrix and their gradients, both multiplied by
    ``root``. So no more than a block of rows need be dense at once.
    """

    root: Array
    of_rows: Callable[[slice], tuple[Array, Array]]
    weight: Array  # each row's factor in the Hessian, which gives its leverage
    dispersion: float
    n_rows: float  # N and K, in the small-sample rules
    n_parameters: int

    def row_variances(self) -> Array:
        """Return each row's part of each coefficient's variance, under independent errors."""

        def of_block(rows: slice) -> Array:
            return (self.of_rows(rows)[0] @ self.root.T) ** 2 * self.weight[rows, None]

        return np.concatenate(parallel_map(of_block, row_blocks(len(self.weight), len(self.root))))


def clustered_kind(row_variances: Array, ways: Sequence[Array]) -> str:
    """Return the usual kind of clustered error, unless the clusters are too few for it."""
    is_few = row_variances.size and any(are_few(row_variances, codes) for codes in ways)
    return "HC2" if is_few else "HC1"


@dataclass(frozen=True)
class RobustErrors:
    """The root of a covariance, with a short ``label`` and a ``note`` that states its rule."""

    root: Array
    label: str
    note: str
    df: int | Array | None  # of the tests, if there are clusters: for them all, or for each

    _stored = stored("root", "label", "note", "df")


def robust_errors(
    fit: Gradients, kind: str, clusters: Clusters | None, leverages: Sequence[Leverages] = ()
) -> RobustErrors:
    """Return errors of this ``kind``, with its small-sample rule. Warn if the clusters are few.

    With clusters, HC2 and HC3 need their ``leverages``.
    """
    size = len(fit.root)  # Any further axes are those of fixed effects, which only add leverage.
    values, axes = np.linalg.eigh(_meat(fit, kind, clusters, leverages)[:size, :size])
    root, df = (
        fit.root[:, :size] @ axes * np.sqrt(values.clip(0)),
        max(fit.n_rows - fit.n_parameters, 1),
    )
    if clusters is None:
        note = f"Standard errors are robust to unequal variances ({kind})."
        root = root * np.sqrt(fit.n_rows / df) if kind == "HC1" else root
        return RobustErrors(root, f"robust ({kind})", note, None)
    count = min(clusters.counts)
    factor, rule = {
        "HC0": (1, "no small-sample factor (CR0)"),
        "HC1": (
            count / (count - 1) * (fit.n_rows - 1) / df,
            f"the factor G/(G-1) * (N-1)/(N-K) on the variance (CR1, K = {fit.n_parameters:,})",
        ),
        "HC2": (1, "Bell and McCaffrey's correction for each cluster's leverage (CR2)"),
        "HC3": ((count - 1) / count, "the jackknife that leaves out each cluster (CR3)"),
    }[kind]
    ways = zip(clusters.names, clusters.counts, strict=True)
    by = " and ".join(f"{name} ({counted(own, 'cluster')})" for name, own in ways)
    tests = "each estimate's own" if kind == "HC2" else f"G - 1 = {count - 1:,}"
    note = (
        f"Standard errors are clustered by {by}, with {rule}. Tests use t on {tests} degrees of "
        "freedom."
    )
    if len(clusters.names) > 1:
        note += "" if kind == "HC2" else " G is the smaller count."
        if len(values) and values[0] < -1e-9 * values[-1]:
            note += " The two-way covariance had negative eigenvalues, which are taken as zero."
    if count < FEW_CLUSTERS and not leverages:
        fault = f"only {count} clusters, so the errors are likely too small"
        note += f" There are {fault}."
        warn(f"there are {fault}; the default errors allow for that")
    label = f"clustered by {' and '.join(clusters.names)}{' (CR2)' if kind == 'HC2' else ''}"
    return RobustErrors(root * np.sqrt(factor), label, note, count - 1)


def _meat(
    fit: Gradients, kind: str, clusters: Clusters | None, leverages: Sequence[Leverages]
) -> Array:
    """Return the meat. Clustered two ways, it follows Cameron, Gelbach and Miller (2011).

    With HC3, a cluster's corrected gradient is the change that leaving it out would make: exactly
    for least squares, and otherwise by one step of Newton's method.
    """
    blocks = row_blocks(len(fit.weight), fit.root.shape[1])
    if clusters is None:
        return parallel_reduce(lambda rows: _row_meat(fit, rows, _LEVERAGE_POWERS[kind]), blocks)
    require_memory(16 * len(fit.weight) * fit.root.shape[1], "clustering the errors")
    gradients = np.concatenate(parallel_map(lambda rows: fit.of_rows(rows)[1], blocks))
    sums = [sums_by(own, gradients) for own in clusters.codes]
    for way, own in enumerate(leverages):
        sums[way] = own.corrected(sums[way], _LEVERAGE_POWERS[kind])
    meat = sum(own.T @ own for own in sums)
    if len(clusters.codes) == 1:
        return np.asarray(meat)
    from manifit._table.factors import crossed  # Polars is slow to import.

    both = sums_by(crossed(*clusters.codes), gradients)
    return meat - both.T @ both


def _row_meat(fit: Gradients, rows: slice, power: float) -> Array:
    """Return the meat of some rows, with each gradient divided by ``(1 - leverage) ** power``.

    A row of leverage 1 has no residual to inflate, so it is given the pooled variance instead.
    """
    (whitened, gradients), weight = fit.of_rows(rows), fit.weight[rows]
    if power:
        one_less_leverage = 1 - weight * (whitened**2).sum(axis=1)
        fits_itself = one_less_leverage <= 1e-10
        divisors = np.where(fits_itself, np.inf, one_less_leverage) ** power
        stand_ins = np.where(fits_itself, np.sqrt(weight * fit.dispersion), 0)
        gradients = gradients / divisors[:, None] + stand_ins[:, None] * whitened
    return gradients.T @ gradients


def row_blocks(n_rows: int, width: int) -> list[slice]:
    """Cut the rows into blocks that are small enough to make dense."""
    return [slice(*span) for span in spans(n_rows, max(64, _BLOCK_VALUES // max(width, 1)))]
