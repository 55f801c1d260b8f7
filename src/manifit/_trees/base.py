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
from manifit._runtime.draws import new_key
from manifit._runtime.errors import InputError, counted
from manifit._runtime.simd import aligned_zeros
from manifit._runtime.threads import parallel_spans, use_threads
from manifit._table.encode.base import ColumnEncoder
from manifit._table.read.parquet_parts import parquet_frames
from manifit._table.read.sources import is_path
from manifit._trees.batched.fitting import boost_in_batches, fit_binning, with_every_level
from manifit._trees.batched.pieces import Plan
from manifit._trees.batched.survey import Survey
from manifit._trees.batched.targets import Coding
from manifit._trees.binning import MAX_BINS
from manifit._trees.boosting import Boosted
from manifit._trees.features import Binning, Inputs
from manifit._trees.forest import TILE, add_trees, padded_rows
from manifit._trees.growing import Schedule
from manifit._trees.histograms import BLOCK
from manifit._trees.in_memory import Problem, boost_in_memory
from manifit._trees.inputs import (
    directions_for,
    encoder_settings,
    fit_inputs,
    level_counts,
    new_inputs,
    table_inputs,
)
from manifit._trees.unseen import Levels, mean_scores, unseen_levels
from manifit._trees.workspace import Rule

_FEWEST_TO_HOLD_OUT, _TREES_IF_FEWER = 30, 200  # With fewer rows, nothing stops the trees early.
_MOST_HELD_OUT = 20_000  # rows, in each bag
_BAGS, _MOST_BAGGED_VALUES = 8, 1_500_000  # A table of more values gets one bag.
_FEW_SCORES, _MOST_BAGGED_SCORES = 10_000, 1_000_000  # Each row has a score for each class.
_RANDOMNESS = 1.5  # Noise in the choice of splits varies the trees, and so smooths their sum.
_ROWS_FOR_DEPTHS = (700, 1500, 50_000, 300_000)  # The depth is 4, and one more past each of these.


class BoostedTrees(Estimator):
    """A subclass's ``fit`` reads the rows with ``_read``, and hands its target to ``_boost``.

    Rows that come in batches are surveyed instead, and go to ``_boost_batches``.
    """

    _fits_by_block = True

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

    def _check_parameters(self) -> None:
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

    def _read(self, X: MatrixLike) -> Inputs:
        self._check_parameters()
        return fit_inputs(self, X)

    @property
    def _n_classes(self) -> int:
        return len(self.classes_) if is_classifier(self) else 0

    def _directions(self, inputs: Inputs) -> Array:
        """Return the monotone constraint of each column of numbers."""
        found = directions_for(self.monotonic_cst, self, inputs.encoders, inputs.numbers.shape[1])
        if (count := self._n_classes) > 2 and found.any():
            raise InputError(f"monotonic_cst is for a number or two classes, and y has {count}")
        return found

    def _boost(
        self, inputs: Inputs, target: Array, weight: Array, loss: Loss, held_out: Any = None
    ) -> None:
        """Grow the trees. ``held_out`` may give each bag's rows, in place of random ones."""
        directions = self._directions(inputs)
        if not weight.all():
            kept = np.flatnonzero(weight)
            if held_out is not None:
                held_out = [np.searchsorted(kept, own[weight[own] > 0]) for own in held_out]
            inputs, target, weight = inputs.at(kept), target[kept], weight[kept]
        weight = weight / weight.max()
        problem = Problem(inputs, target, weight / weight.mean(), loss, self._n_classes, directions)
        rng, rows = check_seed(self.random_state), len(target)
        targets = problem.category_targets() if inputs.codes else np.empty((rows, 0))
        levels, bins = level_counts(inputs.encoders), self._most_bins(rows)
        self._binning = Binning.fit(inputs, levels, targets, problem.weight, bins, rng)
        schedule, bags = self._schedule(rows), self._bags(rows)
        if held_out is None and self.early_stopping and rows >= _FEWEST_TO_HOLD_OUT:
            held_out = self._random_held_out(problem, bags, rng)
        elif held_out is None:
            held_out = [np.empty(0, int)]
            if self.early_stopping:
                schedule = schedule._replace(most_trees=min(self.max_iter, _TREES_IF_FEWER))
        by_bag = [held_out[bag % len(held_out)] for bag in range(bags)]
        self._keep(boost_in_memory(problem, self._binning, schedule, by_bag, rng), schedule)

    def _boost_batches(self, survey: Survey, coding: Coding, rng: np.random.Generator) -> None:
        """Grow the trees on rows that are never all in this process's memory."""
        sample, rows = survey.features(), survey.rows
        with survey.sample.numbering():
            inputs = fit_inputs(self, sample)
        if self._encoders:
            self._encoders = with_every_level(survey, self._encoders, encoder_settings(self))
            inputs = table_inputs(sample.to_dict(), self._encoders)
        directions = self._directions(inputs)
        parts = self._parts(rows) if self.early_stopping else 0
        plan = Plan.of(survey, coding, inputs.encoders, parts, new_key(rng))
        self._binning, means = fit_binning(survey, plan, inputs, self._most_bins(rows), rng)
        del sample, inputs
        schedule, features = self._schedule(rows), (self._binning, means, directions)
        self._keep(
            boost_in_batches(survey, plan, features, schedule, self._bags(rows), rng), schedule
        )

    def _keep(self, boosted: Boosted, schedule: Schedule) -> None:
        self._start, (self._features, self._cuts, self._values) = boosted.start, boosted.trees
        self.n_iter_, self.learning_rate_ = boosted.rounds, schedule.rule.rate
        self.validation_loss_curve_ = boosted.losses

    def _most_bins(self, rows: int) -> int:
        return int(_unless_auto(self.max_bins, min(max(rows // 32, 128), MAX_BINS)))

    def _schedule(self, rows: int) -> Schedule:
        """Return how the trees are grown on so many rows."""
        features, blocks = int(self._binning.places.max()) + 1, self._binning.blocks
        n_classes = self._n_classes
        multiclass = n_classes > 2  # Each tree then fits more values, and overfits sooner.
        last_rate = _unless_auto(self.learning_rate, 0.1 if multiclass else 0.3)
        rate = _unless_auto(
            self.learning_rate, np.clip(0.04 * (rows / 4000) ** 0.25, 0.025, last_rate)
        )
        depth = 4 + np.searchsorted(_ROWS_FOR_DEPTHS[: 2 if multiclass else None], rows)
        feature_share = _unless_auto(self.max_features, min(0.35, 4 / math.sqrt(features or 1)))
        # Leaving out whole blocks saves their time, but there must be enough to choose among.
        block_share = min(max(2 * feature_share, 4 / blocks), 1)
        # The penalty counts in rows, and this is the Hessian of a row whose class is unknown.
        hessian = (n_classes - 1) / n_classes**2 if n_classes else 1.0
        rule = Rule(
            depth=int(_unless_auto(self.max_depth, depth)),
            rate=rate,
            l2=self.l2_regularization * hessian,
            row_share=_unless_auto(self.subsample, min(0.4, 100_000 / rows)),
            lane_share=feature_share / block_share,
            randomness=_RANDOMNESS,
        )
        a_tree = max(round(block_share * blocks), 1)
        return Schedule(rule, last_rate, self.max_iter, self.n_iter_no_change, blocks, a_tree)

    def _bags(self, rows: int) -> int:
        return int(_unless_auto(self.n_bags, self._usual_bags(rows, self._n_classes)))

    def _parts(self, rows: int) -> int:
        """Return how many parts the rows are dealt into, of which each bag holds out one."""
        return round(max(1 / self.validation_fraction, rows / _MOST_HELD_OUT))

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
        parts = self._parts(len(order))
        if problem.n_classes:
            order = order[np.argsort(problem.target[order], kind="stable")]
            # The only row of a class must train.
            order = order[np.bincount(problem.target)[problem.target[order]] > 1]
        return [order[part::parts] for part in range(min(bags, parts))]

    def _scores(self, X: MatrixLike) -> Array:
        """Return the sum of the trees, with a column for each output."""
        check_is_fitted(self)
        self._check_shapes()
        if is_path(X):
            return np.concatenate([self._scores(frame) for frame in parquet_frames(X)])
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
