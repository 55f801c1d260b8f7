"""Go on training the sample's network on all the rows. The network travels, and the rows stay."""

import math
from copy import deepcopy
from typing import Any

import numpy as np

from manifit._rows.rows import stacked
from manifit._runtime.clock import working_time
from manifit._runtime.progress import listener
from manifit._runtime.threads import spans, time_left
from manifit._runtime.warning import silenced
from manifit._workflow.compare.large.sampling import Sample
from manifit._workflow.compare.large.training_rows import training_parts

# Each step mixes a few random parts, since the files may be sorted.
_STEP_ROWS, _MOST_PARTS = 120_000, 4
_FEWEST_STEPS = 12  # over which the rate can fall smoothly
_FIRST_RATE = 0.5  # of the one with which the sample's fit began
_MOST_GROWTH = 4  # of the batch size
_USED_TIME = 0.9


def trained_further(network: Any, outer: Any, encoder: Any, sample: Sample) -> tuple[Any, float]:
    """Return a copy of the network after passes over the parts, and the share of them that it saw.

    It is the estimator within ``outer``. The learning rate falls to 0, and faster if time is short.
    """
    large, given = sample.large, network.get_params()
    share = len(sample.problem.plan.splits[0][0]) / large.rows
    together = int(np.clip(_STEP_ROWS * len(large.parts) // large.rows, 1, _MOST_PARTS))
    # The more rows there are, the less often each needs to be seen.
    epochs = max(round(network.n_iter_ * math.sqrt(share) / 2), 1)
    epochs = max(epochs, math.ceil(_FEWEST_STEPS * together / len(large.parts)))
    rng, parts = np.random.default_rng(sample.rule.seed), training_parts(sample, outer, encoder)
    order = np.concatenate([rng.permutation(len(parts)) for _ in range(epochs)])
    steps, network = spans(len(order), together), deepcopy(network)
    # With steps to spare, larger batches leave less noise. ``alpha`` is a penalty for one batch.
    growth = min(math.isqrt(int(1 / share)), _MOST_GROWTH)
    batch_size, alpha = growth * given["batch_size"], growth * given["alpha"] * share
    network.set_params(anneal=False, batch_size=batch_size, alpha=alpha)
    began, allowed, seen = working_time(), _USED_TIME * time_left(), 1.0
    for done, (first, last) in enumerate(steps):
        listener().progress("training the network", done, len(steps))
        if (progress := max(done / len(steps), (working_time() - began) / allowed)) >= 1:
            seen = min(done / len(steps) * epochs, 1)
            break
        rate = _FIRST_RATE * given["learning_rate_init"] * (1 + math.cos(math.pi * progress)) / 2
        own = (parts[at] for at in order[first:last])
        network = large.runner.run([large.runner.defer(_step, network, rate, *own)])[0]
    return network.set_params(**given), seen


def _step(network: Any, rate: float, *parts: tuple[Any, ...]) -> Any:
    if not (filled := [own for own in parts if len(own[1])]):
        return network
    X, y, weight = zip(*filled, strict=True)
    network = deepcopy(network).set_params(learning_rate_init=rate)  # Dask may run a task twice.
    with silenced():
        return network.partial_fit(
            stacked(X), np.concatenate(y), sample_weight=np.concatenate(weight)
        )
