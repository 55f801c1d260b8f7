"""The test of whether the classes are separated, so that the unpenalised log loss has no minimum.

They are separated when some direction lowers no row's margin and raises at least one. Three kinds
of direction are tried: each column alone, the fitted coefficients, and Newton's step, which comes
to point along such a direction once the other rows have settled.

Counts are separated when some direction lowers only the means of rows whose count is zero.

Stops at the first such direction, or at a Newton step that barely moves any margin, which proves
that there is none.
"""

import numpy as np
from scipy import sparse

from manifit._losses.tweedie import Tweedie
from manifit._optim.curvature import choose_preconditioner, full_inverse
from manifit._optim.information import MAX_PARAMETERS
from manifit._optim.objective import Objective, block_scores
from manifit._optim.quasi_newton import line_search, minimise
from manifit._rows.moments import bordered_gram
from manifit._rows.rows import Block, dense
from manifit._runtime.arrays import Array

_NEWTON_STEPS = 30
_TIE = 1e-9  # A negative margin within this share of the largest margin is a tie.
_SMALL_SETS = (2, 3, 4, 5, 6, 8)  # the numbers of leading columns that are tried on their own


def may_be_separated(objective: Objective) -> bool:
    """Return False if a quick test shows that the optimum is finite.

    For counts that is so if no direction leaves all the scores of the positive ones unchanged.
    """
    if not isinstance(loss := objective.loss, Tweedie):
        return True
    if not loss.log_link or loss.power >= 2:
        return False
    rows, free = objective.rows, objective.free
    if len(free) > MAX_PARAMETERS or not free.any():
        return bool(free.any())
    some = rows.thinned(rows.n_rows // (100 * len(free)) | 1)
    positive = (some.y[:, 0] > 0) * (some.weight > 0) / some.n_rows
    scale = np.append(objective.columns.spread, 1)[free]
    moments = bordered_gram(some.whole, objective.columns.mean, positive)[np.ix_(free, free)]
    return bool(np.linalg.eigvalsh(moments / np.outer(scale, scale))[0] < 1e-8)


def separating_columns(objective: Objective, parameters: Array) -> Array | None:
    """Return the columns that separate the classes, or None. The fit must have nearly converged."""
    of_classes = not isinstance(objective.loss, Tweedie)
    if of_classes and len(alone := _columns_that_separate_alone(objective)):
        return alone
    if (direction := _separating_direction(objective, parameters)) is None:
        return None
    # Rank the columns by how far they move the scores apart, and name as few as will do.
    effects = np.ptp(np.vstack([direction, np.zeros_like(direction[:1])]), axis=0)[:-1]
    effects *= objective.columns.spread
    n_involved = np.count_nonzero(effects > 1e-6 * effects.max())
    ranked = np.argsort(-effects, kind="stable")[:n_involved]
    refits_are_cheap = choose_preconditioner(objective).exact
    for size in _SMALL_SETS:
        if refits_are_cheap and size < len(ranked):
            narrow = objective.only(ranked[:size])
            found = minimise(narrow, np.zeros(parameters.shape), 1e-4, 100)
            if _separating_direction(narrow, found.parameters) is not None:
                return np.sort(ranked[:size])
    return np.sort(ranked)


def _larger(first: Array, second: Array) -> Array:
    return np.maximum(first, second)


def _columns_that_separate_alone(objective: Objective) -> Array:
    """Return the columns in which one class lies to one side of the rest, or only touches them."""
    n_classes = max(objective.loss.n_outputs, 2)
    extremes = objective.rows.reduce(_class_extremes, n_classes, combine=_larger)
    found = np.zeros(objective.rows.n_columns, bool)
    for k in range(n_classes):
        # Reversing ``rest`` pairs this class's highest value with the others' lowest, and back.
        own, rest = extremes[:, k], np.delete(extremes, k, axis=1).max(axis=1)
        if objective.fit_intercept:
            found |= (own + rest[::-1] <= 0).any(axis=0)
        else:  # The boundary must be at zero.
            found |= (np.maximum(own, rest[::-1]) <= 0).any(axis=0)
    return np.flatnonzero(found & objective.columns.varying)


def _class_extremes(block: Block, n_classes: int) -> Array:
    """Return minus the lowest value, and the highest value, in each class and column."""
    extremes = np.full((2, n_classes, block.X.shape[1]), -np.inf)
    for k in np.unique(block.y[block.weight > 0]):
        part = block.X[(block.y == k) & (block.weight > 0)]
        part = part.tocsc() if sparse.issparse(part) else part
        extremes[:, k] = -dense(part.min(axis=0)), dense(part.max(axis=0))
    return extremes


def _separating_direction(objective: Objective, point: Array) -> Array | None:
    """Return ``point`` or a Newton step from there on, if it separates the classes; or None."""
    if _margin_range(objective, point)[0] > 0:
        return point
    if point.size > MAX_PARAMETERS:
        return None
    value, gradient = objective.evaluate(point)
    for _ in range(_NEWTON_STEPS):
        newton_step = -full_inverse(objective, point)(gradient)
        least, most = _margin_range(objective, newton_step)
        if max(-least, most) < 0.1:
            break
        if least >= -_TIE * most:
            return newton_step
        slope = float(np.vdot(gradient, newton_step))
        found = line_search(objective, point, newton_step, value, slope)
        if found is None:
            break
        step, value, gradient = found
        point = point + step
    return None


def _margin_range(objective: Objective, parameters: Array) -> tuple[float, float]:
    """Return the least and the greatest of the rows' margins."""
    model, of_counts = objective.unpack(parameters), isinstance(objective.loss, Tweedie)

    def extremes(block: Block) -> Array:
        scores = block_scores(block, *model)
        margins = _count_margins(scores, block) if of_counts else _class_margins(scores, block)
        return np.array([-margins.min(initial=np.inf), margins.max(initial=-np.inf)])

    minus_least, most = objective.rows.reduce(extremes, combine=_larger)
    return -minus_least, most


def _class_margins(scores: Array, block: Block) -> Array:
    """Return the lead of each row's own class's score over each of the others."""
    if len(scores) == 1:
        scores = np.vstack([np.zeros_like(scores), scores])
    margins = scores[block.y, np.arange(len(block.y))] - scores
    return margins[(np.arange(len(scores))[:, None] != block.y) & (block.weight > 0)]


def _count_margins(scores: Array, block: Block) -> Array:
    """Return how far the score of each zero falls. For another count, any move is a loss."""
    return -np.where(block.y[:, 0] > 0, np.abs(scores[0]), scores[0])[block.weight > 0]
