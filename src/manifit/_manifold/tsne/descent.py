"""Gradient descent on the t-SNE objective.

    minimise  KL(P ‖ Q),  with Q the normalised Student kernel of the map's distances

Steps use momentum and a gain for each coordinate. The objective is not convex, so there is no
stopping rule: a fixed schedule runs, first with the attraction exaggerated and then plain.

A large map takes two short cuts, which only change the way to its resting point. The repulsion and
the attraction are summed in full only every few steps. In between, a sample of each row's edges
follows the change in the attraction, as a control variate. And since the last phase would be spent
mostly on growing the map, each of its steps also dilates it, by a share that fades as 1 / step.
"""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from manifit._manifold.tsne.affinities import Affinities
from manifit._manifold.tsne.attraction import attract, edge_divergence, sample_edges
from manifit._manifold.tsne.repulsion import repel
from manifit._manifold.tsne.start import SPREAD
from manifit._manifold.tsne.steps import Motion
from manifit._manifold.tsne.tree import LEAF, Tree
from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_map, parallel_spans, spans

REPORT_EVERY = 10
_FINE_ANGLE = 0.1  # for the reported divergence
_STABLE_RATE = 1.5  # Past this many times the automatic learning rate, old forces overshoot.
_UNFOLDING_STEPS, _FINAL_STEPS = 30, 40


class Pace(NamedTuple):
    """How far the short cuts go, on a map of at least so many ``rows``.

    The intervals count the steps between full sums. They are shorter at the two ends of the plain
    phase, where the map unfolds quickly and where its finest detail settles. ``dilation`` is the
    power of the step number by which the map is made to grow.
    """

    rows: int
    interval: int
    unfolding_interval: int
    final_interval: int
    dilation: float


# A small map settles within its steps, and the short cuts would blur it. The larger a map is, the
# more slowly it changes, and the further it is from its full size when the steps run out.
_NO_SHORT_CUTS = Pace(0, 1, 1, 1, 0.0)
_PACES = Pace(15_000, 5, 2, 2, 0.65), Pace(50_000, 10, 2, 2, 0.75), Pace(300_000, 20, 2, 5, 0.88)
_PACE_IN_THREE_DIMENSIONS = Pace(15_000, 5, 2, 2, 0.55)  # Longer intervals blur any such map.
# After more steps, or at less than this share of the automatic learning rate, the quicker paces
# would dilate a map faster than its forces could answer.
_MOST_QUICK_STEPS, _LEAST_QUICK_RATE = 500, 0.5
# A start whose quartiles are this far apart is already as wide as a finished map. It must not be
# dilated, and its points have far to go, which long intervals would slow.
_WIDE_START = 80
_PACE_FROM_A_WIDE_START = Pace(15_000, 5, 2, 2, 0.0)


class Phase(NamedTuple):
    """A run of steps. The rate multiplies the gradient without its constant factor."""

    steps: int
    exaggeration: float
    learning_rate: float

    @property
    def is_plain(self) -> bool:
        """Whether the exaggeration is too slight to hold the clusters tight."""
        return self.exaggeration < 2


def _pace_for(n: int, dimensions: int, phase: Phase, starts_wide: bool) -> Pace:
    """Return the quickest pace at which a map of this shape can take the phase."""
    rate = phase.learning_rate * phase.exaggeration / n
    if n < _PACES[0].rows or rate >= _STABLE_RATE:
        return _NO_SHORT_CUTS
    if starts_wide:
        return _PACE_FROM_A_WIDE_START
    if dimensions == 3:
        return _PACE_IN_THREE_DIMENSIONS
    if phase.steps > _MOST_QUICK_STEPS or rate < _LEAST_QUICK_RATE:
        return _PACES[0]
    return max(pace for pace in _PACES if pace.rows <= n)


def _is_wide(start: Array) -> bool:
    """Return whether most of the points start far apart, to judge by about a thousand."""
    low, high = np.quantile(start[:: len(start) // 1000 + 1], [0.25, 0.75], axis=0)
    return bool((high - low).max() > _WIDE_START)


def as_planes(points: Array) -> Array:
    """Return coordinates of shape (n, dimensions) as float32 planes."""
    n, dimensions = points.shape
    padded = np.zeros((n, 4 if dimensions == 3 else 2), np.float32)
    padded[:, :dimensions] = points
    return np.ascontiguousarray(padded.reshape(n, -1, 2).transpose(1, 0, 2))


class Layout:
    """The points' positions during the descent, with the optimiser's state and the tree."""

    def __init__(self, affinities: Affinities, start: Array, angle: float) -> None:
        self.n, self.dimensions = start.shape
        self.planes = as_planes(start)
        self._affinities, self._angle = tuple(affinities), angle
        self._attraction, self._repulsion = np.zeros_like(self.planes), np.zeros_like(self.planes)
        self._normaliser = 1.0
        is_large = bool(angle) and self.n >= _PACES[0].rows
        self._starts_wide = is_large and _is_wide(start)
        self._motion = Motion(self.planes, sample_edges(affinities, self.n if is_large else 0))
        self.n_steps = self._rebuild_at = 0
        self._tree = Tree(tuple(self.planes))
        # Enough spans to balance the threads, and few enough that Python's share stays small.
        self._span = int(np.clip(self.n // 16, 512, 16_384)) // LEAF * LEAF

    @property
    def points(self) -> Array:
        """The coordinates, of shape (n, dimensions)."""
        return np.concatenate(self.planes, axis=1)[:, : self.dimensions]

    def run(self, phases: Sequence[Phase]) -> Iterator[Phase]:
        """Take the steps that are left. Yield before each full sum, and at every report."""
        first = 0
        for phase in phases:
            while first <= self.n_steps < first + phase.steps:
                self._advance(phase, self.n_steps - first, is_last=phase is phases[-1])
                if self.n_steps == first + phase.steps:
                    self._undo_shrinking()
                yield phase
            first += phase.steps

    def _advance(self, phase: Phase, step: int, is_last: bool) -> None:
        """Take the steps until the next full sum or report. ``step`` counts within the phase."""
        if step == 0:
            self._motion.restart()
        pull_weight = float(phase.learning_rate * phase.exaggeration / self.n)
        pace = _NO_SHORT_CUTS
        if self._angle:
            pace = _pace_for(self.n, self.dimensions, phase, self._starts_wide)
        interval = pace.interval
        if phase.is_plain and step < _UNFOLDING_STEPS:
            interval = pace.unfolding_interval
        elif phase.is_plain and step >= phase.steps - _FINAL_STEPS:
            interval = pace.final_interval
        is_fresh = step == 0 or self.n_steps % interval == 0
        if is_fresh:
            self._renew_gradient(phase, step, pull_weight)
        count = min(interval - self.n_steps % interval, REPORT_EVERY - self.n_steps % REPORT_EVERY)
        steps = range(step, min(step + count, phase.steps))
        # Exaggeration slows a map's growth, but held forces alone would leave it too small even so.
        dilation = pace.dilation / max(phase.exaggeration, 1) ** 1.5 if is_last else 0
        growths = [
            1 + dilation / (at + _UNFOLDING_STEPS) if at > _UNFOLDING_STEPS else 1 for at in steps
        ]
        self._motion.take_steps(np.array(growths, np.float32), pull_weight, is_fresh)
        self.n_steps += len(steps)

    def _renew_gradient(self, phase: Phase, step: int, pull_weight: float) -> None:
        """Sum the forces in full, and keep their gradient, times the learning rate."""
        rebuild = step == 0 or self.n_steps >= self._rebuild_at
        self._sum_forces(rebuild)
        if rebuild:
            # Under exaggeration, points swing past each other and always need a new tree.
            # Without it they slow down, so the leaves stay compact for longer and longer.
            self._rebuild_at = self.n_steps + 1 + (step // 40 if phase.is_plain else 0)
        gradient = np.multiply(self._attraction, pull_weight, out=self._motion.gradient)
        gradient -= float(phase.learning_rate / self._normaliser) * self._repulsion

    def _arrays(self) -> dict[str, Array]:
        tree, motion = self._tree, self._motion
        moving = {"planes": self.planes, "velocity": motion.velocity, "gains": motion.gains}
        moving |= {"gradient": motion.gradient}
        return moving | {"order": tree.order, "links": tree.links, "leaves": tree.leaves}

    @property
    def state(self) -> dict[str, Array]:
        """Everything that the next step depends on, apart from the affinities."""
        return self._arrays() | {"steps": np.array([self.n_steps, self._rebuild_at])}

    def resume(self, state: Mapping[str, Array]) -> None:
        """Go back to the ``state`` of a layout with the same affinities."""
        self.n_steps, self._rebuild_at = state["steps"].tolist()
        for name, array in self._arrays().items():
            array[:] = state[name]

    def _undo_shrinking(self) -> None:
        """Restore the starting size, since exaggeration shrinks unclustered data without limit."""
        spread = float(self.planes.astype(np.float64).std())
        if 0 < spread < SPREAD:
            self.planes *= SPREAD / spread

    def kl_divergence(self) -> float:
        """Return the objective at the present coordinates."""
        planes = tuple(self.planes)
        normaliser = self._repel(Tree(planes), min(self._angle, _FINE_ANGLE))
        edges = sum(parallel_spans(edge_divergence, self.n, 4096, self._affinities, planes))
        return max(float(edges / self.n + np.log(normaliser / self.n)), 0.0)

    def _sum_forces(self, rebuild: bool) -> None:
        """Fill in the attraction, the repulsion, and the normaliser Z."""
        tree, planes = self._tree, tuple(self.planes)
        # One thread brings the tree up to date while the others start on the attraction.
        tasks = [partial(tree.rebuild if rebuild else tree.refit, planes)]
        arrays = self._affinities, planes, tuple(self._attraction)
        tasks += [partial(attract, *span, *arrays) for span in spans(self.n, self._span)]
        parallel_map(operator.call, tasks, step_work=np.inf if self.n > self._span else 0)
        self._normaliser = self._repel(tree, self._angle)

    def _repel(self, tree: Tree, angle: float) -> float:
        """Fill in the repulsion from this tree, and return the normaliser Z."""
        walk = tree.arrays, np.float32(angle), tuple(self._repulsion)
        return max(sum(parallel_spans(repel, tree.n_leaves, self._span // LEAF, *walk)), 1e-30)
