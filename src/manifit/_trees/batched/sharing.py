"""Grow each tree on the rows of all a cluster's workers.

Every worker takes the kernel's steps on its own rows. After each step their histograms, or their
leaves' sums, are added up on the way to the lead, which alone chooses the split or the leaves'
values. Its choice goes out with the order for the next step, so a tree of depth D takes D + 1 round
trips. Only the smaller of two siblings is summed and sent, and the lead works out the other.

Histograms need only the sampled rows. The other rows go down each split while the sums travel.
"""

import operator
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np

from manifit._rows.actors import Member, Team
from manifit._runtime.arrays import Array
from manifit._trees.batched.pieces import Piece, Setup
from manifit._trees.histograms import BLOCK
from manifit._trees.steps import CHOOSE, CHUNKS, DESCEND, SUM
from manifit._trees.workspace import Run, Trees, Workspace

# The kernel skips a node of under two rows, and otherwise asks only which sibling has fewer.
_SMALLER, _LARGER = 2, 3


class Share:
    """What one worker keeps: a workspace for each bag, and a thread for work that can wait."""

    def __init__(self, setup: Setup, pieces: Sequence[Piece]) -> None:
        self.bags = setup.workspaces(pieces, [len(piece.target) for piece in pieces])
        self._thread = ThreadPoolExecutor(1, "manifit-descent")
        self._descents: list[Future[None]] = []

    def descend_meanwhile(self, bag: int, step: int) -> None:
        """Start to take all the rows down this step's split, after those before it."""
        call = partial(self.bags[bag].take_steps, step, 1, DESCEND)
        self._descents.append(self._thread.submit(copy_context().run, call))

    def finish_descents(self) -> None:
        """Wait until every row has been taken down the splits so far."""
        while self._descents:
            self._descents.pop().result()


class SharedRows:
    """The client's handle on one bag's workspaces. It has the methods of one of them."""

    def __init__(self, team: Team, bag: int) -> None:
        self._team, self._bag = team, bag

    def _of_each(self, method: Any) -> list[Any]:
        return self._team.lead(Member.everywhere, _in_a_list, operator.add, self._bag, method)

    def held_out_weight(self) -> float:
        """Return the weight of the rows that are held out."""
        return sum(self._of_each(Workspace.held_out_weight))

    def sampled_rows(self) -> tuple[Array, Array]:
        """Return the targets and the present predictions of some of the training rows."""
        target, means = zip(*self._of_each(Workspace.sampled_rows), strict=True)
        return np.concatenate(target), np.concatenate(means)

    def watched_means(self) -> Array:
        """Return the present probabilities of some of the rows, with a row for each class."""
        return np.hstack(self._of_each(Workspace.watched_means))

    def grow(self, run: Run) -> tuple[Trees, Array]:
        """Return the trees of a run, and the held-out loss after each."""
        return self._team.lead(_lead_run, self._bag, run)


def _in_a_list(share: Share, bag: int, method: Any) -> list[Any]:
    return [method(share.bags[bag])]


def _place(run: Run, step: int) -> tuple[int, int]:
    """Return a step's tree, and the level that it splits. At level -1 it starts that tree."""
    tree, within = divmod(step, run.rule.depth + 1)
    return tree, within - 1


def _lead_run(lead: Member, bag: int, run: Run) -> tuple[Trees, Array]:
    own, order = lead.state.bags[bag], run
    for step in range(run.steps - 1):
        sums = lead.everywhere(_follow, _add_in_place, bag, step, order)
        order = _choose(own, step + 1, sums)
    return own.trees, lead.everywhere(_follow, _add_in_place, bag, run.steps - 1, order)[0]


def _follow(share: Share, bag: int, step: int, order: Any) -> list[Array]:
    """Carry out the lead's choice on this worker's rows, and return the sums for its next one."""
    own = share.bags[bag]
    if not step:
        own.begin(order)
    tree, level = _place(own.run, step)
    if level >= 0:
        own.bests[:], own.nodes[:, 0, : 2 << level] = order
    else:
        own.nodes[:, 0, 0] = _SMALLER  # The root's histogram is summed as a smaller child's is.
        if tree:
            own.trees.values[tree - 1] = order
    if level == own.run.rule.depth - 1:
        share.finish_descents()
        own.take_steps(step, 1, DESCEND | CHUNKS)
        return [own.leaf_sums.sum(axis=0, dtype=np.float64)]
    own.take_steps(step, 1, CHUNKS)
    if tree == len(own.run.outputs):
        return [own.losses.sum(axis=1)]
    own.take_steps(step + 1, 1, SUM)
    new = slice(1 << level, 2 << level) if level >= 0 else slice(1)
    histograms = [_histograms(own, tree, task, new) for task in range(len(own.histograms))]
    if level < 0:
        return [own.totals.sum(axis=0), *histograms]
    share.descend_meanwhile(bag, step)
    return histograms


def _histograms(own: Workspace, tree: int, task: int, slots: slice) -> Array:
    """Return a view of some of a block's histograms, as ``[slot, bin, lane, G or H]``."""
    bins = int(own.data.cut_counts[own.run.blocks[tree, task]].max()) + 1
    size = bins * BLOCK * 2
    floats = own.histograms[task, (slots.start or 0) * size : slots.stop * size]
    return floats.reshape(-1, bins, BLOCK, 2)


def _add_in_place(own: list[Array], others: list[Array]) -> list[Array]:
    for total, other in zip(own, others, strict=True):
        total += other
    return own


def _choose(own: Workspace, step: int, sums: list[Array]) -> Any:
    """Choose a split, or the last tree's leaf values, from the sums over all the workers.

    The histograms among those sums are already in their places.
    """
    tree, level = _place(own.run, step)
    if level <= 0:  # The totals stand in for those of the lead's own chunks.
        by_chunk = own.totals if level == 0 else own.leaf_sums
        by_chunk[0], by_chunk[1:] = sums[0], 0
    own.take_steps(step, 1, CHOOSE)
    if level < 0:
        return own.trees.values[tree - 1]
    # No worker can count all the rows of a child, so its Hessian tells whether it is the smaller.
    task, nodes = int(own.bests[:, 0].argmax()), 1 << level
    lane, cut = int(own.bests[task, 1]) % BLOCK, int(own.bests[task, 2])
    hessians = _histograms(own, tree, task, slice(nodes))[own.nodes[task, 1, :nodes], :, lane, 1]
    left_is_larger = hessians[:, : cut + 1].sum(axis=1) > hessians[:, cut + 1 :].sum(axis=1)
    counts = np.where(left_is_larger[:, None], [_LARGER, _SMALLER], [_SMALLER, _LARGER])
    return own.bests.tolist(), counts.ravel().tolist()  # Small arrays are slower to send.
