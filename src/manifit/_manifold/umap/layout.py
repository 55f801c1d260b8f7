"""UMAP's layout, by stochastic gradient descent.

    minimise  Σ w · (-log q  -  γ Σ log(1 - q'))   with  q = 1 / (1 + a·d^2b)

The outer sum is over the edges, of weight w and length d on the map. The inner one is over a few
random rows for each. The learning rate falls to zero as a square, which ends with as little noise
as a straight fall does in twice the epochs.

Many points share each vector instruction. For that, all points take equally many steps. Each draws
its edges in proportion to their weights, and its steps are as long as its total weight requires.

The points are divided into regions of the start, and one thread moves one region. It sees the other
regions where the last epoch left them, so the result does not depend on the threads. Within a
region an edge pulls both its ends together. Across a border it pulls only the end that drew it,
twice as far. That has the same mean, but lets clumps drift, so it would be a poor rule for all.

densMAP adds the term of ``density.py`` in the last epochs. It acts along the edges that are drawn.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from manifit._manifold.umap.curve import powers
from manifit._manifold.umap.density import DensityGradient, DensityTerm, stretch
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.draws import new_key, subkey, uniform
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.lockstep import finish_task, in_lockstep, next_task
from manifit._runtime.simd import aligned_zeros
from manifit._runtime.threads import parallel_spans, thread_count

_BLOCK, _REGION = 256, 16_384  # the points that step together, and the most in one thread's task
_SHARED_ROWS = 4000  # From here on, an epoch is long enough to share between two threads.
_REPORT_EVERY = 10  # epochs
_CALL_WORK = 40_000_000  # One kernel call takes epochs until it has found about so many offsets.
_SETTLING = 1 / 16  # of the rate at which densMAP's term starts, for the last quarter of its epochs
_ONE, _MOST_GRADIENT = np.float32(1), np.float32(4)


class Forces(NamedTuple):
    """The objective's constants."""

    a: float
    b: float
    repulsion: float  # γ
    negatives: int  # the random rows that repel, for each edge


def descend(
    W: Matrix,
    start: Array,
    forces: Forces,
    epochs: int,
    rate: float,
    rng: np.random.Generator,
    density: DensityTerm | None = None,
) -> Iterator[tuple[int, Array]]:
    """Yield the number of epochs so far and the points, after every tenth epoch and the last."""
    n, key = len(start), new_key(rng)
    nearby = KDTree(start, leafsize=_BLOCK, compact_nodes=False).indices
    W, places = W[nearby][:, nearby], np.argsort(nearby)
    rounds = max(round(float((degrees := W.sum(axis=1)).mean())), 1)
    edges = *_alias_tables(W, density is not None), (degrees / rounds).astype(np.float32)
    both = np.array([start[nearby].T] * 2, np.float32, order="C")  # before an epoch, and after it
    order = np.resize(rng.permutation(n).astype(np.int32), n + _BLOCK)
    regions = max(1 << (n // _REGION).bit_length(), 2 if n > _SHARED_ROWS else 1)
    gradient, density_factors = None, np.empty((0, 2), np.float32)
    if density:
        reordered = density._replace(radii=density.radii[nearby])
        gradient = DensityGradient(W, reordered, forces.a, forces.b)

    threads = min(thread_count(), regions)
    # ``_move`` needs three rows for each axis, and five more. Each thread's room starts with a
    # further row that is unused, so that no two write to nearby memory.
    scratch = aligned_zeros((threads, 3 * start.shape[1] + 6, _BLOCK), np.float32)
    room = scratch, aligned_zeros((threads, 2, _BLOCK), np.uint32)
    shuffled = np.empty((start.shape[1], len(order)), np.float32)
    problem = regions, edges, (*forces, rounds), room, (both, shuffled, order)
    shares = (1 - np.arange(epochs) / epochs) ** 2
    rates, epoch = (rate * shares).astype(np.float32), 0
    most_epochs = -(-_CALL_WORK // (start.size * rounds * (forces.negatives + 1)))
    while epoch < epochs:
        count = min(_REPORT_EVERY - epoch % _REPORT_EVERY, epochs - epoch, most_epochs)
        # densMAP's factors are computed between calls, so near its start the epochs go singly.
        if gradient and shares[epoch + count - 1] <= gradient.term.share:
            count = 1
            # densMAP's factors serve two epochs each, until the last steps settle the neighbours.
            if shares[epoch] <= gradient.term.share * (_SETTLING if epoch % 2 else 1):
                density_factors = gradient.factors(both[1 - epoch % 2])
        in_lockstep(_take_epochs, threads, (epoch, count, key), rates, density_factors, *problem)
        epoch += count
        if epoch % _REPORT_EVERY == 0 or epoch == epochs:
            yield epoch, both[1 - epoch % 2].T.take(places, 0)


def _alias_tables(W: Matrix, with_weights: bool = False) -> tuple[Array, Array, Array, Array]:
    """Return Walker's tables, which give each row a slot for each of its edges.

    They are where each row's slots start; the far ends of a slot's two edges; the chance of the
    first; and, if they are wanted, the two edges' weights.
    """
    if not (counts := np.diff(W.indptr)).all():  # Every row needs a slot, though it never moves.
        W = sparse.csr_array(W + sparse.diags_array((counts == 0).astype(np.float32)))
    starts, counts = W.indptr.astype(np.int64), np.diff(W.indptr)
    chances = (W.data * np.repeat(counts / W.sum(axis=1), counts)).astype(np.float32)
    ends = W.indices.astype(np.int32, copy=False)
    # An edge is known by its far end, unless its weight must be looked up too.
    pairs = np.repeat((np.arange(W.nnz, dtype=np.int32) if with_weights else ends)[:, None], 2, 1)
    parallel_spans(_fill_slots, len(counts), 1 << 16, starts, pairs, chances)
    if with_weights:
        return starts, ends[pairs], chances, W.data.astype(np.float32)[pairs]
    return starts, pairs, chances, np.empty((0, 2), np.float32)


@kernel
def _fill_slots(first: int, last: int, starts: Array, rows: Array, chances: Array) -> None:
    """Top up each slot whose chance is under 1 from one whose chance is over it."""
    for i in range(first, last):
        rich, stop = starts[i], starts[i + 1]
        for slot in range(starts[i], stop):
            poor = slot
            # A donor that falls under 1 is topped up at once if the sweep has passed it.
            while poor <= slot and chances[poor] < 1 and rows[poor, 0] == rows[poor, 1]:
                while rich < stop and chances[rich] < 1:
                    rich += 1
                if rich == stop:
                    break
                rows[poor, 1] = rows[rich, 0]
                chances[rich] -= 1 - chances[poor]
                poor = rich


@kernel
def _take_epochs(
    counters: Array,
    thread: int,
    run: tuple[int, int, int],
    rates: Array,
    density: Array,
    regions: int,
    edges: tuple[Array, ...],
    forces: tuple[float, float, float, int, int],
    rooms: tuple[Array, Array],
    positions: tuple[Array, Array, Array],
) -> None:
    """Take this thread's share of a run of epochs.

    Each epoch first lists the points in a random order, so that a stretch of that list is a random
    sample, which needs no gathering. It then moves the regions.
    """
    (first_epoch, count, key), (both, shuffled, order) = run, positions
    room, n = (rooms[0][thread, 1:], rooms[1][thread, 1]), both.shape[2]
    while True:
        step, task = next_task(counters, count, regions, regions)
        if step < 0:
            return
        epoch, is_shuffling = first_epoch + step, task < regions
        size = -(-(len(order) if is_shuffling else n) // regions)
        first, fresh = task % regions * size, epoch % 2
        if is_shuffling:
            for axis in range(len(shuffled)):
                for i in range(np.uint64(first), np.uint64(min(first + size, len(order)))):
                    shuffled[axis, i] = both[1 - fresh, axis, np.uint32(order[i])]
        else:
            moving, last = (both, fresh, shuffled, order), min(first + size, n)
            _move(
                first, last, edges, forces, room, moving, density, rates[epoch], subkey(key, epoch)
            )
        finish_task(counters)


@subkernel
def _move(
    first: int,
    last: int,
    edges: tuple[Array, ...],
    forces: tuple[float, float, float, int, int],
    room: tuple[Array, Array],
    positions: tuple[Array, int, Array, Array],
    density: Array,
    rate: np.float32,
    key: int,
) -> None:
    """Take one epoch's steps for the region of points from ``first`` to ``last``.

    ``density`` has the factors of densMAP's term, or no rows while that does not count.
    """
    strengths, (both, fresh, shuffled, order) = edges[-1], positions
    a, b, repulsion = np.float32(forces[0]), np.float32(forces[1]), np.float32(forces[2])
    (scratch, partners), (_, axes, n), (negatives, rounds) = room, both.shape, forces[3:]
    y, offsets, pulls = scratch[:axes], scratch[axes : 2 * axes], scratch[2 * axes : 3 * axes]
    factors, phases, stretches = scratch[-1], scratch[-2], scratch[-3]
    weights, spare = scratch[-4], scratch[-5]
    two, new, old = np.float32(2), both[fresh], both[1 - fresh]
    low, width = np.uint32(first), np.uint32(last - first)
    for axis in range(axes):
        for i in range(np.uint64(first), np.uint64(last)):
            new[axis, i] = old[axis, i]
    for block in range(first, last, _BLOCK):
        at, count = np.uint64(block), np.uint64(min(_BLOCK, last - block))
        steps, own_key = strengths[block:], subkey(key, block)
        for k in range(count):
            phases[k] = uniform(own_key, np.int64(k))
        for turn in range(rounds):
            _draw_partners(edges, at, count, phases, turn, rounds, (partners, weights), spare)
            for axis in range(axes):
                for k in range(count):
                    is_outside = np.uint32(partners[k] - low) >= width
                    offsets[axis, k] = both[np.uint64(fresh ^ is_outside), axis, partners[k]]
                for k in range(count):
                    y[axis, k] = new[axis, at + k]
                    offsets[axis, k] = y[axis, k] - offsets[axis, k]
            _squares(offsets, count, factors)
            if len(density):
                for k in range(count):
                    stretches[k] = density[at + k, 0] + density[partners[k], 0]
                    spare[k] = density[at + k, 1] + density[partners[k], 1]
                for k in range(count):
                    stretches[k] = stretch(factors[k], weights[k], stretches[k], spare[k], a, b)
            powers(factors, count, b, spare)
            for k in range(count):
                rise = a * spare[k]
                factors[k] = -two * b * rise / (factors[k] * (_ONE + rise))
            for axis in range(axes):
                for k in range(count):
                    gradient = _clipped(factors[k] * offsets[axis, k])
                    gradient += _clipped(stretches[k] * offsets[axis, k])
                    pulls[axis, k] = rate * steps[k] * gradient
                    y[axis, k] += pulls[axis, k]
            for negative in range(negatives):
                run = np.uint64(subkey(own_key, turn * negatives + negative)) % np.uint64(n)
                for axis in range(axes):
                    for k in range(count):
                        offsets[axis, k] = y[axis, k] - shuffled[axis, run + k]
                _squares(offsets, count, factors)
                powers(factors, count, b, spare)
                for k in range(count):
                    softened = (np.float32(0.001) + factors[k]) * (_ONE + a * spare[k])
                    is_other = np.float32(order[run + k] != np.int32(at + k))
                    factors[k] = is_other * two * repulsion * b / softened
                for axis in range(axes):
                    for k in range(count):
                        y[axis, k] += rate * steps[k] * _clipped(factors[k] * offsets[axis, k])
            for k in range(count):  # Each edge now pulls its far end, or else its near end again.
                is_outside = np.uint32(partners[k] - low) >= width
                partners[k] = np.uint32(at + k) if is_outside else partners[k]
                spare[k] = _ONE if is_outside else -_ONE
            for axis in range(axes):
                for k in range(count):
                    new[axis, at + k] = y[axis, k]
                for k in range(count):
                    new[axis, partners[k]] += spare[k] * pulls[axis, k]


@subkernel
def _draw_partners(
    edges: tuple[Array, ...],
    at: np.uint64,
    count: np.uint64,
    phases: Array,
    turn: int,
    rounds: int,
    out: tuple[Array, Array],
    fractions: Array,
) -> None:
    """Draw an edge for ``count`` points from ``at`` on, and write its far end and any weight.

    Evenly spaced draws visit a point's edges more regularly than independent ones would.
    """
    (starts, rows, chances, weights, _), (partners, drawn_weights) = edges, out
    for k in range(count):
        size = np.int32(starts[at + k + np.uint64(1)] - starts[at + k])
        draw = (np.float32(turn) + phases[k]) / np.float32(rounds) * np.float32(size)
        whole = min(np.int32(draw), np.int32(size - 1))
        partners[k], fractions[k] = whole, draw - np.float32(whole)
    for k in range(count):
        slot = np.uint64(starts[at + k] + partners[k])
        side = np.uint64(fractions[k] >= chances[slot])
        partners[k] = rows[slot, side]
        if len(weights):
            drawn_weights[k] = weights[slot, side]


@subkernel
def _squares(offsets: Array, count: np.uint64, out: Array) -> None:
    for k in range(count):
        out[k] = np.float32(1e-20) + offsets[0, k] * offsets[0, k]
    for axis in range(1, len(offsets)):
        for k in range(count):
            out[k] += offsets[axis, k] * offsets[axis, k]


@subkernel
def _clipped(gradient: np.float32) -> np.float32:
    return min(max(gradient, -_MOST_GRADIENT), _MOST_GRADIENT)
