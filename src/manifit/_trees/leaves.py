"""The steps of boosting that pass over a chunk of rows, and the leaves' values.

There is one output for a number or for two classes, and otherwise one for each class. ``means`` are
the predictions on the target's scale: the scores, or their exponential, sigmoid or softmax.
"""

from typing import Any

import numpy as np

from manifit._losses.kernels import descent, loss_value, reweighting
from manifit._losses.kinds import HUBER, QUANTILE, SOFTMAX, TWEEDIE, KernelLoss
from manifit._runtime.arrays import Array
from manifit._runtime.draws import uniform
from manifit._runtime.exp_log import exp
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import load, maximum, store, zeros
from manifit._trees.histograms import BLOCK, first_bound

ROW_MULTIPLE = 16  # The rows are padded to whole vectors.
_POOLING_SWEEPS = 8
# An unlikely class among many, or a mean near zero, has almost no curvature, and would overshoot.
_LONGEST_STEP = 0.5


@subkernel
def sample_rows(
    span: tuple[int, int],
    problem: tuple[KernelLoss, Array, Array, Array, Array, int],
    share: np.float32,
    draws: tuple[int, int],
    pairs: Array,
    order: Array,
) -> tuple[Any, Any, Any]:
    """Write each row's gradient and Hessian to ``pairs``, and a sample of the rows to ``order``.

    ``draws`` holds a key, and what to add to a row's place to get its number among all the rows.
    Return where the sample ends, the sum of the squared gradients, and the sum of the Hessians.
    """
    (kind, parameter, _), widths, means, target, weight, output = problem
    squares = curvature = np.float32(0)
    for i in range(np.uint64(span[0]), np.uint64(span[1])):
        wanted = np.float32(target[i] == output) if kind == SOFTMAX else target[i]
        loss = kind, parameter, widths[i] if kind in (HUBER, QUANTILE) else np.float32(0)
        g, h = descent(loss, means[i], wanted, np.float32(1))
        pairs[i, 0], pairs[i, 1] = g * weight[i], h * weight[i]
        squares += pairs[i, 0] * pairs[i, 0]
        curvature += pairs[i, 1]
    end, (key, shift) = np.uint64(span[0]), draws
    for i in range(np.uint64(span[0]), np.uint64(span[1])):
        order[end] = i
        end += np.uint64((weight[i] > 0) & (uniform(key, np.int64(i) + shift) < share))
    return np.int64(end), squares, curvature


@subkernel
def split_rows(
    words: Array, feature: int, cut: int, level: int, bounds: Array, order: Array, spare: Array
) -> None:
    """In each node's part of ``order``, put the rows that go left before those that go right."""
    own, shift = words[feature // BLOCK], np.uint64(8 * (feature % BLOCK))
    here, below = first_bound(level), first_bound(level + 1)
    for node in range(1 << level):
        start, stop = np.uint64(bounds[here + node]), np.uint64(bounds[here + node + 1])
        lefts, rights = start, np.uint64(0)
        for j in range(start, stop):
            row = order[j]
            goes_right = np.uint64(own[row] >> shift & np.uint64(255) > np.uint64(cut))
            order[lefts] = spare[rights] = row
            lefts, rights = lefts + (goes_right ^ np.uint64(1)), rights + goes_right
        for j in range(rights):
            order[lefts + j] = spare[j]
        bounds[below + 2 * node], bounds[below + 2 * node + 1] = start, lefts
        bounds[below + 2 * node + 2] = stop


@subkernel
def descend(span: tuple[int, int], words: Array, feature: int, cut: int, leaves: Array) -> None:
    """Take every row, sampled or not, from its node to the child that a split sends it to."""
    own, shift = words[feature // BLOCK], np.uint64(8 * (feature % BLOCK))
    for i in range(np.uint64(span[0]), np.uint64(span[1])):
        leaves[i] += leaves[i] + (own[i] >> shift & np.uint64(255) > np.uint64(cut))


@subkernel
def sum_leaves(
    span: tuple[int, int], problem: tuple[Array, Array, Array, Array], leaves: Array, sums: Array
) -> None:
    """Set ``sums[output, leaf]`` to the gradient and the Hessian of all the training rows there.

    Those of a lone output are in ``pairs`` already.
    """
    pairs, means, target, weight = problem
    for output in range(len(means)):
        own, mean = sums[output], means[output]
        for leaf in range(len(own)):
            own[leaf, 0] = own[leaf, 1] = 0
        for i in range(np.uint64(span[0]), np.uint64(span[1] if len(means) == 1 else 0)):
            at = 2 * np.int64(leaves[i])
            store(own, at, load(own, at, 2) + load(pairs, 2 * np.int64(i), 2))
        for i in range(np.uint64(span[0]), np.uint64(span[1] if len(means) > 1 else 0)):
            g, h = descent(
                (SOFTMAX, 0.0, 0.0), mean[i], np.float32(target[i] == output), np.float32(1)
            )
            own[leaves[i], 0] += g * weight[i]
            own[leaves[i], 1] += h * weight[i]


@subkernel
def set_leaf_values(kind: int, sums: Array, l2: float, rate: float, values: Array) -> None:
    """Take a damped Newton step in each leaf. The first chunk's ``sums`` become the totals."""
    for output in range(len(values)):
        for leaf in range(values.shape[1]):
            g, h = 0.0, l2
            for chunk in range(len(sums)):
                g, h = g + sums[chunk, output, leaf, 0], h + sums[chunk, output, leaf, 1]
            step = rate * g / h
            if kind in (SOFTMAX, TWEEDIE):
                step = min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
            values[output, leaf], sums[0, output, leaf, 1] = step, h


@subkernel
def make_monotone(
    values: Array, sums: Array, features: Array, cuts: Array, directions: Array
) -> None:
    """Move the leaves' values a little, so that no constrained split steps the wrong way.

    Pooling each pair that is in the wrong order tends to a weighted isotonic fit. Whatever is left
    then is removed exactly, by raising the leaves that are too low. A cut at bin 0 is free, since
    a missing value is neither above nor below a number.
    """
    depth = len(features)
    for sweep in range(_POOLING_SWEEPS + 1):
        for level in range(depth):
            direction = directions[features[level] // BLOCK, features[level] % BLOCK]
            bit = 1 << (depth - 1 - level)
            for low in range(len(values) if direction and cuts[level] else 0):
                high = low ^ bit
                if (high > low) == (direction > 0) and values[high] < values[low]:
                    if sweep < _POOLING_SWEEPS:
                        share = sums[high, 1] / (sums[high, 1] + sums[low, 1])
                        values[low] += share * (values[high] - values[low])
                    values[high] = values[low]


@subkernel
def add_tree(span: tuple[int, int], values: Array, leaves: Array, scores: Array) -> None:
    """Add each row's leaf to its scores, and send the row back to the root."""
    for output in range(len(scores)):
        own, value = scores[output], values[output]
        for i in range(np.uint64(span[0]), np.uint64(span[1])):
            own[i] += value[leaves[i]]
    for i in range(np.uint64(span[0]), np.uint64(span[1])):
        leaves[i] = 0


@subkernel
def set_probabilities(span: tuple[int, int], scores: Array, means: Array) -> None:
    """Take the sigmoid of a single output, or the softmax of several."""
    outputs, rows = scores.shape
    for i in range(span[0], span[1], ROW_MULTIPLE):
        top = load(scores, i, ROW_MULTIPLE)
        if outputs == 1:
            store(means, i, 1 / (1 + exp(0 - top)))
            continue
        for output in range(1, outputs):
            top = maximum(top, load(scores, output * rows + i, ROW_MULTIPLE))
        total = zeros(scores, ROW_MULTIPLE)
        for at in range(i, outputs * rows, rows):
            power = exp(load(scores, at, ROW_MULTIPLE) - top)
            store(means, at, power)
            total += power
        for at in range(i, outputs * rows, rows):
            store(means, at, load(means, at, ROW_MULTIPLE) / total)


@subkernel
def set_exponentials(
    span: tuple[int, int],
    loss: KernelLoss,
    scores: Array,
    means: Array,
    weights: tuple[Array, Array],
) -> None:
    """Apply a log link. The second of ``weights`` becomes the first, as the loss reweights it."""
    power = reweighting(loss)
    for i in range(span[0], span[1], ROW_MULTIPLE):
        score = load(scores, i, ROW_MULTIPLE)
        store(means, i, exp(score))
        if power:
            store(weights[1], i, load(weights[0], i, ROW_MULTIPLE) * exp(score * power))


@subkernel
def held_out_loss(rows: Array, weight: Array, problem: tuple[KernelLoss, Array, Array]) -> float:
    """Return the sum of the losses of some rows, each times its own ``weight``."""
    loss, means, target = problem
    total = 0.0
    for j in range(len(rows)):
        i = rows[j]
        output, wanted = (np.int64(target[i]), np.float32(1)) if len(means) > 1 else (0, target[i])
        total += weight[j] * loss_value(loss, means[output, i], wanted)
    return total
