"""The one solver of every kernel machine: SMO on a working set that changes.

    minimise  βᵀKβ / 2 - targetᵀβ,  with  lower ≤ β ≤ upper  and a fixed sum of β in each group

Each round optimises some of the variables on their own small matrix, and then computes whole rows
of K only for the variables that moved. Float32 does the work until its rounding blocks progress.

Stops when the KKT violation, measured with float64 kernel values, is below ``tol``.
"""

from typing import Any, NamedTuple

import numpy as np

from manifit._runtime.arrays import Array
from manifit._svm.face import descend_face
from manifit._svm.matrix import SMALL_ROWS, Submatrix
from manifit._svm.problems import Problem
from manifit._svm.smo import levels, smo

# The working set starts with a few variables, and fewer still if their kernel values are costly. It
# doubles each round up to its usual size. It grows beyond that to twice the number of free
# variables, because these converge slowly unless they are optimised together.
_FIRST_SET_SIZE, _FIRST_COSTLY_SET_SIZE = 256, 64
_USUAL_SET_SIZE, _MAX_SET_SIZE = 512, 2048
# SMO gets this many steps for each variable before a Newton step is tried, and the two alternate
# this many times on one working set.
_SMO_STEPS_PER_VARIABLE = 10
_ALTERNATIONS = 3
_TOL_SHARE = 0.8  # The solver aims for this share of the tolerance, to leave room for rounding.
_MIN_MARGIN = 1e-5  # A ν-margin below this share of the largest kernel value counts as none.


class Solution(NamedTuple):
    """The answer to one problem. A row's score is ``K @ coef + intercept``."""

    coef: Array
    intercept: float
    scores: Array  # These are the scores of the problem's own rows.
    score_error: float  # This bounds a score's rounding error in float64.
    kkt_violation: float
    steps: int
    beta: Array  # The problem's own variables, from which a later solve can start.


def solve(
    submatrix: Submatrix,
    problem: Problem,
    tol: float,
    max_steps: int = -1,
    start: Array | None = None,
    certified: bool = True,
    small_rows: int = SMALL_ROWS,
) -> Solution:
    """Return the solution of ``problem``, starting from zero or from near ``start``.

    A ``max_steps`` of -1 sets a limit that only a stalled problem reaches. Unless ``certified``,
    a KKT violation that was measured in float32 is not checked again in float64. Up to
    ``small_rows``, the whole matrix is computed at once.
    """
    if max_steps < 0:
        max_steps = 5_000_000 + 500 * len(submatrix.rows)
    if len(submatrix.rows) <= small_rows:
        return _WholeMatrixSolver(submatrix, problem, start).run(tol, max_steps)
    return _WorkingSetSolver(submatrix, problem, start).run(tol, max_steps, certified)


class _Solver:
    """The state of a solve: β, and ``f = K β`` on the problem's rows."""

    def __init__(self, submatrix: Submatrix, problem: Problem, start: Array | None) -> None:
        self.submatrix = submatrix
        self.problem = problem
        self.n_rows = len(submatrix.rows)
        self.steps = 0
        self.beta = problem.feasible(np.zeros(len(problem.target)) if start is None else start)
        self.constraints = problem.lower, problem.upper, problem.group

    def by_row(self, values: Array) -> Array:
        """Return a value for each row, adding up the two variables that regression gives it."""
        n = self.n_rows
        return values if len(values) == n else values[:n] + values[n:]

    def measure(self, f: Array) -> None:
        """Take ``f`` as the new ``K β``, and update the gradient and the KKT violation."""
        problem = self.problem
        self.f = f
        self.gradient = (f - problem.target.reshape(-1, self.n_rows)).ravel()
        by_group, self.kkt_violation, self.l1_norm = levels(
            self.gradient, self.beta, *self.constraints
        )
        self.least_rising, self.greatest_falling = by_group[0], by_group[1]
        self.multipliers = by_group[2].tolist()
        self.margin, self.unit = 1.0, problem.unit
        if problem.finds_margin:
            self.margin = (self.multipliers[0] - self.multipliers[1]) / 2
            narrowest = _MIN_MARGIN * self.submatrix.matrix.magnitude.largest
            self.unit = min(max(self.margin, narrowest), 1) or 1

    def descend(
        self, K: Array, gradient: Array, beta: Array, constraints: Any, goal: float, max_steps: int
    ) -> bool:
        """Improve variables whose matrix is in memory, in place, and return whether any moved."""
        lower, upper, group = constraints
        budget = _SMO_STEPS_PER_VARIABLE * len(beta) + 500
        budget *= max(1, len(beta) // _USUAL_SET_SIZE)  # A Newton step costs more on a larger set.
        steps_before = self.steps
        for _ in range(_ALTERNATIONS):
            taken = smo(K, gradient, beta, *constraints, goal, min(budget, max_steps - self.steps))
            self.steps += taken
            if taken < budget:
                break
            noise = 4 * self.submatrix.matrix.magnitude.rounding * float(np.finfo(K.dtype).eps)
            descend_face(K, gradient, beta, lower, upper, group, noise)
        return self.steps > steps_before

    def float64_error(self) -> float:
        """Return a bound on the rounding error in a difference of two gradients."""
        return 4e-16 * self.submatrix.matrix.magnitude.rounding * self.l1_norm

    def solution(self) -> Solution:
        """Return the present point. That of a ν-classifier is rescaled to have a margin of 1."""
        unit = min(self.margin, 1) if self.problem.finds_margin else self.unit
        kkt_violation = (self.kkt_violation + self.float64_error()) / unit if unit > 0 else np.inf
        scale = 1 / self.margin if self.margin > 0 else 1.0
        intercept = -sum(self.multipliers) / len(self.multipliers) * scale
        coef = self.by_row(self.beta) * scale
        scores = self.f * scale + intercept
        score_error = self.float64_error() * scale
        return Solution(coef, intercept, scores, score_error, kkt_violation, self.steps, self.beta)


class _WholeMatrixSolver(_Solver):
    """The solver of a small problem, whose working set is all of its variables."""

    def run(self, tol: float, max_steps: int) -> Solution:
        submatrix = self.submatrix
        by_rows = submatrix.whole[:, : self.n_rows]
        by_variables = submatrix.doubled if len(self.beta) > self.n_rows else submatrix.whole
        while True:
            self.measure(by_rows @ self.by_row(self.beta))
            goal = max(_TOL_SHARE * tol * self.unit, self.float64_error() / 4)
            if self.kkt_violation <= goal or self.steps >= max_steps:
                return self.solution()
            if self.problem.finds_margin:
                # The margin narrows as it is found, so the goal is approached in stages.
                goal = max(goal, self.kkt_violation / 100)
            moved = self.descend(
                by_variables, self.gradient, self.beta, self.constraints, 0.9 * goal, max_steps
            )
            if not moved:
                return self.solution()


class _WorkingSetSolver(_Solver):
    """The solver of a large problem, which never holds all of its kernel matrix."""

    def run(self, tol: float, max_steps: int, certified: bool) -> Solution:
        matrix, (lower, upper, _) = self.submatrix.matrix, self.constraints
        self.measure(self.submatrix.product(self.by_row(self.beta)))
        working_set = np.empty(0, np.intp)
        size = _FIRST_COSTLY_SET_SIZE if matrix.is_cached else _FIRST_SET_SIZE
        checks = 0  # Each check in float64 that fails makes the goal stricter.
        while True:
            tolerance = tol * self.unit
            noise = matrix.rounding * float(np.linalg.norm(self.beta))
            goal = max(tolerance * _TOL_SHARE ** (1 + checks), noise / 4)
            if self.kkt_violation > goal and self.steps < max_steps:
                working_set = self._next_working_set(working_set, size, goal)
                n_free = int(np.count_nonzero((lower < self.beta) & (self.beta < upper)))
                size = min(2 * size, max(_USUAL_SET_SIZE, 2 * n_free), _MAX_SET_SIZE)
                if self._optimise(working_set, max(0.7 * goal, self.kkt_violation / 10), max_steps):
                    continue
            if not certified:
                return self.solution()
            in_float32 = matrix.dtype == np.float32
            if in_float32 and self.steps < max_steps and (noise > 2 * tolerance or checks == 3):
                matrix.switch_to_float64()
                self.measure(self.submatrix.product(self.by_row(self.beta)))
                continue
            self._check_in_float64()
            checks += 1
            solution = self.solution()
            stalled = checks > 3 and not in_float32
            if solution.kkt_violation <= tol or self.steps >= max_steps or stalled:
                return solution

    def _next_working_set(self, last: Array, size: int, goal: float) -> Array:
        """Return the worst violators in each direction, and free variables of the last set.

        Those of the last set fill at most three quarters of ``size``.
        """
        lower, upper, group = self.constraints
        is_free = (lower[last] < self.beta[last]) & (self.beta[last] < upper[last])
        kept = last[is_free][: size * 3 // 4]
        taken = np.zeros(len(self.beta), bool)
        taken[kept] = True
        added: list[Array] = []
        sides = [(g, rising) for g in range(len(self.multipliers)) for rising in (True, False)]
        for done, (number, rising) in enumerate(sides):
            if rising:
                violation = self.greatest_falling[number] - self.gradient
                movable = self.beta < upper
            else:
                violation = self.gradient - self.least_rising[number]
                movable = self.beta > lower
            found = np.flatnonzero(movable & (violation > goal / 2) & ~taken & (group == number))
            quota = (size - len(kept) - sum(len(part) for part in added)) // (len(sides) - done)
            if len(found) > quota:
                found = found[np.argpartition(-violation[found], quota)[:quota]]
            taken[found] = True
            added.append(found)
        return np.concatenate([*added, kept])  # The newest come first, so they are kept longest.

    def _optimise(self, working_set: Array, goal: float, max_steps: int) -> bool:
        """Optimise the working set, update every gradient, and return whether β moved."""
        variables = np.sort(working_set)
        positions = variables % self.n_rows
        K = self.submatrix.among(positions)
        beta = self.beta[variables]
        constraints = tuple(part[variables] for part in self.constraints)
        self.descend(K, self.gradient[variables], beta, constraints, goal, max_steps)
        change = np.bincount(positions, beta - self.beta[variables], self.n_rows)
        moved = not np.array_equal(beta, self.beta[variables])
        self.beta[variables] = beta
        self.measure(self.f + self.submatrix.product(change))
        return moved

    def _check_in_float64(self) -> None:
        """Recompute in float64 each gradient that might be the worst violator but for rounding."""
        lower, upper, group = self.constraints
        error = 4 * self.submatrix.matrix.rounding * float(np.abs(self.beta).sum())
        doubtful = (self.beta < upper) & (self.gradient <= self.least_rising[group] + error)
        doubtful |= (self.beta > lower) & (self.gradient >= self.greatest_falling[group] - error)
        positions = np.flatnonzero(self.by_row(doubtful))
        self.f[positions] = self.submatrix.float64_product(self.by_row(self.beta), positions)
        self.measure(self.f)
