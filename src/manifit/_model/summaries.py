"""What a model keeps of its training, for ``check`` to compare new rows with.

A column is kept as counts: of its commonest levels, or of the bins between some round numbers. No
edge is a value of the rows that were counted, and a count of fewer than five rows is kept as 0.
"""

from dataclasses import dataclass

from manifit._core.stored import stored
from manifit._runtime.arrays import Array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summaries:
    """The training rows' columns, and the model's answers and score on held-out rows.

    Attributes
    ----------
    places, edges, counts : ndarray
        Each has a row for each number that was measured: the place of its column among the used
        ones, the edges of its bins, padded with infinity, and the count of each bin and then of
        the missing values.
    are_whole : ndarray
        For each of those numbers, whether all its values were whole.
    measures : dict
        For each text or vector, what was measured in its rows of those arrays, such as "length".
    levels : dict
        For each category, the counts of the schema's first levels, and then of its other levels,
        of the levels that are too rare to be known, and of the missing values.
    target, weight, groups : str or None
        The names of those columns.
    group_size : float
        The mean size of a row's group.
    exposure_edges, exposure_counts : ndarray
        The bins of the exposure, which are empty if there is none.
    exposure_mean : float
        The mean exposure, or 1.
    refitted : int
        The number of the training rows that the final model was asked about. Its answers can have
        another level or spread than those of the folds' models.
    refit_means, refit_counts, refit_decisions
        The final model's ``output_means``, ``output_counts`` and ``decisions`` for those rows.
    tested : int
        The number of the held-out rows, which the remaining fields are about.
    output_means, output_spreads : ndarray
        The mean and the standard deviation of the predicted number, or of each probability.
    output_edges, output_counts : ndarray
        The bins of the ``main_output``.
    decisions : list of int
        The count of each decided class.
    total_spread : float
        The standard deviation of the predictions, each multiplied by its exposure, or 0 with none.
    target_deviation : float
        The mean absolute deviation of the target or its rate, or the sum of each class's.
    metric, rare
        The name of the score, and the place of the class that it takes as the positive one.
    replaces_callable : bool
        Whether that score stands in for the caller's own, which a file cannot hold.
    score, score_error, baseline : float
        The score, its standard error, and the score of ignoring the features.
    gap, gap_spread : float
        The mean and the standard deviation of the ``calibration_gaps``.
    """

    places: Array
    edges: Array
    counts: Array
    are_whole: Array
    measures: dict[str, list[str]]
    levels: dict[str, list[int]]
    target: str
    weight: str | None
    groups: str | None
    group_size: float
    exposure_edges: Array
    exposure_counts: Array
    exposure_mean: float
    refitted: int
    refit_means: Array
    refit_counts: Array
    refit_decisions: list[int]
    tested: int
    output_means: Array
    output_spreads: Array
    output_edges: Array
    output_counts: Array
    decisions: list[int]
    total_spread: float
    target_deviation: float
    metric: str
    rare: int
    replaces_callable: bool
    score: float
    score_error: float
    baseline: float
    gap: float
    gap_spread: float

    _stored = stored(
        *("places", "edges", "counts", "are_whole", "measures", "levels"),
        *("target", "weight", "groups", "group_size", "tested"),
        *("output_means", "output_spreads", "output_edges", "output_counts", "decisions"),
        *("exposure_edges", "exposure_counts", "exposure_mean", "total_spread", "target_deviation"),
        *("refitted", "refit_means", "refit_counts", "refit_decisions"),
        *("metric", "rare", "replaces_callable", "score", "score_error", "baseline"),
        *("gap", "gap_spread"),
    )

    def __repr__(self) -> str:
        return f"Summaries({self.metric} {self.score:.4f} on {self.tested:,} held-out rows)"
