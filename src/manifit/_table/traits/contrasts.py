"""Compare each group of rows with the others, on every feature of a block.

An effect is Cohen's d: the mean in the group less the mean outside, in units of the two sides'
average spread. With batches, the means and variances are taken within each batch, and averaged with
the weight m n / (m + n) for m rows inside and n outside, as in a regression with fixed effects.

The rows are summed for the finest groups only. Broader groups add up those sums.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel
from manifit._runtime.threads import parallel_reduce, spans
from manifit._table.traits.blocks import Block
from manifit._table.traits.trait import SIGNED

_LEAST_SHARE = 0.04  # What fewer of a group's rows have cannot reach an effect of 0.3.
_LEAST_WEIGHT = 5  # Batches that hold less than this, and under a tenth of all, compare too little.
_SPAN_ROWS = 20_000


class Comparison(NamedTuple):
    """Each group is compared with the other groups of its family."""

    groups: Array  # the group that holds each of the finest groups
    families: Array  # of each group

    def sides(self, sums: Array) -> tuple[Array, Array]:
        """Return the sums in each group and in the rest of its family, from the finest groups'."""
        inner = _added_up(sums, self.groups, len(self.families))
        whole = _added_up(inner, self.families, self.families.max() + 1)
        return inner, whole[self.families] - inner


class Contrast(NamedTuple):
    """Each array has a row for each group, and a column for each of the block's ``features``."""

    features: Array
    effects: Array
    inside: Array
    outside: Array
    shares: Array  # of the group's rows, that have the feature at all
    outside_shares: Array  # of the rows outside it, whose value is not zero
    weights: Array  # An effect's standard error is about one over the root of this.


def contrasts(
    block: Block, finest: Array, comparisons: Sequence[Comparison], batches: Sequence[Array]
) -> Iterator[Contrast]:
    """Yield the outcome of each comparison. ``batches`` has the rows of each, and may be empty."""
    values, is_signed = block.values, block.kind in SIGNED
    # Squares about a typical value keep their digits, whatever a column's offset.
    centre = np.zeros(values.shape[1])
    if is_signed and not sparse.issparse(values):
        centre = np.nan_to_num(np.fmax.reduce(values[:100], axis=0), posinf=0, neginf=0)
    sizes = np.bincount(finest)
    sums = _sums(values, centre, finest, np.arange(len(finest)))
    is_common = (sums[:, 3] > _LEAST_SHARE * sizes[:, None]).any(axis=0)
    features = np.flatnonzero(is_common | is_signed)
    sums, offsets = sums.take(features, axis=2), centre[features]
    within: list[Array | int] = [0] * len(comparisons)
    for rows in batches:
        own = _sums(values, centre, finest, rows).take(features, axis=2)
        for at, comparison in enumerate(comparisons):
            within[at] += _weighted_moments(*comparison.sides(own))
    for comparison, pooled in zip(comparisons, within, strict=True):
        inner, outer = comparison.sides(sums)
        moments = _weighted_moments(inner, outer)
        if isinstance(pooled, np.ndarray):
            most, possible = (m[0].max(axis=1, initial=0) for m in (pooled, moments))
            is_alone = most < np.minimum(_LEAST_WEIGHT, possible / 10)
            # A group that fills its batches can only be compared with the other batches. That is
            # not done for siblings, since the comparison with all rows still gives it a name.
            across = 0 if comparison.families.any() else moments
            moments = np.where(is_alone[:, None], across, pooled)
        effects, inside, outside = _effects(moments, offsets)
        # A row with a zero does not share in "high x", unless the other rows are negative.
        counts_zeros = (effects < 0) | (outside < 0) if is_signed else False
        rows = np.bincount(comparison.groups, sizes, len(inner)).clip(1)[:, None]
        shares = np.where(counts_zeros, inner[:, 0], inner[:, 3]) / rows
        outside_shares = outer[:, 3] / outer[:, 0].clip(1)
        yield Contrast(features, effects, inside, outside, shares, outside_shares, moments[0])


def _weighted_moments(inner: Array, outer: Array) -> Array:
    """Return the weight, and it times: both means, the average variance and the joint variance."""
    m, n = inner[:, 0].clip(1), outer[:, 0].clip(1)
    inside, outside = inner[:, 1] / m, outer[:, 1] / n
    own, other = (inner[:, 2] / m - inside**2).clip(0), (outer[:, 2] / n - outside**2).clip(0)
    weight = inner[:, 0] * outer[:, 0] / (m + n)
    joint = (m * own + n * other + weight * (inside - outside) ** 2) / (m + n)
    return weight * np.array([np.ones_like(m), inside, outside, (own + other) / 2, joint])


def _effects(moments: Array, centre: Array) -> tuple[Array, Array, Array]:
    """Return the effects, and the means inside and outside."""
    with np.errstate(all="ignore"):
        inside, outside, variance, joint = moments[1:] / moments[0]
        # The small floor keeps the effect finite where neither side varies.
        effects = (inside - outside) / np.sqrt(variance + joint / 1000)
        is_rounding = joint < 1e-20 * (inside + centre) ** 2
    effects[~np.isfinite(effects) | is_rounding] = 0
    return effects, inside + centre, outside + centre


def _added_up(parts: Array, groups: Array, count: int) -> Array:
    """Return the sum of the ``parts`` in each of ``count`` groups."""
    places = np.arange(len(groups))
    members = sparse.csr_array((np.ones(len(groups)), (groups, places)), (count, len(groups)))
    return (members @ parts.reshape(len(parts), -1)).reshape(count, *parts.shape[1:])


def _sums(values: Matrix, centre: Array, codes: Array, rows: Array) -> Array:
    """Return, by group, four rows: the known values' count, sum and squares, and those not zero."""
    count = codes.max() + 1

    def of_span(span: tuple[int, int]) -> Array:
        own = rows[span[0] : span[1]]
        if sparse.issparse(values):
            sums = np.zeros((count, values.shape[1], 4))
            add_sparse_rows(values.indptr, values.indices, values.data, own, codes, sums)
            sums[:, :, 0] = np.bincount(codes[own], minlength=count)[:, None]
            return sums.transpose(0, 2, 1)
        part = values[own].astype(np.float64, copy=False)
        known = np.isfinite(part)
        centred = np.where(known, part - centre, 0)
        terms = (known, centred, centred**2, known & (part != 0))
        return np.stack([_added_up(term, codes[own], count) for term in terms], axis=1)

    return parallel_reduce(of_span, spans(len(rows), _SPAN_ROWS))


@kernel
def add_sparse_rows(
    indptr: Array, indices: Array, data: Array, rows: Array, codes: Array, sums: Array
) -> None:
    """Add each stored value, its square and whether it is not zero to the sums of its group."""
    for row in rows:
        own = sums[codes[row]]
        for at in range(indptr[row], indptr[row + 1]):
            column, value = indices[at], np.float64(data[at])
            own[column, 1] += value
            own[column, 2] += value * value
            own[column, 3] += value != 0
