"""The elastic net along a path of penalties, solved exactly on the Gram matrix of a working set.

    minimise  Σ weight · (y - Xw - b)² / (2 Σ weight)  +  penalty(w)

With few columns, the working set is all of them. Otherwise a batch of penalties is solved on the
likeliest columns, and one pass over X checks the whole batch and ranks the columns for the next.
A problem that is too large or too sparse for this goes to the proximal Newton solver.

Stops when the duality gap falls below ``tol`` times the objective at w = 0.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from manifit._losses.regression import Squared
from manifit._optim.active_set import ActiveSet
from manifit._optim.design import Design
from manifit._optim.penalties import Penalty
from manifit._optim.proximal_newton import MAX_MATRIX, PenalisedLoss, Solution, top_indices
from manifit._runtime.arrays import Array
from manifit._runtime.caching import cached_property
from manifit._runtime.threads import serial_blas

_BATCH = 50  # penalties that share one working set
_MIN_NEW_COLUMNS = 100  # the least room that a working set has for columns not yet in use


class ElasticNetProblem:
    """The elastic net for one of the rows' targets.

    The target is centred, so each solution has one row of coefficients and an offset of zero.
    ``baseline`` is the objective at w = 0, against which gaps are measured.
    """

    def __init__(self, design: Design, output: int = 0) -> None:
        self.design = design
        self._output = output
        self.zero = Solution(np.zeros((1, design.rows.n_columns)), np.zeros(1))
        (self._neg_gradient_at_zero,), (loss,) = self._evaluate(self.zero.coef)
        self.baseline = float(loss) or 1.0

    def _evaluate(self, coefs: Array) -> tuple[Array, Array]:
        """Return minus the gradient, and the loss, at each row of ``coefs``. This reads X once."""
        outputs = np.full(len(coefs), self._output)
        neg_gradients, squares = self.design.residual_moments(coefs, outputs)
        return neg_gradients, squares / 2

    @cached_property
    def _proximal_newton(self) -> PenalisedLoss:
        y = self.design.targets(np.array([self._output]))[0]
        return PenalisedLoss(self.design, Squared(), y, np.zeros(1))

    def intercepts(self, coefs: Array) -> Array:
        """Return the best intercept for each row of ``coefs``."""
        return self.design.levels[self._output] - coefs @ self.design.mean

    def largest_l1(self, factors: Array, positive: bool) -> float:
        """Return the least L1 strength that holds every penalised coefficient at zero."""
        neg_gradient, penalised = self._neg_gradient_at_zero, factors > 0
        if not penalised.all():  # The gradient is taken after fitting the unpenalised columns.
            overwhelming = Penalty(1e100, 0.0, factors, positive)
            (neg_gradient,), _ = self._evaluate(self.solve(overwhelming, None, 1e-9, 1000).coef)
        sizes = neg_gradient if positive else np.abs(neg_gradient)
        return float((sizes[penalised] / factors[penalised]).max(initial=0))

    def solve(self, penalty: Penalty, start: Array | None, tol: float, max_iter: int) -> Solution:
        """Return the solution for one penalty, with its gap recomputed from the rows."""
        with serial_blas():
            found = next(self._solutions([penalty], start, tol, max_iter))
        (neg_gradient,), (loss,) = self._evaluate(found.coef)
        checked = self._with_gap(penalty, found.coef[0], neg_gradient, loss)
        found = checked._replace(n_iter=found.n_iter)
        if found.gap <= tol:
            return found
        return self._proximal_newton.minimise(penalty, found, tol, max_iter)

    def path(
        self, penalties: Sequence[Penalty], start: Array | None, tol: float, max_iter: int
    ) -> tuple[Array, Array, list[int]]:
        """Return the coefficients, gap and iterations for each penalty, given strongest first."""
        coefs = np.empty((len(penalties), self.design.rows.n_columns))
        gaps, n_iter = np.empty(len(penalties)), []
        with serial_blas():
            for at, found in enumerate(self._solutions(penalties, start, tol, max_iter)):
                coefs[at], gaps[at] = found.coef, found.gap
                n_iter.append(found.n_iter)
        return coefs, gaps, n_iter

    def _solutions(
        self, penalties: Sequence[Penalty], start: Array | None, tol: float, max_iter: int
    ) -> Iterator[Solution]:
        """Yield each penalty's solution. Proximal Newton finishes what the exact solvers leave."""
        last = self.zero
        if start is not None:
            start = start.clip(0) if penalties[0].positive else start
            last = last._replace(coef=start[None] * self.design.varying)
        rows = self.design.rows
        # The whole Gram matrix pays up to this width. Along a path on tall data it is reused.
        max_columns = 300 if rows.is_sparse or rows.n_rows < rows.n_columns else 1000
        if len(penalties) > 1 and rows.n_rows > rows.n_columns:
            max_columns *= 2
        exact: Iterator[Solution] = iter(())
        if rows.n_columns <= max_columns:
            exact = self._on_all_columns(penalties, last.coef[0], max_iter)
        elif not rows.is_sparse:
            exact = self._on_working_sets(penalties, last.coef[0], tol, max_iter)
        for penalty in penalties:
            last = next(exact, last._replace(gap=np.inf, n_iter=0))
            if last.gap > tol:
                last = self._proximal_newton.minimise(penalty, last, tol, max_iter)
            yield last

    def _with_gap(
        self, penalty: Penalty, coef: Array, neg_gradient: Array, loss: float
    ) -> Solution:
        """Return ``coef`` as a solution, with its relative duality gap."""

        def loss_gap(shrink: float) -> float:
            return (1 - shrink) ** 2 * loss

        coef, scale = coef[None], self.design.inverse_spread
        gap = penalty.relative_gap(coef, neg_gradient[None], scale, self.baseline, loss_gap)
        return Solution(coef, self.zero.offset, gap)

    def _on_all_columns(
        self, penalties: Sequence[Penalty], coef: Array, max_iter: int
    ) -> Iterator[Solution]:
        """Yield each penalty's solution from the whole Gram matrix, with no further pass over X."""
        G, q = self.design.covariance, self._neg_gradient_at_zero
        solver = ActiveSet(G, coef, q - coef @ G)
        for penalty in penalties:
            rounds = solver.solve(penalty, max_iter)
            coef = solver.coef.copy()
            solver.neg_gradient = q - coef @ G
            loss = max(self.baseline - coef @ (q + solver.neg_gradient) / 2, 0)
            found = self._with_gap(penalty, coef, solver.neg_gradient, loss)
            # Where large coefficients cancel, G has lost too many digits to certify them.
            rounding = 1e-15 * (np.abs(coef) @ self.design.columns.spread) ** 2 / self.baseline
            yield found._replace(gap=found.gap + rounding, n_iter=rounds)

    def _on_working_sets(
        self, penalties: Sequence[Penalty], coef: Array, tol: float, max_iter: int
    ) -> Iterator[Solution]:
        """Yield each penalty's solution. If the working set grows too large, stop early."""
        design, n_iter = self.design, 0
        priority = penalties[0].kkt_violation(self._neg_gradient_at_zero) * design.inverse_spread
        kept = coef != 0
        while penalties:
            priority[kept] = np.inf
            priority[~design.varying] = -np.inf
            size = int(kept.sum()) + max(_MIN_NEW_COLUMNS, int(np.count_nonzero(coef)))
            if size > MAX_MATRIX:
                yield Solution(coef[None], self.zero.offset, np.inf, n_iter)
                return
            working_set = top_indices(priority, size, -np.inf)
            batch = penalties[:_BATCH]
            coefs, rounds = self._solve_batch(batch, working_set, coef, max_iter - n_iter)
            neg_gradients, losses = self._evaluate(coefs)
            violations = np.array(
                [p.kkt_violation(row) for p, row in zip(batch, neg_gradients, strict=False)]
            )
            violations[:, working_set] = np.minimum(violations[:, working_set], 0)
            # Accept the solutions up to the first that needs a column outside the working set.
            done = 0
            for coef, neg_gradient, loss in zip(coefs, neg_gradients, losses, strict=True):
                found = self._with_gap(penalties[done], coef, neg_gradient, loss)
                n_iter += rounds[done]
                if found.gap > tol and n_iter < max_iter and violations[done].max() > 0:
                    break
                yield found._replace(n_iter=min(n_iter, max_iter))
                done += 1
                n_iter = 0
            ahead = slice(min(done, len(coefs) - 1), None)
            priority = violations[ahead].max(axis=0) * design.inverse_spread
            in_use = coefs[ahead].any(axis=0)
            # If none was accepted, the old columns stay, so that the same failure cannot repeat.
            kept = in_use if done else in_use | kept
            penalties = penalties[done:]

    def _solve_batch(
        self, penalties: Sequence[Penalty], working_set: Array, start: Array, max_iter: int
    ) -> tuple[Array, list[int]]:
        """Return the solutions within the working set, and the rounds that each took."""
        G = self.design.covariance_of(working_set)
        q = self._neg_gradient_at_zero[working_set]
        solver = ActiveSet(G, start[working_set], q - start[working_set] @ G)
        coefs, rounds = np.zeros((len(penalties), len(start))), []
        for coef, penalty in zip(coefs, penalties, strict=True):
            rounds.append(solver.solve(penalty.on(working_set), max_iter))
            coef[working_set] = solver.coef
            if solver.n_active > 0.8 * len(working_set):  # Weaker penalties need more columns.
                break
        return coefs[: len(rounds)], rounds
