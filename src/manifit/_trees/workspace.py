"""The binned rows of one process, their scores, and the room in which trees are grown on them."""

from typing import NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._losses.kinds import LOGISTIC, SOFTMAX, TWEEDIE, KernelLoss
from manifit._runtime.arrays import Array
from manifit._runtime.lockstep import in_lockstep
from manifit._runtime.memory import require_memory
from manifit._runtime.simd import aligned_zeros
from manifit._runtime.threads import spans, thread_count
from manifit._trees.histograms import BLOCK, first_bound
from manifit._trees.steps import EVERY_DUTY, NOISE_STARTS, take_steps
from manifit._trees.widths import width_factors

# A chunk's words, gradients and order fit the second-level cache. With many classes it is smaller.
_CHUNK_ROWS, _LEAST_CHUNK_ROWS = 32_768, 1024
CALL_WORK = 2e7  # rows times blocks times trees in a kernel call, which is about 100 ms
_THREAD_WORK = 20_000  # rows times blocks, for each thread that shares one tree
_WIDTH_ROWS = 1 << 20  # whose widths are worked out at once
SAMPLED_ROWS = 2000  # whose errors stand for all


class Data(NamedTuple):
    """The binned rows. ``weight`` is zero for a row that is held out, or that is only padding."""

    words: Array  # [block, row]: the bins of eight features
    cut_counts: Array  # [block, lane]: how many cuts a feature has, as float32
    directions: Array  # [block, lane]: its monotone constraint, as float32
    target: Array  # a number, or a class's code
    weight: Array
    held_out: Array  # the places of those rows, in order
    held_out_weight: Array  # of each of them
    sampled: Array  # the places of the training rows whose errors stand for all
    watched: Array  # those of the rows that show which classes are still in doubt
    # Where each batch starts, and the number of its first row among all the rows. A tree samples
    # rows by their numbers, so its sample does not depend on which process holds them.
    batch_starts: Array
    first_rows: Array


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


class Run(NamedTuple):
    """All that is settled before a few trees are grown."""

    loss: KernelLoss
    judged_by: KernelLoss
    rule: Rule
    outputs: Array  # [tree]: the one output that its splits are chosen for
    blocks: Array  # [tree, task]: the blocks of features that it may use
    key: int
    errors: tuple[Array, Array] | None  # some errors and their predictions, if widths follow them

    @property
    def steps(self) -> int:
        """The number of the kernel's steps. The last one only adds the last tree."""
        return len(self.outputs) * (self.rule.depth + 1) + 1


def tree_work(rows: int, blocks: int, outputs: int) -> float:
    """Return the work of one tree, in rows times blocks."""
    return rows * (blocks + outputs / 2)


class Workspace:
    """The state of one sequence of trees, on the rows that this process holds."""

    def __init__(
        self,
        data: Data,
        loss: Loss,
        depth: int,
        start: Array,
        blocks_a_tree: int,
        rng: np.random.Generator,
    ) -> None:
        self.data, rows, leaves = data, len(data.target), 1 << depth
        self._work = tree_work(rows, blocks_a_tree, len(start))
        chunk_rows = max(_CHUNK_ROWS >> (len(start) // 16).bit_length(), _LEAST_CHUNK_ROWS)
        ends = np.append(data.batch_starts[1:], rows)
        by_batch = [
            np.arange(*own, chunk_rows) for own in zip(data.batch_starts, ends, strict=True)
        ]
        chunk_starts = np.concatenate([*by_batch, [rows]])
        chunks, bins = len(chunk_starts) - 1, int(data.cut_counts.max()) + 1
        histogram_floats = leaves // 2 * bins * 2 * BLOCK
        size = 4 * blocks_a_tree * histogram_floats + 8 * len(start) * rows
        require_memory(size, "growing these trees", "lower max_features, max_bins or max_depth")
        scores, kind = np.repeat(start.astype(np.float32)[:, None], rows, 1), loss.for_kernel()[0]
        self._means = scores.copy() if kind in (TWEEDIE, LOGISTIC, SOFTMAX) else scores
        self._widths = np.zeros(rows if loss.is_robust else 0, np.float32)
        self._chunk_rows = min(chunk_rows, rows)
        self.leaf_sums = np.zeros((chunks, len(start), leaves, 2), np.float32)
        self._by_row = (
            chunk_starts,
            scores,
            self._means,
            data.weight.copy() if kind == TWEEDIE else data.weight,  # as the loss reweights it
            self._widths,
            np.zeros(rows, np.uint8),  # each row's node
            self.leaf_sums,
            np.searchsorted(data.held_out, chunk_starts),
            np.repeat(data.first_rows - data.batch_starts, [*map(len, by_batch)]),
        )
        self._sample = (
            np.empty((rows, 2), np.float32),  # each row's gradient and Hessian
            np.empty(rows, np.uint32),  # the sampled rows, in the order of their nodes
            np.zeros((chunks, first_bound(depth)), np.int64),
        )
        self.histograms = aligned_zeros((blocks_a_tree, histogram_floats), np.float32)
        self.nodes = np.zeros((blocks_a_tree, 2, max(leaves, 8)), np.int64)  # counts and slots
        self._by_block = (
            self.histograms,
            self.nodes,
            aligned_zeros((blocks_a_tree, bins + 2, BLOCK), np.float32),  # the gains
            rng.standard_normal(NOISE_STARTS + bins * BLOCK, np.float32),
        )
        self.bests = np.zeros((blocks_a_tree, 3))  # each block's best gain, feature and cut
        self.totals = np.zeros((chunks, 2))  # each chunk's sums of g² and of h

    def held_out_weight(self) -> float:
        """Return the weight of the rows that are held out."""
        return float(self.data.held_out_weight.sum(dtype=np.float64))

    def sampled_rows(self) -> tuple[Array, Array]:
        """Return the targets and the present predictions of some of the training rows."""
        return self.data.target[self.data.sampled].astype(float), self._means[0, self.data.sampled]

    def watched_means(self) -> Array:
        """Return the present probabilities of some of the rows, with a row for each class."""
        return self._means.take(self.data.watched, axis=1)

    def grow(self, run: Run) -> tuple[Trees, Array]:
        """Return the trees of a run, and the held-out loss after each."""
        self.begin(run)
        a_call = int(CALL_WORK / self._work + 2) * (run.rule.depth + 1) + 1
        for first, last in spans(run.steps, a_call):
            self.take_steps(first, last - first, EVERY_DUTY)
        return self.trees, self.losses.sum(axis=1)

    def begin(self, run: Run) -> None:
        """Make room for the trees of a run, and set the rows' widths for it."""
        self.run, count, depth = run, len(run.outputs), run.rule.depth
        self.trees = Trees(
            np.zeros((count, depth), np.int32),
            np.zeros((count, depth), np.uint8),
            np.zeros((count, len(self._means), 1 << depth), np.float32),
        )
        self.losses = np.zeros((count, len(self.totals)))
        self._widths[:] = run.loss[2]
        if run.errors:
            for a, b in spans(len(self._widths), _WIDTH_ROWS):
                self._widths[a:b] *= width_factors(*run.errors, self._means[0, a:b])
        threads = max(min(thread_count(), int(self._work / _THREAD_WORK)), 1)
        self._spare = np.empty((threads, self._chunk_rows), np.uint32)  # room for splitting

    def take_steps(self, first: int, count: int, duties: int) -> None:
        """Do these duties in some steps of the present run."""
        run = self.run
        in_lockstep(
            take_steps,
            len(self._spare),
            (first, count, duties),
            self._spare,
            self.data[:7],
            (run.loss, run.judged_by),
            tuple(run.rule),
            (run.outputs, run.blocks, run.key),
            self._by_row,
            self._sample,
            self._by_block,
            (self.bests, self.totals),
            tuple(self.trees),
            self.losses,
        )
