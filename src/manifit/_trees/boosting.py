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

from functools import partial
from typing import NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._runtime.arrays import Array
from manifit._runtime.draws import new_key
from manifit._runtime.spelling import option
from manifit._runtime.threads import parallel_map, thread_count, time_left
from manifit._runtime.warning import warn
from manifit._trees.categories import ordered_features
from manifit._trees.features import Binning, Inputs
from manifit._trees.growing import Data, Grower, Rule, Trees
from manifit._trees.leaves import ROW_MULTIPLE

_CALL_WORK = 2e7  # rows times blocks times trees in a kernel call, which is about 100 ms
_THREAD_WORK = 20_000  # rows times blocks, for each thread that shares one tree
_MOST_TREES_A_CALL, _FIRST_ROBUST_TREES = 50, 12
_DOUBLING_TREES = 60  # The learning rate rises in a straight line, and has doubled after these.
_LEAST_PROGRESS = 0.003  # the share by which the loss must fall within the patience
_FAR_LOSS = 10  # times a typical row's
# An average of bags overfits later than one bag does, so it keeps this many times the best count.
_OVERSHOOT = 1.3
_KEPT_TIME = 0.35  # Under a time limit, the trees stop with this share of it left, for predicting.


class Problem(NamedTuple):
    """The training rows. ``n_classes`` is 0 for regression, whose target is then standardised."""

    inputs: Inputs
    target: Array
    weight: Array  # positive, with a mean of 1
    loss: Loss
    n_classes: int
    directions: Array  # the monotone constraint of each column of numbers


class Schedule(NamedTuple):
    """How many trees are grown, and from what."""

    rule: Rule
    last_rate: float  # that the learning rate rises to
    held_out: list[Array]  # the rows that each bag holds out, which may be none
    most_trees: int
    patience: int
    block_share: float  # of the blocks of features, that one tree may use


class Boosted(NamedTuple):
    """The bags' trees, scaled so that their sum is the average, and the held-out losses."""

    start: Array
    trees: Trees
    rounds: int
    losses: Array


def category_targets(problem: Problem) -> Array:
    """Return the columns whose means describe a category: the target, or the commonest classes."""
    if problem.loss.is_robust:  # A mean of ranks is not swayed by far values.
        return np.searchsorted(np.sort(problem.target), problem.target)[:, None] / len(
            problem.target
        )
    if problem.n_classes <= 2:
        return problem.target[:, None].astype(np.float64)
    totals = np.bincount(problem.target, problem.weight)
    return (problem.target[:, None] == np.argsort(-totals, kind="stable")[:10]).astype(np.float64)


def boost(
    problem: Problem, binning: Binning, schedule: Schedule, rng: np.random.Generator
) -> Boosted:
    """Grow the bags in rounds, until their held-out loss stops falling."""
    start, bags = problem.loss.best_constant(problem.target, problem.weight), len(schedule.held_out)
    blocks = max(round(schedule.block_share * binning.blocks), 1)
    growers = [
        Grower(
            data, problem.loss, schedule.rule, start, blocks, np.random.default_rng(new_key(rng))
        )
        for data in _bags(problem, binning, schedule, rng)
    ]
    work = len(problem.target) * (blocks + len(start) / 2)
    threads = 1 if bags > 1 else max(min(thread_count(), int(work / _THREAD_WORK)), 1)
    held_out_weight = sum(problem.weight[rows].sum() for rows in schedule.held_out)
    runs: list[list[Trees]] = []
    losses, seconds_kept = np.empty(0), _KEPT_TIME * time_left()
    while len(losses) < schedule.most_trees:
        count = int(
            min(_CALL_WORK / work + 1, _MOST_TREES_A_CALL, schedule.most_trees - len(losses))
        )
        if problem.loss.is_robust:  # Its widths are set for each call, and at first change fast.
            count = min(count, max(len(losses), _FIRST_ROBUST_TREES))
        outputs = _classes_to_split_for(growers[0], count, len(losses), rng)
        rate = min(schedule.rule.rate * (1 + len(losses) / _DOUBLING_TREES), schedule.last_rate)
        grow = partial(Grower.grow, outputs=outputs, rate=rate, threads=threads)
        grown = parallel_map(grow, growers)
        runs.append([trees for trees, _ in grown])
        losses = np.append(losses, sum(loss for _, loss in grown) / (held_out_weight or 1))
        excess = _excess(problem.loss, growers[0], losses.min())
        if held_out_weight and _has_stalled(losses - excess, schedule.patience):
            break
        if time_left() < seconds_kept:
            warn(f"the trees were stopped to keep to the budget; raise {option('budget')} for more")
            break
    if not held_out_weight:
        return Boosted(start, _averaged(runs, len(losses)), len(losses), losses[:0])
    rounds = min(round(_best_count(losses - excess) * (_OVERSHOOT if bags > 1 else 1)), len(losses))
    return Boosted(start, _averaged(runs, rounds), rounds, losses)


def _bags(
    problem: Problem, binning: Binning, schedule: Schedule, rng: np.random.Generator
) -> list[Data]:
    """Bin the rows for each bag. The bags differ only in their categories and held-out rows."""
    inputs, rows = problem.inputs, len(problem.target)
    padding = (0, -rows % ROW_MULTIPLE)
    edges, (numeric, *categorical) = binning.padded_edges(), binning.parts(inputs)
    words = np.zeros((binning.blocks, rows + padding[1]), np.uint64)
    binning.write_words(inputs.numbers, numeric, edges, words)
    directions = np.pad(problem.directions, (0, len(binning.places) - len(problem.directions)))
    lanes = binning.by_lane(binning.edge_counts + 1), binning.by_lane(directions)
    target, weight = (
        np.pad(v.astype(np.float32), padding) for v in (problem.target, problem.weight)
    )
    targets = category_targets(problem) if categorical else None
    bags: list[Data] = []
    for held_out in schedule.held_out:
        is_held_out = np.zeros(len(weight), bool)
        is_held_out[held_out] = True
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
        weights = weight * ~is_held_out, weight * is_held_out
        bags.append(Data(words, *lanes, target, *weights))
    return bags


def _classes_to_split_for(
    grower: Grower, count: int, grown: int, rng: np.random.Generator
) -> Array:
    """Choose the class that each tree splits for, favouring those that are still in doubt."""
    if len(grower.means) == 1:
        return np.zeros(count, np.int64)
    sample = grower.means[:, :: grower.means.shape[1] // 5000 + 1]
    doubt = np.sqrt((sample * (1 - sample)).sum(axis=1)) if grown else np.ones(len(sample))
    ends = np.cumsum(doubt + 1e-9, dtype=np.float64)
    # Even steps give each class its share of the trees more exactly than independent draws would.
    places = (np.arange(count) + rng.random()) / count * ends[-1]
    return rng.permutation(np.searchsorted(ends, places))


def _excess(loss: Loss, grower: Grower, least: float) -> float:
    """Return the part of a robust loss that far rows add, beside which any gain looks small."""
    if not loss.is_robust:
        return 0.0
    target, means = grower.sampled_rows()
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
