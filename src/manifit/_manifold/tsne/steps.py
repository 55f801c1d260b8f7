"""The steps that follow one full sum of the forces, with momentum and a gain for each coordinate.

The gradient is held as it was summed, except for the pull of the sampled edges, which is found
afresh at every step. A step is too short for the pool, so the threads share several in one call.
"""

import numpy as np

from manifit._manifold.tsne.attraction import EdgeSample, attract_by_sample
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.lockstep import finish_task, in_lockstep, next_task
from manifit._runtime.threads import thread_count

_MOMENTUM = np.float32(0.8)
_MAX_STEP = np.float32(5)  # keeps a point from being thrown clear of its neighbours
_MIN_GAIN, _GAIN_RISE, _GAIN_FALL = np.float32(0.01), np.float32(0.2), np.float32(0.8)
_TASK_ROWS = 2048
_MOVES_PER_CALL = 4_000_000  # so that a kernel returns within 100 ms


class Motion:
    """The optimiser's state, in arrays of the shape of the ``planes`` that it moves.

    The caller writes each full sum, times the learning rate, into ``gradient``. The next step takes
    the sample's pull out of it, and leaves the part that is held.
    """

    def __init__(self, planes: Array, sample: EdgeSample) -> None:
        self.velocity, self.gains = np.zeros_like(planes), np.ones_like(planes)
        self.gradient, pull = np.zeros_like(planes), np.zeros_like(planes)
        flat = tuple(
            a.reshape(-1) for a in (planes, self.velocity, self.gains, self.gradient, pull)
        )
        self._planes, self._arrays = planes, (tuple(sample), tuple(planes), tuple(pull), flat)
        self._most_threads = len(sample.weights) // (2 * _TASK_ROWS)
        self._steps_per_call = max(_MOVES_PER_CALL // planes.shape[1], 1)

    def restart(self) -> None:
        """Forget the momentum and the gains."""
        self.velocity[:], self.gains[:] = 0, 1

    def take_steps(self, growths: Array, pull_weight: float, is_fresh: bool) -> None:
        """Take a step for each of ``growths``, the factors that dilate the map, and centre it.

        ``is_fresh`` says that the gradient has just been summed, at the present positions.
        """
        threads = min(thread_count(), self._most_threads) if self._most_threads else 1
        for first in range(0, len(growths), self._steps_per_call):
            steps = growths[first : first + self._steps_per_call], is_fresh and first == 0
            in_lockstep(_share_steps, threads, *steps, *self._arrays, np.float32(pull_weight))
        _centre(self._planes)


@kernel
def _share_steps(
    counters: Array,
    thread: int,
    growths: Array,
    is_fresh: bool,
    sample: tuple[Array, Array],
    planes: tuple[Array, ...],
    pulls: tuple[Array, ...],
    motion: tuple[Array, ...],
    pull_weight: float,
) -> None:
    """Do this thread's share of some steps. In each, the sample pulls, and then the points move."""
    n = len(planes[0])
    n_moving = (n + _TASK_ROWS - 1) // _TASK_ROWS
    n_pulling = n_moving if sample[0].size else 0
    while True:
        step, task = next_task(counters, len(growths), n_pulling, n_moving)
        if step < 0:
            return
        start = task % n_moving * _TASK_ROWS
        stop = min(start + _TASK_ROWS, n)
        if task < n_pulling:
            attract_by_sample(start, stop, sample, planes, pulls)
        else:
            for plane in range(len(planes)):
                span = np.uint64(2 * (plane * n + start)), np.uint64(2 * (plane * n + stop))
                _move(span, motion, pull_weight, growths[step], is_fresh and step == 0)
        finish_task(counters)


@subkernel
def _move(
    span: tuple[int, int],
    motion: tuple[Array, ...],
    pull_weight: float,
    growth: float,
    is_fresh: bool,
) -> None:
    """Move a span of the coordinates. If the gradient ``is_fresh``, first take the pull from it."""
    y, v, gain, held, pull = motion
    if is_fresh:
        for at in range(span[0], span[1]):
            held[at] -= pull_weight * pull[at]
    # An old force keeps its sign, so it would raise the gains until the map flew apart.
    rise = _GAIN_RISE if is_fresh else np.float32(0)
    for at in range(span[0], span[1]):
        gradient = held[at] + pull_weight * pull[at]
        g = gain[at] + rise if gradient * v[at] < 0 else gain[at] * _GAIN_FALL
        g = g if g > _MIN_GAIN else _MIN_GAIN
        move = _MOMENTUM * v[at] - g * gradient
        move = move if move < _MAX_STEP else _MAX_STEP
        move = move if move > -_MAX_STEP else -_MAX_STEP
        gain[at], v[at] = g, move
        y[at] = y[at] * growth + move


@kernel
def _centre(planes: Array) -> None:
    """Move the map's mean to the origin, where float32 is finest."""
    for p in range(len(planes)):
        plane, mean_x, mean_y = planes[p].reshape(-1), np.float32(0), np.float32(0)
        n = len(plane) // 2
        for i in range(n):
            mean_x, mean_y = mean_x + plane[2 * i], mean_y + plane[2 * i + 1]
        mean_x, mean_y = mean_x / np.float32(n), mean_y / np.float32(n)
        for i in range(n):
            plane[2 * i] -= mean_x
            plane[2 * i + 1] -= mean_y
