"""Grow a run of trees in one kernel call, which any number of threads may share.

A tree of depth D takes D + 1 steps, and each step has two phases. The first has a task for each
block of features, and the second one for each chunk of rows.

    step       blocks                              chunks
    0          set the last tree's leaf values     add that tree; find the gradients; sample rows
    1 to D     find each block's best split        take the best of those, and split the rows

After the last split the chunks sum the leaves, which the next tree's step 0 turns into values.

In one process a call does all of this. A cluster's workers call the same kernel for one *duty* of
one step at a time, and add up their sums in between (``batched/sharing.py``).
"""

from typing import Any

import numpy as np

from manifit._losses.kinds import LOGISTIC, SOFTMAX, TWEEDIE, KernelLoss
from manifit._runtime.arrays import Array
from manifit._runtime.draws import subkey, uniform
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.lockstep import finish_task, flush_subnormals, next_task
from manifit._trees.histograms import (
    BLOCK,
    best_cut,
    count_rows,
    subtract_siblings,
    sum_gains,
    sum_smaller_children,
)
from manifit._trees.leaves import (
    add_tree,
    descend,
    held_out_loss,
    make_monotone,
    sample_rows,
    set_exponentials,
    set_leaf_values,
    set_probabilities,
    split_rows,
    sum_leaves,
)

NOISE_STARTS = 4096
# The duties of a call: to count the nodes' rows, to sum histograms, to choose splits and leaf
# values, to take all the rows down a split, and to do the rest of the chunks' tasks.
COUNT, SUM, CHOOSE, DESCEND, CHUNKS = 1, 2, 4, 8, 16
EVERY_DUTY = COUNT | SUM | CHOOSE | DESCEND | CHUNKS


@kernel
def take_steps(
    counters: Array,
    thread: int,
    stretch: tuple[int, int, int],
    spare: Array,
    data: tuple[Any, ...],
    loss_forms: tuple[KernelLoss, KernelLoss],
    rule: tuple[Any, ...],
    choices: tuple[Array, Array, int],
    by_row: tuple[Array, ...],
    sample: tuple[Array, Array, Array],
    by_block: tuple[Array, ...],
    messages: tuple[Array, Array],
    trees: tuple[Array, Array, Array],
    losses: Array,
) -> None:
    """Take some steps of a run. ``stretch`` holds the first, their number, and the duties."""
    first_step, steps, duties = stretch
    words, cut_counts, directions, target, weight, held_out, held_out_weight = data
    loss, judged_by = loss_forms
    depth, rate, l2, row_share, lane_share, randomness = rule
    chunk_starts, scores, means, step_weight, widths = by_row[:5]
    nodes, sums, held_starts, shifts = by_row[5:]
    (outputs, blocks, key), (features, cuts, values) = choices, trees
    (pairs, order, bounds), (bests, totals) = sample, messages
    count, tasks = blocks.shape
    chunks, flushed = len(bounds) if duties & (DESCEND | CHUNKS) else 0, flush_subnormals(True)
    while True:
        step, task = next_task(counters, steps, tasks, chunks)
        if step < 0:
            break
        step += first_step
        tree, level, chunk = step // (depth + 1), step % (depth + 1) - 1, task - tasks
        span = chunk_starts[max(chunk, 0)], chunk_starts[max(chunk, 0) + 1]
        if level >= 0 and chunk < 0:
            block, own_key = blocks[tree, task], subkey(key, step * tasks + task)
            lanes = cut_counts[block], directions[block]
            settings = (
                level,
                l2,
                lane_share,
                randomness * _null_gain(totals, l2 * (2 << level)),
                own_key,
            )
            work = by_block[0][task], by_block[1][task, 0], by_block[1][task, 1]
            bins = _bins_of(lanes[0])
            if duties & COUNT:
                count_rows(bounds, level, work[1])
            if duties & SUM:
                sum_smaller_children(words[block], sample, level, bins * 2 * BLOCK, work)
            if duties & CHOOSE:
                gain, lane, cut = _search(
                    work, bins, lanes, by_block[2][task], by_block[3], settings
                )
                bests[task, 0], bests[task, 1], bests[task, 2] = gain, block * BLOCK + lane, cut
        elif level >= 0 and duties == DESCEND:  # The split was taken in an earlier call.
            descend(
                span, words, np.int64(features[tree, level]), np.int64(cuts[tree, level]), nodes
            )
        elif level >= 0:
            feature, cut = _best_of(bests)
            features[tree, level], cuts[tree, level] = feature, cut
            if duties & DESCEND:
                descend(span, words, feature, cut, nodes)
            if level < depth - 1:
                split_rows(words, feature, cut, level, bounds[chunk], order, spare[thread])
            else:
                sum_leaves(span, (pairs, means, target, weight), nodes, sums[chunk])
        elif task == 0 and tree and duties & CHOOSE:
            set_leaf_values(loss[0], sums, l2, rate, values[tree - 1])
            last = tree - 1
            make_monotone(values[last, 0], sums[0, 0], features[last], cuts[last], directions)
        elif chunk >= 0:
            if tree:
                add_tree(span, values[tree - 1], nodes, scores)
            if loss[0] == TWEEDIE:
                set_exponentials(span, loss, scores, means, (weight, step_weight))
            elif loss[0] in (LOGISTIC, SOFTMAX):
                set_probabilities(span, scores, means)
            if tree:
                first, last = held_starts[chunk], held_starts[chunk + 1]
                losses[tree - 1, chunk] = held_out_loss(
                    held_out[first:last], held_out_weight[first:last], (judged_by, means, target)
                )
            if tree < count:
                problem = loss, widths, means[outputs[tree]], target, step_weight, outputs[tree]
                draws = subkey(key, step * tasks), shifts[chunk]
                end, totals[chunk, 0], totals[chunk, 1] = sample_rows(
                    span, problem, np.float32(row_share), draws, pairs, order
                )
                bounds[chunk, 1], bounds[chunk, 2] = span[0], end
        finish_task(counters)
    flush_subnormals(flushed)


@subkernel
def _null_gain(totals: Array, penalty: float) -> float:
    """Return the gain that a split is expected to have in one node if its feature is useless."""
    squares, curvature = 0.0, penalty
    for chunk in range(len(totals)):
        squares, curvature = squares + totals[chunk, 0], curvature + totals[chunk, 1]
    return squares / curvature


@subkernel
def _bins_of(cut_counts: Array) -> int:
    """Return the number of bins in the histograms of a block."""
    bins = 1
    for lane in range(BLOCK):
        bins = max(bins, int(cut_counts[lane]) + 1)
    return bins


@subkernel
def _search(
    work: tuple[Array, ...],
    bins: int,
    lanes: tuple[Array, Array],
    gains: Array,
    noise: Array,
    settings: tuple[int, float, float, float, int],
) -> tuple[Any, int, int]:
    """Return the best gain within one block, with its lane and its bin."""
    cut_counts, directions = lanes
    level, l2, lane_share, spread, key = settings
    allowed = gains[len(gains) - 1]
    for lane in range(BLOCK):
        allowed[lane] = cut_counts[lane] if uniform(key, lane) < lane_share else 0
    subtract_siblings(level, bins * 2 * BLOCK, work)
    sum_gains(work, level, bins, np.float32(l2), directions, gains)
    return best_cut(gains, bins, allowed, noise[key & (NOISE_STARTS - 1) :], np.float32(spread))


@subkernel
def _best_of(bests: Array) -> tuple[Any, Any]:
    """Return the best feature and cut. If no feature was allowed, the cut sends every row left."""
    best = 0
    for task in range(1, len(bests)):
        if bests[task, 0] > bests[best, 0]:
            best = task
    return np.int64(bests[best, 1]), np.int64(bests[best, 2]) if bests[best, 0] > -1e29 else 255
