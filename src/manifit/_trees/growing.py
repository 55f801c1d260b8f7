"""Settle each run of trees: its loss, its features and its random draws."""

from typing import NamedTuple, Protocol

import numpy as np

from manifit._losses.base import Loss
from manifit._runtime.arrays import Array
from manifit._runtime.draws import new_key
from manifit._trees.workspace import Rule, Run, Trees


class Schedule(NamedTuple):
    """How many trees are grown, and from what."""

    rule: Rule
    last_rate: float  # that the learning rate rises to
    most_trees: int
    patience: int
    blocks: int  # of features
    blocks_a_tree: int
    fewest_a_run: int = 1  # trees


class BinnedRows(Protocol):
    """A ``Workspace``, or those of a cluster's workers together."""

    def held_out_weight(self) -> float:
        """Return the weight of the rows that are held out."""

    def sampled_rows(self) -> tuple[Array, Array]:
        """Return the targets and the present predictions of some of the training rows."""

    def watched_means(self) -> Array:
        """Return the present probabilities of some of the rows, with a row for each class."""

    def grow(self, run: Run) -> tuple[Trees, Array]:
        """Return the trees of a run, and the held-out loss after each."""


class Grower:
    """One sequence of trees. It settles each run, and has its ``rows`` grow it."""

    def __init__(
        self, rows: BinnedRows, count: int, loss: Loss, schedule: Schedule, rng: np.random.Generator
    ) -> None:
        self.rows, self._count = rows, count
        self._loss, self._schedule, self._rng = loss, schedule, rng
        self._judged_by = loss.for_judging(np.subtract(*rows.sampled_rows())).for_kernel()

    def grow(self, outputs: Array, rate: float) -> tuple[Trees, Array]:
        """Grow a tree for each of ``outputs``, and return them with the held-out loss after each.

        A tree's splits are chosen for that one output, but its leaves have a value for all.
        """
        schedule, loss, curvature, errors = self._schedule, self._loss, 1.0, None
        every_block = np.tile(np.arange(schedule.blocks), (len(outputs), 1))
        chosen = self._rng.permuted(every_block, axis=1)[:, : schedule.blocks_a_tree]
        blocks, key = np.ascontiguousarray(np.sort(chosen, axis=1)), new_key(self._rng)
        if loss.is_robust:  # Its widths follow the present errors.
            target, means = self.rows.sampled_rows()
            loss = loss.adapted_to(target - means, self._count)
            errors = None if loss == self._loss else (target - means, means)
            curvature = float(loss.curvature(means, target).mean())  # The penalty counts in rows.
        rule = schedule.rule._replace(rate=rate, l2=schedule.rule.l2 * curvature)
        run = Run(loss.for_kernel(), self._judged_by, rule, outputs, blocks, key, errors)
        return self.rows.grow(run)
