"""What the two estimators share: their parameters, their defaults and their scores."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from manifit._core.charts import Figure, steps_chart
from manifit._core.estimator import Estimator
from manifit._core.stored import stored
from manifit._core.validation import check_number, check_seed
from manifit._losses.base import Loss
from manifit._runtime.arrays import Array, MatrixLike, Seed, read_only
from manifit._runtime.errors import InputError, counted
from manifit._runtime.simd import aligned_zeros
from manifit._runtime.threads import parallel_spans, use_threads
from manifit._table.encode.base import ColumnEncoder
from manifit._trees.binning import MAX_BINS
from manifit._trees.boosting import Problem, Schedule, boost, category_targets
from manifit._trees.features import Binning, Inputs
from manifit._trees.forest import TILE, add_trees, padded_rows
from manifit._trees.growing import Rule
from manifit._trees.histograms import BLOCK
from manifit._trees.inputs import directions_for, fit_inputs, level_counts, new_inputs
from manifit._trees.unseen import Levels, mean_scores, unseen_levels

_FEWEST_TO_HOLD_OUT, _TREES_IF_FEWER = 30, 200  # With fewer rows, nothing stops the trees early.
_MOST_HELD_OUT = 20_000  # rows, in each bag
_BAGS, _MOST_BAGGED_VALUES = 8, 1_500_000  # A table of more values gets one bag.
_FEW_SCORES, _MOST_BAGGED_SCORES = 10_000, 1_000_000  # Each row has a score for each class.
_RANDOMNESS = 1.5  # Noise in the choice of splits varies the trees, and so smooths their sum.
_ROWS_FOR_DEPTHS = (700, 1500, 50_000, 300_000)  # The depth is 4, and one more past each of these.


class BoostedTrees(Estimator):
    """A subclass's ``fit`` reads the rows with ``_read``, and hands its target to ``_boost``."""

    _stored = stored(
        "n_iter_",
        "learning_rate_",
        "validation_loss_curve_",
        column_encoders="_encoders",
        binning="_binning",
        start="_start",
        split_features="_features",
        split_bins="_cuts",
        leaf_values="_values",
    )

    _encoders: list[ColumnEncoder]
    _log_link = False  # whether the trees add up to the logarithm of the prediction

    def __init__(
        self,
        *,
        max_iter: int = 3000,
        learning_rate: float | str = "auto",
        max_depth: int | str = "auto",
        l2_regularization: float = 3.0,
        subsample: float | str = "auto",
        max_features: float | str = "auto",
        max_bins: int | str = "auto",
        monotonic_cst: Any = None,
        early_stopping: bool = True,
        validation_fraction: float = 0.07,
        n_iter_no_change: int = 100,
        n_bags: int | str = "auto",
        types: dict[str, str] | None = None,
        dates: str | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.l2_regularization = l2_regularization
        self.subsample = subsample
        self.max_features = max_features
        self.max_bins = max_bins
        self.monotonic_cst = monotonic_cst
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.n_bags = n_bags
        self.types = types
        self.dates = dates
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _read(self, X: MatrixLike) -> Inputs:
        check_number("max_iter", self.max_iter, 1, integer=True)
        check_number("l2_regularization", self.l2_regularization, 1e-6)
        check_number("validation_fraction", self.validation_fraction, 0, 0.5, above=True)
        check_number("n_iter_no_change", self.n_iter_no_change, 1, integer=True)
        for name in ("learning_rate", "subsample", "max_features"):
            if getattr(self, name) != "auto":
                check_number(name, getattr(self, name), 0, 1, above=True)
        if self.max_depth != "auto":
            check_number("max_depth", self.max_depth, 1, 8, integer=True)
        if self.max_bins != "auto":
            check_number("max_bins", self.max_bins, 2, MAX_BINS, integer=True)
        if self.n_bags != "auto":
            check_number("n_bags", self.n_bags, 1, 100, integer=True)
        return fit_inputs(self, X)

    def _boost(
        self, inputs: Inputs, target: Array, weight: Array, loss: Loss, held_out: Any = None
    ) -> None:
        """Grow the trees. ``held_out`` may give each bag's rows, in place of random ones."""
        n_classes = len(self.classes_) if is_classifier(self) else 0
        directions = directions_for(
            self.monotonic_cst, self, inputs.encoders, inputs.numbers.shape[1]
        )
        if n_classes > 2 and directions.any():
            raise InputError(f"monotonic_cst is for a number or two classes, and y has {n_classes}")
        if not weight.all():
            kept = np.flatnonzero(weight)
            inputs, target, weight = inputs.at(kept), target[kept], weight[kept]
        weight = weight / weight.max()
        problem = Problem(inputs, target, weight / weight.mean(), loss, n_classes, directions)
        rng, rows = check_seed(self.random_state), len(target)
        bins = int(_unless_auto(self.max_bins, min(max(rows // 32, 128), MAX_BINS)))
        targets = category_targets(problem) if inputs.codes else np.empty((rows, 0))
        levels = level_counts(inputs.encoders)
        self._binning = Binning.fit(inputs, levels, targets, problem.weight, bins, rng)
        schedule = self._schedule(problem, held_out, rng)
        boosted = boost(problem, self._binning, schedule, rng)
        self._start, (self._features, self._cuts, self._values) = boosted.start, boosted.trees
        self.n_iter_, self.learning_rate_ = boosted.rounds, schedule.rule.rate
        self.validation_loss_curve_ = boosted.losses

    def _rule(self, problem: Problem) -> tuple[Rule, float, float]:
        """Return the rule, the last learning rate, and a tree's share of the blocks."""
        rows, features = len(problem.target), int(self._binning.places.max()) + 1
        multiclass = problem.n_classes > 2  # Each tree then fits more values, and overfits sooner.
        last_rate = _unless_auto(self.learning_rate, 0.1 if multiclass else 0.3)
        rate = _unless_auto(
            self.learning_rate, np.clip(0.04 * (rows / 4000) ** 0.25, 0.025, last_rate)
        )
        depth = 4 + np.searchsorted(_ROWS_FOR_DEPTHS[: 2 if multiclass else None], rows)
        feature_share = _unless_auto(self.max_features, min(0.35, 4 / math.sqrt(features or 1)))
        # Leaving out whole blocks saves their time, but there must be enough to choose among.
        block_share = min(max(2 * feature_share, 4 / self._binning.blocks), 1)
        # The penalty counts in rows, and this is the Hessian of a row whose class is unknown.
        hessian = (problem.n_classes - 1) / problem.n_classes**2 if problem.n_classes else 1.0
        rule = Rule(
            depth=int(_unless_auto(self.max_depth, depth)),
            rate=rate,
            l2=self.l2_regularization * hessian,
            row_share=_unless_auto(self.subsample, min(0.4, 100_000 / rows)),
            lane_share=feature_share / block_share,
            randomness=_RANDOMNESS,
        )
        return rule, last_rate, block_share

    def _schedule(self, problem: Problem, held_out: Any, rng: np.random.Generator) -> Schedule:
        """Decide the bags, and the rows that each holds out."""
        rows, (rule, last_rate, block_share) = len(problem.target), self._rule(problem)
        bags = int(_unless_auto(self.n_bags, self._usual_bags(rows, problem.n_classes)))
        most_trees = self.max_iter
        if held_out is None and self.early_stopping and rows >= _FEWEST_TO_HOLD_OUT:
            held_out = self._random_held_out(problem, bags, rng)
        elif held_out is None:
            held_out = [np.empty(0, int)]
            most_trees = min(most_trees, _TREES_IF_FEWER) if self.early_stopping else most_trees
        by_bag = [held_out[bag % len(held_out)] for bag in range(bags)]
        return Schedule(rule, last_rate, by_bag, most_trees, self.n_iter_no_change, block_share)

    def _usual_bags(self, rows: int, classes: int) -> int:
        """Return as many bags as are cheap. Many classes need more trees, and each costs more."""
        if rows * max(self._binning.blocks * BLOCK, 16) > _MOST_BAGGED_VALUES:
            return 1
        if classes <= 2 or rows * classes <= _FEW_SCORES:
            return _BAGS
        return next((bags for bags in (4, 2) if bags * rows * classes <= _MOST_BAGGED_SCORES), 1)

    def _random_held_out(
        self, problem: Problem, bags: int, rng: np.random.Generator
    ) -> list[Array]:
        """Deal the rows, class by class, into parts of the wanted size; a bag holds out one."""
        order = rng.permutation(len(problem.target))
        parts = round(max(1 / self.validation_fraction, len(order) / _MOST_HELD_OUT))
        if problem.n_classes:
            order = order[np.argsort(problem.target[order], kind="stable")]
            # The only row of a class must train.
            order = order[np.bincount(problem.target)[problem.target[order]] > 1]
        return [order[part::parts] for part in range(min(bags, parts))]

    def _scores(self, X: MatrixLike) -> Array:
        """Return the sum of the trees, with a column for each output."""
        check_is_fitted(self)
        self._check_shapes()
        with use_threads(self.n_jobs):
            inputs, edges = new_inputs(self, X), self._binning.padded_edges()
            levels = self._binning.level_bins(inputs, edges) if inputs.shape[0] > TILE else ()

            def tile_of(first: int, last: int, width: int) -> Array:
                return self._binning.tile_of(inputs, slice(first, last), edges, width, levels)

            scores = self._sum_tiles(tile_of, inputs.numbers.shape[0])
            columns, marks = unseen_levels(self._binning, inputs)
            if columns and len(rows := np.flatnonzero(marks[0].any(axis=1))):
                bins = self._binning.bins(inputs.at(rows))
                scores[rows] = self._mean_scores(bins, columns, marks[0][rows])
        return scores

    def _mean_scores(self, bins: Array, columns: list[Levels], unseen: Array) -> Array:
        return mean_scores(
            self._sums, bins, columns, unseen, hasattr(self, "classes_"), self._log_link
        )

    def _sums(self, bins: Array) -> Array:
        """Return the sum of the trees for each row of bins."""

        def tile_of(first: int, last: int, width: int) -> Array:
            tile = aligned_zeros((bins.shape[1], width), np.uint8)
            tile[:, : last - first] = bins[first:last].T
            return tile

        return self._sum_tiles(tile_of, len(bins))

    def _sum_tiles(self, tile_of: Callable[[int, int, int], Array], rows: int) -> Array:
        trees = [read_only(part) for part in (self._features, self._cuts, self._values)]
        scores = np.empty((rows, len(self._start)))

        def one_tile(first: int, last: int) -> None:
            width = padded_rows(last - first)
            sums = aligned_zeros((len(self._start), width), np.float32)
            add_trees(tile_of(first, last, width), *trees, sums)
            scores[first:last] = sums[:, : last - first].T

        parallel_spans(one_tile, rows, TILE)
        return scores + self._start

    def _check_shapes(self) -> None:
        """Refuse arrays that a kernel would read past. Only a damaged model file has such."""
        (count, depth), binning = self._cuts.shape, self._binning
        if not (
            self._features.shape == (count, depth)
            and self._values.shape == (count, len(self._start), 1 << depth)
            and 0 <= self._features.min() <= self._features.max() < binning.blocks * BLOCK
            and binning.places.shape == binning.gap_bins.shape == binning.edge_counts.shape
        ):
            raise InputError("this model's trees are damaged; fit it again")

    def _findings(self) -> list[str]:
        bags = len(self._cuts) // self.n_iter_
        trees = f"{counted(bags, 'bag')} of {counted(self.n_iter_, 'tree')}"
        return [
            f"{trees} of depth {self._cuts.shape[1]}",
            f"learning rate {self.learning_rate_:.3g}",
        ]

    def _figure(self) -> Figure | None:
        if not len(self.validation_loss_curve_):
            return None
        return steps_chart({"": self.validation_loss_curve_}, "trees in each bag", "held-out loss")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _unless_auto(parameter: Any, automatic: Any) -> float:
    return float(automatic if parameter == "auto" else parameter)
