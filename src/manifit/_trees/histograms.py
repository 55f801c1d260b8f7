"""Find the best split of one level of a symmetric tree, among a block of eight features.

A split's gain is the sum, over the level's nodes, of G_left² / (H_left + l2) + G_right² / (H_right
+ l2) - G² / (H + l2), where G and H are the sums of the gradients and of the Hessians.

A node's histogram has 16 floats for each bin: G and H for each of the eight features. One vector
operation therefore scores a cut of all eight. Only the smaller of two siblings is summed from its
rows, and the larger is their parent less the smaller.
"""

from typing import Any

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import (
    at_most,
    greatest,
    load,
    lowest_bit,
    maximum,
    minimum,
    store,
    unzip,
    zeros,
)

BLOCK = 8  # features, whose bins for one row make one 64-bit word
_BIN = 2 * BLOCK  # floats
_BARRED = 1e30  # The gain of a cut that is not allowed is about minus this.


@subkernel
def first_bound(level: int) -> int:
    """Return where a level starts in a chunk's bounds, which mark each node's start and the end."""
    return (1 << level) + level


@subkernel
def count_rows(bounds: Array, level: int, counts: Array) -> None:
    """Set each node's count of sampled rows, from each chunk's bounds."""
    at = first_bound(level)
    for node in range(1 << level):
        counts[node] = 0
        for chunk in range(len(bounds)):
            counts[node] += bounds[chunk, at + node + 1] - bounds[chunk, at + node]


@subkernel
def sum_smaller_children(
    words: Array, rows: tuple[Array, Array, Array], level: int, size: int, work: tuple[Array, ...]
) -> None:
    """Sum the histogram, of ``size`` floats, of the root or of each parent's smaller child.

    ``rows`` holds each row's gradient and Hessian, the sampled rows in the order of their nodes,
    and each chunk's bounds in that order. ``work`` holds the histograms, each node's count of rows,
    and the slot that its histogram is in. The new histograms take the slots after their parents'.
    """
    pairs, order, bounds = rows
    histograms, counts, slots = work
    at, parents = first_bound(level), max((1 << level) >> 1, 1)
    for parent in range(parents - 1, -1, -1):
        small = _smaller_child(counts, parent, level)
        slots[small ^ 1] = slots[parent]
        slots[small] = parents + parent if level else 0
        for offset in range(0, size if counts[small] else 0, _BIN):
            store(histograms, slots[small] * size + offset, zeros(histograms, _BIN))
    # A chunk's words stay in the cache while each of its nodes picks rows from them.
    for chunk in range(len(bounds)):
        for parent in range(parents):
            small = _smaller_child(counts, parent, level)
            own = order[bounds[chunk, at + small] : bounds[chunk, at + small + 1]]
            _add_rows(histograms, slots[small] * size, words, pairs, own)


@subkernel
def subtract_siblings(level: int, size: int, work: tuple[Array, ...]) -> None:
    """Turn each parent's histogram into that of its larger child."""
    histograms, counts, slots = work
    for parent in range((1 << level) >> 1):
        small = _smaller_child(counts, parent, level)
        source, goal = slots[small] * size, slots[small ^ 1] * size
        for offset in range(0, size if counts[small] else 0, _BIN):
            rest = load(histograms, goal + offset, _BIN) - load(histograms, source + offset, _BIN)
            store(histograms, goal + offset, rest)


@subkernel
def _smaller_child(counts: Array, parent: int, level: int) -> int:
    return 2 * parent + (counts[2 * parent + 1] < counts[2 * parent]) if level else 0


@subkernel
def _add_rows(histograms: Array, start: int, words: Array, pairs: Array, rows: Array) -> None:
    for j in range(len(rows)):
        word, pair = words[rows[j]], load(pairs, 2 * np.int64(rows[j]), 2)
        for lane in range(BLOCK):
            at = start + 2 * lane + _BIN * np.int64(word >> np.uint64(8 * lane) & np.uint64(255))
            store(histograms, at, load(histograms, at, 2) + pair)


@subkernel
def sum_gains(
    work: tuple[Array, ...], level: int, bins: int, l2: np.float32, directions: Array, gains: Array
) -> None:
    """Set ``gains[bin, lane]`` to the gain from sending the rows above that bin to the right.

    A feature's direction is 1 if the prediction may only rise with it, -1 if it may only fall, and
    otherwise 0. A node whose step would go the wrong way gains nothing from it. The first cut
    parts the missing values from the numbers, and is always free.
    """
    histograms, counts, slots = work
    direction = load(directions, 0, BLOCK)
    constrained = greatest(direction * direction) > 0
    for cut in range(bins):
        store(gains, cut * BLOCK, zeros(gains, BLOCK))
    for node in range(1 << level):
        if counts[node] < 2:
            continue
        start, whole = slots[node] * bins * _BIN, zeros(gains, _BIN)
        for cut in range(bins):
            whole += load(histograms, start + cut * _BIN, _BIN)
        g, h = unzip(whole)
        unsplit, left = g * g / (maximum(h, 0) + l2), zeros(gains, _BIN)
        for cut in range(bins - 1):
            left += load(histograms, start + cut * _BIN, _BIN)
            (g_left, h_left), (g_right, h_right) = unzip(left), unzip(whole - left)
            # Subtracting histograms can leave a Hessian a little below zero.
            h_left, h_right = maximum(h_left, 0) + l2, maximum(h_right, 0) + l2
            inverse = 1 / (h_left * h_right)
            to_left, to_right = g_left * h_right * inverse, g_right * h_left * inverse
            gain = g_left * to_left + g_right * to_right - unsplit
            if constrained and cut:
                wrong = minimum((to_right - to_left) * direction, 0)
                gain -= wrong * wrong * h_left * h_right / (h_left + h_right)
            store(gains, cut * BLOCK, load(gains, cut * BLOCK, BLOCK) + gain)


@subkernel
def best_cut(
    gains: Array, bins: int, cut_counts: Array, noise: Array, spread: np.float32
) -> tuple[Any, int, int]:
    """Return the greatest gain, after adding ``noise`` times ``spread``, with its lane and its bin.

    Each feature may be cut only at its first ``cut_counts`` bins.
    """
    limits, best = load(cut_counts, 0, BLOCK), zeros(gains, BLOCK) - 2 * _BARRED
    for cut in range(bins):
        gain = load(gains, cut * BLOCK, BLOCK) + load(noise, cut * BLOCK, BLOCK) * spread
        gain = minimum(gain, (limits - np.float32(cut + 0.5)) * _BARRED)
        store(gains, cut * BLOCK, gain)
        best = maximum(gain, best)
    top = greatest(best)
    tops = zeros(gains, BLOCK) + top
    for cut in range(bins):
        lanes = at_most(tops, load(gains, cut * BLOCK, BLOCK))
        if lanes:
            return top, lowest_bit(lanes), cut
    return top, 0, 255
