"""Grow a run of trees in one kernel call, which any number of threads may share.

A tree of depth D takes D + 1 steps, and each step has two phases. The first has a task for each
block of features, and the second one for each chunk of rows.

    step       blocks                              chunks
    0          set the last tree's leaf values     add that tree; find the gradients; sample rows
    1 to D     find each block's best split        take the best of those, and split the rows

After the last split the chunks sum the leaves, which the next tree's step 0 turns into values.
"""

from typing import Any, NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._losses.kinds import LOGISTIC, SOFTMAX, TWEEDIE, KernelLoss
from manifit._runtime.arrays import Array
from manifit._runtime.draws import subkey, uniform
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.lockstep import finish_task, flush_subnormals, in_lockstep, next_task
from manifit._runtime.memory import require_memory
from manifit._runtime.simd import aligned_zeros
from manifit._trees.histograms import BLOCK, best_cut, fill_histograms, first_bound, sum_gains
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
from manifit._trees.widths import width_factors

# A chunk's words, gradients and order fit the second-level cache. With many classes it is smaller.
_CHUNK_ROWS, _LEAST_CHUNK_ROWS = 32_768, 1024
_NOISE_STARTS = 4096
_SAMPLED_ROWS = 2000  # whose errors stand for all


class Data(NamedTuple):
    """The binned rows. ``weight`` is zero for a row that is held out, or that is only padding."""

    words: Array  # [block, row]: the bins of eight features
    cut_counts: Array  # [block, lane]: how many cuts a feature has, as float32
    directions: Array  # [block, lane]: its monotone constraint, as float32
    target: Array  # a number, or a class's code
    weight: Array
    held_out_weight: Array


class Rule(NamedTuple):
    """How each tree is grown."""

    depth: int
    rate: float
    l2: float
    row_share: float  # that a tree chooses its splits on
    lane_share: float  # of a block's features, that may be split at one level
    randomness: float  # the noise in a gain, in units of the gain that a useless split has


class Trees(NamedTuple):
    """A row goes right at a level if its bin of ``features[level]`` is above ``cuts[level]``."""

    features: Array  # [tree, level]
    cuts: Array  # [tree, level]
    values: Array  # [tree, output, leaf]; the first level is the leaf's highest bit


class Grower:
    """The scores of one sequence of trees, and the room in which the next ones are grown."""

    def __init__(
        self,
        data: Data,
        loss: Loss,
        rule: Rule,
        start: Array,
        blocks_a_tree: int,
        rng: np.random.Generator,
    ) -> None:
        self.data, self.rule, self._rng, self._blocks_a_tree = data, rule, rng, blocks_a_tree
        rows, leaves = len(data.target), 1 << rule.depth
        chunk_rows = max(_CHUNK_ROWS >> (len(start) // 16).bit_length(), _LEAST_CHUNK_ROWS)
        chunk_starts = np.append(np.arange(0, rows, chunk_rows), rows)
        chunks, bins = len(chunk_starts) - 1, int(data.cut_counts.max()) + 1
        histogram_floats = leaves // 2 * bins * 2 * BLOCK
        size = 4 * blocks_a_tree * histogram_floats + 8 * len(start) * rows
        require_memory(size, "growing these trees", "lower max_features, max_bins or max_depth")
        scores = np.repeat(start.astype(np.float32)[:, None], rows, axis=1)
        self._loss, kind = loss, loss.for_kernel()[0]
        self.means = scores.copy() if kind in (TWEEDIE, LOGISTIC, SOFTMAX) else scores
        trained = np.flatnonzero(data.weight)
        self._sampled = trained[:: len(trained) // _SAMPLED_ROWS + 1].copy()
        self._judged_by = loss.for_judging(np.subtract(*self.sampled_rows())).for_kernel()
        self._widths = np.zeros(rows if loss.is_robust else 0, np.float32)
        held_out = np.flatnonzero(data.held_out_weight)
        self._by_row = (
            chunk_starts,
            scores,
            self.means,
            data.weight.copy() if kind == TWEEDIE else data.weight,  # as the loss reweights it
            self._widths,
            np.zeros(rows, np.uint8),  # each row's node
            np.empty(rows, np.uint32),  # room for splitting
            np.zeros((chunks, len(start), leaves, 2), np.float32),  # the leaves' sums
            held_out,
            np.searchsorted(held_out, chunk_starts),
        )
        self._sample = (
            np.empty((rows, 2), np.float32),  # each row's gradient and Hessian
            np.empty(rows, np.uint32),  # the sampled rows, in the order of their nodes
            np.zeros((chunks, first_bound(rule.depth)), np.int64),
        )
        self._by_block = (
            aligned_zeros((blocks_a_tree, histogram_floats), np.float32),
            np.zeros((blocks_a_tree, 2, max(leaves, 8)), np.int64),  # the nodes' counts and slots
            aligned_zeros((blocks_a_tree, bins + 2, BLOCK), np.float32),  # the gains
            rng.standard_normal(_NOISE_STARTS + bins * BLOCK, np.float32),
        )
        # Each block's best gain, feature and cut; and each chunk's sums of g² and of h.
        self._messages = np.zeros((blocks_a_tree, 3)), np.zeros((chunks, 2))

    def sampled_rows(self) -> tuple[Array, Array]:
        """Return the targets and the present predictions of some of the training rows."""
        return self.data.target[self._sampled].astype(float), self.means[0, self._sampled]

    def _adapted(self) -> tuple[Loss, float]:
        """Set the rows' widths to suit the present errors. Return the loss, and a row's Hessian."""
        if not self._loss.is_robust:
            return self._loss, 1.0
        target, means = self.sampled_rows()
        loss = self._loss.adapted_to(target - means, len(self.data.target))
        self._widths[:] = loss.for_kernel()[2]
        if loss != self._loss:
            self._widths *= width_factors(target - means, means, self.means[0])
        return loss, float(loss.curvature(means, target).mean())  # The penalty counts in rows.

    def grow(self, outputs: Array, rate: float, threads: int) -> tuple[Trees, Array]:
        """Grow a tree for each of ``outputs``, and return them with the held-out loss after each.

        A tree's splits are chosen for that one output, but its leaves have a value for all.
        """
        count, depth, rng = len(outputs), self.rule.depth, self._rng
        every_block = np.tile(np.arange(len(self.data.words)), (count, 1))
        blocks = np.sort(rng.permuted(every_block, axis=1)[:, : self._blocks_a_tree], axis=1)
        trees = Trees(
            np.zeros((count, depth), np.int32),
            np.zeros((count, depth), np.uint8),
            np.zeros((count, len(self.means), 1 << depth), np.float32),
        )
        losses = np.zeros((count, len(self._messages[1])))
        choices = outputs, np.ascontiguousarray(blocks), int(rng.integers(1 << 62))
        room = self._by_row, self._sample, self._by_block, self._messages
        loss, curvature = self._adapted()
        arguments = (
            tuple(self.data),
            (loss.for_kernel(), self._judged_by),
            tuple(self.rule._replace(rate=rate, l2=self.rule.l2 * curvature)),
            choices,
            *room,
            tuple(trees),
            losses,
        )
        in_lockstep(_grow, threads, *arguments)
        return trees, losses.sum(axis=1)


@kernel
def _grow(
    counters: Array,
    thread: int,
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
    words, cut_counts, directions, target, weight, held_out_weight = data
    loss, judged_by = loss_forms
    depth, rate, l2, row_share, lane_share, randomness = rule
    chunk_starts, scores, means, step_weight, widths = by_row[:5]
    nodes, spare, sums, held_out, held_starts = by_row[5:]
    (outputs, blocks, key), (features, cuts, values) = choices, trees
    (pairs, order, bounds), (bests, totals) = sample, messages
    count, tasks = blocks.shape
    flushed = flush_subnormals(True)
    while True:
        step, task = next_task(counters, count * (depth + 1) + 1, tasks, len(bounds))
        if step < 0:
            break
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
            gain, lane, cut = _search(words[block], lanes, sample, by_block, task, settings)
            bests[task, 0], bests[task, 1], bests[task, 2] = gain, block * BLOCK + lane, cut
        elif level >= 0:
            feature, cut = _best_of(bests)
            features[tree, level], cuts[tree, level] = feature, cut
            descend(span, words, feature, cut, nodes)
            if level < depth - 1:
                split_rows(words, feature, cut, level, bounds[chunk], order, spare)
            else:
                sum_leaves(span, (pairs, means, target, weight), nodes, sums[chunk])
        elif task == 0 and tree:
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
                own = held_out[held_starts[chunk] : held_starts[chunk + 1]]
                judged = judged_by, means, target, held_out_weight
                losses[tree - 1, chunk] = held_out_loss(own, judged)
            if tree < count:
                problem = loss, widths, means[outputs[tree]], target, step_weight, outputs[tree]
                own_key = subkey(key, step * tasks)
                end, totals[chunk, 0], totals[chunk, 1] = sample_rows(
                    span, problem, np.float32(row_share), own_key, pairs, order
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
def _search(
    words: Array,
    lanes: tuple[Array, Array],
    sample: tuple[Array, Array, Array],
    by_block: tuple[Array, ...],
    task: int,
    settings: tuple[int, float, float, float, int],
) -> tuple[Any, int, int]:
    """Return the best gain within one block, with its lane and its bin."""
    (cut_counts, directions), (histograms, nodes, all_gains, noise) = lanes, by_block
    level, l2, lane_share, spread, key = settings
    gains, bins = all_gains[task], 1
    allowed = gains[len(gains) - 1]
    for lane in range(BLOCK):
        bins = max(bins, int(cut_counts[lane]) + 1)
        allowed[lane] = cut_counts[lane] if uniform(key, lane) < lane_share else 0
    work = histograms[task], nodes[task, 0], nodes[task, 1]
    fill_histograms(words, sample, level, bins * 2 * BLOCK, work)
    sum_gains(work, level, bins, np.float32(l2), directions, gains)
    return best_cut(gains, bins, allowed, noise[key & (_NOISE_STARTS - 1) :], np.float32(spread))


@subkernel
def _best_of(bests: Array) -> tuple[Any, Any]:
    """Return the best feature and cut. If no feature was allowed, the cut sends every row left."""
    best = 0
    for task in range(1, len(bests)):
        if bests[task, 0] > bests[best, 0]:
            best = task
    return np.int64(bests[best, 1]), np.int64(bests[best, 2]) if bests[best, 0] > -1e29 else 255
