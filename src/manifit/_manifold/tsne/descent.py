"""Gradient descent on the t-SNE objective.

    minimise  KL(P ‖ Q),  with Q the normalised Student kernel of the map's distances

Steps use momentum and a gain for each coordinate. The objective is not convex, so there is no
stopping rule: a fixed schedule runs, first with the attraction exaggerated and then plain.

A large map takes two short cuts, which only change the way to its resting point. Only strong edges
pull afresh at every step; the repulsion and the rest of the attraction change slowly, and are
renewed only every few steps. And since plain steps would be spent mostly on growing the map, each
also dilates it, by a share that fades as 1 / step.
"""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from manifit._manifold.tsne.affinities import Affinities, strong_edges
from manifit._manifold.tsne.attraction import attract, edge_divergence
from manifit._manifold.tsne.repulsion import repel
from manifit._manifold.tsne.start import SPREAD
from manifit._manifold.tsne.tree import LEAF, Tree
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel
from manifit._runtime.threads import parallel_map, parallel_spans, spans

_MOMENTUM = np.float32(0.8)
_MAX_STEP = np.float32(5)  # keeps a point from being thrown clear of its neighbours
_MIN_GAIN, _GAIN_RISE = np.float32(0.01), 0.2
_FINE_ANGLE = 0.1  # for the reported divergence
_LARGE_ROWS = 15_000  # A smaller map settles within its steps, and the short cuts would blur it.
_STABLE_RATE = 1.5  # Past this many times the automatic learning rate, old forces overshoot.
_DILATION, _SETTLING_STEPS = 0.6, 30


class Phase(NamedTuple):
    """A run of steps. The rate multiplies the gradient without its constant factor."""

    steps: int
    exaggeration: float
    learning_rate: float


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
        self._velocity, self._gains = np.zeros_like(self.planes), np.ones_like(self.planes)
        self._weak_attraction, self._normaliser = np.zeros_like(self.planes), np.ones(1)
        self._strong = tuple(strong_edges(affinities)) if angle and self.n >= _LARGE_ROWS else None
        self._renewal_steps = max(int(np.log10(self.n)), 4)  # A larger map changes more slowly.
        self.n_steps = self._rebuild_at = 0
        self._tree = Tree(tuple(self.planes))
        # Enough spans to balance the threads, and few enough that Python's share stays small.
        self._span = int(np.clip(self.n // 16, 512, 16_384)) // LEAF * LEAF

    @property
    def points(self) -> Array:
        """The coordinates, of shape (n, dimensions)."""
        return np.concatenate(self.planes, axis=1)[:, : self.dimensions]

    def run(self, phases: Sequence[Phase]) -> Iterator[Phase]:
        """Take the steps that are left, yielding after each."""
        first = 0
        for phase in phases:
            while first <= self.n_steps < first + phase.steps:
                self._advance(phase, self.n_steps - first)
                self.n_steps += 1
                if self.n_steps == first + phase.steps:
                    self._undo_shrinking()
                yield phase
            first += phase.steps

    def _advance(self, phase: Phase, step: int) -> None:
        """Take one gradient step. ``step`` counts from the start of the phase."""
        if step == 0:
            self._velocity[:], self._gains[:] = 0, 1
        is_plain, rate = phase.exaggeration < 2, phase.learning_rate
        takes_short_cuts = self._strong and rate * phase.exaggeration < _STABLE_RATE * self.n
        if self._strong and takes_short_cuts and step % self._renewal_steps:
            self._run(self._attracting(self._strong, self._attraction))
            # An old force keeps its sign, so it would raise the gains until the map flew apart.
            gain_rise = 0.0
        else:
            rebuild, gain_rise = step == 0 or self.n_steps >= self._rebuild_at, _GAIN_RISE
            self._renew_forces(rebuild)
            if rebuild:
                # Under exaggeration, points swing past each other and always need a new tree.
                # Without it they slow down, so the leaves stay compact for longer and longer.
                self._rebuild_at = self.n_steps + 1 + (step // 40 if is_plain else 0)
        growth = 1.0
        if takes_short_cuts and phase.exaggeration <= 1 and step > _SETTLING_STEPS:
            growth += _DILATION / (step + _SETTLING_STEPS)
        forces = self._attraction, self._weak_attraction, self._repulsion
        weights = rate * phase.exaggeration / self.n, rate / self._normaliser.item()
        factors = map(np.float32, (*weights, growth, gain_rise))
        _step(self.planes, self._velocity, self._gains, forces, *factors)

    def _arrays(self) -> dict[str, Array]:
        tree = self._tree
        moving = {"planes": self.planes, "velocity": self._velocity, "gains": self._gains}
        if self._strong:
            moving |= {"weak": self._weak_attraction, "repulsion": self._repulsion}
            moving |= {"normaliser": self._normaliser}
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

    def gradient(self) -> Array:
        """Return the gradient of the divergence, of shape (n, dimensions)."""
        self._renew_forces(rebuild=True)
        attraction = self._attraction + self._weak_attraction
        factor = 3 if self.dimensions == 3 else 4  # 2 (ν + 1) / ν
        planes = factor * (attraction / self.n - self._repulsion / self._normaliser.item())
        return np.concatenate(planes, axis=1)[:, : self.dimensions]

    def kl_divergence(self) -> float:
        """Return the objective at the present coordinates."""
        planes = tuple(self.planes)
        normaliser = self._repel(Tree(planes), min(self._angle, _FINE_ANGLE))
        edges = sum(parallel_spans(edge_divergence, self.n, 4096, self._affinities, planes))
        return max(float(edges / self.n + np.log(normaliser / self.n)), 0.0)

    def _renew_forces(self, rebuild: bool) -> None:
        """Fill in both parts of the attraction, the repulsion, and the normaliser Z."""
        tree = self._tree
        # One thread brings the tree up to date while the others start on the attraction.
        tasks = [partial(tree.rebuild if rebuild else tree.refit, tuple(self.planes))]
        tasks += self._attracting(self._strong or self._affinities, self._attraction)
        if self._strong:
            tasks += self._attracting(self._affinities, self._weak_attraction)
        self._run(tasks)
        if self._strong:
            self._weak_attraction -= self._attraction
        self._normaliser[0] = self._repel(tree, self._angle)

    def _attracting(self, edges: tuple[Array, ...], out: Array) -> list[partial[None]]:
        """Return the tasks that write the pull of these edges."""
        arrays = edges, tuple(self.planes), tuple(out)
        return [partial(attract, *span, *arrays) for span in spans(self.n, self._span)]

    def _run(self, tasks: list[partial[None]]) -> None:
        parallel_map(operator.call, tasks, step_work=np.inf if self.n > self._span else 0)

    def _repel(self, tree: Tree, angle: float) -> float:
        """Fill in the repulsion from this tree, and return the normaliser Z."""
        walk = tree.arrays, np.float32(angle), tuple(self._repulsion)
        return max(sum(parallel_spans(repel, tree.n_leaves, self._span // LEAF, *walk)), 1e-30)


@kernel
def _step(
    planes: Array,
    velocity: Array,
    gains: Array,
    forces: tuple[Array, Array, Array],
    attraction_weight: float,
    repulsion_weight: float,
    growth: float,
    gain_rise: float,
) -> None:
    """Move every coordinate, then centre the map, where float32 is finest."""
    y, v, gain = planes.reshape(-1), velocity.reshape(-1), gains.reshape(-1)
    inward, weak, outward = forces[0].reshape(-1), forces[1].reshape(-1), forces[2].reshape(-1)
    for at in range(len(y)):
        gradient = attraction_weight * (inward[at] + weak[at]) - repulsion_weight * outward[at]
        g = gain[at] + gain_rise if gradient * v[at] < 0 else gain[at] * np.float32(0.8)
        g = g if g > _MIN_GAIN else _MIN_GAIN
        move = _MOMENTUM * v[at] - g * gradient
        move = move if move < _MAX_STEP else _MAX_STEP
        move = move if move > -_MAX_STEP else -_MAX_STEP
        gain[at], v[at] = g, move
        y[at] = y[at] * growth + move
    for p in range(len(planes)):
        plane, mean_x, mean_y = planes[p].reshape(-1), np.float32(0), np.float32(0)
        n = len(plane) // 2
        for i in range(n):
            mean_x, mean_y = mean_x + plane[2 * i], mean_y + plane[2 * i + 1]
        mean_x, mean_y = mean_x / np.float32(n), mean_y / np.float32(n)
        for i in range(n):
            plane[2 * i] -= mean_x
            plane[2 * i + 1] -= mean_y
