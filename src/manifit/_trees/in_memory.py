"""Bin the rows of a table that is in memory, and boost on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._runtime.arrays import Array
from manifit._runtime.draws import new_key
from manifit._trees.boosting import Boosted, boost
from manifit._trees.categories import CategoryTargets, ordered_features
from manifit._trees.features import Binning, Inputs
from manifit._trees.growing import Grower, Schedule
from manifit._trees.leaves import ROW_MULTIPLE
from manifit._trees.workspace import SAMPLED_ROWS, Data, Workspace

_WATCHED_ROWS = 5000


class Problem(NamedTuple):
    """The training rows. ``n_classes`` is 0 for regression, whose target is then standardised."""

    inputs: Inputs
    target: Array
    weight: Array  # positive, with a mean of 1
    loss: Loss
    n_classes: int
    directions: Array  # the monotone constraint of each column of numbers

    def category_targets(self) -> Array:
        """Return the columns whose means describe a category."""
        describe = CategoryTargets.fit(self.loss, self.n_classes, self.target, self.weight)
        return describe.of(self.target)


def boost_in_memory(
    problem: Problem,
    binning: Binning,
    schedule: Schedule,
    held_out: Sequence[Array],
    rng: np.random.Generator,
) -> Boosted:
    """Boost a bag for each set of ``held_out`` rows, which may be empty."""
    loss, bags = problem.loss, []
    start = loss.best_constant(problem.target, problem.weight)
    for data in _binned(problem, binning, held_out, rng):
        own = np.random.default_rng(new_key(rng))
        rows = Workspace(data, loss, schedule.rule.depth, start, schedule.blocks_a_tree, own)
        bags.append(Grower(rows, len(data.target), loss, schedule, own))
    sizes = len(problem.target), sum(problem.weight[rows].sum() for rows in held_out)
    return boost(bags, loss, start, schedule, sizes, rng)


def _binned(
    problem: Problem, binning: Binning, held_out: Sequence[Array], rng: np.random.Generator
) -> list[Data]:
    """Bin the rows for each bag. The bags differ only in their categories and held-out rows."""
    inputs, rows = problem.inputs, len(problem.target)
    padding = (0, -rows % ROW_MULTIPLE)
    edges, (numeric, *categorical) = binning.padded_edges(), binning.parts(inputs)
    words = np.zeros((binning.blocks, rows + padding[1]), np.uint64)
    binning.write_words(inputs.numbers, numeric, edges, words)
    lanes = binning.lanes(problem.directions)
    target, weight = (
        np.pad(v.astype(np.float32), padding) for v in (problem.target, problem.weight)
    )
    targets = problem.category_targets() if categorical else None
    watched, origin = np.arange(0, len(weight), len(weight) // _WATCHED_ROWS + 1), np.zeros(1, int)
    bags: list[Data] = []
    for own_rows in held_out:
        is_held_out = np.zeros(len(weight), bool)
        is_held_out[own_rows] = True
        words = words.copy() if bags and categorical else words
        if targets is not None:
            # Held-out rows come last, and add nothing, so that they are as new rows would be.
            order = rng.permutation(rows)
            order = order[np.argsort(is_held_out[order], kind="stable")]
            counted = np.where(is_held_out[:rows], 0, problem.weight)
            for codes, table, own in zip(
                inputs.codes, binning.level_tables, categorical, strict=True
            ):
                statistics = ordered_features(codes, table, targets, counted, order)
                binning.write_words(statistics, own, edges, words)
        training, held = weight * ~is_held_out, np.flatnonzero(weight * is_held_out)
        trained = np.flatnonzero(training)
        sampled = trained[:: len(trained) // SAMPLED_ROWS + 1].copy()
        places = held, weight[held], sampled, watched, origin, origin
        bags.append(Data(words, *lanes, target, training, *places))
    return bags
