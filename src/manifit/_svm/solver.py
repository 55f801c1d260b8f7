"""The one solver of every kernel machine: SMO on a working set that changes.

    minimise  βᵀKβ / 2 - targetᵀβ,  with  lower ≤ β ≤ upper  and a fixed sum of β in each group

Each round optimises some of the variables on their own small matrix, and then computes whole rows
of K only for the variables that moved. A problem of middling size starts with SMO on all its
variables, which is often enough.

Float32 does the work until its rounding blocks progress. Where rows quantised to 16 bits do it
instead, the last round is in float64, on all the variables that are near the margin.

Stops when the KKT violation, measured with float64 kernel values, is below ``tol``.
"""

from typing import Any, NamedTuple

import numpy as np

from manifit._runtime.arrays import Array
from manifit._svm.face import descend_face
from manifit._svm.lazy_smo import lazy_smo
from manifit._svm.matrix import SMALL_ROWS, HeldSubmatrix, Submatrix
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
_STEP_VALUES = 100_000_000  # One call of SMO takes at most this many steps times variables.
# A problem that needs more steps on all its variables is hard enough to gain from a working set.
_LAZY_STEPS_PER_VARIABLE = 2
# In the problem's unit, quantised rows take the KKT violation down to the first of these. They are
# given up if a typical gradient's error is above the second, which would leave too many in doubt.
_QUANTISED_GOAL, _MAX_QUANTISED_NOISE = 0.01, 0.03
_DOUBTFUL_DEVIATIONS = 8  # The chance of a larger error from quantising is below 1e-13.
_MAX_FINISHING_SIZE = 4096  # The float64 matrix of this many variables takes 134 MB.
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
            end = self.steps + budget
            while allowed := min(min(end, max_steps) - self.steps, _STEP_VALUES // len(beta)):
                taken = smo(K, gradient, beta, *constraints, goal, allowed)
                self.steps += taken
                if taken < allowed:
                    break
            if self.steps < end:
                break
            noise = 4 * self.submatrix.matrix.magnitude.rounding * float(np.finfo(K.dtype).eps)
            descend_face(K, gradient, beta, lower, upper, group, noise)
        return self.steps > steps_before

    def float64_error(self) -> float:
        """Return a bound on the rounding error in a difference of two gradients."""
        magnitude = self.submatrix.matrix.magnitude
        l1_norm = self.l1_norm if magnitude.shares is None else np.abs(self.beta_by_error()).sum()
        return 4e-16 * magnitude.rounding * float(l1_norm)

    def beta_by_error(self) -> Array:
        """Return β, with each variable times its row's share of the largest rounding error."""
        shares = self.submatrix.matrix.magnitude.shares
        if shares is None:
            return self.beta
        return self.beta * np.resize(shares[self.submatrix.rows], len(self.beta))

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
        submatrix, matrix = self.submatrix, self.submatrix.matrix
        lower, upper, _ = self.constraints
        self._measure_afresh()
        if isinstance(submatrix, HeldSubmatrix) and matrix.dtype == np.float32:
            self._optimise_all(submatrix, tol, max_steps)
        working_set = np.empty(0, np.intp)
        size = _FIRST_COSTLY_SET_SIZE if matrix.is_cached else _FIRST_SET_SIZE
        checks = 0  # Each check in float64 that fails makes the goal stricter.
        while True:
            tolerance = tol * self.unit
            # Float32 keeps the looser bound, which only sends it on to float64 sooner.
            beta = self.beta_by_error() if matrix.dtype == np.float64 else self.beta
            noise = matrix.rounding * float(np.linalg.norm(beta))
            goal = max(tolerance * _TOL_SHARE ** (1 + checks), noise / 4)
            if matrix.is_quantised and certified and not checks:
                goal = max(goal, _QUANTISED_GOAL * self.unit)
            if self.kkt_violation > goal and self.steps < max_steps:
                working_set = self._next_working_set(working_set, size, goal)
                n_free = int(np.count_nonzero((lower < self.beta) & (self.beta < upper)))
                size = min(2 * size, max(_USUAL_SET_SIZE, 2 * n_free), _MAX_SET_SIZE)
                round_goal = max(0.7 * goal, self.kkt_violation / 10)
                with submatrix.own_threads():
                    if self._optimise(working_set, round_goal, max_steps):
                        continue
            in_float32 = matrix.dtype == np.float32
            if matrix.is_quantised:
                noise += float(np.median(self._quantisation_errors()))
                is_too_coarse = noise > _MAX_QUANTISED_NOISE * self.unit
            else:
                is_too_coarse = certified and noise > 2 * tolerance
            if in_float32 and self.steps < max_steps and (is_too_coarse or checks == 3):
                checks = 0 if matrix.is_quantised else checks
                matrix.raise_precision()
                self._measure_afresh()
                continue
            if not certified:
                return self.solution()
            with submatrix.own_threads():
                self._certify(tol, max_steps)
            checks += 1
            solution = self.solution()
            stalled = checks > 3 and not in_float32
            if solution.kkt_violation <= tol or self.steps >= max_steps or stalled:
                return solution

    def _measure_afresh(self) -> None:
        """Compute ``f`` from all of β, and not from its last change."""
        self.measure(self.submatrix.product(self.by_row(self.beta)))

    def _optimise_all(self, submatrix: HeldSubmatrix, tol: float, max_steps: int) -> None:
        """Take SMO steps on all the variables, until the goal is met or progress proves slow."""
        columns, K, slots = submatrix.held
        rows = columns.panels, columns.norms, columns.kernel.parameters, K, slots
        most = min(max_steps, _LAZY_STEPS_PER_VARIABLE * self.n_rows)
        while self.kkt_violation > (goal := _TOL_SHARE * tol * self.unit) and self.steps < most:
            if self.problem.finds_margin:
                goal = max(goal, self.kkt_violation / 100)
            left = most - self.steps
            taken = lazy_smo(*rows, self.gradient, self.beta, self.constraints, 0.9 * goal, left)
            if not taken:
                return
            self.steps += taken
            self._measure_afresh()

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

    def _certify(self, tol: float, max_steps: int) -> None:
        """Recompute in float64 each gradient that might be the worst violator but for rounding."""
        error = 4 * self.submatrix.matrix.rounding * self.l1_norm
        if self.submatrix.matrix.is_quantised:
            self._certify_quantised(error, tol, max_steps)
        else:
            self._check_in_float64(self.by_row(self._doubtful(error)))

    def _certify_quantised(self, error: float, tol: float, max_steps: int) -> None:
        """Optimise the variables near the margin in float64, and then check any still in doubt.

        ``error`` bounds the rounding of float32, to which that of the rows is added.
        """
        errors = error + _DOUBTFUL_DEVIATIONS * self._quantisation_errors()
        # The gradients have yet to move by about the present violation.
        variables = np.flatnonzero(self._doubtful(errors + 2 * self.kkt_violation))
        quantised_f, is_exact, count = self.f.copy(), np.zeros(self.n_rows, bool), len(variables)
        if 0 < count <= _MAX_FINISHING_SIZE and self.submatrix.matrix.has_room_for(8 * count**2):
            goal = _TOL_SHARE * tol * self.unit
            quantised_f = self._finish_in_float64(variables, goal, max_steps)
            is_exact[variables % self.n_rows] = True
        while True:
            # Copies of a row err alike, so the errors that have been seen may raise the doubt.
            errors = np.maximum(errors, 2 * np.abs(self.f - quantised_f).max())
            unchecked = self.by_row(self._doubtful(errors)) & ~is_exact
            if not unchecked.any():
                return
            self._check_in_float64(unchecked)
            is_exact |= unchecked

    def _doubtful(self, error: float | Array) -> Array:
        """Return whether each variable might be the worst violator, but for so large an error."""
        lower, upper, group = self.constraints
        doubtful = (self.beta < upper) & (self.gradient <= self.least_rising[group] + error)
        doubtful |= (self.beta > lower) & (self.gradient >= self.greatest_falling[group] - error)
        return doubtful

    def _check_in_float64(self, is_doubtful: Array) -> None:
        """Recompute ``f`` in float64 at the rows that a mask marks."""
        positions = np.flatnonzero(is_doubtful)
        self.f[positions] = self.submatrix.float64_product(self.by_row(self.beta), positions)
        self.measure(self.f)

    def _quantisation_errors(self) -> Array:
        """Return the likely error in each variable's gradient, from the rounding of the rows."""
        errors = self.submatrix.quantisation_errors(self.by_row(self.beta), self.f)
        return np.resize(errors, len(self.beta))

    def _finish_in_float64(self, variables: Array, goal: float, max_steps: int) -> Array:
        """Optimise some variables on their float64 matrix, which leaves their gradients exact.

        Returns the ``f`` that quantised rows give for the new β.
        """
        submatrix, positions = self.submatrix, variables % self.n_rows
        beta, fixed = self.beta[variables], self.beta.copy()
        fixed[variables] = 0
        from_fixed = submatrix.float64_product(self.by_row(fixed), positions)
        K = submatrix.matrix.among(submatrix.rows[positions], np.float64)
        gradient = from_fixed + K[:, : len(beta)] @ beta - self.problem.target[variables]
        constraints = tuple(part[variables] for part in self.constraints)
        self.descend(K, gradient, beta, constraints, goal, max_steps)
        change = np.bincount(positions, beta - self.beta[variables], self.n_rows)
        self.beta[variables] = beta
        quantised_f = self.f + submatrix.product(change)
        f = quantised_f.copy()
        f[positions] = from_fixed + K[:, : len(beta)] @ beta
        self.measure(f)
        return quantised_f
