"""Harmony: soft clusters that favour a mix of batches, and a ridge regression within each.

A row x of batch b belongs to cluster k with the weight

    r  ∝  ((2E + 1) / (O + E + 1))^θ  exp(-|x - centre[k] - shift[b] - local[b, k]|² / temperature)

where O is the batch's total weight in the cluster, and E is what its size would lead one to expect.
Given the weights, the centres and the effects minimise

    Σ r |x - centre[k] - shift[b] - local[b, k]|²  +  Σ α E |local[b, k]|²

This differs from the paper in three ways. Distances are Euclidean, since angles say little in a few
columns. Local effects shrink to the batch's own shift, and not to zero. And a cluster is closed to
a batch that lacks its kind of row, which the penalty would otherwise pull in.

Stops when a round moves the rows by a mean square below ``tolerance`` times the noise's variance.
"""

from typing import NamedTuple

import numpy as np

from manifit._manifold.harmony.correction import Effects, memberships
from manifit._manifold.harmony.outlines import (
    FEWEST_ROWS,
    Outline,
    group_means,
    kmeans,
    nearest_centres,
    outline_of,
    sample_of,
    squared_distances,
)
from manifit._manifold.harmony.shifts import best_shift
from manifit._runtime.arrays import Array
from manifit._runtime.draws import new_key
from manifit._runtime.threads import parallel_map, parallel_reduce, spans

# The clusters settle on a sample: these rows in all, or these of each batch if that is more.
_SAMPLE_ROWS, _SAMPLE_ROWS_OF_A_BATCH = 12_000, 400
_STEPS_IN_A_ROUND = 4
_TEMPERATURE = 100  # in variances of the noise, at sigma = 1
_BLOCK_ROWS = 2048
_LEAST_RIDGE = 2.0  # in rows, so that a batch's only row in a cluster is not put at its centre
_LEAST_NOISE = 1e-4  # The rows have a scale of 1. Discrete ones may sit exactly on their centres.
_FEWEST_TO_ANCHOR = 60
_ABOUT_AS_NEAR = 2.0  # a ratio of squared distances
_ABSENT, _SCARCE, _PRESENT = 0.25, 0.3, 0.5  # shares of a batch's expected rows in a cluster
_CLOSED_LOG_PRIOR = -10.0
_POOLING = 0.2  # the share of the squared width within which clusters pool their rows


class Settings(NamedTuple):
    """The estimator's parameters."""

    theta: float
    sigma: float
    alpha: float
    clusters: int | None
    rounds: int
    tolerance: float


class Solution(NamedTuple):
    """The clusters of the corrected rows, and each batch's effects in them."""

    reference: Outline
    temperature: float
    offsets: Array
    log_priors: Array
    reach: float  # the longest squared shift that is believable without proof
    rounds: int
    converged: bool


def _trust(rows: Array) -> Array:
    """Return the share of its effects that a batch keeps. Those of a few rows are mostly noise."""
    return np.where(rows < FEWEST_ROWS, 0, 1 / (1 + (FEWEST_ROWS / rows) ** 3))


def _with_some_noise(outline: Outline) -> Outline:
    return outline._replace(noise=max(outline.noise, _LEAST_NOISE))


def _start(
    batches: list[Array], clusters: int | None, rng: np.random.Generator
) -> tuple[Outline, Array]:
    """Return the clusters and the batches' shifts to start from."""
    sizes, key = np.array([len(rows) for rows in batches]), new_key(rng)
    step_work = 400.0 * max(rows.size for rows in batches)
    outlines = parallel_map(
        lambda b: outline_of(batches[b], np.random.default_rng([key, b])),
        range(len(batches)),
        step_work=step_work,
    )
    if sizes.max() >= _FEWEST_TO_ANCHOR:
        # The most varied of the large batches is the likeliest to hold every kind of row.
        large = np.flatnonzero(sizes >= np.clip(sizes.max() / 2, _FEWEST_TO_ANCHOR, 500))
        anchor = outlines[max(large, key=lambda b: outlines[b].variance)]
    else:
        trusted = zip(batches, _trust(sizes), strict=True)
        pooled = np.vstack([rows - trust * rows.mean(axis=0) for rows, trust in trusted])
        anchor = kmeans(sample_of(pooled, 2000, rng), np.clip(len(pooled) // 10, 1, 20), rng)
    anchor = _with_some_noise(anchor)
    shifts = np.zeros((len(batches), batches[0].shape[1]))
    for b in np.flatnonzero(sizes >= FEWEST_ROWS):
        shifts[b] = best_shift(outlines[b], anchor)
    shifts -= sizes @ shifts / sizes.sum()
    shifted = np.vstack(batches) - np.repeat(shifts.astype(np.float32), sizes, axis=0)
    if clusters is None:  # Small batches cannot fill many clusters, and many would be slow.
        clusters = int(np.clip(len(shifted) // 30, 8, np.clip(sizes.mean() // 5, 20, 100)))
    clusters = int(np.clip(len(shifted) // 5, 1, clusters))
    fine = kmeans(sample_of(shifted, max(6000, 30 * clusters), rng), clusters, rng)
    # The anchor's few centres measure the noise, unless there are more kinds of row than those.
    spread, noise = min(anchor.spread, 4 * fine.spread), min(anchor.noise, 4 * fine.noise)
    return _with_some_noise(fine._replace(spread=spread, noise=noise)), shifts


def _open_clusters(counts: Array, centres: Array, width: float) -> Array:
    """Return which clusters are open to each batch, given its corrected rows in each.

    A batch that is absent from a cluster either lacks that kind of row, or has it in another place.
    In the second case, the cluster's main batch is scarce where this one comes nearest.
    """
    shares, squares = counts.sum(axis=1) / counts.sum(), squared_distances(centres, centres)
    # Close clusters pool their rows, so that one stray row decides nothing.
    counts = counts @ np.exp(-squares / (_POOLING * width))
    totals = counts.sum(axis=0)
    expected, owners = np.outer(shares, totals), counts.argmax(axis=0)
    is_absent = (counts < _ABSENT * expected) & (expected >= FEWEST_ROWS)
    # Small batches show nothing one by one, but they may all be absent together.
    others, others_expected = totals - counts.max(axis=0), totals * (1 - shares[owners])
    is_absent |= (others < _ABSENT * others_expected) & (others_expected >= FEWEST_ROWS)
    is_absent[owners, np.arange(len(centres))] = False
    is_present, is_scarce = counts > _PRESENT * expected, counts < _SCARCE * expected - 1
    for batch in np.flatnonzero(is_absent.any(axis=1)):
        to_present = np.where(is_present[batch], squares, np.inf)
        is_near = to_present < _ABOUT_AS_NEAR * to_present.min(axis=1, keepdims=True)
        is_absent[batch] &= ~(is_near & is_scarce[owners]).any(axis=1)
    return ~is_absent


class _Clustering:
    """The state of the soft clustering. Its arrays are by batch, then cluster, then column."""

    def __init__(
        self, batches: list[Array], reference: Outline, shifts: Array, temperature: float
    ) -> None:
        self.batches, self.temperature, self.width = batches, temperature, reference.width
        self.centres, self.shifts = reference.centres, shifts
        self.offsets = np.repeat(shifts[:, None].astype(np.float32), len(self.centres), axis=1)
        self.log_priors = np.zeros(self.offsets.shape[:2])
        self.is_open = np.ones(self.offsets.shape[:2], bool)
        self.sizes = np.array([len(rows) for rows in batches])
        self._step_work = 10.0 * len(self.centres) * np.mean([rows.size for rows in batches])

    def is_exclusive(self) -> Array:
        """Return which clusters are closed to all batches but one. They tell nothing of effects."""
        return (self.is_open.sum(axis=0) == 1) & (len(self.batches) > 1)

    def all_log_priors(self) -> Array:
        return np.where(self.is_open, self.log_priors, _CLOSED_LOG_PRIOR)

    def _weights(self, batch: int, rows: Array) -> tuple[Array, Array]:
        log_priors = np.where(self.is_open[batch], self.log_priors[batch], _CLOSED_LOG_PRIOR)
        effects = Effects(self.offsets[batch], log_priors)
        return memberships(rows, effects, self.centres, self.temperature)

    def corrected(self) -> list[Array]:
        """Return each batch's rows, less their present effects."""

        def correct(batch: int) -> Array:
            rows = self.batches[batch]
            return rows - self._weights(batch, rows)[0].T @ self.offsets[batch]

        return parallel_map(correct, range(len(self.batches)), step_work=self._step_work)

    def totals(self, counted: Array | None = None) -> tuple[Array, Array]:
        """Return each batch's weight in each cluster, and its weighted mean there.

        ``counted`` says which rows count, if there is one batch.
        """
        is_exclusive = self.is_exclusive()

        def of_block(batch: int, start: int, stop: int) -> Array:
            rows = self.batches[batch][start:stop]
            weights, squares = self._weights(batch, rows)
            # An outlier would drag its cluster's mean away from all the other rows.
            influence = 1 / (1 + np.square(np.minimum(squares / (10 * self.width), 1e9)))
            # So would the rows of a kind that only this batch has, in the clusters beside theirs.
            influence *= weights[is_exclusive].sum(axis=0) < 0.25
            if counted is not None:
                influence *= counted[start:stop]
            weights *= influence
            return np.column_stack([weights @ rows, weights.sum(axis=1)])

        def of_batch(batch: int) -> Array:
            blocks = spans(len(self.batches[batch]), _BLOCK_ROWS)
            return parallel_reduce(lambda span: of_block(batch, *span), blocks)

        batches = range(len(self.batches))
        sums = np.array(parallel_map(of_batch, batches, step_work=self._step_work))
        observed = sums[..., -1] + np.float32(1e-9)
        return observed, sums[..., :-1] / observed[..., None]

    def regress(self, observed: Array, means: Array, ridge: Array, fixed_centres: bool) -> None:
        """Fit the shifts, the local effects and perhaps the centres, by alternating among them."""
        tells = self.is_open & ~self.is_exclusive()
        kept = (tells * observed / (observed + ridge)).astype(np.float32)
        votes = (kept * ridge).astype(np.float32)  # With the local effects solved for.
        by_cluster = np.einsum("bk,bkj->kj", votes, means)
        by_batch = np.einsum("bk,bkj->bj", votes, means)
        # A slight vote for the last value keeps a cluster or a batch that has no others in place.
        for _ in range(3):
            if not fixed_centres:
                sums = by_cluster - votes.T @ self.shifts + 1e-3 * self.centres
                self.centres = sums / (votes.sum(axis=0, dtype=float)[:, None] + 1e-3)
            sums = by_batch - votes @ self.centres + 1e-3 * self.shifts
            self.shifts = sums / (votes.sum(axis=1, dtype=float)[:, None] + 1e-3)
        shifts = self.shifts[:, None].astype(np.float32)
        self.offsets = shifts + kept[..., None] * (means - self.centres.astype(np.float32) - shifts)


def _step(state: _Clustering, observed: Array, means: Array, settings: Settings) -> None:
    """Fit the effects to these totals, and update the penalty on an uneven mix."""
    sizes = state.sizes[:, None] * state.is_open
    expected = sizes / sizes.sum(axis=0) * observed.sum(axis=0)
    ridge = np.maximum(settings.alpha * expected, _LEAST_RIDGE)
    state.regress(observed, means, ridge, fixed_centres=False)
    # All the rows answer to the penalty at once, so a whole step would overshoot.
    wanted = settings.theta * np.log((2 * expected + 1) / (observed + expected + 1))
    state.log_priors += (wanted - state.log_priors) / max(settings.theta, 1)


def solve(batches: list[Array], settings: Settings, rng: np.random.Generator) -> Solution:
    """Return the clusters and the effects, given each batch's float32 rows at a scale near 1."""
    most = max(_SAMPLE_ROWS // len(batches), _SAMPLE_ROWS_OF_A_BATCH)
    samples = [sample_of(rows, most, rng) for rows in batches]
    reference, shifts = _start(samples, settings.clusters, rng)
    temperature = _TEMPERATURE * settings.sigma * reference.noise
    state = _Clustering(samples, reference, shifts, temperature)
    rows, rounds, converged = state.corrected(), 0, False
    while rounds < settings.rounds and not converged:
        nearest = (nearest_centres(own, state.centres) for own in rows)
        counts = np.array([np.bincount(own, minlength=len(state.centres)) for own in nearest])
        state.is_open = _open_clusters(counts, state.centres, reference.width)
        for _ in range(_STEPS_IN_A_ROUND):
            _step(state, *state.totals(), settings)
        before, rows, rounds = rows, state.corrected(), rounds + 1
        moved = sum(np.square(new - old).sum() for new, old in zip(rows, before, strict=True))
        converged = bool(moved / state.sizes.sum() <= settings.tolerance * reference.noise)
    if max(map(len, batches)) > most:  # A sample's noise would be a new effect on the other rows.
        state.batches = batches
        observed, means = state.totals()
        scale = (state.sizes / [*map(len, batches)])[:, None]  # The sample's balance is kept.
        _step(state, observed * scale, means, settings)
    trust = _trust(state.sizes) * (len(batches) > 1)
    longest = np.square(trust[:, None] * state.shifts).sum(axis=1).max()
    return Solution(
        reference._replace(centres=state.centres),
        temperature,
        state.offsets * trust[:, None, None].astype(np.float32),
        state.all_log_priors(),
        float(2 * longest + reference.width / 4),
        rounds,
        converged,
    )


def effects_of_new(
    X: Array,
    reference: Outline,
    temperature: float,
    reach: float,
    alpha: float,
    rng: np.random.Generator,
) -> Effects:
    """Return the effects that lay a new batch over the fixed clusters.

    There is no penalty for an uneven mix, since the batch may hold only some kinds of row. Groups
    of its rows that lie near no cluster have no say, and so they move with their neighbours.
    """
    trust = float(_trust(np.array(len(X))))
    log_priors = np.zeros(len(reference.centres))
    if not trust:
        return Effects(np.zeros_like(reference.centres), log_priors)
    outline = outline_of(X, rng)
    shift = best_shift(outline, reference, reach + reference.spread / len(X))
    state = _Clustering([X], reference, shift[None], temperature)
    groups = nearest_centres(X, outline.centres)
    limit = max(reference.width / 2, 2 * temperature)  # Soft centres keep away from a kind's edge.
    for stiffness in (100, 100, 100, 1, 1):  # The shift settles before the local effects.
        means, sizes, places = group_means(state.corrected()[0], groups)
        squares = squared_distances(means, reference.centres).min(axis=1)
        is_familiar = squares - reference.spread / sizes <= limit
        for _ in range(_STEPS_IN_A_ROUND):
            observed, means = state.totals(is_familiar[places])
            expected = len(X) * reference.shares[None]
            ridge = np.maximum(alpha * np.maximum(expected, observed), _LEAST_RIDGE)
            state.regress(observed, means, stiffness * ridge, fixed_centres=True)
    return Effects(trust * state.offsets[0], log_priors)
