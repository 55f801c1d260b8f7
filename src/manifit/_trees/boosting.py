"""Gradient boosting, with bagging and early stopping.

    minimise  Σ weight · loss(y, start + Σ trees)

Each tree takes a damped Newton step in every leaf. A loss with a kink has no curvature to step by,
so its step goes to a weighted mean of the leaf's errors, in which far rows count for less. Such
steps tend to the leaf's median or quantile, and need no sorting.

Several *bags* are boosted side by side and then averaged. Each holds out other rows, so their
losses together are a cross-validation, and every row still trains most of the bags. Boosting stops
when that loss has hardly fallen for ``patience`` trees.

A noisy target stops early, and wants small steps. A clean one goes on for thousands of them, so the
automatic learning rate rises as the trees are grown.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._runtime.arrays import Array
from manifit._runtime.spelling import option
from manifit._runtime.threads import parallel_map, time_left
from manifit._runtime.warning import warn
from manifit._trees.growing import BinnedRows, Grower, Schedule
from manifit._trees.workspace import CALL_WORK, Trees, tree_work

_MOST_TREES_A_RUN, _FIRST_ROBUST_TREES = 50, 12
_DOUBLING_TREES = 60  # The learning rate rises in a straight line, and has doubled after these.
_LEAST_PROGRESS = 0.003  # the share by which the loss must fall within the patience
_FAR_LOSS = 10  # times a typical row's
# An average of bags overfits later than one bag does, so it keeps this many times the best count.
_OVERSHOOT = 1.3
KEPT_TIME = 0.35  # Under a time limit, the trees stop with this share of it left, for predicting.


class Boosted(NamedTuple):
    """The bags' trees, scaled so that their sum is the average, and the held-out losses."""

    start: Array
    trees: Trees
    rounds: int
    losses: Array


def boost(
    bags: Sequence[Grower],
    loss: Loss,
    start: Array,
    schedule: Schedule,
    sizes: tuple[int, float],
    rng: np.random.Generator,
    progress: Callable[[int], None] = lambda trees: None,
) -> Boosted:
    """Grow the bags in rounds, until their held-out loss stops falling.

    ``sizes`` holds the number of rows, and the weight that the bags hold out between them.
    """
    rows, held_out_weight = sizes
    work = tree_work(rows, schedule.blocks_a_tree, len(start))
    usual_count = int(np.clip(CALL_WORK / work + 1, schedule.fewest_a_run, _MOST_TREES_A_RUN))
    runs: list[list[Trees]] = []
    losses, seconds_kept = np.empty(0), KEPT_TIME * time_left()
    while len(losses) < schedule.most_trees:
        progress(len(losses))
        count = min(usual_count, schedule.most_trees - len(losses))
        if loss.is_robust:  # Its widths are set for each run, and at first change fast.
            count = min(count, max(len(losses), _FIRST_ROBUST_TREES))
        outputs = np.zeros(count, np.int64)
        if len(start) > 1:
            outputs = _classes_to_split_for(bags[0].rows.watched_means(), count, len(losses), rng)
        rate = min(schedule.rule.rate * (1 + len(losses) / _DOUBLING_TREES), schedule.last_rate)
        grown = parallel_map(partial(Grower.grow, outputs=outputs, rate=rate), bags)
        runs.append([trees for trees, _ in grown])
        losses = np.append(losses, sum(own for _, own in grown) / (held_out_weight or 1))
        excess = _excess(loss, bags[0].rows, losses.min())
        if held_out_weight and _has_stalled(losses - excess, schedule.patience):
            break
        if time_left() < seconds_kept:
            warn(f"the trees were stopped to keep to the budget; raise {option('budget')} for more")
            break
    if not held_out_weight:
        return Boosted(start, _averaged(runs, len(losses)), len(losses), losses[:0])
    overshoot = _OVERSHOOT if len(bags) > 1 else 1
    rounds = min(round(_best_count(losses - excess) * overshoot), len(losses))
    return Boosted(start, _averaged(runs, rounds), rounds, losses)


def _classes_to_split_for(sample: Array, count: int, grown: int, rng: np.random.Generator) -> Array:
    """Choose the class that each tree splits for, favouring those that are still in doubt."""
    doubt = np.sqrt((sample * (1 - sample)).sum(axis=1)) if grown else np.ones(len(sample))
    ends = np.cumsum(doubt + 1e-9, dtype=np.float64)
    # Even steps give each class its share of the trees more exactly than independent draws would.
    places = (np.arange(count) + rng.random()) / count * ends[-1]
    return rng.permutation(np.searchsorted(ends, places))


def _excess(loss: Loss, rows: BinnedRows, least: float) -> float:
    """Return the part of a robust loss that far rows add, beside which any gain looks small."""
    if not loss.is_robust:
        return 0.0
    target, means = rows.sampled_rows()
    values = loss.adapted_to(target - means).values(target, means)
    return max(least - _FAR_LOSS * float(np.median(values)), 0.0)


def _has_stalled(losses: Array, patience: int) -> bool:
    if len(losses) <= patience:
        return False
    before = losses[:-patience].min()
    return bool(before - losses.min() <= _LEAST_PROGRESS * before + 1e-5 * losses[0])


def _best_count(losses: Array) -> int:
    """Return the fewest trees whose loss is all but the least."""
    return int(np.argmax(losses <= losses.min() + 1e-4 * losses.min() + 1e-5 * losses[0])) + 1


def _averaged(runs: list[list[Trees]], rounds: int) -> Trees:
    """Join the first ``rounds`` trees of each bag."""
    bags = [
        [np.concatenate(parts)[:rounds] for parts in zip(*own, strict=True)]
        for own in zip(*runs, strict=True)
    ]
    features, cuts, values = (np.concatenate(parts) for parts in zip(*bags, strict=True))
    return Trees(features, cuts, values / len(bags))
