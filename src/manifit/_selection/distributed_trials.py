"""Cross-validate on a Dask cluster, with a task for each fold of each model."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from manifit._rows.cluster import Sealed, on_one_thread, require_workers
from manifit._runtime.clock import paused_seconds
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.threads import OutOfTimeError, time_limit
from manifit._runtime.warning import recording, warn
from manifit._selection.budget import Budget
from manifit._selection.fitting import Entrant, FoldResult, on_fold
from manifit._selection.plan import FoldPlan
from manifit._selection.trials import FOLDS_SHARE, Outcome, Trial, collect_trials, trial_of


def run_on_cluster(
    client: Any, recipes: Mapping[str, Entrant], plan: FoldPlan, budget: Budget
) -> Outcome:
    """Try the recipes all at once. A trial's seconds are the sum of its folds'."""
    from dask import delayed

    require_workers(client)
    seconds = FOLDS_SHARE * budget.left()
    time_left = _Deadline(client, seconds)
    # Unlike scattered data, this is sent again if the workers that held it are lost.
    shared, futures = client.compute(delayed(Sealed(plan), traverse=False)), {}
    for at, (name, recipe) in enumerate(recipes.items()):
        options = {"pure": False, "priority": -at, "allowed": seconds if at else np.inf}
        futures[name] = [
            client.submit(_on_worker, Sealed(recipe), shared, fold, **options)
            for fold in range(len(plan.splits))
        ]

    def gather(name: str, is_first: bool, interrupted: bool) -> Trial | str:
        folds = []
        for done, future in enumerate(futures[name]):
            listener().progress(name, done, len(plan.splits))
            if interrupted and not future.done():
                return "cut short by Ctrl-C"
            try:
                result, warnings = future.result() if is_first else time_left.result(future)
            except (TimeoutError, OutOfTimeError):
                spent = f"the budget of {budget.seconds:g} s was spent"
                return f"cut short: {spent}; raise {option('budget')}"
            folds.append(result)
            for message, category in warnings.items():
                warn(message, category)
        return trial_of(name, folds, plan)

    try:
        return collect_trials(recipes, gather)
    finally:
        client.cancel([shared, *(future for own in futures.values() for future in own)])


def _on_worker(
    recipe: Sealed, plan: Sealed, fold: int, allowed: float
) -> tuple[FoldResult, dict[str, type[Warning]]]:
    with recording(passed_on=False) as warnings, time_limit(allowed):
        return on_one_thread(on_fold, recipe.value, plan.value, fold), warnings


class _Deadline:
    """Seconds from now, not counting those that the workers spend on compiling."""

    def __init__(self, client: Any, seconds: float) -> None:
        self._client, self._paused_before = client, client.run(paused_seconds, on_error="ignore")
        self._end, self._extension = time.perf_counter() + seconds, 0.0

    def result(self, future: Any) -> Any:
        """Wait for a task. Raises ``TimeoutError`` if the budget is spent first."""
        while not future.done():
            try:
                return future.result(timeout=max(self._left(), 1e-3))
            except TimeoutError:
                paused = self._client.run(paused_seconds, on_error="ignore")
                since = (paused[worker] - self._paused_before.get(worker, 0) for worker in paused)
                self._extension = max(since, default=0.0)
                if self._left() <= 0:
                    raise
        return future.result()

    def _left(self) -> float:
        return self._end + self._extension - time.perf_counter()
