"""Robust and clustered covariances, and the small-sample rules that go with them.

With ``root rootᵀ`` the inverse of the loss's Hessian, the covariance is ``root meat rootᵀ``. The
*meat* sums the outer products of the rows' gradients, each multiplied by ``root``. For clustered
errors the gradients are first added up within each cluster (Liang and Zeger, 1986).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manifit._core.stored import stored
from manifit._core.validation import check_choice, require_length
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted
from manifit._runtime.memory import require_memory
from manifit._runtime.spelling import by_caller
from manifit._runtime.threads import parallel_map, parallel_reduce, spans
from manifit._runtime.warning import warn

_FEW_CLUSTERS = 40  # With fewer, tests reject too often (Cameron and Miller, 2015).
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
    if jackknife:
        kinds = ("HC0", "HC1", "HC3")
    elif effects:
        kinds = ("HC1", "HC0")
    elif least_squares and not clustered:
        kinds = tuple(_LEVERAGE_POWERS)
    if robust is None or isinstance(robust, bool | np.bool_):
        return "HC1" if clustered else kinds[0] if robust else None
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


@dataclass(frozen=True)
class RobustErrors:
    """The root of a covariance, with a short ``label`` and a ``note`` that states its rule."""

    root: Array
    label: str
    note: str
    df: int | None  # of the tests, if there are clusters

    _stored = stored("root", "label", "note", "df")


def robust_errors(fit: Gradients, kind: str, clusters: Clusters | None) -> RobustErrors:
    """Return errors of this ``kind``, with its small-sample rule. Warn if the clusters are few."""
    values, axes = np.linalg.eigh(_meat(fit, kind, clusters))
    root, df = fit.root @ axes * np.sqrt(values.clip(0)), max(fit.n_rows - fit.n_parameters, 1)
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
        "HC3": ((count - 1) / count, "the jackknife that leaves out each cluster (CR3)"),
    }[kind]
    ways = zip(clusters.names, clusters.counts, strict=True)
    by = " and ".join(f"{name} ({counted(own, 'cluster')})" for name, own in ways)
    note = (
        f"Standard errors are clustered by {by}, with {rule}. Tests use t on G - 1 = "
        f"{count - 1:,} degrees of freedom."
    )
    remedy = "; regress has a safer jackknife, with " + by_caller(
        'robust="HC3"', "--robust-kind HC3"
    )
    if len(clusters.names) > 1:
        note, remedy = f"{note} G is the smaller count.", ""
        if len(values) and values[0] < -1e-9 * values[-1]:
            note += " The two-way covariance had negative eigenvalues, which are taken as zero."
    if count < _FEW_CLUSTERS and kind != "HC3":
        fault = f"only {count} clusters, so the errors are likely too small"
        note += f" There are {fault}."
        warn(f"there are {fault}{remedy}")
    label = f"clustered by {' and '.join(clusters.names)}"
    return RobustErrors(root * np.sqrt(factor), label, note, count - 1)


def _meat(fit: Gradients, kind: str, clusters: Clusters | None) -> Array:
    """Return the meat. Clustered two ways, it follows Cameron, Gelbach and Miller (2011)."""
    blocks = row_blocks(len(fit.weight), len(fit.root))
    if clusters is None:
        return parallel_reduce(lambda rows: _row_meat(fit, rows, _LEVERAGE_POWERS[kind]), blocks)
    if kind == "HC3":
        return _jackknife(fit, clusters.codes[0])
    require_memory(16 * len(fit.weight) * len(fit.root), "clustering the errors")
    gradients = np.concatenate(parallel_map(lambda rows: fit.of_rows(rows)[1], blocks))
    meat = sum(_cluster_meat(gradients, own) for own in clusters.codes)
    if len(clusters.codes) == 1:
        return np.asarray(meat)
    from manifit._table.factors import crossed  # Polars is slow to import.

    return meat - _cluster_meat(gradients, crossed(*clusters.codes))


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


def _cluster_meat(gradients: Array, codes: Array) -> Array:
    members = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
    sums = members @ gradients
    return sums.T @ sums


def _jackknife(fit: Gradients, codes: Array) -> Array:
    """Sum the outer products of the change that leaving out each cluster would make.

    That change is exact for least squares, and is otherwise one step of Newton's method (MacKinnon,
    Nielsen and Webb, 2023).
    """
    whitened, gradients = fit.of_rows(slice(None))
    changes, identity = [], np.eye(len(fit.root))
    for own in np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
        rows, total = whitened[own], gradients[own].sum(axis=0)
        values, axes = np.linalg.eigh(identity - rows.T * fit.weight[own] @ rows)
        known = values > 1e-9  # The other directions are determined by this cluster alone.
        changes.append(axes[:, known] @ (total @ axes[:, known] / values[known]))
    return np.transpose(changes) @ np.array(changes)


def row_blocks(n_rows: int, width: int) -> list[slice]:
    """Cut the rows into blocks that are small enough to make dense."""
    return [slice(*span) for span in spans(n_rows, max(64, _BLOCK_VALUES // max(width, 1)))]
