"""The attractive force of each point's neighbours, ``Σ p q (yᵢ - yⱼ)``, and their part of the KL.

The kernels q and w are defined in ``repulsion.py``.
"""

from typing import NamedTuple

import numpy as np

from manifit._manifold.tsne.affinities import Affinities
from manifit._runtime.arrays import Array
from manifit._runtime.exp_log import log
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import LANES, gather_pairs, load, prefetch, total, zeros
from manifit._runtime.threads import parallel_spans

SAMPLED = 16  # edges a row; with 8, a map's divergence ends 2% to 10% higher
_AHEAD = 512  # The edges do not fit in any cache, so they are prefetched this far ahead.


class EdgeSample(NamedTuple):
    """A few edges of each row that stand in for them all. Each has its row's entry of ``weights``.

    Edges are drawn in proportion to p. Unlike the strongest edges, they then reach as far as the
    whole row does, and so resist a smooth bending of the map as much.
    """

    columns: Array
    weights: Array


def sample_edges(joint: Affinities, n: int) -> EdgeSample:
    """Return the sample of the first ``n`` rows. A map that takes no short cuts asks for none."""
    sample = EdgeSample(np.empty((n, SAMPLED), np.int32), np.empty(n, np.float32))
    parallel_spans(_draw, n, 8192, tuple(joint), tuple(sample))
    return sample


@kernel
def _draw(start: int, stop: int, joint: tuple[Array, ...], sample: tuple[Array, Array]) -> None:
    """Cut each row's total into equal shares, and take the edge at the middle of each."""
    (starts, columns, values), (drawn, weights) = joint, sample
    for i in range(start, stop):
        at, row = starts[i], zeros(values, LANES)
        for run in range(at, starts[i + 1], LANES):
            row += load(values, run, LANES)
        weights[i] = share = total(row) / np.float32(SAMPLED)
        passed = values[at]
        for slot in range(SAMPLED):
            middle = np.float32(slot + 0.5) * share
            while passed < middle and at + 1 < starts[i + 1]:  # The two sums round differently.
                at += 1
                passed += values[np.uint64(at)]
            drawn[i, slot] = columns[at]


@subkernel
def _offsets(planes: tuple[Array, ...], i: int, columns: Array, at: int) -> tuple[Array, ...]:
    """Return the offsets of point i from a vector of its neighbours, and their ``ν / q``."""
    row = np.uint64(i)
    xs, ys = gather_pairs(planes[0], columns, at, LANES)
    dx, dy = planes[0][row, 0] - xs, planes[0][row, 1] - ys
    if len(planes) == 2:
        dz = planes[-1][row, 0] - gather_pairs(planes[-1], columns, at, LANES)[0]
        return dx, dy, dz, dx * dx + (dy * dy + (dz * dz + 2))
    return dx, dy, dy, dx * dx + (dy * dy + 1)


@subkernel
def _store_force(forces: tuple[Array, ...], i: int, sums: tuple[Array, ...], weight: float) -> None:
    """Write a point's force, given the lanes' sums of ``q (yᵢ - yⱼ) / ν``."""
    row, factor = np.uint64(i), weight * np.float32(len(forces))
    forces[0][row, 0], forces[0][row, 1] = factor * total(sums[0]), factor * total(sums[1])
    if len(forces) == 2:
        forces[-1][row, 0] = factor * total(sums[2])


@kernel
def attract(
    start: int,
    stop: int,
    affinities: tuple[Array, Array, Array],
    planes: tuple[Array, ...],
    forces: tuple[Array, ...],
) -> None:
    """Write the forces on a span of points, with one edge in each lane."""
    starts, columns, values = affinities
    for i in range(start, stop):
        fx = fy = fz = zeros(values, LANES)
        for at in range(starts[i], starts[i + 1], LANES):
            prefetch(columns, at + _AHEAD)
            prefetch(values, at + _AHEAD)
            dx, dy, dz, inverse = _offsets(planes, i, columns, at)
            pull = load(values, at, LANES) / inverse
            fx, fy, fz = fx + pull * dx, fy + pull * dy, fz + pull * dz
        _store_force(forces, i, (fx, fy, fz), np.float32(1))


@subkernel
def attract_by_sample(
    start: int,
    stop: int,
    sample: tuple[Array, Array],
    planes: tuple[Array, ...],
    forces: tuple[Array, ...],
) -> None:
    """Write the forces of the sampled edges on a span of points."""
    columns, weights = sample
    for i in range(start, stop):
        fx = fy = fz = zeros(weights, LANES)
        prefetch(columns, i * SAMPLED + _AHEAD)
        for run in range(SAMPLED // LANES):
            dx, dy, dz, inverse = _offsets(planes, i, columns, i * SAMPLED + run * LANES)
            pull = 1 / inverse
            fx, fy, fz = fx + pull * dx, fy + pull * dy, fz + pull * dz
        _store_force(forces, i, (fx, fy, fz), weights[np.uint64(i)])


@kernel
def edge_divergence(
    start: int, stop: int, affinities: tuple[Array, Array, Array], planes: tuple[Array, ...]
) -> float:
    """Return ``Σ p log(p / w)`` over the edges of a span of points."""
    starts, columns, values = affinities
    result = 0.0
    for i in range(start, stop):
        row = zeros(values, LANES)
        for at in range(starts[i], starts[i + 1], LANES):
            p, inverse = load(values, at, LANES), _offsets(planes, i, columns, at)[3]
            if len(planes) == 2:
                row += p * (log(p) + 1.5 * log(0.5 * inverse))
            else:
                row += p * log(p * inverse)
        result += total(row)
    return result
